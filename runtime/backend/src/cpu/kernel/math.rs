//! Elementary functions with no branches or calls, so that loops over them vectorise.
//!
//! The tests below hold each within a few units in the last place of the scalar definition.

use std::hint::select_unpredictable as pick;

/// The most common functions take `W` numbers, and do each step on all of them before
/// the next. One alone is a chain too long for the processor to overlap with the one after it.
pub(super) trait Real: Copy + std::ops::Div<Output = Self> {
    fn exp<const W: usize>(x: [Self; W]) -> [Self; W];
    fn tanh<const W: usize>(x: [Self; W]) -> [Self; W];
    fn sigmoid<const W: usize>(x: [Self; W]) -> [Self; W];
    fn ln<const W: usize>(x: [Self; W]) -> [Self; W];
    fn exp_m1(self) -> Self;
    fn ln_1p(self) -> Self;
    fn erf(self) -> Self;
    fn atan(self) -> Self;
    /// Whether an angle is small enough for [`sin_cos`](Self::sin_cos).
    fn is_moderate(self) -> bool;
    fn sin_cos(self) -> (Self, Self);
}

/// An array of `W` values. Unlike `array::from_fn` it is sure to be inlined.
macro_rules! each {
    ($i:ident => $value:expr) => {{
        let (mut all, mut $i) = ([Default::default(); W], 0);
        while $i < W {
            all[$i] = $value;
            $i += 1;
        }
        all
    }};
}

/// `1/2!, 1/3!, ..`: the series of `(exp(r) - 1 - r) / r²`.
const fn exp_series<const N: usize>() -> [f64; N] {
    let (mut series, mut factorial, mut i) = ([0.0; N], 1.0, 0);
    while i < N {
        factorial *= (i + 2) as f64;
        series[i] = 1.0 / factorial;
        i += 1;
    }
    series
}

/// `2/3, 2/5, ..`: the series in `s²` of `(ln((1 + s) / (1 - s)) - 2s) / s³`.
const fn ln_series<const N: usize>() -> [f64; N] {
    let (mut series, mut i) = ([0.0; N], 0);
    while i < N {
        series[i] = 2.0 / (2 * i + 3) as f64;
        i += 1;
    }
    series
}

/// `-1/n!, 1/(n + 2)!, ..`: the series in `r²` of `(sin r - r) / r³` from 3, and of `(cos r - 1) / r²` from 2.
const fn wave_series<const N: usize>(from: usize) -> [f64; N] {
    let (mut series, mut term, mut i) = ([0.0; N], 1.0, 0);
    while i < N {
        let n = from + 2 * i;
        term /= -((n * (n - 1)) as f64);
        series[i] = term;
        i += 1;
    }
    series
}

/// `-1/3, 1/5, ..`: the series in `t²` of `(atan t - t) / t³`.
const fn atan_series<const N: usize>() -> [f64; N] {
    let (mut series, mut i) = (ln_series::<N>(), 0);
    while i < N {
        series[i] *= if i % 2 == 0 { -0.5 } else { 0.5 };
        i += 1;
    }
    series
}

/// What `π/2` has beyond its nearest `f64`, and then beyond that.
const RIGHT_ANGLE_REST: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// What `ln 2` has beyond its nearest `f64`.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

/// A minimax fit of `-ln(erfc x) / x` on `[0, 4]`, weighted for the relative error of `erf`.
const ERF_FIT: [f64; 9] = [
    std::f64::consts::FRAC_2_SQRT_PI,
    0.636_619_4,
    0.102_777_83,
    -0.019_153_064,
    -1.603_951_2e-4,
    1.667_026_7e-3,
    -6.328_364e-4,
    1.176_411_7e-4,
    -9.256_254e-6,
];

/// The same for f64, on `[0, 6]`, by weighted least squares at Chebyshev points.
const WIDE_ERF_FIT: [f64; 24] = [
    std::f64::consts::FRAC_2_SQRT_PI,
    0.6366197723675924,
    0.10277260330122745,
    -0.01912844699099992,
    -0.00020919488002677297,
    0.001696207866949865,
    -0.0005901334143454363,
    2.590794397034596e-05,
    6.4411678660865e-05,
    -2.955880767189241e-05,
    3.1448761594750412e-06,
    3.1613658721753496e-06,
    -2.0628056581117355e-06,
    5.889492656380448e-07,
    -2.2126977623594973e-08,
    -6.101920555998714e-08,
    3.289427994362597e-08,
    -1.0296810520589212e-08,
    2.2563900929602173e-09,
    -3.588238143710661e-10,
    4.092780255233699e-11,
    -3.1898156166682945e-12,
    1.525214124913824e-13,
    -3.3788897879308774e-15,
];

