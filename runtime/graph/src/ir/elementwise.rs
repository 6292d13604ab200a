//! The elementwise operations: each one's name, element types and meaning on one number.
//!
//! These definitions fold constants, and are what every back end has to agree with. Integer
//! arithmetic wraps on overflow.

use super::{DType, Scalar};
use crate::{Error, ErrorKind};

/// The element types that an operation takes.
#[derive(Clone, Copy)]
pub(super) enum Domain {
    Float,
    Number,
    Wide,
    Bits,
    Any,
    I64,
}

impl Domain {
    pub(super) fn check(self, name: &str, dtype: DType) -> Result<(), Error> {
        let (fits, wanted) = match self {
            Self::Float => (dtype.is_float(), "floats"),
            Self::Number => (dtype != DType::Bool, "numbers"),
            Self::Wide => (dtype.is_float() || dtype == DType::I64, "floats or i64"),
            Self::Bits => (!dtype.is_float(), "bools or integers"),
            Self::Any => (true, "anything"),
            Self::I64 => (dtype == DType::I64, "i64"),
        };
        if fits {
            return Ok(());
        }
        let message = format!("`{name}` takes {wanted}, not {dtype}; convert with `cast`");
        Err(Error::new(ErrorKind::DType, message))
    }
}

macro_rules! operations {
    ($(#[$doc:meta])* $Enum:ident { $($(#[$note:meta])* $Op:ident $name:literal $domain:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $Enum {
            $(#[doc = concat!("`", $name, "`.")] $(#[$note])* $Op,)*
        }

        impl $Enum {
            /// Every operation of this class.
            pub const ALL: &[Self] = &[$(Self::$Op),*];

            /// The name in printed graphs and in errors.
            pub fn name(self) -> &'static str {
                match self { $(Self::$Op => $name,)* }
            }

            pub(super) fn domain(self) -> Domain {
                match self { $(Self::$Op => Domain::$domain,)* }
            }
        }
    };
}

operations! {
    /// A function of one element.
    Unary {
        Neg "neg" Number,
        Abs "abs" Number,
        /// −1 or 1; zero and NaN stay as they are.
        Sign "sign" Number,
        /// NaN stays NaN.
        Relu "relu" Number,
        Not "not" Bits,
        Floor "floor" Float,
        Ceil "ceil" Float,
        /// Halves round away from zero.
        Round "round" Float,
        Trunc "trunc" Float,
        Sqrt "sqrt" Float,
        Exp "exp" Float,
        ExpM1 "exp_m1" Float,
        Ln "ln" Float,
        Ln1p "ln_1p" Float,
        Sin "sin" Float,
        Cos "cos" Float,
        Tan "tan" Float,
        Asin "asin" Float,
        Acos "acos" Float,
        Atan "atan" Float,
        Sinh "sinh" Float,
        Cosh "cosh" Float,
        Tanh "tanh" Float,
        Asinh "asinh" Float,
        Acosh "acosh" Float,
        Atanh "atanh" Float,
        Sigmoid "sigmoid" Float,
        Erf "erf" Float,
        /// Of the absolute value of the gamma function.
        LnGamma "ln_gamma" Float,
    }
}

operations! {
    /// A function of two elements of one type, with a result of that type.
    Binary {
        Add "add" Number,
        Sub "sub" Number,
        Mul "mul" Number,
        /// Zero times anything, even NaN or infinity, is zero.
        MulAbsorbing "mul_absorbing" Float,
        /// Integers round towards zero.
        Div "div" Number,
        /// Has the sign of the dividend.
        Rem "rem" Number,
        Pow "powf" Float,
        Atan2 "atan2" Float,
        /// `(n, x)`: derivative number `n` of digamma at `x`, or NaN if `n` is not one of `0..=170`.
        Polygamma "polygamma" Float,
        /// NaN if either is.
        Max "maximum" Any,
        /// NaN if either is.
        Min "minimum" Any,
        And "and" Bits,
        Or "or" Bits,
        Xor "xor" Bits,
        /// The random bits for a key and a counter: see [`mix`].
        Mix "mix" I64,
    }
}

operations! {
    /// A comparison of two elements of one type.
    Compare {
        Eq "equal" Any,
        Ne "not_equal" Any,
        Lt "lt" Any,
        Le "le" Any,
    }
}

