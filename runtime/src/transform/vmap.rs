//! Batching: a function of one example, applied to many at once.

use tracewright_graph::{Error, ErrorKind, Type};

use super::recorded::Recorded;
use crate::device::Here;
use crate::error::OrRaise;
use crate::trace::{self, Region};
use crate::tree::walk::{self, Reach, Walk};
use crate::{Tensor, Tree};

/// `f` of each entry along axis 0 of `batch`, with the results stacked along a new axis 0.
///
/// `batch` is a reference to a tensor or a tree, or a tuple of such references, and `f` takes one
/// reference for each. Every entry is a *lane*. Lanes share what `f` captures, take their own
/// branches and numbers of steps, and draw their own random numbers.
///
/// ```
/// use tracewright::prelude::*;
///
/// let w = Tensor::from([1.0, -1.0]);
/// let (xs, ys) = (Tensor::from([[1.0, 2.0], [3.0, 1.0]]), Tensor::from([0.0, 1.0]));
/// let slopes = vmap(|x, y| grad(|w| (w.matmul(x) - y).square(), &w), (&xs, &ys));
/// assert_eq!(slopes.shape(), [2, 2]);
/// assert_eq!(slopes.to_vec::<f64>(), [-2.0, -4.0, 6.0, 2.0]);
/// ```
#[track_caller]
pub fn vmap<F, Y: Tree>(f: F, batch: impl Batch<F, Y>) -> Y {
    batch.map_lanes(f)
}

/// What [`vmap`] maps the closure `F` over: a reference to a tree, or a tuple of up to six.
#[diagnostic::on_unimplemented(
    message = "`vmap` cannot map over `{Self}`",
    note = "it takes a reference to a tensor or a tree, as in `&xs`, or a tuple of them, as in `(&xs, &ys)`"
)]
pub trait Batch<F, Y> {
    #[doc(hidden)]
    #[track_caller]
    fn map_lanes(self, f: F) -> Y;
}

impl<X: Tree, Y: Tree, F: Fn(&X) -> Y> Batch<F, Y> for &X {
    fn map_lanes(self, f: F) -> Y {
        crate::tree::entries::check_divisible("vmap", self);
        let lanes = count_lanes(self).or_raise();
        let _here = Here::of(self);
        let (region, _) = Region::lane();
        let entry = |leaf: &Tensor| region.input(Type::new(leaf.dtype(), &leaf.shape()[1..]));
        let mut y = f(&self.map(entry));
        let mut outputs = run(region, lanes, self, &y);
        walk::fill(&mut y, Reach::All, &mut outputs);
        y
    }
}

macro_rules! tuples {
    ($(($($X:ident $index:tt),*))*) => {$(
        impl<$($X: Tree,)* Y: Tree, F: Fn($(&$X),*) -> Y> Batch<F, Y> for ($(&$X,)*) {
            fn map_lanes(self, f: F) -> Y {
                vmap(|lane| f($(&lane.$index),*), &($($X::duplicate(self.$index),)*))
            }
        }
    )*};
}

tuples! {
    (X0 0)
    (X0 0, X1 1)
    (X0 0, X1 1, X2 2)
    (X0 0, X1 1, X2 2, X3 3)
    (X0 0, X1 1, X2 2, X3 3, X4 4)
    (X0 0, X1 1, X2 2, X3 3, X4 4, X5 5)
}

/// Ends `region`, in which one lane of `batch` gave `y`, and applies it to all the lanes.
#[track_caller]
fn run(region: Region, lanes: usize, batch: &dyn Walk, y: &dyn Walk) -> std::vec::IntoIter<Tensor> {
    let mut recorded = Recorded::finish(region, batch, y, |_| true);
    recorded.refuse_updates("`vmap`, whose lanes would disagree");
    recorded.args.insert(0, Tensor::arange(lanes));
    recorded.marked.insert(0, true);
    recorded.run("vmap", |graph, batched, args| {
        trace::inline(&tracewright_graph::vmap(graph, batched, args[0].dim(0)), args)
    })
}

/// The extent of axis 0, on which all the leaves of `batch` must agree.
fn count_lanes(batch: &dyn Walk) -> Result<usize, Error> {
    let fail = |message: String| Err(Error::new(ErrorKind::Shape, message));
    let describe = |(path, leaf): &(String, &Tensor)| match path.as_str() {
        "" => leaf.ty().to_string(),
        path => format!("{} at `{path}`", leaf.ty()),
    };
    const REMEDY: &str = "let the closure capture what the lanes share";
    let leaves = walk::with_paths(batch);
    if let Some(scalar) = leaves.iter().find(|(_, leaf)| leaf.rank() == 0) {
        return fail(format!("`vmap` maps over axis 0, but got {}; {REMEDY}", describe(scalar)));
    }
    let Some(first) = leaves.first() else {
        return fail("`vmap` needs a tensor to map over, but got none".into());
    };
    let lanes = first.1.dim(0);
    match leaves.iter().find(|(_, leaf)| leaf.dim(0) != lanes) {
        None => Ok(lanes),
        Some(other) => fail(format!(
            "`vmap` needs equal lengths along axis 0, but got {lanes} ({}) and {} ({}); {REMEDY}",
            describe(first),
            other.1.dim(0),
            describe(other)
        )),
    }
}
