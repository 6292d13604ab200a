//! The gradient of a scalar.

use std::panic::Location;

use tracewright_graph::{Error, ErrorKind, Graph, Origin, gradient, in_segments};

use super::recorded::Recorded;
use super::tangents;
use crate::error::OrRaise;
use crate::model::{Settings, unused};
use crate::tree::{entries, is_float};
use crate::{Tensor, Tree, trace};

/// The gradient of `f` at `x`, as a tree like `x`.
///
/// `f` returns a float scalar, or a tuple that starts with one. It may capture tensors, and may
/// itself take gradients. Leaves of `x` that are not floats get zeros, but some leaf must be one.
/// A frozen parameter gets the plain number 0.
///
/// ```
/// use tracewright::prelude::*;
///
/// let cube = |x: &Tensor| x * x * x;
/// let curvature = grad(|x| grad(cube, x), &Tensor::from(2.0));
/// assert_eq!(curvature.item::<f64>(), 12.0);
/// ```
#[track_caller]
pub fn grad<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X) -> X {
    value_and_grad(f, x).1
}

/// All that `f` returns at `x`, and the gradient that [`grad`] gives.
///
/// ```
/// use tracewright::prelude::*;
///
/// let target = Tensor::from([1.0, 2.0]);
/// let loss = |x: &Tensor| {
///     let error = x - &target;
///     ((&error * &error).sum(), error)
/// };
/// let ((loss, error), slope) = value_and_grad(loss, &Tensor::from([3.0, 3.0]));
/// assert_eq!(loss.item::<f64>(), 5.0);
/// assert_eq!(slope.to_vec::<f64>(), (error * 2.0).to_vec::<f64>());
/// ```
#[track_caller]
pub fn value_and_grad<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X) -> (Y, X) {
    value_and_grad_at(Location::caller(), f, x)
}

/// [`value_and_grad`], which blames `caller` for a result that is no loss.
#[track_caller]
pub(crate) fn value_and_grad_at<X: Tree, Y: Tree, F: Fn(&X) -> Y>(
    caller: &'static Location<'static>,
    f: F,
    x: &X,
) -> (Y, X) {
    let (mut recorded, mut y) = Recorded::for_derivative(f, x);
    let trained = entries::trained(x);
    recorded.marked[..trained.len()].copy_from_slice(&trained);
    let origin = Origin { location: Some(caller), ..trace::origin() };
    check_argument(&recorded.marked)
        .and_then(|()| check_loss(&recorded.program.graph))
        .map_err(|error| error.at(&origin))
        .or_raise();
    unused::warn_of_loss(caller, x, &recorded.stand_ins);
    let mut outputs = recorded.run("grad", |graph, wrt, args| {
        let cut = Some(Settings::current().segments).filter(|counts| !counts.is_empty());
        let cut = cut.map(|counts| in_segments(graph, counts));
        trace::inline(&gradient(cut.as_ref().unwrap_or(graph), wrt), args)
    });
    recorded.deliver(&mut y, &mut outputs);
    let mut trained = trained.into_iter();
    let gradient = x.map(|leaf| match trained.next() {
        Some(true) => outputs.next().expect("a gradient for each").with_weak(leaf.is_weak()),
        _ if is_float(leaf) => Tensor::from(0.0),
        _ => tangents::zeros_like(leaf).with_weak(leaf.is_weak()),
    });
    (y, gradient)
}

pub(super) fn check_argument(wrt: &[bool]) -> Result<(), Error> {
    let message = "the argument has no float to differentiate; write `3.0` and not `3`, or use `cast`, or `unfreeze` a parameter";
    if wrt.contains(&true) { Ok(()) } else { Err(Error::new(ErrorKind::DType, message)) }
}

/// Refuses a graph whose first output is not a float scalar.
pub(crate) fn check_loss(graph: &Graph) -> Result<(), Error> {
    let (kind, given, remedy) = match graph.outputs().first().map(|&loss| graph.ty(loss)) {
        None => (ErrorKind::Trace, "no tensor".into(), "return the loss"),
        Some(ty) if !ty.shape.is_empty() => {
            (ErrorKind::Shape, ty.to_string(), "reduce it with `sum` or `mean`, or use `vjp`")
        }
        Some(ty) if !ty.dtype.is_float() => (ErrorKind::DType, ty.to_string(), "use `cast`"),
        Some(_) => return Ok(()),
    };
    let message = format!("a gradient needs a float scalar to differentiate, but got {given}");
    Err(Error::new(kind, format!("{message}; {remedy}")))
}
