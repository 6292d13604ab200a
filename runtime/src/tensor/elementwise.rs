//! Functions of each element, or of each pair of elements after broadcasting.

use std::f64::consts::{LN_2, LN_10};

use tracewright_graph::{Binary, Compare, DType, ErrorKind, Op, Type, Unary};

use super::promote::{Common, broadcast_shape};
use super::{Tensor, fail};

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $op:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Tensor {
            self.unary(Unary::$op)
        }
    )*};
}

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident $op:ident $order:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, other: impl Into<Tensor>) -> Tensor {
            self.compare(stringify!($name), Compare::$op, Order::$order, &other.into())
        }
    )*};
}

/// The order in which a comparison's primitive takes the user's operands.
enum Order {
    Same,
    Swapped,
}

impl Tensor {
    unary! {
        /// The absolute value. Its derivative at 0 is 0.
        abs Abs,
        /// −1 or 1. Unlike in `f64::signum`, zero stays zero.
        sign Sign,
        /// The largest whole number that is not above each element.
        floor Floor,
        /// The smallest whole number that is not below each element.
        ceil Ceil,
        /// The nearest whole number. Halves round away from zero.
        round Round,
        /// The whole part.
        trunc Trunc,
        /// The square root.
        sqrt Sqrt,
        /// `e` to the power of each element.
        exp Exp,
        /// `exp(x) - 1`, accurate near 0.
        exp_m1 ExpM1,
        /// The natural logarithm.
        ln Ln,
        /// `ln(1 + x)`, accurate near 0.
        ln_1p Ln1p,
        /// The sine.
        sin Sin,
        /// The cosine.
        cos Cos,
        /// The tangent.
        tan Tan,
        /// The inverse sine.
        asin Asin,
        /// The inverse cosine.
        acos Acos,
        /// The inverse tangent.
        atan Atan,
        /// The hyperbolic sine.
        sinh Sinh,
        /// The hyperbolic cosine.
        cosh Cosh,
        /// The hyperbolic tangent.
        tanh Tanh,
        /// The inverse hyperbolic sine.
        asinh Asinh,
        /// The inverse hyperbolic cosine.
        acosh Acosh,
        /// The inverse hyperbolic tangent.
        atanh Atanh,
        /// The error function.
        erf Erf,
        /// The logarithm of the absolute value of the gamma function.
        ln_gamma LnGamma,
        /// `x` where it is positive, and 0 elsewhere. Its derivative at 0 is 0.
        relu Relu,
        /// `1 / (1 + exp(-x))`.
        sigmoid Sigmoid,
    }

    comparisons! {
        /// Where `self == other`.
        equal Eq Same,
        /// Where `self != other`.
        not_equal Ne Same,
        /// Where `self < other`.
        lt Lt Same,
        /// Where `self <= other`.
        le Le Same,
        /// Where `self > other`.
        gt Lt Swapped,
        /// Where `self >= other`.
        ge Le Swapped,
    }

    /// Converts each element as `as` would; anything but zero is `true`. The result is never weak.
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Tensor {
        match self.constant() {
            Some(value) => Tensor::filled(value, Type::scalar(dtype)),
            None if dtype == self.dtype() => self.clone().with_weak(false),
            None => Tensor::apply(Op::Cast(dtype), &[self]),
        }
    }

    /// The same values, through which no derivative passes.
    #[track_caller]
    pub fn detach(&self) -> Tensor {
        Common::of("detach", &[self]).apply(Op::Detach, &[self])
    }

    /// `1 / x`, as a float.
    #[track_caller]
    pub fn recip(&self) -> Tensor {
        1.0 / self
    }

    /// `x * x`.
    #[track_caller]
    pub fn square(&self) -> Tensor {
        self * self
    }

    /// The logarithm to base 2.
    #[track_caller]
    pub fn log2(&self) -> Tensor {
        self.ln() / LN_2
    }

    /// The logarithm to base 10.
    #[track_caller]
    pub fn log10(&self) -> Tensor {
        self.ln() / LN_10
    }

    /// The derivative of [`ln_gamma`](Self::ln_gamma). It is −∞ at 0, and NaN at the negative
    /// integers.
    #[track_caller]
    pub fn digamma(&self) -> Tensor {
        Tensor::from(0).binary(Binary::Polygamma, &self.floating())
    }

    /// The power `n`, by repeated multiplication. A negative power is a float.
    #[track_caller]
    pub fn powi(&self, n: i32) -> Tensor {
        match n {
            0 => self.ones_like(),
            1.. => self.power(n.unsigned_abs()),
            _ => self.recip().power(n.unsigned_abs()),
        }
    }

    #[track_caller]
    fn power(&self, n: u32) -> Tensor {
        match n {
            1 => self.clone(),
            _ if n.is_multiple_of(2) => self.power(n / 2).square(),
            _ => self.power(n - 1) * self,
        }
    }

    /// The power `exponent`, as a float.
    #[track_caller]
    pub fn powf(&self, exponent: impl Into<Tensor>) -> Tensor {
        let exponent = exponent.into();
        match exponent.constant() {
            Some(value) if value.to_f64() == 2.0 => self.floating().square(),
            _ => self.binary(Binary::Pow, &exponent),
        }
    }

