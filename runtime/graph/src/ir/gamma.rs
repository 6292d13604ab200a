//! The derivatives of the logarithm of the gamma function.

/// The highest order whose factorial is finite.
pub const MAX_POLYGAMMA_ORDER: f64 = 170.0;

/// The Bernoulli numbers B₂, B₄, and so on.
pub const BERNOULLI: [f64; 8] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
];

/// The float nearest to the positive root of digamma, and digamma there.
const ROOT: (f64, f64) = (1.461_632_144_968_362_2, -9.241_265_521_729_427e-17);

/// Derivative number `order` of digamma. At a negative pole that has no one sign it is NaN.
pub(super) fn polygamma(order: f64, x: f64) -> f64 {
    if !(0.0..=MAX_POLYGAMMA_ORDER).contains(&order) || order.fract() != 0.0 {
        return f64::NAN;
    }
    let (n, offset) = (order as i32, x - ROOT.0);
    if n == 0 && offset.abs() < 0.01 {
        let (_, at_root, slopes) = digamma_near_root();
        return at_root + offset * slopes.iter().rev().fold(0.0, |sum, slope| slope - offset * sum);
    }
    let factorial: f64 = (1..=n).map(f64::from).product();
    parity(n + 1) * factorial * if x < 0.0 { reflected(n + 1, x) } else { zeta(n + 1, x) }
}

/// Digamma's root `r`, its value there, and `c` such that it then grows by `Σ cₖ (r - x)ᵏ (x - r)`.
/// Within 0.01 of the root the terms of the usual sum cancel, and these do not.
pub fn digamma_near_root() -> (f64, f64, [f64; 8]) {
    (ROOT.0, ROOT.1, std::array::from_fn(|k| zeta(k as i32 + 2, ROOT.0)))
}

fn parity(n: i32) -> f64 {
    if n % 2 == 0 { 1.0 } else { -1.0 }
}

/// Hurwitz's `Σ (x + k)⁻ˢ` for `x ≥ 0`, by the Euler–Maclaurin formula. For `s = 1`, where the sum
/// diverges, it is minus digamma.
fn zeta(s: i32, mut x: f64) -> f64 {
    let (power, mut head) = (f64::from(s), 0.0);
    while x < 9.0 + power {
        head += x.recip().powi(s);
        x += 1.0;
    }
    let (step, first) = (x.recip(), x.recip().powi(s));
    let integral = if s == 1 { -x.ln() } else { step.powi(s - 1) / (power - 1.0) };
    let (mut term, mut corrections, mut k) = (first * step * power / 2.0, 0.0, 2.0);
    for bernoulli in BERNOULLI {
        corrections += bernoulli * term;
        term *= (power + k - 1.0) * (power + k) / ((k + 1.0) * (k + 2.0)) * step * step;
        k += 2.0;
    }
    corrections + first / 2.0 + integral + head
}

/// [`zeta`] for `x < 0`: the sum over all integers `k`, which has period 1, less that over the
/// negative ones.
fn reflected(s: i32, x: f64) -> f64 {
    let (above, below) = (x - x.floor(), x.ceil() - x);
    let periodic = zeta(s, above) + parity(s) * zeta(s, below.abs());
    periodic - parity(s) * zeta(s, 1.0 - x)
}
