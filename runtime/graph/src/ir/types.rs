//! Element types, shapes and the types of values.

use std::fmt;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::{Error, ErrorKind};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DType {
    /// 32-bit floating point, the default.
    F32,
    /// 64-bit floating point.
    F64,
    /// 16-bit floating point. It is for storage: arithmetic is done in f32, and rounded once.
    F16,
    /// 16-bit floating point with the range of f32, likewise.
    BF16,
    /// 32-bit signed integer.
    I32,
    /// 64-bit signed integer.
    I64,
    /// 8-bit unsigned integer.
    U8,
    /// `true` or `false`.
    Bool,
}

impl DType {
    /// Whether this is a floating-point type, and so has derivatives.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64) || self.is_half()
    }

    /// Whether this is f16 or bf16.
    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// Whether this is an integer type.
    pub fn is_int(self) -> bool {
        matches!(self, Self::I32 | Self::I64 | Self::U8)
    }

    /// The bytes that one element takes.
    pub fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::BF16 => 2,
            Self::U8 | Self::Bool => 1,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A list of axis numbers.
pub type Axes = SmallVec<usize, 4>;

/// The extent of each axis, outermost first.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(SmallVec<usize, 4>);

impl Shape {
    /// The most elements that a shape may span, counting an empty axis as one.
    pub const MAX_ELEMENTS: u64 = 1 << 48;

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.iter().product()
    }

    /// Refuses a shape whose element count, strides or size in bytes could overflow.
    pub fn check(&self) -> Result<(), Error> {
        let span = self.iter().try_fold(8_usize, |n, &d| n.checked_mul(d.max(1)));
        match span {
            Some(bytes) if bytes as u64 / 8 <= Self::MAX_ELEMENTS => Ok(()),
            _ => Err(Error::new(ErrorKind::Limit, format!("the shape {self} is too large"))),
        }
    }

    /// This shape with `extent` in place of the extent of `axis`.
    #[must_use]
    pub fn with(&self, axis: usize, extent: usize) -> Self {
        let mut shape = self.clone();
        shape[axis] = extent;
        shape
    }

    /// This shape with a new axis of `extent` before `axis`.
    #[must_use]
    pub fn inserted(&self, axis: usize, extent: usize) -> Self {
        let mut shape = self.clone();
        shape.0.insert(axis, extent);
        shape
    }

    /// This shape without `axis`.
    #[must_use]
    pub fn removed(&self, axis: usize) -> Self {
        let mut shape = self.clone();
        shape.0.remove(axis);
        shape
    }
}

impl Deref for Shape {
    type Target = [usize];
    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl DerefMut for Shape {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.0
    }
}

impl From<&[usize]> for Shape {
    fn from(extents: &[usize]) -> Self {
        Self(SmallVec::from(extents))
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(extents: [usize; N]) -> Self {
        Self::from(&extents[..])
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(extents: I) -> Self {
        Self(extents.into_iter().collect())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &self[..])
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The type of a value: a tensor, or a tape of tensors or of tapes.
///
/// A tape holds one entry for each step of a loop whose length is unknown until it runs. Entries
/// that were never written read as zero. Only loops write and read tapes; the only other
/// operations on them are a zero [`Full`](crate::Op::Full) and [`Add`](crate::Binary::Add).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    /// The element type of the tensor, or of the tensors on the tape.
    pub dtype: DType,
    /// The shape of the tensor, or of the tensors on the tape.
    pub shape: Shape,
    /// How many levels of tape enclose the tensors: zero for a plain tensor.
    pub tapes: u8,
}

impl Type {
    /// A plain tensor's type.
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> Self {
        Self { dtype, shape: shape.into(), tapes: 0 }
    }

    /// The type of a tensor of rank 0.
    pub fn scalar(dtype: DType) -> Self {
        Self::new(dtype, [])
    }

    /// Whether this is a tape.
    pub fn is_tape(&self) -> bool {
        self.tapes > 0
    }

    /// The size of the tensor.
    pub fn bytes(&self) -> usize {
        self.shape.elements() * self.dtype.size()
    }

    /// The type that collects one value of this type at each of `length` steps.
    #[must_use]
    pub fn stacked(&self, length: Option<usize>) -> Self {
        match length {
            Some(length) if !self.is_tape() => {
                Self::new(self.dtype, self.shape.inserted(0, length))
            }
            _ => Self { tapes: self.tapes + 1, ..self.clone() },
        }
    }

    /// The type of one step of this sequence, which must be a tape or have an axis.
    #[must_use]
    pub fn item(&self) -> Self {
        match self.tapes {
            0 => Self::new(self.dtype, self.shape.removed(0)),
            tapes => Self { tapes: tapes - 1, ..self.clone() },
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", "tape ".repeat(self.tapes.into()), self.dtype, self.shape)
    }
}
