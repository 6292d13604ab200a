//! Recurrent layers: a `scan` for each layer and direction.

use tracewright_graph::ErrorKind;

use super::cells::RecurrentCell;
use super::{Dropout, GruCell, LstmCell, RnnCell};
use crate::tensor::fail;
use crate::tree::walk::{self, Host, Reach, Step, Visitor, Walk};
use crate::{Init, Tensor, Tree, fold, scan};

/// A [`Recurrent`] layer of [`RnnCell`]s, whose state is a tensor.
pub type Rnn = Recurrent<RnnCell>;
/// A [`Recurrent`] layer of [`LstmCell`]s, whose state is `(h, c)`.
pub type Lstm = Recurrent<LstmCell>;
/// A [`Recurrent`] layer of [`GruCell`]s, whose state is a tensor.
pub type Gru = Recurrent<GruCell>;

/// Runs cells over sequences of shape `[steps, batch, inputs]`.
///
/// The outputs are `[steps, batch, directions * hidden]`, and each tensor of a state is
/// `[layers * directions, batch, hidden]`. Parameters have paths such as `weight_ih_l0_reverse`.
///
/// ```
/// # use tracewright::prelude::*;
/// let lstm = Lstm::new(16).layers(2).bidirectional();
/// let (outputs, (h, c)) = lstm.forward(&Tensor::randn([50, 8, 3]));
/// assert_eq!([outputs.shape(), h.shape(), c.shape()], [[50, 8, 32], [4, 8, 16], [4, 8, 16]]);
/// ```
#[derive(Clone, Debug)]
pub struct Recurrent<C> {
    /// Layer by layer, each with the suffix of its parameters' names.
    cells: Vec<(C, String)>,
    settings: Settings,
}

#[derive(Tree, Clone, Copy, Debug)]
struct Settings {
    directions: usize,
    batch_first: bool,
    dropout: Dropout,
}

impl<C: RecurrentCell> Recurrent<C> {
    /// One layer that reads forwards.
    pub fn new(hidden: usize) -> Self {
        let settings = Settings { directions: 1, batch_first: false, dropout: Dropout::default() };
        Self { cells: vec![(C::with_hidden(hidden), "_l0".into())], settings }
    }

    /// Stacks `layers` layers, with new parameters.
    ///
    /// # Panics
    /// If there are none.
    #[must_use]
    #[track_caller]
    pub fn layers(self, layers: usize) -> Self {
        assert!(layers > 0, "a recurrent layer needs at least one layer");
        let suffixes = &["", "_reverse"][..self.settings.directions];
        let names = (0..layers).flat_map(|n| suffixes.iter().map(move |end| format!("_l{n}{end}")));
        Self { cells: names.map(|name| (self.cells[0].0.fresh(), name)).collect(), ..self }
    }

    /// Has each layer read backwards too, with new parameters.
    #[must_use]
    pub fn bidirectional(mut self) -> Self {
        let layers = self.cells.len() / std::mem::replace(&mut self.settings.directions, 2);
        self.layers(layers)
    }

    /// Applies dropout between the layers.
    #[must_use]
    #[track_caller]
    pub fn dropout(mut self, probability: f64) -> Self {
        self.settings.dropout = Dropout::new(probability);
        self
    }

    /// Has the inputs and outputs start with `[batch, steps]`. States keep their layout.
    #[must_use]
    pub fn batch_first(mut self) -> Self {
        self.settings.batch_first = true;
        self
    }

    /// The cells, in the order of a state's first axis.
    pub fn cells_mut(&mut self) -> impl Iterator<Item = &mut C> {
        self.cells.iter_mut().map(|(cell, _)| cell)
    }

    /// The last layer's output at each step, and the final state, starting from zeros.
    #[track_caller]
    pub fn forward(&self, xs: &Tensor) -> (Tensor, C::State) {
        self.forward_with(xs, None, None)
    }

    /// [`forward`](Self::forward) from an `initial` state, or with integer `lengths` of shape
    /// `[batch]`. Past its length a row is not read: its state stays, and its outputs are zeros.
    #[track_caller]
    pub fn forward_with(
        &self,
        xs: &Tensor,
        initial: Option<&C::State>,
        lengths: Option<&Tensor>,
    ) -> (Tensor, C::State) {
        let _here = xs.here();
        let Settings { directions, batch_first, dropout } = self.settings;
        if xs.rank() != 3 {
            let axes = if batch_first { "batch, steps" } else { "steps, batch" };
            let message = format!("this layer needs [{axes}, inputs], but got {}", xs.ty());
            fail(ErrorKind::Shape, message);
        }
        let mut xs = if batch_first { xs.transpose(0, 1) } else { xs.clone() };
        let mut active = None;
        if let Some(lengths) = lengths {
            let within = steps_within(lengths, &xs);
            (active, xs) = (Some(within.cast(xs.dtype())), within.select(&xs, 0));
        }
        let (mut outputs, mut finals) = (Vec::new(), Vec::new());
        for (index, (cell, _)) in self.cells.iter().enumerate() {
            let x = Init::Constant(0.0).sample(&xs.shape()[1..], xs.dtype());
            let mut state = cell.start(&x);
            if let Some(initial) = initial {
                take_initial(&mut state, initial, index, self.cells.len());
            }
            // Outside the loop's closure, a mistake is reported at the user's line.
            cell.step(&x, &state);
            let (last, ys) = sweep(cell, state, (&xs, &active), index % directions == 1);
            outputs.push(ys);
            finals.push(last);
            if outputs.len() == directions {
                xs = Tensor::concat(outputs.drain(..), 2);
                xs = if finals.len() < self.cells.len() { dropout.forward(&xs) } else { xs };
            }
        }
        (if batch_first { xs.transpose(0, 1) } else { xs }, stacked(&finals))
    }
}

