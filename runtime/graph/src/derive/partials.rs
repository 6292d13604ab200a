//! The partial derivatives of the elementwise operations.

use std::f64::consts::FRAC_2_SQRT_PI;

use crate::build::Expr;
use crate::{Binary, Compare, Unary};

/// Whether the derivative is zero wherever there is one.
pub(super) fn is_flat(op: Unary) -> bool {
    use Unary::{Ceil, Floor, Not, Round, Sign, Trunc};
    matches!(op, Sign | Not | Floor | Ceil | Round | Trunc)
}

/// `dy/dx` for `y = op(x)`. Where it can, it reads only `y`, which the next operation needs anyway.
pub(super) fn unary<'b>(op: Unary, x: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    use Unary::*;
    let root = |x: Expr<'b>| x.unary(Sqrt);
    match op {
        Sign | Not | Floor | Ceil | Round | Trunc => x.like(0.0),
        Neg => x.like(-1.0),
        Abs => x.unary(Sign),
        Relu => y.unary(Sign),
        Sqrt => 0.5 / y,
        Exp => y,
        ExpM1 => x.unary(Exp),
        Ln => 1.0 / x,
        Ln1p => 1.0 / (1.0 + x),
        Sin => x.unary(Cos),
        Cos => -x.unary(Sin),
        Tan => 1.0 + y * y,
        Asin => 1.0 / root((1.0 - x) * (1.0 + x)),
        Acos => -1.0 / root((1.0 - x) * (1.0 + x)),
        Atan => 1.0 / (1.0 + x * x),
        Sinh => x.unary(Cosh),
        Cosh => x.unary(Sinh),
        Tanh => 1.0 - y * y,
        Asinh => 1.0 / y.unary(Cosh),
        Acosh => 1.0 / (root(x - 1.0) * root(x + 1.0)),
        Atanh => 1.0 / ((1.0 - x) * (1.0 + x)),
        Sigmoid => y * (1.0 - y),
        LnGamma => x.like(0.0).binary(Binary::Polygamma, x),
        Erf => FRAC_2_SQRT_PI * (-(x * x)).unary(Exp),
    }
}

/// Which operand of a binary operation.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Left,
    Right,
}

/// The partial derivative of `y = op(a, b)` with respect to one side.
pub(super) fn binary<'b>(
    op: Binary,
    side: Side,
    a: Expr<'b>,
    b: Expr<'b>,
    y: Expr<'b>,
) -> Expr<'b> {
    use Binary::*;
    use Side::{Left, Right};
    let wins =
        |a: Expr<'b>, b: Expr<'b>| b.indicator(Compare::Lt, a) + 0.5 * a.indicator(Compare::Eq, b);
    match (op, side) {
        (Add, _) | (Sub | Rem, Left) => a.like(1.0),
        (Sub, Right) => a.like(-1.0),
        (Mul | MulAbsorbing, Left) => b,
        (Mul | MulAbsorbing, Right) => a,
        (Div, Left) => 1.0 / b,
        (Div, Right) => -(y * (1.0 / b)),
        (Rem, Right) => ((y - a) / b).unary(Unary::Round),
        // `a⁰` is constant even at `a = 0`, where `a⁻¹` is not finite.
        (Pow, Left) if b.constant().is_some_and(|c| c.to_f64() != 0.0) => {
            b * a.binary(Pow, b - 1.0)
        }
        (Pow, Left) => b.binary(MulAbsorbing, a.binary(Pow, b - 1.0)),
        (Pow, Right) => y * (a + a.indicator(Compare::Eq, a.like(0.0))).unary(Unary::Ln),
        (Atan2, Left) => b / (a * a + b * b),
        (Atan2, Right) => -a / (a * a + b * b),
        (Max, Left) | (Min, Right) => wins(a, b),
        (Max, Right) | (Min, Left) => wins(b, a),
        (Polygamma, Right) => (a + 1.0).binary(Polygamma, b),
        (Polygamma, Left) | (And | Or | Xor | Mix, _) => a.like(0.0),
    }
}
