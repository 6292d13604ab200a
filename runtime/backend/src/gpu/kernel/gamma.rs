//! The logarithm of the gamma function and its derivatives, which CubeCL lacks.

use std::f64::consts::{PI, TAU};

use tracewright_graph::{BERNOULLI, Binary, MAX_POLYGAMMA_ORDER, Unary, digamma_near_root};

use super::arithmetic::{binary, unary};
use super::code::{Operand, Reg};
use super::math::nan_if;

fn ln(x: Reg) -> Reg {
    unary(Unary::Ln, x)
}

/// Stirling's series, from far enough up, and the reflection formula below zero.
pub(super) fn ln_gamma(x: Reg) -> Reg {
    const FAR: u32 = 9;
    let positive = x.lt(0.0).select(1.0 - x, x.abs());
    let is_near = positive.lt(f64::from(FAR));
    let skipped = (1..FAR).fold(1.0.beside(x), |product, k| product * (positive + f64::from(k)));
    let z = is_near.select(positive + f64::from(FAR), positive);
    let step = 1.0 / (z * z);
    let terms = BERNOULLI.iter().enumerate().rev();
    let tail = terms
        .fold(0.0.beside(x), |sum, (k, b)| sum * step + b / ((2 * k + 2) * (2 * k + 1)) as f64);
    let far = (z - 0.5) * (ln(z) - 1.0) + (0.5 * TAU.ln() - 0.5) + tail / z;
    let direct = is_near.select(far - ln(skipped) - ln(positive), far);

    let sine = unary(Unary::Sin, PI * (x - unary(Unary::Round, x))).abs();
    let result = x.lt(0.0).select(PI.ln() - ln(sine) - direct, direct);
    let result = (x.eq(1.0) | x.eq(2.0)).select(0.0.beside(x), result);
    let is_pole = x.is_infinite() | x.lt(0.0) & sine.eq(0.0);
    x.is_nan().select(x, is_pole.select(f64::INFINITY.beside(x), result))
}

/// As the IR's scalar definition.
pub(super) fn polygamma<'c>(order: Reg<'c>, x: Reg<'c>) -> Reg<'c> {
    let (code, one) = (x.code, 1.0.beside(x));
    let is_whole = |x: Reg<'c>| unary(Unary::Floor, x).eq(x);
    let is_valid =
        is_whole(order) & !order.is_nan() & !order.lt(0.0) & !order.gt(MAX_POLYGAMMA_ORDER);
    let s = is_valid.select(order + 1.0, 1.0);
    let parity = is_whole(0.5 * s).select(one, -1.0);
    let (factorial, k) = (code.variable(one), code.variable(one));
    code.repeat(s.gt(1.0), || {
        factorial.set(factorial.get() * k.get());
        k.set(k.get() + 1.0);
        k.get().lt(s)
    });
    let sum = code.variable(zeta(s, x.lt(0.0).select(1.0 - x, x)));
    code.when(x.lt(0.0), || {
        let (above, below) = (x - unary(Unary::Floor, x), unary(Unary::Ceil, x) - x);
        sum.set(zeta(s, above) + parity * zeta(s, below.abs()) - parity * sum.get());
    });
    let (root, at_root, slopes) = digamma_near_root();
    let slope = slopes.iter().rev().fold(0.0.beside(x), |sum, &slope| slope - (x - root) * sum);
    let is_near_root = s.eq(1.0) & (x - root).abs().lt(0.01);
    let result =
        is_near_root.select(at_root + (x - root) * slope, parity * factorial.get() * sum.get());
    nan_if(!is_valid | x.is_nan(), result)
}

/// Hurwitz's `Σ (x + k)⁻ˢ` for `x ≥ 0`, or minus digamma for `s = 1`.
fn zeta<'c>(s: Reg<'c>, start: Reg<'c>) -> Reg<'c> {
    let code = s.code;
    let (x, head) = (code.variable(start), code.variable(0.0.beside(s)));
    let term = || binary(Binary::Pow, x.get(), -s);
    let is_near = || x.get().lt(9.0 + s) & !start.is_nan();
    code.repeat(is_near(), || {
        head.set(head.get() + term());
        x.set(x.get() + 1.0);
        is_near()
    });
    let (first, step) = (term(), 1.0 / x.get());
    let integral = s.eq(1.0).select(-ln(x.get()), binary(Binary::Pow, step, s - 1.0) / (s - 1.0));
    let (mut term, mut sum, mut k) = (0.5 * first * step * s, 0.5 * first, 2.0);
    for bernoulli in BERNOULLI {
        sum = sum + bernoulli * term;
        term = term * (s + (k - 1.0)) * (s + k) / ((k + 1.0) * (k + 2.0)) * step * step;
        k += 2.0;
    }
    sum + integral + head.get()
}
