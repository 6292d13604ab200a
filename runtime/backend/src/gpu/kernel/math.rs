//! The transcendental functions for wgpu, from their series. A shader language has none for f64,
//! and promises as few as eleven bits for those that it has. CUDA's own are used as they are.

use std::f64::consts::{
    FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2,
};

use tracewright_graph::Unary;

use super::arithmetic::unary;
use super::code::{Operand, Reg};
use crate::gpu::limits::Kind;

/// `None` for a function that every device computes well.
pub(super) fn function(op: Unary, x: Reg) -> Option<Reg> {
    let (size, one) = (x.abs(), 1.0.beside(x));
    let leg = || sqrt((1.0 - x) * (1.0 + x));
    let result = match op {
        Unary::Sqrt => sqrt(x),
        Unary::Exp => exp(x),
        Unary::ExpM1 => exp_m1(x),
        Unary::Ln => ln(x),
        Unary::Ln1p => ln_1p(x),
        Unary::Sin => sin_cos(x).0,
        Unary::Cos => sin_cos(x).1,
        Unary::Tan => sin_cos(x).0 / sin_cos(x).1,
        Unary::Asin => atan2(x, leg()),
        Unary::Acos => atan2(leg(), x),
        Unary::Atan => atan2(x, one),
        Unary::Sinh | Unary::Cosh => {
            // The root is finite wherever the result is.
            let (root, less) = (exp(0.5 * size), exp_m1(size));
            let (rising, falling) = (0.5 * root * root, 0.5 / (less + 1.0));
            let sinh = size.lt(20.0).select(0.5 * less + less * falling, rising);
            if op == Unary::Sinh { sinh.with_sign(x) } else { rising + falling }
        }
        Unary::Tanh => {
            let less = exp_m1(2.0 * size.min(20.0));
            (less / (less + 2.0)).with_sign(x)
        }
        Unary::Asinh => {
            let near = ln_1p(size + size * size / (1.0 + sqrt(1.0 + size * size)));
            size.lt(1e8).select(near, ln(size) + LN_2).with_sign(x)
        }
        Unary::Acosh => {
            let near = ln_1p((x - 1.0) + sqrt((x - 1.0) * (x + 1.0)));
            nan_if(x.lt(1.0), x.lt(1e8).select(near, ln(x) + LN_2))
        }
        Unary::Atanh => nan_if(size.gt(1.0), (0.5 * ln_1p(2.0 * size / (1.0 - size))).with_sign(x)),
        Unary::Erf => erf(size).with_sign(x),
        _ => return None,
    };
    Some(x.is_nan().select(x, result))
}

pub(super) fn nan_if<'c>(condition: Reg<'c>, x: Reg<'c>) -> Reg<'c> {
    condition.select(f64::NAN.beside(x), x)
}

/// The first for f32, and the second for f64.
fn by_width<T>(x: Reg, narrow: T, wide: T) -> T {
    if x.kind == Kind::F32 { narrow } else { wide }
}

/// The sum of `coefficient(n) xⁿ` over the first `terms` values of `n`.
fn series<'c>(x: Reg<'c>, terms: i32, coefficient: impl Fn(i32) -> f64) -> Reg<'c> {
    (0..terms - 1).rev().fold(coefficient(terms - 1).beside(x), |sum, n| sum * x + coefficient(n))
}

fn inverse_factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product::<f64>().recip()
}

fn nearest(x: Reg) -> Reg {
    unary(Unary::Floor, x + 0.5)
}

fn sqrt(x: Reg) -> Reg {
    nan_if(x.lt(0.0), x.native(Unary::Sqrt).expect("every device has it"))
}

/// `x - turns * (high + low)`, taking off pieces so short that their products are exact.
fn reduced<'c>(
    x: Reg<'c>,
    turns: Reg<'c>,
    (mut high, mut low): (f64, f64),
    pieces: usize,
) -> Reg<'c> {
    let mask = u64::MAX << by_width(x, 52 - 7, 52 - 20);
    (1..=pieces).fold(x, |rest, count| {
        let piece = if count < pieces { f64::from_bits(high.to_bits() & mask) } else { high };
        (high, low) = (high - piece + low, 0.0);
        // A shader's compiler would add the pieces up again.
        ((rest - turns * piece).bits() | x.code.zero().cast(x.kind.unsigned())).reinterpret(x.kind)
    })
}

/// The bits of the fraction, and the bias of the exponent.
fn format(x: Reg) -> (usize, f64) {
    by_width(x, (23, 127.0), (52, 1023.0))
}

/// Two to a whole `power` in the range of normal numbers.
fn exp2_of_whole(power: Reg) -> Reg {
    let (fraction, bias) = format(power);
    ((power + bias).cast(Kind::U32).cast(power.kind.unsigned()) << fraction).reinterpret(power.kind)
}

fn exp(x: Reg) -> Reg {
    const LN_2_LOW: f64 = 2.319_046_813_846_299_6e-17;
    let bound = by_width(x, 110.0, 750.0);
    let x = x.min(bound).max(-bound);
    let power = nearest(x * LOG2_E);
    let near =
        series(reduced(x, power, (LN_2, LN_2_LOW), 2), by_width(x, 8, 14), inverse_factorial);
    let half = nearest(0.5 * power);
    // Adding to the exponent's bits keeps a compiler from multiplying the two powers first.
    let scaled = near.bits() + exp2_of_whole(half).bits() - 1.0.beside(x).bits();
    scaled.reinterpret(x.kind) * exp2_of_whole(power - half)
}

fn exp_m1(x: Reg) -> Reg {
    let near = x * series(x, by_width(x, 8, 15), |n| inverse_factorial(n + 1));
    x.abs().lt(0.5).select(near, exp(x) - 1.0)
}

