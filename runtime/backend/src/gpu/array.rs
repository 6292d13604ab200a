//! A tensor in a GPU's memory, held by Burn.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use burn_backend::{BoolStore, Bytes};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use cubecl::server::Handle;
use tracewright_graph::{DType, Error, Scalar, Type};

use super::Gpu;
use super::context::Retired;
use super::limits::Kind;
use crate::Array;
use crate::array::{burn_dtype, burn_shape};

#[derive(Clone)]
pub(crate) struct Stored {
    pub gpu: &'static Gpu,
    pub(super) tensor: CubeTensor,
    pub(super) identity: Arc<Identity>,
}

/// What tells one array's memory from all other.
pub(super) struct Identity {
    /// The same for two arrays only if they are in the same memory, now and for as long as either is.
    pub number: u64,
    /// Whether a recording has bound the memory, which it would keep after the array has gone.
    pub is_recorded: AtomicBool,
    gpu: &'static Gpu,
}

impl Drop for Identity {
    fn drop(&mut self) {
        if *self.is_recorded.get_mut() {
            self.gpu.retire(Retired::Array(self.number));
        }
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tensor.fmt(f)
    }
}

/// A number that no other call gives, and that is not zero.
pub(super) fn fresh_identity() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

impl Gpu {
    /// A row-major tensor in `handle`.
    pub(super) fn tensor(&self, handle: Handle, ty: &Type) -> CubeTensor {
        let dtype = match (ty.dtype, self.limits.storage(ty.dtype)) {
            (DType::Bool, Kind::U8) => burn_backend::DType::Bool(BoolStore::U8),
            (DType::Bool, _) => burn_backend::DType::Bool(BoolStore::U32),
            (_, Kind::U32) => burn_backend::DType::U32,
            (dtype, _) => burn_dtype(self.in_memory(dtype)),
        };
        CubeTensor::new_contiguous(
            self.client.clone(),
            self.burn.clone(),
            burn_shape(&ty.shape),
            handle,
            dtype,
        )
    }

    /// The element type whose bytes are those that this GPU keeps for `dtype`.
    fn in_memory(&self, dtype: DType) -> DType {
        match self.limits.storage(dtype) {
            Kind::U32 => DType::I32,
            Kind::F32 => DType::F32,
            _ => dtype,
        }
    }

    pub(super) fn wrap(&'static self, tensor: CubeTensor, ty: Type) -> Array {
        let identity = Identity { number: fresh_identity(), is_recorded: false.into(), gpu: self };
        Array::on_gpu(Stored { gpu: self, tensor, identity: identity.into() }, ty)
    }

    /// An array whose elements are yet to be written.
    pub(super) fn empty(&'static self, ty: &Type) -> Result<Array, Error> {
        let handle = self.turn(|_| self.allocate(ty.dtype, ty.shape.elements()))?;
        Ok(self.wrap(self.tensor(handle, ty), ty.clone()))
    }

    /// A copy of an array that is on the host.
    pub fn upload(&'static self, array: &Array) -> Result<Array, Error> {
        let ty = array.ty();
        if ty.shape.elements() == 0 {
            return self.empty(ty);
        }
        self.limits.check(ty.dtype, ty.shape.elements())?;
        let bytes = array.converted(self.in_memory(ty.dtype)).read(<[u8]>::to_vec);
        let handle = self.turn(|_| self.client.create(Bytes::from_bytes_vec(bytes)));
        Ok(self.wrap(self.tensor(handle, ty), ty.clone()))
    }
}

impl Stored {
    /// A copy on the host of this array, which is of type `ty`.
    pub fn download(&self, ty: &Type) -> Result<Array, Error> {
        let kept = Type::new(self.gpu.in_memory(ty.dtype), ty.shape.clone());
        if kept.bytes() == 0 {
            return Array::full(Scalar::Int(0), ty);
        }
        let bytes =
            self.gpu.turn(|_| self.gpu.read(into_contiguous(self.tensor.clone()).handle))?;
        Ok(Array::from_bytes(&bytes[..kept.bytes()], &kept)?.converted(ty.dtype))
    }

    /// A row-major copy, unless this is row-major already.
    pub(super) fn repacked(&self, ty: &Type) -> Option<Array> {
        let is_dense = ty.shape.elements() == 0 || self.tensor.is_contiguous();
        (!is_dense).then(|| {
            self.gpu.wrap(self.gpu.turn(|_| into_contiguous(self.tensor.clone())), ty.clone())
        })
    }
}