impl Rnn {
    /// Uses a ReLU in place of `tanh`.
    #[must_use]
    pub fn relu(mut self) -> Self {
        self.cells_mut().for_each(|cell| cell.relu = true);
        self
    }
}

/// The final state and the outputs of one cell. `active` is 1 within a row's length, and 0 past it.
fn sweep<C: RecurrentCell>(
    cell: &C,
    state: C::State,
    (xs, active): (&Tensor, &Option<Tensor>),
    backwards: bool,
) -> (C::State, Tensor) {
    let steps = if backwards { scan((xs, active)).rev() } else { scan((xs, active)) };
    fold(state, steps, |old, (x, active)| {
        let new = cell.step(&x, &old);
        let output = new.leaves()[0].1.clone();
        match active {
            // Products keep the backward pass faster than `select` would.
            Some(on) => (new.zip_map(&old, |new, old| new * &on + old * (1 - &on)), output * on),
            None => (new, output),
        }
    })
}

/// Whether each step of each row of `xs` is within its length, as `[steps, batch, 1]`.
#[track_caller]
fn steps_within(lengths: &Tensor, xs: &Tensor) -> Tensor {
    let (steps, batch) = (xs.dim(0), xs.dim(1));
    if lengths.shape() != [batch] || !lengths.dtype().is_int() {
        let kind = if lengths.dtype().is_int() { ErrorKind::Shape } else { ErrorKind::DType };
        fail(kind, format!("this layer needs integer lengths [{batch}], but got {}", lengths.ty()));
    }
    let lengths = lengths.cast(crate::DType::I64);
    let (fit, rule) =
        (lengths.ge(0) & lengths.le(steps), format!("a length is not in 0..={steps}"));
    let lengths = lengths.provided(&fit, ErrorKind::Index, &rule);
    Tensor::arange(steps).unsqueeze(1).lt(lengths).unsqueeze(2)
}

/// Replaces the zero `state` of the cell at `index`, among `cells`, with its part of `initial`.
#[track_caller]
fn take_initial(state: &mut dyn Walk, initial: &dyn Walk, index: usize, cells: usize) {
    let (zeros, mut parts) = (walk::tensors(state, Reach::Leaves), Vec::new());
    for (zero, all) in zeros.iter().zip(walk::tensors(initial, Reach::Leaves)) {
        let wanted = [&[cells], zero.shape()].concat();
        if all.shape() != wanted {
            let message = format!("this layer needs a state of {wanted:?}, but got {}", all.ty());
            fail(ErrorKind::Shape, message);
        }
        parts.push(all.at(index));
    }
    walk::fill(state, Reach::Leaves, &mut parts.into_iter());
}

fn stacked<S: Tree>(states: &[S]) -> S {
    let mut leaves: Vec<_> = states.iter().map(|state| state.leaves().into_iter()).collect();
    states[0].map(|_| Tensor::stack(leaves.iter_mut().flat_map(|of| of.next()).map(|(_, x)| x), 0))
}

impl<C: Tree> Walk for Recurrent<C> {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        /// Shows a cell's fields as the layer's own.
        struct Suffixed<'a, 'v>(&'a str, &'v mut dyn Visitor<'a>);

        impl<'a> Visitor<'a> for Suffixed<'a, '_> {
            fn tensor(&mut self, _: &'a Tensor) {
                unreachable!("a cell has only fields")
            }

            fn child(&mut self, step: Step<'a>, child: &'a dyn Walk) {
                let Step::Field(name) = step else { unreachable!("a cell has only fields") };
                self.1.child(Step::Suffixed(name, self.0), child);
            }
        }

        self.settings.walk(visitor);
        visitor.host(Host::Length(self.cells.len()));
        self.cells.iter().for_each(|(cell, suffix)| cell.walk(&mut Suffixed(suffix, visitor)));
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        self.cells.walk_mut(reach, f);
    }
}

impl<C: Tree> Tree for Recurrent<C> {
    fn duplicate(&self) -> Self {
        Self { cells: self.cells.duplicate(), settings: self.settings }
    }
}
