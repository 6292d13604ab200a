//! An open GPU: its one stream, and the memory that all its programs share.

use std::cell::Cell;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use burn_backend::StreamId;
use cubecl::client::Client;
use cubecl::ir::{ElemType, FloatKind, IntKind};
use cubecl::server::Handle;
use rustc_hash::FxHashMap;
use tracewright_graph::{DType, Error, ErrorKind};

use super::limits::Limits;
use super::lower::Memory;
use super::replay::History;
use crate::Device;

/// Each thread has its own stream unless it chooses one. A replay is ordered only with the work on
/// the stream that recorded it, so all of ours goes on this.
const STREAM: StreamId = StreamId { value: 0 };

pub(crate) struct Gpu {
    pub device: Device,
    pub(super) burn: cubecl::Device,
    pub(super) client: Client,
    pub(super) limits: Limits,
    shared: Mutex<Shared>,
    /// Recordings may only be freed in a turn.
    retired: Mutex<Vec<Retired>>,
}

/// Something that has been dropped, by its identity.
pub(super) enum Retired {
    Program(u64),
    Array(u64),
}

/// What only the thread whose turn it is may touch.
#[derive(Default)]
pub(super) struct Shared {
    /// Each page and its elements. Nothing stays on one from call to call, but a clear flag of faults.
    pub pages: FxHashMap<Memory, (Handle, usize)>,
    /// What is known of each program's calls.
    pub histories: FxHashMap<u64, History>,
}

/// What this thread has asked of GPUs so far, not counting Burn's own kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Kernels that were launched one by one.
    pub launches: usize,
    /// Recorded graphs that were replayed.
    pub replays: usize,
    /// Recorded graphs that were dropped while their model was still compiled.
    pub forgotten: usize,
    /// Times that it waited for a GPU, to read from it.
    pub syncs: usize,
}

thread_local! {
    static COUNTS: Cell<Counts> = Cell::default();
}

impl Counts {
    /// The counts since the last call of this.
    pub fn take() -> Self {
        COUNTS.take()
    }

    pub(super) fn note(change: impl FnOnce(&mut Self)) {
        let mut counts = COUNTS.get();
        change(&mut counts);
        COUNTS.set(counts);
    }
}

/// A panic in a turn leaves nothing half done that the next one reads.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gpu {
    pub fn open(device: Device) -> Result<&'static Self, Error> {
        static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        let mut open = lock(&OPEN);
        if let Some(gpu) = open.iter().find(|gpu| gpu.device == device) {
            return Ok(gpu);
        }
        let burn = match device {
            #[cfg(feature = "cuda")]
            Device::Cuda(index) => {
                find_cuda(index.into()).map_err(|reason| device.unavailable(reason))?
            }
            #[cfg(feature = "wgpu")]
            Device::Wgpu(index) => {
                find_wgpu(index.into()).map_err(|reason| device.unavailable(reason))?
            }
            Device::Cpu => unreachable!("the CPU is no GPU"),
            #[cfg(not(all(feature = "cuda", feature = "wgpu")))]
            _ => return Err(device.not_built()),
        };
        let client = burn.client();
        let limits = limits(device, &client)?;
        Ok(open.push_mut(Box::leak(Box::new(Self {
            device,
            burn,
            client,
            limits,
            shared: Mutex::default(),
            retired: Mutex::default(),
        }))))
    }

    pub fn holds(&self, dtype: DType) -> bool {
        self.limits.holds(dtype)
    }

    /// Runs `work` while no other thread sends anything to any GPU, as a recording requires.
    pub(super) fn turn<R>(&self, work: impl FnOnce(&mut Shared) -> R) -> R {
        static TURN: Mutex<()> = Mutex::new(());
        let (_turn, mut shared) = (lock(&TURN), lock(&self.shared));
        for retired in std::mem::take(&mut *lock(&self.retired)) {
            match retired {
                Retired::Program(program) => _ = shared.histories.remove(&program),
                Retired::Array(array) => {
                    shared.histories.values_mut().for_each(|history| history.release(array))
                }
            }
        }
        STREAM.executes(|| work(&mut shared))
    }

    pub(super) fn retire(&self, retired: Retired) {
        lock(&self.retired).push(retired);
    }

    /// The bytes of `handle`, once all that was sent has run. It must be this thread's turn.
    pub(super) fn read(&self, handle: Handle) -> Result<burn_backend::Bytes, Error> {
        Counts::note(|counts| counts.syncs += 1);
        self.client.read_one(handle).map_err(|error| self.failure(error))
    }

    /// Room for some elements. It must be this thread's turn.
    pub(super) fn allocate(&self, dtype: DType, elements: usize) -> Result<Handle, Error> {
        self.limits.check(dtype, elements)?;
        Ok(self
            .client
            .empty((elements.max(1) * self.limits.storage(dtype).size()).next_multiple_of(4)))
    }

    pub(super) fn failure(&self, error: impl fmt::Display) -> Error {
        Error::new(ErrorKind::Device, format!("{} has failed: {error}", self.device))
    }
}

