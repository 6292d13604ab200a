//! Brings operands to one element type and one shape, which is all that primitives accept.

use tracewright_graph::{DType, ErrorKind, Op, Scalar, Shape, Type};

use super::{Tensor, fail};
use crate::device::{self, Here, Place};
use crate::error::OrRaise;

/// Element types in the order in which they give way to each other. The floats never meet.
const ORDER: [DType; 8] = [
    DType::Bool,
    DType::U8,
    DType::I32,
    DType::I64,
    DType::F16,
    DType::BF16,
    DType::F32,
    DType::F64,
];

/// Bools, then integers, then floats.
fn kind(dtype: DType) -> u8 {
    u8::from(dtype.is_int()) + 2 * u8::from(dtype.is_float())
}

/// The type in which some operands are combined.
pub(super) struct Common {
    pub ty: Type,
    /// Whether no operand decided the element type, so that the result is still free to adapt.
    weak: bool,
    /// Where the operands are, unless they are all traced or are scalars on the host.
    place: Option<Place>,
}

impl Common {
    /// The type for `operands` of the user's operation `name`.
    #[track_caller]
    pub fn of(name: &str, operands: &[&Tensor]) -> Self {
        Self::with_shape(name, operands, broadcast_shape(name, operands))
    }

    /// The same, where the shape is known.
    #[track_caller]
    pub fn with_shape(name: &str, operands: &[&Tensor], shape: Shape) -> Self {
        let place = device::common(operands.iter().map(|operand| operand.place()));
        match decided_dtype(name, operands) {
            Ok(dtype) => Self { ty: Type::new(dtype, shape), weak: false, place },
            Err(widest) => Self::undecided(widest, shape, place),
        }
    }

    /// Only a scalar can be weak. A tensor with axes takes the default type of its kind.
    fn undecided(widest: DType, shape: Shape, place: Option<Place>) -> Self {
        let weak = shape.is_empty();
        let dtype = if widest.is_float() && !weak { DType::F32 } else { widest };
        Self { ty: Type::new(dtype, shape), weak, place }
    }

    /// This, or the float type that integers and bools become.
    pub fn float(self) -> Self {
        if self.ty.dtype.is_float() {
            self
        } else {
            Self::undecided(DType::F64, self.ty.shape, self.place)
        }
    }

    /// `x` in this type.
    #[track_caller]
    pub fn fit(&self, name: &str, x: &Tensor) -> Tensor {
        let _here = Here::among([self.place]);
        match x.constant() {
            Some(value) if self.weak => Tensor::from_weak(value.cast(self.ty.dtype)),
            _ => x.conform(name, &self.ty).with_weak(self.weak),
        }
    }

    /// Applies an elementwise primitive to operands that are already [`fit`](Self::fit).
    #[track_caller]
    pub fn apply(&self, op: Op, args: &[&Tensor]) -> Tensor {
        let Some(values) = args.iter().map(|arg| arg.constant()).collect::<Option<Vec<_>>>() else {
            return Tensor::apply(op, args).with_weak(self.weak);
        };
        let types: Vec<_> = args.iter().map(|arg| arg.ty()).collect();
        op.infer(&types).or_raise();
        Tensor::from_weak(op.scalar(&values, self.ty.dtype).or_raise())
    }
}

/// The element type that the operands decide on, or else the widest type of the result's kind.
#[track_caller]
pub(super) fn decided_dtype(name: &str, operands: &[&Tensor]) -> Result<DType, DType> {
    let rank = |x: &&&Tensor| ORDER.iter().position(|&dtype| dtype == x.dtype());
    let widest = operands.iter().max_by_key(rank).expect("an operand").dtype();
    let strong = || operands.iter().filter(|x| !x.is_weak());
    let Some(winner) = strong().max_by_key(rank).filter(|x| kind(x.dtype()) == kind(widest)) else {
        return Err(widest);
    };
    if let Some(other) = strong().find(|x| x.dtype().is_float() && x.dtype() != winner.dtype()) {
        let message = format!(
            "`{name}` cannot mix {} and {}; convert one with `cast`",
            other.ty(),
            winner.ty()
        );
        fail(ErrorKind::DType, message);
    }
    Ok(winner.dtype())
}

