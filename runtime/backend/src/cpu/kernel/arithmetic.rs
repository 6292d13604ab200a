//! The elementwise operations on each element type, in forms that vectorise.
//!
//! Whatever is not spelled out here goes through the scalar definition in the graph crate.

use tracewright_graph::{Binary, Scalar, Unary};

use super::math::Real;
use crate::Element;

/// The elementwise operations on one type.
pub(super) trait Arithmetic: Element {
    fn unary(op: Unary, x: Self) -> Self;

    /// An integer divisor must have been checked.
    fn binary(op: Binary, a: Self, b: Self) -> Self;
}

/// The sine, cosine or tangent of a [moderate](Real::is_moderate) angle.
#[inline(always)]
pub(super) fn wave<T: Real>(op: Unary, x: T) -> T {
    let (sin, cos) = x.sin_cos();
    match op {
        Unary::Sin => sin,
        Unary::Cos => cos,
        _ => sin / cos,
    }
}

macro_rules! arithmetic {
    (floats: $($F:ty),*; halves: $($H:ty),*; others: $($I:ty),*) => {
        $(impl Arithmetic for $F {
            #[inline(always)]
            fn unary(op: Unary, x: Self) -> Self {
                match op {
                    Unary::Neg => -x,
                    Unary::Abs => x.abs(),
                    Unary::Sign => if x > 0.0 { 1.0 } else if x < 0.0 { -1.0 } else { x },
                    Unary::Relu => if x <= 0.0 { 0.0 } else { x },
                    Unary::Floor => x.floor(),
                    Unary::Ceil => x.ceil(),
                    Unary::Trunc => x.trunc(),
                    Unary::Round => x.round(),
                    Unary::Sqrt => x.sqrt(),
                    Unary::Exp => Real::exp([x])[0],
                    Unary::ExpM1 => Real::exp_m1(x),
                    Unary::Ln => Real::ln([x])[0],
                    Unary::Ln1p => Real::ln_1p(x),
                    Unary::Tanh => Real::tanh([x])[0],
                    Unary::Sigmoid => Real::sigmoid([x])[0],
                    Unary::Erf => Real::erf(x),
                    Unary::Atan => Real::atan(x),
                    Unary::Sin | Unary::Cos | Unary::Tan if x.is_moderate() => wave(op, x),
                    _ => op.float(x.into()) as Self,
                }
            }

            #[inline(always)]
            fn binary(op: Binary, a: Self, b: Self) -> Self {
                match op {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a * b,
                    Binary::MulAbsorbing => if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b },
                    Binary::Div => a / b,
                    Binary::Max => if (a > b) | a.is_nan() { a } else { b },
                    Binary::Min => if (a < b) | a.is_nan() { a } else { b },
                    _ => op.float(a.into(), b.into()) as Self,
                }
            }
        })*

        // Arithmetic on these is widened before it gets here.
        $(impl Arithmetic for $H {
            fn unary(op: Unary, x: Self) -> Self {
                Self::from_f64(op.float(x.into()))
            }

            fn binary(op: Binary, a: Self, b: Self) -> Self {
                Self::from_f64(op.float(a.into(), b.into()))
            }
        })*

        $(impl Arithmetic for $I {
            #[inline(always)]
            fn unary(op: Unary, x: Self) -> Self {
                Self::from_scalar(op.scalar(x.to_scalar(), Self::DTYPE))
            }

            #[inline(always)]
            fn binary(op: Binary, a: Self, b: Self) -> Self {
                Self::from_scalar(Scalar::Int(op.int(a.into(), b.into()).unwrap_or(0)))
            }
        })*
    };
}

arithmetic!(floats: f32, f64; halves: half::f16, half::bf16; others: i32, i64, u8, bool);

/// Calls `$make` with a closure in which `$op` is a constant, if it is one of those listed, so
/// that its loop is vectorised. The other operations share one loop that decides at each element.
macro_rules! specialise {
    ($op:ident: $Enum:ident in [$($Variant:ident),*] => $make:expr) => {
        match $op {
            $($Enum::$Variant => {
                #[allow(non_upper_case_globals)]
                const $op: $Enum = $Enum::$Variant;
                $make
            })*
            #[allow(unreachable_patterns)]
            _ => $make,
        }
    };
}
pub(super) use specialise;
