//! Operations that move elements and compute nothing.

use burn_backend::Slice;
use tracewright_graph::{Shape, Type};

use super::{B, by_kind};
use crate::array::{Array, burn_shape};

pub(super) fn broadcast(x: Array, shape: &Shape) -> Array {
    let ty = Type::new(x.ty().dtype, shape.clone());
    let (x, shape) = (x.into_burn(), burn_shape(shape));
    Array::from_burn(by_kind!(ty.dtype, float_expand | int_expand | bool_expand(x, shape)), ty)
}

pub(super) fn reshape(x: Array, shape: &[usize]) -> Array {
    let ty = Type::new(x.ty().dtype, shape);
    let (x, shape) = (x.into_burn(), burn_shape(shape));
    Array::from_burn(by_kind!(ty.dtype, float_reshape | int_reshape | bool_reshape(x, shape)), ty)
}

pub(super) fn permute(x: Array, axes: &[usize]) -> Array {
    if axes.is_sorted() {
        return x;
    }
    let ty = Type::new(x.ty().dtype, Shape::from_iter(axes.iter().map(|&i| x.ty().shape[i])));
    let x = x.into_burn();
    Array::from_burn(by_kind!(ty.dtype, float_permute | int_permute | bool_permute(x, axes)), ty)
}

pub(super) fn flip(x: Array, axis: usize) -> Array {
    let (ty, x) = (x.ty().clone(), x.into_burn());
    Array::from_burn(by_kind!(ty.dtype, float_flip | int_flip | bool_flip(x, &[axis])), ty)
}

pub(super) fn slice(x: Array, axis: usize, start: usize, len: usize) -> Array {
    let ty = Type::new(x.ty().dtype, x.ty().shape.with(axis, len));
    let (x, mut cuts) = (x.into_burn(), vec![Slice::full(); ty.shape.len()]);
    cuts[axis] = Slice::from(start..start + len);
    Array::from_burn(by_kind!(ty.dtype, float_slice | int_slice | bool_slice(x, &cuts)), ty)
}

/// Joins parts of which at least one has elements.
pub(super) fn concat(parts: Vec<Array>, axis: usize) -> Array {
    let extent = |part: &Array| part.ty().shape[axis];
    let first = parts[0].ty();
    let ty = Type::new(first.dtype, first.shape.with(axis, parts.iter().map(extent).sum()));
    let parts = parts.into_iter().filter(|part| extent(part) > 0).map(Array::into_burn).collect();
    Array::from_burn(by_kind!(ty.dtype, float_cat | int_cat | bool_cat(parts, axis)), ty)
}