    /// The angle of the point (`x`, `self`), in `-π..=π`.
    #[track_caller]
    pub fn atan2(&self, x: impl Into<Tensor>) -> Tensor {
        self.binary(Binary::Atan2, &x.into())
    }

    /// The larger of each pair, or NaN if either is. A tie shares the gradient equally.
    #[track_caller]
    pub fn maximum(&self, other: impl Into<Tensor>) -> Tensor {
        self.binary(Binary::Max, &other.into())
    }

    /// The smaller of each pair, or NaN if either is. A tie shares the gradient equally.
    #[track_caller]
    pub fn minimum(&self, other: impl Into<Tensor>) -> Tensor {
        self.binary(Binary::Min, &other.into())
    }

    /// Each element, limited to `min..=max`. One that is on a bound keeps its whole gradient.
    ///
    /// Numbers as bounds must be in order. Where tensors as bounds are not, the result is `max`.
    #[track_caller]
    pub fn clamp(&self, min: impl Into<Tensor>, max: impl Into<Tensor>) -> Tensor {
        let (min, max) = (min.into(), max.into());
        let common = Common::of("clamp", &[self, &min, &max]);
        if let (Some(low), Some(high)) = (min.constant(), max.constant())
            && !min.le(&max).item::<bool>()
        {
            let message = format!("`clamp` needs min <= max, but got {low} and {high}");
            fail(ErrorKind::Arithmetic, message);
        }
        let (x, min, max) =
            (common.fit("clamp", self), common.fit("clamp", &min), common.fit("clamp", &max));
        let raised = (x.lt(&min) | min.is_nan()).select(min, x);
        (raised.gt(&max) | max.is_nan()).select(max, raised)
    }

    /// Where an element is NaN.
    #[track_caller]
    pub fn is_nan(&self) -> Tensor {
        self.not_equal(self)
    }

    /// Where an element is ∞ or −∞.
    #[track_caller]
    pub fn is_infinite(&self) -> Tensor {
        self.floating().abs().equal(f64::INFINITY)
    }

    /// Where an element is neither infinite nor NaN.
    #[track_caller]
    pub fn is_finite(&self) -> Tensor {
        self.floating().abs().lt(f64::INFINITY)
    }

    /// `then` where this mask holds, and `otherwise` elsewhere. The side that is not taken never
    /// puts NaN in a gradient.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from([-4.0, 9.0]);
    /// assert_eq!(x.gt(0).select(x.sqrt(), 0).to_vec::<f64>(), [0.0, 3.0]);
    /// ```
    #[track_caller]
    pub fn select(&self, then: impl Into<Tensor>, otherwise: impl Into<Tensor>) -> Tensor {
        self.choose(&then.into(), &otherwise.into())
    }

    #[track_caller]
    fn choose(&self, a: &Tensor, b: &Tensor) -> Tensor {
        if self.dtype() != DType::Bool {
            let message =
                format!("`select` needs a bool mask, but got {}; compare it first", self.ty());
            fail(ErrorKind::DType, message);
        }
        let common =
            Common::with_shape("select", &[a, b], broadcast_shape("select", &[self, a, b]));
        let mask = self.stretched("select", &common.ty.shape);
        common.apply(Op::Select, &[&mask, &common.fit("select", a), &common.fit("select", b)])
    }

    #[track_caller]
    pub(super) fn unary(&self, op: Unary) -> Tensor {
        let x = match op {
            Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc if self.dtype().is_int() => {
                return self.clone();
            }
            Unary::Neg | Unary::Abs | Unary::Sign | Unary::Relu | Unary::Not => self.clone(),
            _ => self.floating(),
        };
        Common::of(op.name(), &[&x]).apply(Op::Unary(op), &[&x])
    }

    #[track_caller]
    pub(super) fn binary(&self, op: Binary, other: &Tensor) -> Tensor {
        let mut common = Common::of(op.name(), &[self, other]);
        // A number keeps its precision and range until the result is rounded.
        if common.ty.dtype.is_half() && self.dtype() != other.dtype() {
            return self.in_f32_if_half().binary(op, &other.in_f32_if_half()).cast(common.ty.dtype);
        }
        if matches!(op, Binary::Pow | Binary::Atan2) {
            common = common.float();
        }
        common.apply(Op::Binary(op), &[&common.fit(op.name(), self), &common.fit(op.name(), other)])
    }

    #[track_caller]
    fn compare(&self, name: &str, op: Compare, order: Order, other: &Tensor) -> Tensor {
        let mut common = Common::of(name, &[self, other]);
        // f32 would take large integers for their neighbours.
        if common.ty.dtype == DType::F32 && ![self.dtype(), other.dtype()].contains(&DType::F32) {
            common.ty.dtype = DType::F64;
        }
        if common.ty.dtype.is_half() && [self, other].iter().any(|x| x.dtype().is_int()) {
            common.ty.dtype = DType::F64;
        }
        let (a, b) = (common.fit(name, self), common.fit(name, other));
        match order {
            Order::Same => common.apply(Op::Compare(op), &[&a, &b]),
            Order::Swapped => common.apply(Op::Compare(op), &[&b, &a]),
        }
    }
}
