//! Operations that move elements and compute nothing, on any of Burn's backends.

use burn_backend::Slice;
use tracewright_graph::{Op, Shape, Type};

use super::{Holder, by_kind, only};
use crate::array::{Array, burn_shape};

/// The result of such an operation, which has elements, or the operands again for any other.
pub(crate) fn apply<B: Holder>(op: &Op, mut args: Vec<Array>) -> Result<Array, Vec<Array>> {
    Ok(match op {
        Op::Detach | Op::After => args.swap_remove(0),
        Op::Broadcast(shape) => broadcast::<B>(only(args), shape),
        Op::Reshape(shape) => reshape::<B>(only(args), shape),
        Op::Permute(axes) => permute::<B>(only(args), axes),
        Op::Flip(axis) => flip::<B>(only(args), *axis),
        Op::Slice { axis, start, len } => slice::<B>(only(args), *axis, *start, *len),
        Op::Concat(axis) => concat::<B>(args, *axis),
        _ => return Err(args),
    })
}

pub(crate) fn broadcast<B: Holder>(x: Array, shape: &Shape) -> Array {
    let (dtype, to) = (x.ty().dtype, burn_shape(shape));
    B::change(x, Type::new(dtype, shape.clone()), |x| {
        by_kind!(B, dtype, float_expand | int_expand | bool_expand(x, to))
    })
}

pub(super) fn reshape<B: Holder>(x: Array, shape: &[usize]) -> Array {
    let (dtype, to) = (x.ty().dtype, burn_shape(shape));
    B::change(x, Type::new(dtype, shape), |x| {
        by_kind!(B, dtype, float_reshape | int_reshape | bool_reshape(x, to))
    })
}

pub(super) fn permute<B: Holder>(x: Array, axes: &[usize]) -> Array {
    if axes.is_sorted() {
        return x;
    }
    let (dtype, shape) = (x.ty().dtype, Shape::from_iter(axes.iter().map(|&i| x.ty().shape[i])));
    B::change(x, Type::new(dtype, shape), |x| {
        by_kind!(B, dtype, float_permute | int_permute | bool_permute(x, axes))
    })
}

fn flip<B: Holder>(x: Array, axis: usize) -> Array {
    let (ty, dtype) = (x.ty().clone(), x.ty().dtype);
    B::change(x, ty, |x| by_kind!(B, dtype, float_flip | int_flip | bool_flip(x, &[axis])))
}

pub(super) fn slice<B: Holder>(x: Array, axis: usize, start: usize, len: usize) -> Array {
    let (dtype, shape) = (x.ty().dtype, x.ty().shape.with(axis, len));
    let mut cuts = vec![Slice::full(); shape.len()];
    cuts[axis] = Slice::from(start..start + len);
    B::change(x, Type::new(dtype, shape), |x| {
        by_kind!(B, dtype, float_slice | int_slice | bool_slice(x, &cuts))
    })
}

/// Joins parts of which at least one has elements.
pub(super) fn concat<B: Holder>(mut parts: Vec<Array>, axis: usize) -> Array {
    let extent = |part: &Array| part.ty().shape[axis];
    parts.retain(|part| extent(part) > 0);
    let (dtype, shape) =
        (parts[0].ty().dtype, parts[0].ty().shape.with(axis, parts.iter().map(extent).sum()));
    B::change(parts.remove(0), Type::new(dtype, shape), |first| {
        let all = std::iter::once(first).chain(parts.into_iter().map(B::tensor)).collect();
        by_kind!(B, dtype, float_cat | int_cat | bool_cat(all, axis))
    })
}
