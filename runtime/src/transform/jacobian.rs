//! Whole matrices of derivatives, as a batch of products with the identity's rows.

use std::any::Any;
use std::panic::Location;

use tracewright_graph::{Error, ErrorKind, Graph};

use super::grad::{check_argument, value_and_grad_at};
use super::recorded::Recorded;
use super::{grad, jvp, tangents, vmap};
use crate::error::{OrRaise, raise};
use crate::tree::is_float;
use crate::tree::walk::{self, Reach};
use crate::{Tensor, Tree, trace};

/// The derivative of each element of `f(x)` with respect to each element of `x`.
///
/// It has the axes of the result and then those of `x`, and the result's element type. A tree other
/// than one tensor counts as the vector that [`Tree::flatten`] gives. Reverse mode is used if the
/// result has fewer elements than `x`, and forward mode otherwise.
///
/// ```
/// use tracewright::prelude::*;
///
/// let matrix = jacobian(|x| x * x.at(0), &Tensor::from([2.0, 3.0]));
/// assert_eq!(matrix.shape(), [2, 2]);
/// assert_eq!(matrix.to_vec::<f64>(), [4.0, 0.0, 3.0, 2.0]);
/// ```
#[track_caller]
pub fn jacobian<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X) -> Tensor {
    let flattened = |x: &X| {
        let y = f(x);
        (y.flatten(), axes(&y))
    };
    let (recorded, (_, rows)) = Recorded::for_derivative(flattened, x);
    check_argument(&recorded.marked).or_raise();
    let (Some(rows), Some(columns)) = (rows, axes(x)) else {
        let message = "`jacobian` needs a result with a float to differentiate; use `cast`";
        raise(Error::new(ErrorKind::DType, message));
    };
    let mut outputs = recorded.run("jacobian", |graph, wrt, args| {
        let updates = if graph.outputs().len() > 1 { trace::inline(graph, args) } else { vec![] };
        [matrix(graph, wrt, args)].into_iter().chain(updates.into_iter().skip(1)).collect()
    });
    let matrix = outputs.next().expect("the matrix");
    recorded.deliver(&mut (), &mut outputs);
    matrix.reshape([rows, columns].concat())
}

/// The second derivatives of the float scalar `f(x)`: the [`jacobian`] of its [`grad`].
///
/// ```
/// use tracewright::prelude::*;
///
/// let p = (Tensor::from(2.0), Tensor::from(3.0));
/// let curvature = hessian(|(a, b)| a * a * b, &p);
/// assert_eq!(curvature.to_vec::<f64>(), [6.0, 4.0, 4.0, 0.0]);
/// ```
#[track_caller]
pub fn hessian<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X) -> Tensor {
    let caller = Location::caller();
    jacobian(|x| tangents::dense(&value_and_grad_at(caller, &f, x).1, x), x)
}

/// The axes that `tree` gives a Jacobian, if it has a float leaf.
fn axes<T: Tree>(tree: &T) -> Option<Vec<usize>> {
    let floats = walk::tensors(tree, Reach::Leaves).into_iter().filter(is_float);
    let elements = floats.map(|leaf| leaf.elements()).reduce(|a, b| a + b)?;
    let tensor = (tree as &dyn Any).downcast_ref::<Tensor>();
    Some(tensor.map_or(vec![elements], |tensor| tensor.shape().into()))
}

/// The Jacobian of `graph`, whose first output is a vector, for the elements of the `args` in `wrt`.
///
/// The graph's random draws are already fixed, so all rows and columns see the same ones.
fn matrix(graph: &Graph, wrt: &[bool], args: &[Tensor]) -> Tensor {
    let chosen = || (0..args.len()).filter(|&index| wrt[index]);
    let f = |x: &Vec<Tensor>| {
        let mut args = args.to_vec();
        chosen().zip(x).for_each(|(index, leaf)| args[index] = leaf.clone());
        trace::inline(graph, &args).remove(0)
    };
    let x: Vec<_> = chosen().map(|index| args[index].clone()).collect();
    let y = graph.ty(graph.outputs()[0]);
    let (rows, columns) = (y.shape.elements(), x.iter().map(Tensor::elements).sum());
    if rows < columns {
        let row = |seed: &Tensor| grad(|x| (f(x) * seed).sum(), &x).cast(y.dtype).flatten();
        vmap(row, &Tensor::eye(rows).cast(y.dtype))
    } else {
        let column = |seed: &Tensor| jvp(f, &x, &tangents::unflatten_as(&x, seed)).1;
        vmap(column, &Tensor::eye(columns)).t()
    }
}