fn limits(device: Device, client: &Client) -> Result<Limits, Error> {
    /// Where Mesa's software driver stops a thread, less a margin for what is not counted.
    const LLVMPIPE_STEPS: usize = 60_000;
    let properties = client.properties();
    let buffer_bytes = usize::try_from(properties.memory.max_page_size).unwrap_or(usize::MAX);
    if let Device::Cuda(_) = device {
        return Ok(Limits { buffer_bytes, ..Limits::CUDA });
    }
    if !properties.supports_type(ElemType::Int(IntKind::I64)) {
        return Err(
            device.unavailable(format_args!("{} has no 64-bit integers", properties.identity.name))
        );
    }
    Ok(Limits {
        is_cuda: false,
        // The variable lets a test on any GPU go the way that Metal's do.
        has_f64: properties.supports_type(ElemType::Float(FloatKind::F64))
            && std::env::var_os("TRACEWRIGHT_TEST_WITHOUT_F64").is_none(),
        bindings: Limits::CUDA.bindings.min(properties.hardware.max_bindings as usize),
        shared_bytes: Limits::CUDA.shared_bytes.min(properties.hardware.max_shared_memory_size),
        buffer_bytes,
        loop_steps: properties.identity.name.starts_with("llvmpipe").then_some(LLVMPIPE_STEPS),
    })
}

/// CubeCL panics, on another thread or at the first launch, at each thing that this looks for.
#[cfg(feature = "cuda")]
fn find_cuda(index: usize) -> Result<cubecl::Device, String> {
    // SAFETY: this only loads the driver's library, if there is one.
    if !unsafe { cudarc::driver::sys::is_culib_present() } {
        return Err("NVIDIA's driver (libcuda) is not installed".into());
    }
    let count = cudarc::driver::CudaContext::device_count();
    let count = count.map_err(|error| format!("NVIDIA's driver finds no GPU ({:?})", error.0))?;
    if index >= count as usize {
        return Err(format!("this machine has {count} NVIDIA GPUs"));
    }
    find_nvrtc()?;
    Ok(cubecl::Device::Cuda(burn_cuda::CudaDevice::new(index)))
}

/// The folder of CUDA's headers, if its compiler can be loaded too.
#[cfg(feature = "cuda")]
pub(super) fn find_nvrtc() -> Result<std::path::PathBuf, String> {
    // SAFETY: this only loads NVRTC's library, if there is one.
    if !unsafe { cudarc::nvrtc::sys::is_culib_present() } {
        return Err(
            "NVRTC (libnvrtc) is not on the library path; it comes with the CUDA toolkit, \
                    and with `pip install nvidia-cuda-nvrtc`"
                .into(),
        );
    }
    let headers = cubecl::cuda::install::cuda_path().map(|root| root.join("include"));
    let reason = "CUDA's headers were not found; set CUDA_PATH to the folder that holds `include/cuda_runtime.h`";
    headers.filter(|headers| headers.join("cuda_runtime.h").exists()).ok_or_else(|| reason.into())
}

/// Discrete GPUs come first, and a software driver last.
#[cfg(feature = "wgpu")]
fn find_wgpu(index: usize) -> Result<cubecl::Device, String> {
    use cubecl::device::WgpuDeviceKind::{Cpu, DiscreteGpu, IntegratedGpu, VirtualGpu};
    let find = |kind| cubecl::Device::wgpu(kind).ok();
    let gpus = [DiscreteGpu, IntegratedGpu, VirtualGpu].map(|kind| (0..).map(kind).map_while(find));
    let all: Vec<_> = gpus.into_iter().flatten().chain(find(Cpu)).collect();
    all.get(index).cloned().ok_or_else(|| match all.len() {
        0 => "wgpu finds no GPU, and no software driver such as Mesa's".into(),
        count => format!("wgpu finds only {count}"),
    })
}
