//! Making tensors.

use std::f64::consts::TAU;

use tracewright_backend::{Array, Element};
use tracewright_graph::{Binary, DType, ErrorKind, Op, Scalar, Shape, Type};

use super::promote::{Common, decided_dtype};
use super::{Tensor, fail};
use crate::error::OrRaise;
use crate::random::next_key;

impl Tensor {
    /// Takes `values`, in row-major order. On the CPU they are not copied.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from_vec(vec![1_u8, 2, 3, 4, 5, 6], [2, 3]);
    /// assert_eq!((x.dtype(), x.shape()), (DType::U8, &[2, 3][..]));
    /// ```
    #[track_caller]
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl AsRef<[usize]>) -> Tensor {
        check_count(values.len(), shape.as_ref().into());
        Tensor::from_array(Array::from_vec(values, shape.as_ref())).made_here()
    }

    /// An f32 tensor of zeros.
    #[track_caller]
    pub fn zeros(shape: impl AsRef<[usize]>) -> Tensor {
        Tensor::full(shape, 0.0)
    }

    /// An f32 tensor of ones.
    #[track_caller]
    pub fn ones(shape: impl AsRef<[usize]>) -> Tensor {
        Tensor::full(shape, 1.0)
    }

    /// `value`, broadcast to `shape`. A Rust float gives f32 and a Rust integer i64; a tensor keeps
    /// its element type.
    #[track_caller]
    pub fn full(shape: impl AsRef<[usize]>, value: impl Into<Tensor>) -> Tensor {
        let value = value.into();
        value.conform("full", &Type::new(default_dtype("full", &[&value]), shape.as_ref()))
    }

    /// The f32 identity matrix with `n` rows.
    #[track_caller]
    pub fn eye(n: usize) -> Tensor {
        let positions = Tensor::arange(n);
        positions.unsqueeze(1).equal(&positions).cast(DType::F32)
    }

    /// The i64 vector `0, 1, .., n - 1`.
    #[track_caller]
    pub fn arange(n: usize) -> Tensor {
        Tensor::apply(Op::Iota(n), &[])
    }

    /// `n` evenly spaced values from the scalar `start` to the scalar `end`, both included. They
    /// are f32 unless an end is an f64 tensor.
    #[track_caller]
    pub fn linspace(start: impl Into<Tensor>, end: impl Into<Tensor>, n: usize) -> Tensor {
        let (start, end) = (start.into(), end.into());
        if start.rank() + end.rank() > 0 {
            let (start, end) = (start.ty(), end.ty());
            fail(ErrorKind::Shape, format!("`linspace` needs scalars, but got {start} and {end}"));
        }
        let dtype = default_dtype("linspace", &[&start, &end]);
        // Weighing the two ends, in f64, makes both of them exact.
        let along = Tensor::arange(n).cast(DType::F64) / (n.max(2) - 1);
        let values = start.cast(DType::F64) * (1.0 - &along) + end.cast(DType::F64) * along;
        values.cast(if dtype.is_float() { dtype } else { DType::F32 })
    }

    /// An f32 tensor of fresh draws, uniform in `0..1`.
    #[track_caller]
    pub fn rand(shape: impl AsRef<[usize]>) -> Tensor {
        uniform(&Type::new(DType::F32, shape.as_ref()))
    }

    /// An f32 tensor of fresh draws from the standard normal distribution.
    #[track_caller]
    pub fn randn(shape: impl AsRef<[usize]>) -> Tensor {
        normal(&Type::new(DType::F32, shape.as_ref()))
    }

    /// Zeros of this tensor's shape and element type.
    #[track_caller]
    pub fn zeros_like(&self) -> Tensor {
        self.full_like(false)
    }

    /// Ones of this tensor's shape and element type.
    #[track_caller]
    pub fn ones_like(&self) -> Tensor {
        self.full_like(true)
    }

    /// `value`, in this tensor's shape and element type.
    #[track_caller]
    pub fn full_like(&self, value: impl Into<Tensor>) -> Tensor {
        let value = value.into();
        match self.is_weak() && value.is_weak() {
            true => Common::of("full_like", &[self, &value]).fit("full_like", &value),
            false => value.stored_in("full_like", self, self.shape().into()),
        }
    }

    /// As [`rand`](Self::rand), in this tensor's shape and float type.
    #[track_caller]
    pub fn rand_like(&self) -> Tensor {
        let _here = self.here();
        uniform(self.float_type("rand_like")).with_weak(self.is_weak())
    }

    /// As [`randn`](Self::randn), in this tensor's shape and float type.
    #[track_caller]
    pub fn randn_like(&self) -> Tensor {
        let _here = self.here();
        normal(self.float_type("randn_like")).with_weak(self.is_weak())
    }

    #[track_caller]
    fn float_type(&self, name: &str) -> &Type {
        if !self.dtype().is_float() {
            let message = format!("`{name}` takes floats, not {}; convert with `cast`", self.ty());
            fail(ErrorKind::DType, message);
        }
        self.ty()
    }
}