macro_rules! real {
    ($module:ident, $T:ident, $Bits:ty, exp terms $EXP:literal, ln terms $LN:literal, wave terms $WAVE:literal, erf $ERF:ident to $FLAT:literal) => {
        mod $module {
            use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E, SQRT_2};

            use super::*;

            const FRACTION: u32 = $T::MANTISSA_DIGITS - 1;
            const BIAS: $Bits = $T::MAX_EXP as $Bits - 1;
            const LN_2_HIGH: $T = LN_2 as $T;
            const LN_2_LOW: $T = (LN_2 - LN_2_HIGH as f64 + LN_2_REST) as $T;
            /// `π/2` as a sum.
            const RIGHT_ANGLE: [$T; 3] = {
                let ([rest, last], high) = (RIGHT_ANGLE_REST, FRAC_PI_2 as $T);
                let middle = (FRAC_PI_2 - high as f64 + rest) as $T;
                [high, middle, (FRAC_PI_2 - high as f64 - middle as f64 + rest + last) as $T]
            };
            /// Adding this rounds to an integer, and leaves it in the low bits.
            const ROUND: $T = (3_u64 << (FRACTION - 1)) as $T;
            /// Past this `exp` is zero or infinite.
            const RANGE: $T = (BIAS as $T + FRACTION as $T + 2.0) * LN_2_HIGH;
            /// Past this `1 + exp(-x)` is one.
            const SATURATED: $T = (FRACTION as $T + 3.0) * LN_2_HIGH;

            #[inline(always)]
            fn polynomial<const W: usize, const N: usize>(x: [$T; W], terms: [f64; N]) -> [$T; W] {
                // The even and the odd terms are two chains, each half as long as one would be.
                let square: [$T; W] = each!(i => x[i] * x[i]);
                let mut sums = [[terms[N - 2 + N % 2] as $T; W], [terms[N - 1 - N % 2] as $T; W]];
                for term in (0..N - 2).rev() {
                    sums[term % 2] = each!(i => sums[term % 2][i].mul_add(square[i], terms[term] as $T));
                }
                each!(i => sums[1][i].mul_add(x[i], sums[0][i]))
            }

            /// Leaves NaN as it is.
            #[inline(always)]
            fn clamp(x: $T, low: $T, high: $T) -> $T {
                let x = if x < low { low } else { x };
                if x > high { high } else { x }
            }

            /// `(n, p)` such that `exp(x) = 2ⁿ (1 + p)`.
            #[inline(always)]
            fn split_exp<const W: usize>(x: [$T; W]) -> ([$Bits; W], [$T; W]) {
                let shifted: [$T; W] = each!(i => x[i].mul_add(LOG2_E as $T, ROUND));
                let n: [$T; W] = each!(i => shifted[i] - ROUND);
                let r: [$T; W] = each!(i => n[i].mul_add(-LN_2_HIGH, x[i]));
                let r: [$T; W] = each!(i => n[i].mul_add(-LN_2_LOW, r[i]));
                let series = polynomial(r, const { exp_series::<$EXP>() });
                let p = each!(i => (r[i] * r[i]).mul_add(series[i], r[i]));
                (each!(i => shifted[i].to_bits().wrapping_sub(ROUND.to_bits()) as $Bits), p)
            }

            /// `(n, m)` such that a positive `x = 2ⁿ m`, with `m` within a factor of √2 of one.
            #[inline(always)]
            fn split_ln(x: $T) -> ($T, $T) {
                let subnormal = x < $T::MIN_POSITIVE;
                let x = pick(subnormal, x * power_of_two(FRACTION as $Bits), x);
                let (one, low) = (<$T>::to_bits(1.0), (FRAC_1_SQRT_2 as $T).to_bits());
                let moved = x.to_bits().wrapping_add(one - low);
                let m = $T::from_bits((moved & ((1 << FRACTION) - 1)) + low);
                // The exponent becomes a float by being written into the low bits of one.
                let biased = $T::from_bits(ROUND.to_bits() | moved >> FRACTION) - ROUND;
                (biased - BIAS as $T - pick(subnormal, FRACTION as $T, 0.0), m)
            }

            #[inline(always)]
            fn power_of_two(n: $Bits) -> $T {
                $T::from_bits((n.wrapping_add(BIAS) << FRACTION) as _)
            }

            /// `exp(x) - 1`, where `exp(x)` is a normal number.
            #[inline(always)]
            fn moderate_exp_m1<const W: usize>(x: [$T; W]) -> [$T; W] {
                let (n, p) = split_exp(x);
                each!(i => p[i].mul_add(power_of_two(n[i]), power_of_two(n[i]) - 1.0))
            }

            impl Real for $T {
                #[inline(always)]
                fn exp<const W: usize>(x: [Self; W]) -> [Self; W] {
                    // Two factors, so that results can be subnormal or overflow.
                    let (n, p) = split_exp::<W>(each!(i => clamp(x[i], -RANGE, RANGE)));
                    let half: [$T; W] = each!(i => power_of_two(n[i] >> 1));
                    let rest: [$T; W] = each!(i => power_of_two(n[i].wrapping_sub(n[i] >> 1)));
                    each!(i => p[i].mul_add(half[i], half[i]) * rest[i])
                }

                #[inline(always)]
                fn tanh<const W: usize>(x: [Self; W]) -> [Self; W] {
                    let twice = each!(i => clamp(2.0 * x[i].abs(), $T::NEG_INFINITY, SATURATED));
                    let e = moderate_exp_m1::<W>(twice);
                    each!(i => (e[i] / (e[i] + 2.0)).copysign(x[i]))
                }

                #[inline(always)]
                fn sigmoid<const W: usize>(x: [Self; W]) -> [Self; W] {
                    // At the upper bound the power of two is infinite, and the result zero.
                    let highest = (BIAS + 1) as $T * LN_2_HIGH;
                    let (n, p) = split_exp::<W>(each!(i => clamp(-x[i], -SATURATED, highest)));
                    each!(i => 1.0 / (1.0 + p[i]).mul_add(power_of_two(n[i]), 1.0))
                }

                #[inline(always)]
                fn exp_m1(self) -> Self {
                    let [near] = moderate_exp_m1([clamp(self, -SATURATED, SATURATED)]);
                    if self > SATURATED { Real::exp([self])[0] } else { near.copysign(self) }
                }

                #[inline(always)]
                fn ln<const W: usize>(x: [Self; W]) -> [Self; W] {
                    let parts: [($T, $T); W] = each!(i => split_ln(x[i]));
                    let f: [$T; W] = each!(i => parts[i].1 - 1.0);
                    let s: [$T; W] = each!(i => f[i] / (parts[i].1 + 1.0));
                    let square: [$T; W] = each!(i => s[i] * s[i]);
                    let series = polynomial(square, const { ln_series::<$LN>() });
                    // `2s = f - s f`, which keeps the rounding of `s` out of the leading term.
                    let tail: [$T; W] = each!(i => s[i] * square[i].mul_add(series[i], -f[i]));
                    each!(i => {
                        let (x, n) = (x[i], parts[i].0);
                        let result = n.mul_add(LN_2_HIGH, f[i] + n.mul_add(LN_2_LOW, tail[i]));
                        let edge = pick(x == 0.0, $T::NEG_INFINITY, $T::NAN);
                        pick(x == $T::INFINITY, x, pick(x > 0.0, result, edge))
                    })
                }

                #[inline(always)]
                fn ln_1p(self) -> Self {
                    let sum = 1.0 + self;
                    let lost = (self - (sum - 1.0)) / sum;
                    let result = Real::ln([sum])[0] + if lost.is_nan() { 0.0 } else { lost };
                    if sum == 1.0 { self } else { result }
                }

                #[inline(always)]
                fn atan(self) -> Self {
                    // Measured from the nearest multiple of π/4, the tangent is at most √2 - 1.
                    let (size, root) = (self.abs(), SQRT_2 as $T);
                    let (is_steep, is_flat) = (size > root + 1.0, size < root - 1.0);
                    let by_slope = |flat, middle, steep| pick(is_flat, flat, pick(is_steep, steep, middle));
                    let t = by_slope(size, size - 1.0, -1.0) / by_slope(1.0, size + 1.0, size);
                    let [series] = polynomial([t * t], const { atan_series::<{ 2 * $LN }>() });
                    let turns = by_slope(0.0, 0.5, 1.0);
                    let tail = (t * t * t).mul_add(series, turns * RIGHT_ANGLE[1]);
                    turns.mul_add(RIGHT_ANGLE[0], t + tail).copysign(self)
                }

                #[inline(always)]
                fn is_moderate(self) -> bool {
                    self.abs() < (1_u64 << (2 * FRACTION / 3)) as $T
                }

                #[inline(always)]
                fn sin_cos(self) -> (Self, Self) {
                    let shifted = self.mul_add(FRAC_2_PI as $T, ROUND);
                    let (back, quadrant, [high, middle, low]) = (ROUND - shifted, shifted.to_bits(), RIGHT_ANGLE);
                    let r = back.mul_add(low, back.mul_add(middle, back.mul_add(high, self)));
                    let [odd] = polynomial([r * r], const { wave_series::<$WAVE>(3) });
                    let [even] = polynomial([r * r], const { wave_series::<$WAVE>(2) });
                    let (sin, cos) = ((r * r * r).mul_add(odd, r), (r * r).mul_add(even, 1.0));
                    let (sin, cos) = (pick(quadrant & 1 == 0, sin, cos), pick(quadrant & 1 == 0, cos, -sin));
                    let sign = pick(quadrant & 2 == 0, 1.0, -1.0);
                    (pick(self == 0.0, self, sign * sin), sign * cos)
                }

                #[inline(always)]
                fn erf(self) -> Self {
                    let size = clamp(self.abs(), 0.0, $FLAT);
                    moderate_exp_m1([-size * polynomial([size], $ERF)[0]])[0].copysign(self)
                }
            }
        }
    };
}

