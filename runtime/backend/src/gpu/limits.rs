//! What a GPU can do, as far as lowering and kernels need to know.

use tracewright_graph::{DType, Error, ErrorKind};

/// The type of a register, or of an element in a GPU's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    F16,
    BF16,
    F32,
    F64,
    I32,
    I64,
    U8,
    U32,
    U64,
    Bool,
}

impl Kind {
    /// What a thread computes with.
    pub fn register(dtype: DType) -> Self {
        match dtype {
            DType::F16 | DType::BF16 | DType::F32 => Self::F32,
            DType::F64 => Self::F64,
            DType::I32 => Self::I32,
            DType::I64 => Self::I64,
            DType::U8 => Self::U32,
            DType::Bool => Self::Bool,
        }
    }

    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The unsigned kind that can hold a register's bits.
    pub fn unsigned(self) -> Self {
        if self.size() == 8 { Self::U64 } else { Self::U32 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Limits {
    pub is_cuda: bool,
    pub has_f64: bool,
    /// The buffers that one launch may bind.
    pub bindings: usize,
    /// The shared memory of one cube.
    pub shared_bytes: usize,
    /// The largest buffer.
    pub buffer_bytes: usize,
    /// After how many steps, of all its loops together, the driver silently stops a thread.
    pub loop_steps: Option<usize>,
}

impl Limits {
    /// Offsets are u32, with room for what is computed from them.
    pub const ELEMENTS: usize = 1 << 31;

    /// The numbers that come with one launch of several steps. With the bindings, they stay within
    /// the 4 KiB of arguments that every version of CUDA allows.
    pub const NUMBERS: usize = 480;

    /// Those of every CUDA device, but for the size of its memory.
    pub const CUDA: Self = Self {
        is_cuda: true,
        has_f64: true,
        bindings: 160,
        shared_bytes: 48 << 10,
        buffer_bytes: usize::MAX,
        loop_steps: None,
    };

    /// How elements are kept in memory. WGSL has nothing narrower than 32 bits on every device.
    pub fn storage(&self, dtype: DType) -> Kind {
        match (dtype, self.is_cuda) {
            (DType::F16, true) => Kind::F16,
            (DType::BF16, true) => Kind::BF16,
            (DType::U8 | DType::Bool, true) => Kind::U8,
            (DType::Bool, false) => Kind::U32,
            _ => Kind::register(dtype),
        }
    }

    pub fn holds(&self, dtype: DType) -> bool {
        self.has_f64 || dtype != DType::F64
    }

    /// Refuses more elements than one buffer can have.
    pub fn check(&self, dtype: DType, elements: usize) -> Result<(), Error> {
        let most = self.capacity(dtype);
        let message = || {
            format!(
                "a tensor of {elements} elements is too large for this GPU, where one of {dtype} may have {most}"
            )
        };
        if elements <= most { Ok(()) } else { Err(Error::new(ErrorKind::Limit, message())) }
    }

    /// The most elements that one buffer can have.
    pub fn capacity(&self, dtype: DType) -> usize {
        (self.buffer_bytes / self.storage(dtype).size()).min(Self::ELEMENTS)
    }
}
