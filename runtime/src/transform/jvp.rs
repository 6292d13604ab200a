//! Jacobian-vector products: forward mode.

use super::grad::check_argument;
use super::recorded::Recorded;
use super::tangents;
use crate::error::OrRaise;
use crate::tree::walk::Reach;
use crate::{Tree, trace};

/// The value of `f` at `x`, and its derivative along `tangent`, from one forward pass.
///
/// `tangent` is a tree like `x`, in which a plain number stands for a leaf filled with it. Leaves
/// of the result that are not floats get zeros.
///
/// ```
/// use tracewright::prelude::*;
///
/// let (y, dy) = jvp(|x| x * x, &Tensor::from([1.0, 2.0]), &Tensor::from([1.0, 10.0]));
/// assert_eq!(y.to_vec::<f64>(), [1.0, 4.0]);
/// assert_eq!(dy.to_vec::<f64>(), [2.0, 40.0]);
/// ```
#[track_caller]
pub fn jvp<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X, tangent: &X) -> (Y, Y) {
    tangents::check("jvp", "tangent", x, tangent).or_raise();
    let (mut recorded, mut y) = Recorded::for_derivative(f, x);
    check_argument(&recorded.marked).or_raise();
    recorded.args.extend(tangents::fitted(x, tangent));
    let mut outputs = recorded
        .run("jvp", |graph, wrt, args| trace::inline(&tracewright_graph::jvp(graph, wrt), args));
    recorded.deliver(&mut y, &mut outputs);
    let mut dy = y.duplicate();
    tangents::fill(&mut dy, Reach::All, &mut outputs);
    // As in a gradient, skipped fields keep their values.
    let dy = y.zip_map(&dy, |_, tangent| tangent.clone());
    (y, dy)
}
