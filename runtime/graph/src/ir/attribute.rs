//! The values that configure an operation, in the few forms that users and files give them in.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Axes, DType, Direction, Order, Scalar, Shape, Triangle};
use crate::ErrorKind;

/// One setting of an operation, such as an axis or a shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Attribute {
    /// A truth value.
    Bool(bool),
    /// An axis, an extent or a constant.
    Int(i64),
    /// A constant.
    Float(f64),
    /// A message, or the name of a choice such as an element type.
    Text(String),
    /// A shape, or some axes.
    List(Vec<usize>),
}

macro_rules! conversions {
    ($($Variant:ident: $($T:ty),*;)*) => {$($(
        impl From<$T> for Attribute {
            fn from(value: $T) -> Self {
                Self::$Variant(value.into())
            }
        }
    )*)*};
}

conversions! {
    Bool: bool;
    Int: i32, i64;
    Float: f64;
    Text: &str, String;
    List: &[usize], Vec<usize>;
}

impl From<usize> for Attribute {
    fn from(number: usize) -> Self {
        Self::Int(i64::try_from(number).unwrap_or(i64::MAX))
    }
}

impl<const N: usize> From<[usize; N]> for Attribute {
    fn from(list: [usize; N]) -> Self {
        Self::List(list.into())
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::List(list) => write!(f, "{list:?}"),
        }
    }
}

/// A part of an operation that is read and written as an [`Attribute`].
pub(crate) trait Field {
    fn get(&self) -> Attribute;

    /// The error says what it takes.
    fn set(&mut self, value: &Attribute) -> Result<(), String>;
}

/// The most axes that a shape may be given.
const MOST_AXES: usize = 64;

/// Each row is a type, what it takes, and its conversions to and from an attribute.
macro_rules! fields {
    ($($T:ty: $takes:literal, |$this:ident| $get:expr, $($form:pat $(if $guard:expr)? => $set:expr),+;)*) => {$(
        impl Field for $T {
            fn get(&self) -> Attribute {
                let $this = self;
                $get
            }

            fn set(&mut self, value: &Attribute) -> Result<(), String> {
                let converted = match value {
                    $($form $(if $guard)? => $set,)+
                    _ => None,
                };
                converted.map(|value| *self = value).ok_or_else(|| format!($takes))
            }
        }
    )*};
}

use Attribute::{Bool, Float, Int, List, Text};

fields! {
    usize: "a number from 0 to 2^48", |n| Int(*n as i64),
        &Int(n) if n as u64 <= Shape::MAX_ELEMENTS => usize::try_from(n).ok();
    u8: "a number from 0 to 64", |n| Int((*n).into()), &Int(n @ 0..=64) => Some(n as u8);
    Option<usize>: "a list of one number or none", |n| List(Vec::from_iter(*n)),
        List(list) if list.len() < 2 => Some(list.first().copied());
    Axes: "a list of at most {MOST_AXES} axes", |axes| List(axes.to_vec()),
        List(list) if list.len() <= MOST_AXES => Some(list[..].into());
    Shape: "a list of at most {MOST_AXES} extents", |shape| List(shape.to_vec()),
        List(list) if list.len() <= MOST_AXES => Some(list[..].into());
    Vec<bool>: "a list of zeros and ones", |marks| List(marks.iter().map(|&m| m.into()).collect()),
        List(list) => list.iter().map(|&mark| (mark < 2).then_some(mark == 1)).collect();
    Arc<str>: "text", |text| Text(text.to_string()), Text(text) => Some(text[..].into());
    Scalar: "a number or a bool",
        |value| match *value {
            Scalar::Float(x) => Float(x),
            Scalar::Int(n) => Int(n),
            Scalar::Bool(b) => Bool(b),
        },
        &Float(x) => Some(Scalar::Float(x)),
        &Int(n) => Some(Scalar::Int(n)),
        &Bool(b) => Some(Scalar::Bool(b)),
        // JSON has no NaN or infinity, so files hold floats as text.
        Text(text) => text.parse().ok().map(Scalar::Float);
}

/// Saved graphs hold these names.
macro_rules! choices {
    ($($T:ident { $($Variant:ident $name:literal),* })*) => {$(
        impl Field for $T {
            fn get(&self) -> Attribute {
                match self { $(Self::$Variant => $name.into(),)* }
            }

            fn set(&mut self, value: &Attribute) -> Result<(), String> {
                let choice = [$(Self::$Variant),*].into_iter().find(|choice| choice.get() == *value);
                choice.map(|choice| *self = choice).ok_or_else(|| format!("one of {:?}", [$($name),*]))
            }
        }
    )*};
}

choices! {
    DType { F32 "f32", F64 "f64", F16 "f16", BF16 "bf16", I32 "i32", I64 "i64", U8 "u8", Bool "bool" }
    Direction { Forward "forward", Reverse "reverse" }
    Order { Ascending "ascending", Descending "descending" }
    Triangle { Lower "lower", Upper "upper" }
    ErrorKind {
        Shape "shape", DType "dtype", Index "index", Arithmetic "arithmetic", Limit "limit",
        Check "check", Device "device", Trace "trace"
    }
}
