//! A concrete tensor, held by Burn.

use std::ops::Range;

use burn_backend::{BoolStore, Bytes};
use burn_flex::{FlexTensor, Layout};
use bytemuck::{CheckedBitPattern, NoUninit};
use tracewright_graph::{DType, Error, ErrorKind, Scalar, Type};

use crate::Device;
#[cfg(feature = "gpu")]
use crate::gpu::{Gpu, Stored};
use crate::lower::{Buffer, View};

/// A Rust type that a tensor can hold.
pub trait Element:
    NoUninit + CheckedBitPattern + Default + PartialOrd + Send + Sync + Sealed
{
    /// Its element type.
    const DTYPE: DType;

    #[doc(hidden)]
    fn to_scalar(self) -> Scalar;

    /// Converts as [`Scalar::cast`] does.
    #[doc(hidden)]
    fn from_scalar(scalar: Scalar) -> Self;
}

pub trait Sealed {}

macro_rules! number {
    ($($T:ty: $dtype:ident $kind:ident,)*) => {$(
        impl Sealed for $T {}

        impl Element for $T {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::$kind(self.into())
            }

            #[inline]
            fn from_scalar(scalar: Scalar) -> Self {
                match scalar {
                    Scalar::Float(x) => x as Self,
                    Scalar::Int(n) => n as Self,
                    Scalar::Bool(b) => u8::from(b) as Self,
                }
            }
        }
    )*};
}

number! { f32: F32 Float, f64: F64 Float, i32: I32 Int, i64: I64 Int, u8: U8 Int, }

macro_rules! halves {
    ($($T:ty: $dtype:ident,)*) => {$(
        impl Sealed for $T {}

        impl Element for $T {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::Float(self.to_f32_const().into())
            }

            #[inline]
            fn from_scalar(scalar: Scalar) -> Self {
                Self::from_f64_const(scalar.to_f64())
            }
        }
    )*};
}

halves! { half::f16: F16, half::bf16: BF16, }

impl Sealed for bool {}

impl Element for bool {
    const DTYPE: DType = DType::Bool;

    #[inline]
    fn to_scalar(self) -> Scalar {
        Scalar::Bool(self)
    }

    #[inline]
    fn from_scalar(scalar: Scalar) -> Self {
        scalar.to_f64() != 0.0
    }
}

/// Evaluates an expression with a type name standing for the Rust type of a [`DType`].
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body, F32 f32, F64 f64, F16 half::f16, BF16 half::bf16, I32 i32, I64 i64, U8 u8, Bool bool)
    };
    ($dtype:expr, $T:ident => $body:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $(tracewright_graph::DType::$variant => {
                type $T = $rust;
                $body
            })*
        }
    };
}
pub(crate) use with_element;

/// A tensor with values. Clones share their storage until one of them is updated.
#[derive(Clone, Debug)]
pub struct Array {
    ty: Type,
    storage: Storage,
}

/// Burn's tensor, which has the array's shape, or `[1]` for rank 0, which Burn does not support.
#[derive(Clone, Debug)]
enum Storage {
    Host {
        tensor: FlexTensor,
        /// Which bytes of the storage are the elements in row-major order, if any run of them is.
        /// Every call of a plan needs this for every input, and Burn works it out anew each time.
        dense: Option<Range<usize>>,
    },
    #[cfg(feature = "gpu")]
    Gpu(Box<Stored>),
}

impl Array {
    /// Takes `values`, in row-major order, without copying them.
    ///
    /// # Panics
    /// If `shape` does not have as many elements.
    pub fn from_vec<T: Element>(values: Vec<T>, shape: &[usize]) -> Self {
        let ty = Type::new(T::DTYPE, shape);
        assert_eq!(values.len(), ty.shape.elements(), "values for the shape {shape:?}");
        let layout = Layout::contiguous(burn_shape(shape));
        let tensor = FlexTensor::new(Bytes::from_elems(values), layout, burn_dtype(T::DTYPE));
        Self { storage: Storage::Host { tensor, dense: Some(0..ty.bytes()) }, ty }
    }

    /// An array of type `ty` with `value` everywhere, or an error if memory runs out.
    pub fn full(value: Scalar, ty: &Type) -> Result<Self, Error> {
        with_element!(ty.dtype, T => {
            let (mut values, elements) = (Vec::new(), ty.shape.elements());
            values.try_reserve_exact(elements).map_err(|_| Error::out_of_memory(ty.bytes()))?;
            values.resize(elements, T::from_scalar(value));
            Ok(Self::from_vec(values, &ty.shape))
        })
    }