real!(single, f32, i32, exp terms 6, ln terms 4, wave terms 5, erf ERF_FIT to 4.0);
real!(double, f64, i64, exp terms 12, ln terms 10, wave terms 8, erf WIDE_ERF_FIT to 6.0);

/// `powf`, through a logarithm in f64, whose error is far below that of rounding to f32.
#[inline(always)]
pub(super) fn power(base: f32, exponent: f32) -> f32 {
    let [ln] = Real::ln([f64::from(base.abs())]);
    let size = Real::exp([f64::from(exponent) * ln])[0] as f32;
    let size = pick(
        (exponent == 0.0) | (base.abs() == 1.0) & !exponent.is_nan() | (base == 1.0),
        1.0,
        size,
    );
    let is_whole = exponent.trunc() == exponent;
    let is_odd = is_whole & ((0.5 * exponent).trunc() != 0.5 * exponent);
    let is_complex = !is_whole & (base < 0.0) & (base > f32::NEG_INFINITY);
    pick(is_complex, f32::NAN, pick(is_odd, size.copysign(base), size))
}

#[cfg(test)]
mod tests {
    use tracewright_graph::{Unary, mix};

    use super::super::arithmetic::Arithmetic;

    const FUNCTIONS: [Unary; 11] = {
        use Unary::*;
        [Exp, ExpM1, Ln, Ln1p, Tanh, Sigmoid, Erf, Sin, Cos, Tan, Atan]
    };