#[track_caller]
fn check_count(count: usize, shape: Shape) {
    shape.check().or_raise();
    if count != shape.elements() {
        let wanted = shape.elements();
        let message =
            format!("`from_vec` needs {wanted} values for the shape {shape}, but got {count}");
        fail(ErrorKind::Shape, message);
    }
}

/// The element type of a new tensor that is made from `values`.
#[track_caller]
fn default_dtype(name: &str, values: &[&Tensor]) -> DType {
    decided_dtype(name, values)
        .unwrap_or_else(|wide| if wide.is_float() { DType::F32 } else { wide })
}

#[track_caller]
fn uniform(ty: &Type) -> Tensor {
    ty.shape.check().or_raise();
    // As many bits as the type holds exactly, so that no draw rounds up to 1.
    let digits = match ty.dtype {
        DType::F64 => f64::MANTISSA_DIGITS,
        DType::F16 => 11,
        DType::BF16 => 8,
        _ => f32::MANTISSA_DIGITS,
    };
    let counters = Tensor::arange(ty.shape.elements()).reshaped(ty.shape.clone());
    let bits = next_key().binary(Binary::Mix, &counters) & ((1_i64 << digits) - 1);
    bits.cast(ty.dtype) * 0.5_f64.powi(digits as i32)
}

/// The Box–Muller transform.
#[track_caller]
fn normal(ty: &Type) -> Tensor {
    if ty.dtype.is_half() {
        return normal(&Type::new(DType::F32, ty.shape.clone())).cast(ty.dtype);
    }
    (-2.0 * (1.0 - uniform(ty)).ln()).sqrt() * (TAU * uniform(ty)).cos()
}

/// A number or bool, or arrays of them nested to any depth.
pub trait Nested {
    type Element: Element;

    /// Appends the extent of each level of arrays.
    fn extents(shape: &mut Vec<usize>);

    /// Appends the elements in row-major order.
    fn flatten(&self, values: &mut Vec<Self::Element>);
}

impl<T: Nested, const N: usize> Nested for [T; N] {
    type Element = T::Element;

    fn extents(shape: &mut Vec<usize>) {
        shape.push(N);
        T::extents(shape);
    }

    fn flatten(&self, values: &mut Vec<T::Element>) {
        self.iter().for_each(|row| row.flatten(values));
    }
}

macro_rules! elements {
    ($($T:ty),*) => {$(
        impl Nested for $T {
            type Element = $T;

            fn extents(_: &mut Vec<usize>) {}

            fn flatten(&self, values: &mut Vec<$T>) {
                values.push(*self);
            }
        }

        /// A weak scalar, which takes the element type of what it meets.
        impl From<$T> for Tensor {
            fn from(value: $T) -> Self {
                Tensor::from_weak(value.to_scalar())
            }
        }
    )*};
}

elements!(f32, f64, i32, i64, u8, bool);

/// A weak scalar, which takes the element type of what it meets.
impl From<usize> for Tensor {
    #[track_caller]
    fn from(value: usize) -> Self {
        match i64::try_from(value) {
            Ok(value) => Tensor::from_weak(Scalar::Int(value)),
            Err(_) => fail(ErrorKind::DType, format!("{value} does not fit in i64")),
        }
    }
}

/// A tensor of the slice's element type, with one more axis for each level of arrays in it.
impl<T: Nested> From<&[T]> for Tensor {
    #[track_caller]
    fn from(rows: &[T]) -> Self {
        let (mut shape, mut values) = (vec![rows.len()], Vec::new());
        T::extents(&mut shape);
        rows.iter().for_each(|row| row.flatten(&mut values));
        Tensor::from_vec(values, shape)
    }
}

/// As from a slice.
impl<T: Nested, const N: usize> From<[T; N]> for Tensor {
    #[track_caller]
    fn from(rows: [T; N]) -> Self {
        Tensor::from(&rows[..])
    }
}

/// As from a slice.
impl<T: Nested> From<Vec<T>> for Tensor {
    #[track_caller]
    fn from(rows: Vec<T>) -> Self {
        Tensor::from(&rows[..])
    }
}

impl From<&Tensor> for Tensor {
    fn from(tensor: &Tensor) -> Self {
        tensor.clone()
    }
}

impl From<&&Tensor> for Tensor {
    fn from(tensor: &&Tensor) -> Self {
        Tensor::clone(tensor)
    }
}
