//! Where tensors are, and how precisely a GPU multiplies them.

use std::cell::Cell;
use std::fmt;

use tracewright_graph::{DType, Error, ErrorKind, Processor, Type};

use crate::Array;

/// A processor and its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Device {
    /// The host.
    Cpu,
    /// The NVIDIA GPU with this index.
    Cuda(u16),
    /// The GPU with this index among those that wgpu finds.
    Wgpu(u16),
}

impl Device {
    /// This device, or why it cannot be used.
    pub fn open(self) -> Result<Self, Error> {
        match self {
            Self::Cpu => Ok(self),
            #[cfg(feature = "gpu")]
            _ => crate::gpu::Gpu::open(self).map(|_| self),
            #[cfg(not(feature = "gpu"))]
            _ => Err(self.not_built()),
        }
    }

    /// What to optimise a graph for.
    pub fn processor(self) -> Processor {
        if self == Self::Cpu { Processor::Cpu } else { Processor::Gpu }
    }

    /// Whether it has elements of this type. Those that it lacks stay on the host.
    pub fn holds(self, #[cfg_attr(not(feature = "gpu"), expect(unused))] dtype: DType) -> bool {
        #[cfg(feature = "gpu")]
        if self != Self::Cpu {
            return crate::gpu::Gpu::open(self).is_ok_and(|gpu| gpu.holds(dtype));
        }
        true
    }

    /// Where an operation runs, when `self` is the device for new tensors: with its operands, of
    /// which a scalar on the host goes along with any others.
    pub(crate) fn for_operation(
        self,
        name: &str,
        args: &[Array],
        result: &Type,
    ) -> Result<Self, Error> {
        let placed = args.iter().find(|arg| arg.device() != Self::Cpu);
        let device = placed.map_or(self, Array::device);
        let is_elsewhere = |arg: &&Array| {
            let follows = || {
                arg.device() == Self::Cpu
                    && (arg.ty().shape.is_empty() || !device.holds(arg.ty().dtype))
            };
            arg.device() != device && !follows()
        };
        match (placed, args.iter().find(is_elsewhere)) {
            (Some(a), Some(b)) => {
                Err(Self::mixed(name, [a, b].map(|x| (x.ty().to_string(), x.device()))))
            }
            (None, elsewhere) if elsewhere.is_some() || result.shape.is_empty() => Ok(Self::Cpu),
            _ => Ok(device),
        }
    }

    /// The error for an operation or a model that got tensors, so described, on two devices.
    pub fn mixed(name: &str, [(a, here), (b, there)]: [(String, Self); 2]) -> Error {
        let message = format!("`{name}` got {a} on {here} and {b} on {there}; move one with `to`");
        Error::new(ErrorKind::Device, message)
    }

    pub(crate) fn unavailable(self, reason: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Device, format!("cannot use {self}: {reason}"))
    }

    #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
    pub(crate) fn not_built(self) -> Error {
        let feature = if let Self::Cuda(_) = self { "cuda" } else { "wgpu" };
        self.unavailable(format_args!(
            "this program was built without Tracewright's `{feature}` feature"
        ))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(index) => write!(f, "cuda:{index}"),
            Self::Wgpu(index) => write!(f, "wgpu:{index}"),
        }
    }
}

/// How a GPU multiplies large f32 matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    /// With all their bits.
    Full,
    /// On tensor cores if it has them, which round each factor to 11 bits.
    Tf32,
}

thread_local! {
    static PRECISION: Cell<Precision> = const { Cell::new(Precision::Full) };
}

impl Precision {
    /// That of the operations and plans that this thread makes.
    #[inline]
    pub fn current() -> Self {
        PRECISION.get()
    }

    /// Makes this the current one, and returns the last.
    pub fn choose(self) -> Self {
        PRECISION.replace(self)
    }
}