/// The shape to which all of `operands` broadcast.
#[track_caller]
pub(super) fn broadcast_shape(name: &str, operands: &[&Tensor]) -> Shape {
    let mut shape = Shape::default();
    for x in operands {
        let Some(joint) = broadcast(&shape, x.shape()) else {
            let types: Vec<_> = operands.iter().map(|x| x.ty().to_string()).collect();
            let message = format!(
                "`{name}` cannot broadcast {}: counting from the last axis, extents must be equal or 1",
                types.join(" with ")
            );
            fail(ErrorKind::Shape, message);
        };
        shape = joint;
    }
    shape
}

/// NumPy's rule for two shapes.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Option<Shape> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Shape::from(long);
    for (joint, &extent) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match (*joint, extent) {
            (1, _) => *joint = extent,
            (joint, _) if extent == joint || extent == 1 => {}
            _ => return None,
        }
    }
    Some(shape)
}

impl Tensor {
    /// A tensor of type `ty` that is `value` everywhere.
    #[track_caller]
    pub(crate) fn filled(value: Scalar, ty: Type) -> Tensor {
        Tensor::apply(Op::Full(value.cast(ty.dtype), ty), &[])
    }

    /// This tensor converted and broadcast to `ty`, for the user's operation `name`.
    #[track_caller]
    pub(crate) fn conform(&self, name: &str, ty: &Type) -> Tensor {
        match self.constant() {
            Some(value @ Scalar::Int(n)) if ty.dtype.is_int() && value.cast(ty.dtype) != value => {
                let message =
                    format!("`{name}`: {n} does not fit in {}; widen it with `cast`", ty.dtype);
                fail(ErrorKind::DType, message)
            }
            Some(value) => Tensor::filled(value, ty.clone()),
            None if self.is_weak()
                && self.dtype().is_int()
                && [DType::I32, DType::U8].contains(&ty.dtype) =>
            {
                let narrow = self.cast(ty.dtype);
                let fits = narrow.cast(DType::I64).equal(self);
                let message = format!(
                    "`{name}`: a number does not fit in {}; widen it with `cast`",
                    ty.dtype
                );
                narrow.provided(&fits, ErrorKind::DType, &message).stretched(name, &ty.shape)
            }
            None => self.cast(ty.dtype).stretched(name, &ty.shape),
        }
    }

    /// This tensor as part of `target`, whose element type stays as it is, broadcast to `shape`.
    #[track_caller]
    pub(super) fn stored_in(&self, name: &str, target: &Tensor, shape: Shape) -> Tensor {
        let _here = target.here();
        if decided_dtype(name, &[target, self]).unwrap_or_else(|widest| widest) != target.dtype() {
            let (from, to) = (self.ty(), target.ty());
            fail(
                ErrorKind::DType,
                format!("`{name}` cannot put {from} in {to}; convert one with `cast`"),
            );
        }
        self.conform(name, &Type::new(target.dtype(), shape))
    }

    /// `f` of this tensor. A half-precision one is given to `f` as f32, and the result is rounded
    /// once, so that no sum on the way overflows or loses its small terms.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let ones = Tensor::ones([70_000]).cast(DType::F16);
    /// assert_eq!(ones.accumulating(|x| x.sum() / 70_000).item::<f32>(), 1.0);
    /// ```
    #[track_caller]
    pub fn accumulating(&self, f: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
        f(&self.in_f32_if_half()).rounded_like(self)
    }

    #[track_caller]
    pub(crate) fn in_f32_if_half(&self) -> Tensor {
        if self.dtype().is_half() { self.cast(DType::F32) } else { self.clone() }
    }

    /// The inverse of `other.in_f32_if_half()`.
    #[track_caller]
    pub(crate) fn rounded_like(self, other: &Tensor) -> Tensor {
        if other.dtype().is_half() && self.dtype() == DType::F32 {
            self.cast(other.dtype())
        } else {
            self
        }
    }

    /// This tensor, converted if it is not of a float type.
    #[track_caller]
    pub(crate) fn floating(&self) -> Tensor {
        match self.dtype().is_float() {
            true => self.clone(),
            false => Common::of("cast", &[self]).float().fit("cast", self),
        }
    }
}
