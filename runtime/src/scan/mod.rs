//! Loops that stay rolled: `for .. in scan(..)`, [`Stack`] and [`fold`].

mod route;
mod sequence;
mod stack;

pub(crate) use route::{Ending, Route};
pub use sequence::{Count, Sequence};
pub use stack::Stack;

use crate::Tree;
use crate::control::{Loop, Variables};
use crate::trace::Memory;
use route::{Itinerary, Turn};

/// A loop over `sequence` that is traced once, however many steps it takes.
///
/// Write it as `for item in scan(..)` inside a [`#[model]`](macro@crate::model). Tensors declared
/// outside the loop and changed inside it are carried from step to step. The body may `break` and
/// `continue`.
///
/// | `sequence` | Each item |
/// |---|---|
/// | a tensor | its next entry along axis 0 |
/// | a reference to a tree | the tree of each leaf's next entry |
/// | `a..b`, `a..=b`, `a..` | the next number, as an i64 tensor |
/// | a tuple of these | the tuple of their items; their lengths must agree |
///
/// ```
/// use tracewright::prelude::*;
///
/// #[model]
/// fn horner(coefficients: &Tensor, x: &Tensor) -> Tensor {
///     let mut value = Tensor::from(0.0);
///     for c in scan(coefficients).rev() {
///         value = value * x + c;
///     }
///     value
/// }
///
/// let value = horner(&Tensor::from([1.0, 2.0, 3.0]), &Tensor::from(10.0));
/// assert_eq!(value.item::<f64>(), 321.0);
/// ```
#[track_caller]
pub fn scan<S: Sequence>(sequence: S) -> Scan<S::Item> {
    let mut columns = Vec::new();
    let item = sequence.columns(&mut columns);
    let itinerary = Itinerary { columns, axis: 0, turns: Vec::new(), memory: Memory::EveryStep };
    Scan { item, itinerary }
}

/// What [`scan`] returns: a sequence of `T`, and the way to go through it.
#[must_use = "a scan does nothing until a `for` loop in a model, or `fold`, runs it"]
pub struct Scan<T> {
    /// An item, with any tensors for leaves.
    pub(crate) item: T,
    pub(crate) itinerary: Itinerary,
}

impl<T> Scan<T> {
    /// Goes along `axis` of each tensor, which counts from the end if it is negative.
    pub fn axis(mut self, axis: isize) -> Self {
        self.itinerary.axis = axis;
        self
    }

    /// Reverses the order of the steps.
    pub fn rev(mut self) -> Self {
        self.itinerary.turns.push(Turn::Reverse);
        self
    }

    /// Keeps the first `count` steps. As with iterators, `rev().take(n)` visits the last `n`
    /// entries, and `take(n).rev()` the first `n`. A count beyond the length is an error.
    ///
    /// `count` is a `usize` or an integer scalar. A tensor's value can change without the model
    /// being compiled again.
    pub fn take(mut self, count: impl Count) -> Self {
        self.itinerary.turns.push(count.turn());
        self
    }

    /// Makes a gradient through `T` steps need memory for about √`T` of them, at the cost of
    /// running each step once more. No result changes.
    pub fn checkpoint(mut self) -> Self {
        self.itinerary.memory = Memory::Checkpoints;
        self
    }
}

impl<S: Sequence> From<S> for Scan<S::Item> {
    fn from(sequence: S) -> Self {
        scan(sequence)
    }
}

pub trait OnlyInTheForLoopOfAModel {}

// Nothing meets the bound. The compiler quotes this line to whoever forgets `#[model]`.
#[doc(hidden)]
impl<T: OnlyInTheForLoopOfAModel> IntoIterator for Scan<T> {
    type Item = T;
    type IntoIter = std::iter::Empty<T>;

    fn into_iter(self) -> Self::IntoIter {
        std::iter::empty()
    }
}

/// The closure form of [`scan`], which works with or without `#[model]`.
///
/// `step` takes the carry and an item, and returns the next carry and an output. The result is the
/// last carry, and the outputs stacked as by a [`Stack`]. `sequence` is a [`Scan`], or anything
/// that [`scan`] takes.
///
/// ```
/// use tracewright::prelude::*;
///
/// let xs = Tensor::from([1.0, 2.0, 3.0]);
/// let (total, sums) = fold(Tensor::from(0.0), &xs, |total, x| (&total + &x, total + x));
/// assert_eq!(total.item::<f64>(), 6.0);
/// assert_eq!(sums.to_vec::<f64>(), [1.0, 3.0, 6.0]);
/// ```
#[track_caller]
pub fn fold<C: Tree, X: Tree, Y: Tree>(
    init: C,
    sequence: impl Into<Scan<X>>,
    step: impl Fn(C, X) -> (C, Y),
) -> (C, Y) {
    let (mut carry, mut outputs) = (init, Stack::new());
    let mut driver = Loop::new(0, &[]);
    let structure = driver.start(sequence.into());
    loop {
        let mut visit = |variables: &mut Variables| {
            variables.mutable("carry", &mut carry);
            variables.mutable("outputs", &mut outputs);
        };
        visit(driver.stretch.variables.read());
        driver.step();
        visit(driver.stretch.variables.write());
        let Some(item) = driver.item(&structure) else { break };
        let output;
        (carry, output) = step(carry, item);
        outputs.push(&output);
    }
    driver.finish();
    (carry, outputs.finish())
}