    macro_rules! within_four_ulps {
        ($name:ident, $T:ident) => {
            #[test]
            fn $name() {
                let edges =
                    [0.0, 1.0, $T::INFINITY, $T::NAN, $T::MAX, $T::MIN_POSITIVE, $T::EPSILON];
                let anywhere = (0..40_000).map(|i| $T::from_bits(mix(1, i) as _));
                let ordinary =
                    (0..40_000).map(|i| (mix(2, i) as $T / i64::MAX as $T).powi(5) * 800.0);
                let right_angles =
                    (0..25_000).map(|i| (f64::from(i) * std::f64::consts::FRAC_PI_2) as $T);
                let all = edges.into_iter().chain(anywhere).chain(ordinary).chain(right_angles);
                for x in all.flat_map(|x| [x, -x]) {
                    for op in FUNCTIONS {
                        let (got, want) = ($T::unary(op, x), op.float(x.into()) as $T);
                        let vanishing = op == Unary::Sigmoid
                            && want < $T::MIN_POSITIVE
                            && got < $T::MIN_POSITIVE;
                        let close = got.to_bits().abs_diff(want.to_bits()) <= 4;
                        assert!(
                            close || vanishing || got.is_nan() && want.is_nan(),
                            "{op:?}({x:e}) is {got:e}, not {want:e}"
                        );
                    }
                }
            }
        };
    }

    #[test]
    fn powers_are_within_one_ulp() {
        let edges =
            [0.0, 0.5, 1.0, 2.0, 3.0, 1e-42, 16_777_215.0, f32::MAX, f32::INFINITY, f32::NAN];
        let ordinary = (0..150).map(|i| (mix(3, i) as f32 / i64::MAX as f32).powi(3) * 40.0);
        let all = Vec::from_iter(edges.into_iter().chain(ordinary).flat_map(|x| [x, -x]));
        for (&a, &b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            let (got, want) = (super::power(a, b), f64::from(a).powf(b.into()) as f32);
            let close = got.to_bits().abs_diff(want.to_bits()) <= 1;
            assert!(close || got.is_nan() && want.is_nan(), "{a:e}^{b:e} is {got:e}, not {want:e}");
        }
    }

    within_four_ulps!(f32_functions_are_within_four_ulps, f32);
    within_four_ulps!(f64_functions_are_within_four_ulps, f64);
}