    /// Wraps what Burn computed for a value of type `ty`.
    pub(crate) fn from_burn(tensor: FlexTensor, ty: Type) -> Self {
        debug_assert_eq!(tensor.dtype(), burn_dtype(ty.dtype));
        debug_assert_eq!(tensor.layout().shape(), &burn_shape(&ty.shape));
        let size = ty.dtype.size();
        let dense =
            tensor.layout().contiguous_offsets().map(|(start, end)| start * size..end * size);
        Self { ty, storage: Storage::Host { tensor, dense } }
    }

    /// Shares the memory of a tensor from the user's own Burn code.
    pub fn adopt(tensor: FlexTensor) -> Result<Self, Error> {
        use DType::{BF16, Bool, F16, F32, F64, I32, I64, U8};
        let given = tensor.dtype();
        let Some(dtype) = [F32, F64, F16, BF16, I32, I64, U8, Bool]
            .into_iter()
            .find(|&dtype| burn_dtype(dtype) == given)
        else {
            return Err(Error::new(
                ErrorKind::DType,
                format!("no tensor holds Burn's {given:?}; `cast` it first"),
            ));
        };
        let ty = Type::new(dtype, &tensor.layout().shape()[..]);
        Ok(Self::from_burn(tensor, ty))
    }

    /// Burn's tensor on the host, which has one axis if this has none.
    pub fn into_burn(self) -> FlexTensor {
        match self.storage {
            Storage::Host { tensor, .. } => tensor,
            #[cfg(feature = "gpu")]
            Storage::Gpu(_) => {
                self.to(Device::Cpu).unwrap_or_else(|error| panic!("{error}")).into_burn()
            }
        }
    }

    /// Where it is. Reading one that is on a GPU waits for that, and panics if it has failed, which
    /// moving it to the host first gives as an error.
    #[inline]
    pub fn device(&self) -> Device {
        match &self.storage {
            Storage::Host { .. } => Device::Cpu,
            #[cfg(feature = "gpu")]
            Storage::Gpu(stored) => stored.gpu.device,
        }
    }

    /// The same values on `device`, or on the host if `device` lacks their element type.
    pub fn to(&self, device: Device) -> Result<Self, Error> {
        match &self.storage {
            _ if self.device() == device => Ok(self.clone()),
            #[cfg(feature = "gpu")]
            Storage::Gpu(stored) => stored.download(&self.ty)?.to(device),
            #[cfg(feature = "gpu")]
            Storage::Host { .. } => match Gpu::open(device)? {
                gpu if gpu.holds(self.ty.dtype) => gpu.upload(self),
                _ => Ok(self.clone()),
            },
            #[cfg(not(feature = "gpu"))]
            Storage::Host { .. } => Err(device.not_built()),
        }
    }