/// `ln(1 + x)` for `1 + x` from √½ to √2.
fn ln_near_one(x: Reg) -> Reg {
    let s = x / (2.0 + x);
    x - s * (x - s * s * series(s * s, by_width(x, 4, 10), |n| 2.0 / f64::from(2 * n + 3)))
}

fn ln(x: Reg) -> Reg {
    let (fraction, bias) = format(x);
    let is_tiny = x.lt(by_width(x, 1e-30, 1e-300));
    let bits = is_tiny.select(x * 2_f64.powi(60), x).bits();
    let (exponent, one) = (bits >> fraction, 1.0.beside(x));
    let mantissa = (bits ^ exponent << fraction | one.bits()).reinterpret(x.kind);
    let is_high = mantissa.gt(SQRT_2);
    let power = exponent.cast(Kind::U32).cast(x.kind) - is_tiny.select(one * (bias + 60.0), bias);
    let near = ln_near_one(is_high.select(0.5 * mantissa, mantissa) - 1.0);
    let result = is_high.select(power + 1.0, power) * LN_2 + near;
    let result = x.eq(0.0).select(f64::NEG_INFINITY.beside(x), x.is_infinite().select(x, result));
    nan_if(x.lt(0.0) | x.is_nan(), result)
}

fn ln_1p(x: Reg) -> Reg {
    let is_near = x.gt(FRAC_1_SQRT_2 - 1.0) & x.lt(SQRT_2 - 1.0);
    x.is_zero().select(x, is_near.select(ln_near_one(x), ln(1.0 + x)))
}

fn sin_cos(x: Reg) -> (Reg, Reg) {
    const FRAC_PI_2_LOW: f64 = 6.123_233_995_736_766e-17;
    let quarters = nearest(x * FRAC_2_PI);
    let angle = reduced(x, quarters, (FRAC_PI_2, FRAC_PI_2_LOW), 4).min(1.0).max(-1.0);
    let part =
        |odd| series(-(angle * angle), by_width(x, 6, 10), |n| inverse_factorial(2 * n + odd));
    let (sin, cos) = (x.is_zero().select(x, angle * part(1)), part(0));
    let quadrant = (quarters - 4.0 * unary(Unary::Floor, 0.25 * quarters)).cast(Kind::U32);
    let turned = |by: usize| {
        let value = ((quadrant + by) & 1).eq(0).select(sin, cos);
        nan_if(x.is_infinite(), ((quadrant + by) & 2).eq(0).select(value, -value))
    };
    (turned(0), turned(1))
}

pub(super) fn atan2<'c>(y: Reg<'c>, x: Reg<'c>) -> Reg<'c> {
    let (small, large) = (y.abs().min(x.abs()), y.abs().max(x.abs()));
    let slope = small.eq(large).select(large.gt(0.0).cast(x.kind), small / large);
    let is_steep = slope.gt(SQRT_2 - 1.0);
    let t = is_steep.select((slope - 1.0) / (slope + 1.0), slope);
    let angle = t * series(-(t * t), by_width(x, 9, 21), |n| f64::from(2 * n + 1).recip());
    let angle = is_steep.select(FRAC_PI_4 + angle, angle);
    let angle = y.abs().gt(x.abs()).select(FRAC_PI_2 - angle, angle);
    nan_if(x.is_nan() | y.is_nan(), x.has_sign().select(PI - angle, angle).with_sign(y))
}

/// For `x ≥ 0`: a series of positive terms below 2, and Laplace's continued fraction from there.
fn erf(x: Reg) -> Reg {
    let (near, far) = (x.min(2.0), x.min(7.0));
    let over_odds = |n| (1..=n).map(|k| 2.0 / f64::from(2 * k + 1)).product();
    let sum = near * series(near * near, by_width(x, 20, 32), over_odds);
    let fraction =
        (1..=by_width(x, 10, 52)).rev().fold(far, |tail, n| far + f64::from(n) / 2.0 / tail);
    let bell = FRAC_2_SQRT_PI * exp(-(far * far));
    x.lt(2.0).select(bell * sum, 1.0 - 0.5 * bell / fraction)
}

pub(super) fn pow<'c>(base: Reg<'c>, power: Reg<'c>) -> Reg<'c> {
    let is_whole = |x: Reg<'c>| unary(Unary::Floor, x).eq(x);
    let (one, is_nan) = (1.0.beside(base), base.is_nan() | power.is_nan());
    let size = base.abs().eq(1.0).select(one, exp(power * ln(base.abs())));
    let is_odd = is_whole(power) & !is_whole(0.5 * power);
    let has_no_root = base.lt(0.0) & !base.is_infinite() & !is_whole(power);
    let result = nan_if(is_nan | has_no_root, is_odd.select(size.with_sign(base), size));
    (power.is_zero() | base.eq(1.0) & !base.is_nan()).select(one, result)
}

/// The exact remainder, by long division.
pub(super) fn remainder<'c>(a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
    let (code, unit) = (a.code, b.abs());
    let has_none = a.is_nan() | b.is_nan() | a.is_infinite() | unit.eq(0.0);
    let (rest, step) = (code.variable(a.abs()), code.variable(unit));
    let fits = |part: Reg<'c>| !has_none & !part.gt(rest.get());
    code.repeat(fits(unit + unit), || {
        step.set(2.0 * step.get());
        fits(2.0 * step.get())
    });
    code.repeat(fits(unit), || {
        rest.set(fits(step.get()).select(rest.get() - step.get(), rest.get()));
        step.set(0.5 * step.get());
        fits(unit) & !step.get().lt(unit)
    });
    nan_if(has_none, rest.get().with_sign(a))
}
