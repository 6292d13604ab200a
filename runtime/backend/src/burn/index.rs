//! Reading and writing at computed indices.

use burn_backend::ops::{FloatTensorOps, IntTensorOps};
use burn_backend::tensor::IndexingUpdateOp;
use tracewright_graph::{DType, Error, Op, Scalar, Shape, Sliding, Type, Update};

use super::{B, as_bytes, host, layout};
use crate::Array;

/// Refuses an index outside `axis` of `x`.
pub(super) fn check(op: &Op, x: &Array, indices: &Array, axis: usize) -> Result<(), Error> {
    let shape = &x.ty().shape;
    match indices.to_vec::<i64>().into_iter().find(|i| !(0..shape[axis] as i64).contains(i)) {
        Some(index) => Err(Error::index_out_of_range(op.name(), index, axis, shape)),
        None => Ok(()),
    }
}

pub(super) fn gather([x, indices]: [Array; 2], axis: usize, shape: &Shape) -> Array {
    let burn = match x.ty().dtype {
        // Burn's gather of bools gives a tensor of another element type.
        DType::Bool => return as_bytes([x], |[x]| gather([x, indices], axis, shape)),
        dtype if dtype.is_float() => B::float_gather,
        _ => B::int_gather,
    };
    let (ty, indices) =
        (Type::new(x.ty().dtype, shape.clone()), layout::broadcast::<B>(indices, shape));
    Array::from_burn(burn(axis, x.into_burn(), indices.into_burn()), ty)
}

pub(super) fn scatter([x, indices, values]: [Array; 3], axis: usize, update: Update) -> Array {
    let ty = x.ty().clone();
    if values.ty().shape.elements() == 0 {
        return x;
    }
    let indices = layout::broadcast::<B>(indices, &values.ty().shape);
    let combine = match (update, ty.dtype) {
        (_, DType::Bool) => {
            return as_bytes([x, values], |[x, values]| {
                scatter([x, indices, values], axis, update)
            });
        }
        (Update::Set, _) => IndexingUpdateOp::Assign,
        (Update::Add, DType::F32 | DType::F64) => IndexingUpdateOp::Add,
        // Burn panics when an integer overflows, and its extremes lose NaN.
        _ => {
            return host::scatter(update.binary().expect("not `Set`"), &x, &indices, &values, axis);
        }
    };
    let burn = if ty.dtype.is_float() { B::float_scatter } else { B::int_scatter };
    Array::from_burn(
        burn(axis, x.into_burn(), indices.into_burn(), values.into_burn(), combine),
        ty,
    )
}

pub(super) fn windows(x: Array, axis: usize, sliding: Sliding, ty: &Type) -> Array {
    let indices = entries(&ty.shape, axis, sliding);
    let merged = x.ty().shape.with(axis, indices.ty().shape[axis]);
    layout::reshape::<B>(gather([x, indices], axis, &merged), &ty.shape)
}

pub(super) fn overlap(x: Array, axis: usize, sliding: Sliding, ty: &Type) -> Result<Array, Error> {
    let (zeros, indices) =
        (Array::full(Scalar::Int(0), ty)?, entries(&x.ty().shape, axis, sliding));
    if x.ty().shape.elements() == 0 {
        return Ok(zeros);
    }
    let merged = layout::reshape::<B>(x, &ty.shape.with(axis, indices.ty().shape[axis]));
    Ok(scatter([zeros, indices, merged], axis, Update::Add))
}

/// The position of each entry of each window, where windows and entries are one `axis` of `shape`.
fn entries(shape: &Shape, axis: usize, Sliding { size, stride, dilation }: Sliding) -> Array {
    let positions =
        (0..shape[axis] * size).map(|i| (i / size * stride + i % size * dilation) as i64);
    let line: Shape = (1..shape.len()).map(|_| 1).collect();
    Array::from_vec(positions.collect(), &line.with(axis, shape[axis] * size))
}
