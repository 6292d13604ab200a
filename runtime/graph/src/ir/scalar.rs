//! One number, of any element type.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::DType;

/// A number at the widest precision of its kind. Two scalars are equal when their bits are.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    /// A value of any floating-point type.
    Float(f64),
    /// A value of any integer type.
    Int(i64),
    /// A truth value.
    Bool(bool),
}

impl Scalar {
    /// The widest element type of this kind.
    pub fn dtype(self) -> DType {
        match self {
            Self::Float(_) => DType::F64,
            Self::Int(_) => DType::I64,
            Self::Bool(_) => DType::Bool,
        }
    }

    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(x) => x,
            _ => self.to_i64() as f64,
        }
    }

    /// The value as Rust's `as i64` gives it.
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Float(x) => x as i64,
            Self::Int(n) => n,
            Self::Bool(b) => b.into(),
        }
    }

    /// The value as Rust's `as` would convert it to `dtype`; anything but zero is `true`.
    #[must_use]
    pub fn cast(self, dtype: DType) -> Self {
        match (self, dtype) {
            (Self::Int(n), DType::F32) => Self::Float((n as f32).into()),
            (_, DType::F32) => Self::Float((self.to_f64() as f32).into()),
            (_, DType::F16) => Self::Float(half::f16::from_f64(self.to_f64()).into()),
            (_, DType::BF16) => Self::Float(half::bf16::from_f64(self.to_f64()).into()),
            (_, DType::F64) => Self::Float(self.to_f64()),
            (Self::Float(x), DType::I32) => Self::Int((x as i32).into()),
            (Self::Float(x), DType::U8) => Self::Int((x as u8).into()),
            (_, DType::I32) => Self::Int((self.to_i64() as i32).into()),
            (_, DType::U8) => Self::Int((self.to_i64() as u8).into()),
            (_, DType::I64) => Self::Int(self.to_i64()),
            (_, DType::Bool) => Self::Bool(self.to_f64() != 0.0),
        }
    }

    fn bits(self) -> (DType, u64) {
        match self {
            Self::Float(x) => (DType::F64, x.to_bits()),
            _ => (self.dtype(), self.to_i64() as u64),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(x) => write!(f, "{x:?}"),
            Self::Int(n) => write!(f, "{n}"),
            Self::Bool(b) => write!(f, "{b}"),
        }
    }
}
