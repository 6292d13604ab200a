//! Trees of tangents, cotangents and gradients: each is shaped like the tree that it is for.

use tracewright_graph::{Error, ErrorKind, Op, Scalar};

use crate::tree::walk::{self, Reach, Walk};
use crate::tree::{check_alike, is_float};
use crate::{Tensor, Tree};

/// Gives each float tensor of `tree` its tangent from `tangents`, and the others zeros.
pub(super) fn fill(tree: &mut dyn Walk, reach: Reach, tangents: &mut dyn Iterator<Item = Tensor>) {
    tree.walk_mut(reach, &mut |tensor| {
        let tangent = if is_float(tensor) { tangents.next() } else { Some(zeros_like(tensor)) };
        *tensor = tangent.expect("a tangent for each float").with_weak(tensor.is_weak());
    });
}

pub(super) fn zeros_like(tensor: &Tensor) -> Tensor {
    let ty = tensor.ty().clone();
    Tensor::apply(Op::Full(Scalar::Int(0).cast(ty.dtype), ty), &[])
}

/// Checks that `given` has, for each float leaf of `primal`, a tensor of its type or a plain number.
/// A message calls that tensor a `noun`, which the function `name` needs.
pub(super) fn check(
    name: &str,
    noun: &str,
    primal: &dyn Walk,
    given: &dyn Walk,
) -> Result<(), Error> {
    check_alike(name, primal, given)?;
    for ((path, x), (_, tangent)) in
        walk::with_paths(primal).into_iter().zip(walk::with_paths(given))
    {
        let (wanted, given) = (x.ty(), tangent.ty());
        let number = tangent.is_weak() && given.shape.is_empty();
        if is_float(x) && !number && wanted != given {
            let kind =
                if wanted.shape == given.shape { ErrorKind::DType } else { ErrorKind::Shape };
            let place = if path.is_empty() { String::new() } else { format!(" at `{path}`") };
            let message = format!("`{name}` needs a {noun} of {wanted}{place}, but got {given}");
            return Err(Error::new(kind, message));
        }
    }
    Ok(())
}

/// The tangent of each float leaf of `primal`, in that leaf's type. `given` has passed [`check`].
#[track_caller]
pub(super) fn fitted(primal: &dyn Walk, given: &dyn Walk) -> Vec<Tensor> {
    let [primal, given] = [primal, given].map(|tree| walk::tensors(tree, Reach::Leaves));
    let pairs = primal.iter().zip(given).filter(|(x, _)| is_float(x));
    pairs.map(|(x, tangent)| tangent.cast(x.dtype()).broadcast_to(x.shape())).collect()
}

/// [`Tree::unflatten`], with each leaf in the element type that it has in `tree`.
#[track_caller]
pub(super) fn unflatten_as<T: Tree>(tree: &T, flat: &Tensor) -> T {
    tree.unflatten(flat).zip_map(tree, |new, old| match is_float(old) {
        true => new.cast(old.dtype()).with_weak(old.is_weak()),
        false => old.clone(),
    })
}

/// `gradient`, with zeros of the leaf's own type in `x` where a frozen leaf has a plain number.
#[track_caller]
pub(super) fn dense<T: Tree>(gradient: &T, x: &T) -> T {
    gradient.zip_map(x, |g, x| if g.ty() == x.ty() { g.clone() } else { zeros_like(x) })
}