    /// An array of type `ty` from its little-endian, row-major bytes.
    pub fn from_bytes(bytes: impl AsRef<[u8]>, ty: &Type) -> Result<Self, Error> {
        let bytes = bytes.as_ref();
        ty.shape.check()?;
        if bytes.len() != ty.bytes()
            || ty.dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1)
        {
            return Err(Error::new(
                ErrorKind::Shape,
                format!("these {} bytes are no {ty}", bytes.len()),
            ));
        }
        let mut array = Self::full(Scalar::Int(0), ty)?;
        array.bytes_mut().copy_from_slice(bytes);
        swap_if_big_endian(array.bytes_mut(), ty.dtype);
        Ok(array)
    }

    /// The little-endian, row-major bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.read(<[u8]>::to_vec);
        swap_if_big_endian(&mut bytes, self.ty.dtype);
        bytes
    }

    /// The element type and shape.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The values in row-major order, converted as [`Scalar::cast`] does.
    pub fn to_vec<T: Element>(&self) -> Vec<T> {
        self.read(|bytes| {
            with_element!(self.ty.dtype, S => {
                let values = bytemuck::checked::cast_slice::<u8, S>(bytes);
                values.iter().map(|x| T::from_scalar(x.to_scalar())).collect()
            })
        })
    }

    /// The first value, if there is one.
    pub fn first(&self) -> Option<Scalar> {
        self.read(|bytes| {
            with_element!(self.ty.dtype, S => {
                bytemuck::checked::cast_slice::<u8, S>(bytes).first().map(|x| x.to_scalar())
            })
        })
    }

    /// Calls `read` on the row-major bytes, unless there are none: then their address may not be
    /// aligned.
    pub(crate) fn read<R: Default>(&self, read: impl FnOnce(&[u8]) -> R) -> R {
        match self.dense_bytes() {
            _ if self.ty.bytes() == 0 => R::default(),
            Some(bytes) => read(bytes),
            None => self.to_dense().read(read),
        }
    }

    /// The row-major bytes, if they are stored that way on the host.
    pub(crate) fn dense_bytes(&self) -> Option<&[u8]> {
        match &self.storage {
            Storage::Host { tensor, dense } => tensor.bytes().get(dense.clone()?),
            #[cfg(feature = "gpu")]
            Storage::Gpu(_) => None,
        }
    }

    /// All of its storage if that is on the host, and where it lies in that as `buffer`.
    pub(crate) fn strided(&self, buffer: Buffer) -> Option<(&[u8], View)> {
        match &self.storage {
            Storage::Host { tensor, .. } => {
                let (layout, size) = (tensor.layout(), self.ty.dtype.size() as isize);
                let axes = self.ty.shape.iter().zip(layout.strides());
                let strides = axes.map(|(&extent, stride)| stride * size * isize::from(extent > 1));
                let offset = layout.start_offset() as isize * size;
                let view =
                    View { offset, strides: strides.collect(), ..View::dense(buffer, &self.ty) };
                Some((tensor.bytes(), view))
            }
            #[cfg(feature = "gpu")]
            Storage::Gpu(_) => None,
        }
    }

    /// What it is a broadcast of, on the host: with extent 1 wherever its stride is zero.
    pub(crate) fn without_repeats(&self) -> Self {
        match &self.storage {
            Storage::Host { tensor, dense: None } => {
                let (layout, shape) = (tensor.layout(), &self.ty.shape);
                let repeated =
                    (0..shape.len()).filter(|&axis| shape[axis] > 1 && layout.strides()[axis] == 0);
                let (layout, shape) = repeated
                    .fold((layout.clone(), shape.clone()), |(layout, shape), axis| {
                        (layout.narrow(axis, 0, 1), shape.with(axis, 1))
                    });
                Self::from_burn(tensor.clone().with_layout(layout), Type::new(self.ty.dtype, shape))
            }
            _ => self.clone(),
        }
    }

    /// An equal array that has [`dense_bytes`](Self::dense_bytes).
    pub(crate) fn to_dense(&self) -> Self {
        Self::from_burn(self.clone().into_burn().to_contiguous(), self.ty.clone())
    }

    /// The row-major bytes, which are copied first if they are shared or stored another way.
    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match &self.storage {
            _ if self.ty.bytes() == 0 => return &mut [],
            Storage::Host { tensor, dense: Some(bytes) } if bytes.len() == tensor.bytes().len() => {
            }
            _ => *self = self.to_dense(),
        }
        let tensor = match &mut self.storage {
            Storage::Host { tensor, .. } => tensor,
            #[cfg(feature = "gpu")]
            Storage::Gpu(_) => unreachable!("it has just been moved to the host"),
        };
        match self.ty.dtype {
            DType::F32 => bytemuck::cast_slice_mut(tensor.storage_mut::<f32>()),
            DType::F64 => bytemuck::cast_slice_mut(tensor.storage_mut::<f64>()),
            DType::F16 => bytemuck::cast_slice_mut(tensor.storage_mut::<half::f16>()),
            DType::BF16 => bytemuck::cast_slice_mut(tensor.storage_mut::<half::bf16>()),
            DType::I32 => bytemuck::cast_slice_mut(tensor.storage_mut::<i32>()),
            DType::I64 => bytemuck::cast_slice_mut(tensor.storage_mut::<i64>()),
            DType::U8 | DType::Bool => tensor.storage_mut::<u8>(),
        }
    }
}

#[cfg(feature = "gpu")]
impl Array {
    pub(crate) fn on_gpu(stored: Stored, ty: Type) -> Self {
        Self { ty, storage: Storage::Gpu(Box::new(stored)) }
    }

    pub(crate) fn stored(&self) -> Option<&Stored> {
        if let Storage::Gpu(stored) = &self.storage { Some(stored) } else { None }
    }

    pub(crate) fn into_stored(self) -> Stored {
        let Storage::Gpu(stored) = self.storage else { unreachable!("it has been moved to a GPU") };
        *stored
    }

    /// The same values, on the host, as another element type.
    pub(crate) fn converted(&self, dtype: DType) -> Self {
        match dtype == self.ty.dtype {
            true => self.clone(),
            false => with_element!(dtype, T => Self::from_vec(self.to_vec::<T>(), &self.ty.shape)),
        }
    }
}

fn swap_if_big_endian(bytes: &mut [u8], dtype: DType) {
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
}

pub(crate) fn burn_shape(shape: &[usize]) -> burn_backend::Shape {
    if shape.is_empty() { [1].into() } else { shape.into() }
}

pub(crate) fn burn_dtype(dtype: DType) -> burn_backend::DType {
    match dtype {
        DType::F32 => burn_backend::DType::F32,
        DType::F64 => burn_backend::DType::F64,
        DType::F16 => burn_backend::DType::F16,
        DType::BF16 => burn_backend::DType::BF16,
        DType::I32 => burn_backend::DType::I32,
        DType::I64 => burn_backend::DType::I64,
        DType::U8 => burn_backend::DType::U8,
        DType::Bool => burn_backend::DType::Bool(BoolStore::Native),
    }
}
