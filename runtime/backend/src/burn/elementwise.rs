//! Operations on each element.

use burn_backend::BoolStore;
use burn_backend::ops::{ActivationOps, BoolTensorOps, FloatTensorOps, IntTensorOps};
use tracewright_graph::{Binary, Compare, DType, Error, Type, Unary};

use super::{B, Primitive, as_bytes, by_kind, host};
use crate::array::{Array, burn_dtype};

const BOOL: BoolStore = BoolStore::Native;

pub(super) fn unary(op: Unary, [x]: [Array; 1]) -> Array {
    let ty = x.ty().clone();
    let burn: fn(Primitive) -> Primitive = match op {
        Unary::Not if ty.dtype == DType::Bool => B::bool_not,
        Unary::Not => B::bitwise_not,
        Unary::Abs if ty.dtype.is_int() => B::int_abs,
        _ if ty.dtype.is_int() => return host::unary(op, &x),
        Unary::Neg => B::float_neg,
        Unary::Abs => B::float_abs,
        Unary::Relu => B::relu,
        Unary::Floor => B::float_floor,
        Unary::Ceil => B::float_ceil,
        Unary::Trunc => B::float_trunc,
        Unary::Sqrt => B::float_sqrt,
        Unary::Exp => B::float_exp,
        Unary::Ln => B::float_log,
        Unary::Ln1p => B::float_log1p,
        Unary::Sin => B::float_sin,
        Unary::Cos => B::float_cos,
        Unary::Tan => B::float_tan,
        Unary::Asin => B::float_asin,
        Unary::Acos => B::float_acos,
        Unary::Atan => B::float_atan,
        Unary::Sinh => B::float_sinh,
        Unary::Cosh => B::float_cosh,
        Unary::Tanh => B::float_tanh,
        Unary::Sigmoid => B::sigmoid,
        Unary::Erf => B::float_erf,
        // Burn's sign drops NaN and −0, it rounds halves to even, it has no `exp_m1` or
        // `ln_gamma`, and its inverse hyperbolic functions are wrong at the ends of their domains.
        Unary::Sign
        | Unary::Round
        | Unary::ExpM1
        | Unary::Asinh
        | Unary::Acosh
        | Unary::Atanh
        | Unary::LnGamma => {
            return host::unary(op, &x);
        }
    };
    Array::from_burn(burn(x.into_burn()), ty)
}

pub(super) fn binary(op: Binary, [a, b]: [Array; 2]) -> Result<Array, Error> {
    let ty = a.ty().clone();
    let burn: fn(Primitive, Primitive) -> Primitive = match (op, ty.dtype) {
        (Binary::And | Binary::Min, DType::Bool) => B::bool_and,
        (Binary::Or | Binary::Max, DType::Bool) => B::bool_or,
        (Binary::Xor, DType::Bool) => B::bool_xor,
        (Binary::And, _) => B::bitwise_and,
        (Binary::Or, _) => B::bitwise_or,
        (Binary::Xor, _) => B::bitwise_xor,
        (Binary::Max, DType::F32 | DType::F64) => {
            |a, b| first_if(B::float_greater(a.clone(), b.clone(), BOOL), a, b)
        }
        (Binary::Min, DType::F32 | DType::F64) => {
            |a, b| first_if(B::float_lower(a.clone(), b.clone(), BOOL), a, b)
        }
        (Binary::Max, _) => {
            |a, b| B::int_mask_where(b.clone(), B::int_lower(b, a.clone(), BOOL), a)
        }
        (Binary::Min, _) => {
            |a, b| B::int_mask_where(a.clone(), B::int_lower(b.clone(), a, BOOL), b)
        }
        (Binary::Add, DType::F32 | DType::F64) => B::float_add,
        (Binary::Sub, DType::F32 | DType::F64) => B::float_sub,
        (Binary::Mul, DType::F32 | DType::F64) => B::float_mul,
        (Binary::Div, DType::F32 | DType::F64) => B::float_div,
        (Binary::Add, DType::I32 | DType::U8) => B::int_add,
        (Binary::Sub, DType::I32 | DType::U8) => B::int_sub,
        (Binary::Mul, DType::I32 | DType::U8) => B::int_mul,
        (Binary::MulAbsorbing, _) => mul_absorbing,
        (Binary::Pow, _) => B::float_powf,
        (Binary::Atan2, _) => B::float_atan2,
        (Binary::Polygamma, _) => return host::binary(op, &a, &b),
        // Burn panics on an i64 overflow and on a division by zero, and its remainder floors.
        (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Rem | Binary::Mix, _) => {
            return host::binary(op, &a, &b);
        }
    };
    Ok(Array::from_burn(burn(a.into_burn(), b.into_burn()), ty))
}

/// `a` where it `wins` or is NaN, and `b` elsewhere.
fn first_if(wins: Primitive, a: Primitive, b: Primitive) -> Primitive {
    B::float_mask_where(b, B::bool_or(wins, B::float_is_nan(a.clone(), BOOL)), a)
}

fn mul_absorbing(a: Primitive, b: Primitive) -> Primitive {
    let is_zero = |x: &Primitive| B::float_equal_elem(x.clone(), 0.0.into(), BOOL);
    let absorbed = B::bool_or(is_zero(&a), is_zero(&b));
    B::float_mask_fill(B::float_mul(a, b), absorbed, 0.0.into())
}

pub(super) fn compare(op: Compare, [a, b]: [Array; 2]) -> Array {
    let Type { dtype, shape, .. } = a.ty().clone();
    if dtype == DType::Bool {
        return as_bytes([a, b], |bytes| compare(op, bytes));
    }
    let burn = match (op, dtype.is_float()) {
        (Compare::Eq, true) => B::float_equal,
        (Compare::Ne, true) => B::float_not_equal,
        (Compare::Lt, true) => B::float_lower,
        (Compare::Le, true) => B::float_lower_equal,
        (Compare::Eq, false) => B::int_equal,
        (Compare::Ne, false) => B::int_not_equal,
        (Compare::Lt, false) => B::int_lower,
        (Compare::Le, false) => B::int_lower_equal,
    };
    Array::from_burn(burn(a.into_burn(), b.into_burn(), BOOL), Type::new(DType::Bool, shape))
}

pub(super) fn select([mask, a, b]: [Array; 3]) -> Array {
    let ty = a.ty().clone();
    let [mask, a, b] = [mask, a, b].map(Array::into_burn);
    let picked =
        by_kind!(B, ty.dtype, float_mask_where | int_mask_where | bool_mask_where(b, mask, a));
    Array::from_burn(picked, ty)
}

pub(super) fn cast(x: Array, to: DType) -> Array {
    let (from, ty) = (x.ty().dtype, Type::new(to, x.ty().shape.clone()));
    let (x, target) = (x.into_burn(), burn_dtype(to));
    let converted = match (from, to) {
        _ if from == to => x,
        (DType::Bool, _) if to.is_float() => B::bool_into_float(x, target.into()),
        (DType::Bool, _) => B::bool_into_int(x, target.into()),
        (_, DType::Bool) if from.is_float() => B::float_not_equal_elem(x, 0.0.into(), BOOL),
        (_, DType::Bool) => B::int_not_equal_elem(x, 0.into(), BOOL),
        _ if from.is_float() && to.is_float() => B::float_cast(x, target.into()),
        _ if from.is_float() => B::float_into_int(x, target.into()),
        _ if to.is_float() => B::int_into_float(x, target.into()),
        _ => B::int_cast(x, target.into()),
    };
    Array::from_burn(converted, ty)
}