impl Unary {
    /// The function on a float.
    #[inline]
    pub fn float(self, x: f64) -> f64 {
        match self {
            Self::Neg => -x,
            Self::Abs => x.abs(),
            Self::Sign if x == 0.0 => x,
            Self::Sign => x.signum(),
            Self::Relu if x <= 0.0 => 0.0,
            Self::Relu => x,
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round(),
            Self::Trunc => x.trunc(),
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::ExpM1 => x.exp_m1(),
            Self::Ln => x.ln(),
            Self::Ln1p => x.ln_1p(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Atan => x.atan(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Tanh => x.tanh(),
            // The standard library's three lose precision or overflow at the ends of their domains.
            Self::Asinh => libm::asinh(x),
            Self::Acosh if x < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(x),
            Self::Atanh => libm::atanh(x),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Erf => libm::erf(x),
            Self::LnGamma => libm::lgamma(x),
            Self::Not => unreachable!("`not` takes no floats"),
        }
    }

    /// The function on a number of type `dtype`, which it must accept.
    #[inline]
    pub fn scalar(self, x: Scalar, dtype: DType) -> Scalar {
        let result = match (self, x) {
            (_, Scalar::Float(x)) => Scalar::Float(self.float(x)),
            (Self::Not, Scalar::Bool(b)) => Scalar::Bool(!b),
            (Self::Not, Scalar::Int(n)) => Scalar::Int(!n),
            (Self::Neg, Scalar::Int(n)) => Scalar::Int(n.wrapping_neg()),
            (Self::Abs, Scalar::Int(n)) => Scalar::Int(n.wrapping_abs()),
            (Self::Sign, Scalar::Int(n)) => Scalar::Int(n.signum()),
            (Self::Relu, Scalar::Int(n)) => Scalar::Int(n.max(0)),
            _ => unreachable!("`{}` takes no {dtype}", self.name()),
        };
        result.cast(dtype)
    }
}

impl Binary {
    /// The function on floats.
    #[inline]
    pub fn float(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::MulAbsorbing if a == 0.0 || b == 0.0 => 0.0,
            Self::Mul | Self::MulAbsorbing => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Pow => a.powf(b),
            Self::Atan2 => a.atan2(b),
            Self::Polygamma => super::gamma::polygamma(a, b),
            Self::Max if a > b || a.is_nan() => a,
            Self::Min if a < b || a.is_nan() => a,
            Self::Max | Self::Min => b,
            Self::And | Self::Or | Self::Xor | Self::Mix => {
                unreachable!("`{}` takes no floats", self.name())
            }
        }
    }

    /// The function on integers and bools, or `None` for a division by zero.
    #[inline]
    pub fn int(self, a: i64, b: i64) -> Option<i64> {
        Some(match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div | Self::Rem if b == 0 => return None,
            Self::Div => a.wrapping_div(b),
            Self::Rem => a.wrapping_rem(b),
            Self::Max => a.max(b),
            Self::Min => a.min(b),
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::Mix => mix(a, b),
            Self::MulAbsorbing | Self::Pow | Self::Atan2 | Self::Polygamma => {
                unreachable!("`{}` takes only floats", self.name())
            }
        })
    }

    /// The function on numbers of type `dtype`, which it must accept.
    pub fn scalar(self, a: Scalar, b: Scalar, dtype: DType) -> Result<Scalar, Error> {
        let result = match (a, b) {
            (Scalar::Float(a), Scalar::Float(b)) => Scalar::Float(self.float(a, b)),
            _ => Scalar::Int(self.int(a.to_i64(), b.to_i64()).ok_or_else(Error::division_by_zero)?),
        };
        Ok(result.cast(dtype))
    }
}

impl Compare {
    /// The comparison of two elements.
    #[inline]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
        }
    }

    /// The comparison of two numbers of one type.
    pub fn scalar(self, a: Scalar, b: Scalar) -> Scalar {
        Scalar::Bool(match (a, b) {
            (Scalar::Float(a), Scalar::Float(b)) => self.holds(a, b),
            _ => self.holds(a.to_i64(), b.to_i64()),
        })
    }
}

/// Entry `counter` of the SplitMix64 stream that starts from the scrambled `key`.
///
/// Every random number is `mix(key, element)`, and a key for one call, draw or loop step is
/// `mix(key, number)`. So a draw depends neither on the order of evaluation nor on threads.
#[inline]
pub fn mix(key: i64, counter: i64) -> i64 {
    const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;
    let scramble = |z: u64| {
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    let step = (counter as u64).wrapping_add(1).wrapping_mul(GAMMA);
    scramble(scramble(key as u64).wrapping_add(step)) as i64
}
