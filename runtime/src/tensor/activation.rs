//! Activations and the log-sum-exp family, in forms that neither overflow nor lose derivatives.
//!
//! A function that has two pieces multiplies by masks. `abs` and `maximum` would have the wrong
//! second derivative where the pieces meet, and `select` would slow the whole backward pass.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use tracewright_graph::{Binary, Reduction};

use super::Tensor;
use super::promote::Common;

impl Tensor {
    /// `x` where it is positive, and `slope * x` elsewhere.
    #[track_caller]
    pub fn leaky_relu(&self, slope: f64) -> Tensor {
        let x = self.floating();
        x.gt(0).select(x.ones_like(), slope) * x
    }

    /// `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
    #[track_caller]
    pub fn elu(&self, alpha: f64) -> Tensor {
        let x = self.floating();
        x.relu() + alpha * x.masked(&x.le(0)).exp_m1()
    }

    /// `x * sigmoid(x)`, also called swish.
    #[track_caller]
    pub fn silu(&self) -> Tensor {
        self * self.sigmoid()
    }

    /// `x` times the standard normal distribution function of `x`.
    #[track_caller]
    pub fn gelu(&self) -> Tensor {
        self * (0.5 + 0.5 * (self * FRAC_1_SQRT_2).erf())
    }

    /// The approximation of [`gelu`](Self::gelu) by `tanh` that GPT-2 uses.
    #[track_caller]
    pub fn gelu_tanh(&self) -> Tensor {
        // (1 + tanh z) / 2 is sigmoid 2z, which does not cancel for negative z.
        const SCALE: f64 = SQRT_2 * FRAC_2_SQRT_PI;
        let x = self.floating();
        (&x * (SCALE + SCALE * 0.044715 * x.square())).sigmoid() * x
    }

    /// `ln(1 + exp(x))`.
    #[track_caller]
    pub fn softplus(&self) -> Tensor {
        let x = self.floating();
        let positive = x.gt(0);
        x.masked(&positive) + (positive.select(-1, x.ones_like()) * x).exp().ln_1p()
    }

    /// `ln(sigmoid(x))`.
    #[track_caller]
    pub fn log_sigmoid(&self) -> Tensor {
        -(-self.floating()).softplus()
    }

    /// `ln(exp(self) + exp(other))`. Where both are −∞ the result is −∞ and the gradient is zero.
    #[track_caller]
    pub fn logaddexp(&self, other: impl Into<Tensor>) -> Tensor {
        let other = other.into();
        let common = Common::of("logaddexp", &[self, &other]).float();
        let (a, b) = (common.fit("logaddexp", self), common.fit("logaddexp", &other));
        let first = a.ge(&b);
        // Equal infinities are no distance apart, though their difference is NaN.
        let difference = (&a - &b).masked(&(a.not_equal(&b) | a.is_finite()));
        let gap = first.select(-1, a.ones_like()) * difference;
        let empty = &first & a.equal(f64::NEG_INFINITY);
        let larger = a.masked(&(&first & !&empty)) + b.masked(&!&first);
        larger + empty.select(f64::NEG_INFINITY, a.zeros_like()) + gap.exp().ln_1p()
    }

    /// `ln(sum(exp(x)))` over `axis`, which is removed. Where every term is −∞ the result is −∞
    /// and the gradient is zero.
    #[track_caller]
    pub fn logsumexp(&self, axis: isize) -> Tensor {
        let (x, axis) = (self.floating().in_f32_if_half(), self.axis("logsumexp", axis));
        let peak = x.detach().reduce(Reduction::Max, &[axis]);
        let sum = (x - peak.is_finite().select(&peak, 0)).exp().reduce(Reduction::Sum, &[axis]);
        ((sum.equal(0) + sum).ln() + peak).dropped(&[axis]).rounded_like(self)
    }

    /// `exp(x)`, scaled to sum to 1 along `axis`.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// assert_eq!(Tensor::from([1000.0, 1000.0]).softmax(-1).to_vec::<f64>(), [0.5, 0.5]);
    /// ```
    #[track_caller]
    pub fn softmax(&self, axis: isize) -> Tensor {
        let axis = self.axis("softmax", axis);
        let weights = self.in_f32_if_half().below_peak(axis).exp();
        (&weights / weights.reduce(Reduction::Sum, &[axis])).rounded_like(self)
    }

    /// The logarithm of [`softmax`](Self::softmax).
    #[track_caller]
    pub fn log_softmax(&self, axis: isize) -> Tensor {
        let axis = self.axis("log_softmax", axis);
        let shifted = self.in_f32_if_half().below_peak(axis);
        (&shifted - shifted.exp().reduce(Reduction::Sum, &[axis]).ln()).rounded_like(self)
    }

    /// This tensor less its largest value along `axis`, a shift that softmax does not notice.
    #[track_caller]
    pub(crate) fn below_peak(&self, axis: usize) -> Tensor {
        let x = self.floating();
        &x - x.detach().reduce(Reduction::Max, &[axis])
    }

    /// These floats where `mask` holds, and zero elsewhere, even in place of ∞ or NaN.
    #[track_caller]
    fn masked(&self, mask: &Tensor) -> Tensor {
        self.binary(Binary::MulAbsorbing, mask)
    }
}
