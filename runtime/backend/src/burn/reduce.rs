//! Reductions and matrix products.

use burn_backend::BoolStore;
use burn_backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use tracewright_graph::{Axes, Binary, DType, Error, Product, Reduction, Scalar, Type};

use super::{B, as_bytes, host, layout};
use crate::Array;

/// The most elements that Burn adds one after another. Rounding error grows with that number.
const BLOCK: usize = 128;

pub(super) fn reduce(op: Reduction, x: Array, axes: &[usize], ty: &Type) -> Result<Array, Error> {
    let (rank, elements) = (x.ty().shape.len(), x.ty().shape.elements());
    if elements == 0 {
        return Array::full(op.identity(ty.dtype), ty);
    }
    // Burn is wrong on some views, so it gets a dense matrix with a row for each result.
    let kept = (0..rank).filter(|axis| !axes.contains(axis));
    let order: Axes = kept.chain(axes.iter().copied()).collect();
    let rows = ty.shape.elements();
    let matrix = layout::reshape::<B>(layout::permute::<B>(x, &order), &[rows, elements / rows]);
    Ok(layout::reshape::<B>(reduce_rows(op, matrix), &ty.shape))
}

/// Reduces `[rows, columns]` to `[rows, 1]`.
fn reduce_rows(op: Reduction, x: Array) -> Array {
    let (dtype, rows, columns) = (x.ty().dtype, x.ty().shape[0], x.ty().shape[1]);
    let burn = match op {
        _ if columns == 1 => return x,
        _ if dtype == DType::Bool => return as_bytes([x], |[x]| reduce_rows(op, x)),
        Reduction::Sum if dtype.is_float() && columns > BLOCK => {
            return reduce_rows(op, sum_blocks(x));
        }
        // Burn panics when an i64 overflows.
        Reduction::Sum | Reduction::Prod if dtype == DType::I64 => return host::fold_rows(op, &x),
        Reduction::Sum if dtype.is_float() => B::float_sum_dim,
        Reduction::Prod if dtype.is_float() => B::float_prod_dim,
        Reduction::Max if dtype.is_float() => B::float_max_dim,
        Reduction::Min if dtype.is_float() => B::float_min_dim,
        Reduction::Sum => B::int_sum_dim,
        Reduction::Prod => B::int_prod_dim,
        Reduction::Max => B::int_max_dim,
        Reduction::Min => B::int_min_dim,
    };
    Array::from_burn(burn(x.to_dense().into_burn(), 1), Type::new(dtype, [rows, 1]))
}

/// Shorter rows with the same sums: each whole block becomes its sum, and the rest follows.
fn sum_blocks(x: Array) -> Array {
    let (rows, columns) = (x.ty().shape[0], x.ty().shape[1]);
    let (blocks, rest) = (columns / BLOCK, columns % BLOCK);
    let whole = layout::slice::<B>(x.clone(), 1, 0, blocks * BLOCK);
    let sums = reduce_rows(Reduction::Sum, layout::reshape::<B>(whole, &[rows * blocks, BLOCK]));
    let mut parts = vec![layout::reshape::<B>(sums, &[rows, blocks])];
    parts.extend((rest > 0).then(|| layout::slice::<B>(x, 1, blocks * BLOCK, rest)));
    layout::concat::<B>(parts, 1)
}

pub(super) fn matmul(product: Product, [a, b]: [Array; 2], ty: &Type) -> Result<Array, Error> {
    if a.ty().shape.elements() == 0 {
        return Array::full(Scalar::Int(0), ty);
    }
    // Burn has no product of u8, and panics when one of wider integers overflows.
    if ty.dtype.is_int() {
        return Ok(host::matmul(Binary::Mul, &a, &b, ty));
    }
    let result = B::float_matmul(a.clone().into_burn(), b.clone().into_burn());
    // The two kinds of product differ only where IEEE's is NaN.
    let has_nan = || {
        let any = B::bool_any(B::float_is_nan(result.clone(), BoolStore::Native));
        Array::from_burn(any, Type::scalar(DType::Bool)).first() == Some(Scalar::Bool(true))
    };
    Ok(match product {
        Product::Absorbing if has_nan() => host::matmul(Binary::MulAbsorbing, &a, &b, ty),
        _ => Array::from_burn(result, ty.clone()),
    })
}
