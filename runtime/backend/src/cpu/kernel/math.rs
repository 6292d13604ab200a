//! Elementary functions with no branches or calls, so that loops over them vectorise.
//!
//! The tests below hold each within a few units in the last place of the scalar definition.

use tracewright_graph::Unary;

pub(super) trait Real: Copy {
    fn exp(self) -> Self;
    fn exp_m1(self) -> Self;
    fn ln(self) -> Self;
    fn ln_1p(self) -> Self;
    fn tanh(self) -> Self;
    fn sigmoid(self) -> Self;
    fn erf(self) -> Self;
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

macro_rules! real {
    ($module:ident, $T:ident, $Bits:ty, exp terms $EXP:literal, ln terms $LN:literal) => {
        mod $module {
            use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

            use super::*;

            const FRACTION: u32 = $T::MANTISSA_DIGITS - 1;
            const BIAS: $Bits = $T::MAX_EXP as $Bits - 1;
            const LN_2_HIGH: $T = LN_2 as $T;
            const LN_2_LOW: $T = (LN_2 - LN_2_HIGH as f64 + LN_2_REST) as $T;
            /// Adding this rounds to an integer, and leaves it in the low bits.
            const ROUND: $T = (3_u64 << (FRACTION - 1)) as $T;
            /// Past this `exp` is zero or infinite.
            const RANGE: $T = (BIAS as $T + FRACTION as $T + 2.0) * LN_2_HIGH;
            /// Past this `1 + exp(-x)` is one.
            const SATURATED: $T = (FRACTION as $T + 3.0) * LN_2_HIGH;

            #[inline(always)]
            fn polynomial<const N: usize>(x: $T, coefficients: [f64; N]) -> $T {
                let mut sum = coefficients[N - 1] as $T;
                for i in (0..N - 1).rev() {
                    sum = sum.mul_add(x, coefficients[i] as $T);
                }
                sum
            }

            /// Leaves NaN as it is.
            #[inline(always)]
            fn clamp(x: $T, low: $T, high: $T) -> $T {
                let x = if x < low { low } else { x };
                if x > high { high } else { x }
            }

            /// `(n, p)` such that `exp(x) = 2ⁿ (1 + p)`.
            #[inline(always)]
            fn split_exp(x: $T) -> ($Bits, $T) {
                let shifted = x.mul_add(LOG2_E as $T, ROUND);
                let n = shifted - ROUND;
                let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
                let p = (r * r).mul_add(polynomial(r, const { exp_series::<$EXP>() }), r);
                (shifted.to_bits().wrapping_sub(ROUND.to_bits()) as $Bits, p)
            }

            #[inline(always)]
            fn power_of_two(n: $Bits) -> $T {
                $T::from_bits((n.wrapping_add(BIAS) << FRACTION) as _)
            }

            /// `exp(x) - 1`, where `exp(x)` is a normal number.
            #[inline(always)]
            fn moderate_exp_m1(x: $T) -> $T {
                let (n, p) = split_exp(x);
                p.mul_add(power_of_two(n), power_of_two(n) - 1.0)
            }

            #[inline(always)]
            fn fitted_erf(x: $T) -> $T {
                let size = clamp(x.abs(), 0.0, 4.0);
                moderate_exp_m1(-size * polynomial(size, ERF_FIT)).copysign(x)
            }

            impl Real for $T {
                #[inline(always)]
                fn exp(self) -> Self {
                    // Two factors, so that results can be subnormal or overflow.
                    let (n, p) = split_exp(clamp(self, -RANGE, RANGE));
                    let half = power_of_two(n >> 1);
                    p.mul_add(half, half) * power_of_two(n.wrapping_sub(n >> 1))
                }

                #[inline(always)]
                fn exp_m1(self) -> Self {
                    let near = moderate_exp_m1(clamp(self, -SATURATED, SATURATED)).copysign(self);
                    if self > SATURATED { Real::exp(self) } else { near }
                }

                #[inline(always)]
                fn ln(self) -> Self {
                    let subnormal = self < $T::MIN_POSITIVE;
                    let x = if subnormal { self * power_of_two(FRACTION as $Bits) } else { self };
                    // `x = 2ⁿ m` with `m` within a factor of √2 of one.
                    let offset = x.to_bits().wrapping_sub((FRAC_1_SQRT_2 as $T).to_bits()) as $Bits;
                    let exponent = offset >> FRACTION;
                    let m = $T::from_bits(x.to_bits().wrapping_sub((exponent << FRACTION) as _));
                    let n = exponent as i32 as $T - if subnormal { FRACTION as $T } else { 0.0 };
                    let (f, s) = (m - 1.0, (m - 1.0) / (m + 1.0));
                    // `2s = f - s f`, which keeps the rounding of `s` out of the leading term.
                    let tail =
                        s * (s * s).mul_add(polynomial(s * s, const { ln_series::<$LN>() }), -f);
                    let result = n.mul_add(LN_2_HIGH, f + n.mul_add(LN_2_LOW, tail));
                    let edge = if self == 0.0 {
                        $T::NEG_INFINITY
                    } else if self < 0.0 {
                        $T::NAN
                    } else {
                        self
                    };
                    if (self > 0.0) & (self < $T::INFINITY) { result } else { edge }
                }

                #[inline(always)]
                fn ln_1p(self) -> Self {
                    let sum = 1.0 + self;
                    let lost = (self - (sum - 1.0)) / sum;
                    let result = Real::ln(sum) + if lost.is_nan() { 0.0 } else { lost };
                    if sum == 1.0 { self } else { result }
                }

                #[inline(always)]
                fn tanh(self) -> Self {
                    let twice = 2.0 * self.abs();
                    let e = moderate_exp_m1(if twice > SATURATED { SATURATED } else { twice });
                    (e / (e + 2.0)).copysign(self)
                }

                #[inline(always)]
                fn sigmoid(self) -> Self {
                    // At the upper bound the power of two is infinite, and the result zero.
                    let (n, p) = split_exp(clamp(-self, -SATURATED, (BIAS + 1) as $T * LN_2_HIGH));
                    1.0 / (1.0 + p).mul_add(power_of_two(n), 1.0)
                }

                #[inline(always)]
                fn erf(self) -> Self {
                    // The fit is only good to single precision.
                    if FRACTION < 32 {
                        fitted_erf(self)
                    } else {
                        Unary::Erf.float(self.into()) as $T
                    }
                }
            }
        }
    };
}

real!(single, f32, i32, exp terms 6, ln terms 4);
real!(double, f64, i64, exp terms 12, ln terms 10);

#[cfg(test)]
mod tests {
    use tracewright_graph::{Unary, mix};

    use super::super::arithmetic::Arithmetic;

    const FUNCTIONS: [Unary; 7] =
        [Unary::Exp, Unary::ExpM1, Unary::Ln, Unary::Ln1p, Unary::Tanh, Unary::Sigmoid, Unary::Erf];

    macro_rules! within_four_ulps {
        ($name:ident, $T:ident) => {
            #[test]
            fn $name() {
                let edges =
                    [0.0, 1.0, $T::INFINITY, $T::NAN, $T::MAX, $T::MIN_POSITIVE, $T::EPSILON];
                let anywhere = (0..40_000).map(|i| $T::from_bits(mix(1, i) as _));
                let ordinary =
                    (0..40_000).map(|i| (mix(2, i) as $T / i64::MAX as $T).powi(5) * 800.0);
                for x in edges.into_iter().chain(anywhere).chain(ordinary).flat_map(|x| [x, -x]) {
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

    within_four_ulps!(f32_functions_are_within_four_ulps, f32);
    within_four_ulps!(f64_functions_are_within_four_ulps, f64);
}
