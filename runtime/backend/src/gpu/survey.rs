//! What a graph would be on a CUDA device, found out with NVRTC and no GPU.

use cubecl::Compiler;
use cubecl::prelude::CubeKernel;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler};
use cubecl_cpp::target::Cuda;
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use rustc_hash::FxHashSet;
use tracewright_graph::{Error, ErrorKind, Graph};

use super::context::find_nvrtc;
use super::kernel::Kernel;
use super::limits::Limits;
use super::lower::lower;
use super::plan::Parts;
use super::schedule::{Command, Schedule};
use crate::plan::Signature;
use crate::{Access, Precision};

/// One plan on a CUDA device.
pub struct Survey {
    /// The kernels that a call runs, not counting the copies around a replay.
    pub launches: usize,
    /// How often a call waits for the GPU, or `None` if that depends on data.
    pub syncs: Option<usize>,
    /// The CUDA source of each distinct kernel, and its PTX for sm_90.
    pub kernels: Vec<(String, String)>,
}

impl Survey {
    /// Lowers `graph` as [`Plan::new`](crate::Plan::new) would, and compiles its kernels.
    pub fn new(graph: &Graph, access: &[Access]) -> Result<Self, Error> {
        let schedule = |graph: &Graph, updated: &[usize]| {
            Schedule::new(lower(graph, updated, Limits::CUDA, Precision::current())?)
        };
        let parts =
            Parts::new(graph, &Signature::new(graph, access)?.updated, &Limits::CUDA, schedule)?;
        let (mut seen, mut kernels) = (FxHashSet::default(), Vec::new());
        let mut pending: Vec<_> =
            parts.all().into_iter().flat_map(|part| &part.commands).rev().collect();
        while let Some(command) = pending.pop() {
            match command {
                Command::Launch(launch) if seen.insert(launch.kernel.fingerprint) => {
                    kernels.push(
                        compile(&launch.kernel)
                            .map_err(|reason| Error::new(ErrorKind::Device, reason))?,
                    );
                }
                Command::Repeat { body, .. } => pending.extend(body.iter().rev()),
                _ => {}
            }
        }
        let syncs = match &parts {
            Parts::Whole(schedule) => Some(usize::from(!schedule.table.faults.is_empty())),
            Parts::Hosted(..) => None,
        };
        Ok(Self { launches: parts.all().into_iter().map(Schedule::launches).sum(), syncs, kernels })
    }
}

fn compile(kernel: &Kernel) -> Result<(String, String), String> {
    let (headers, mut options) = (find_nvrtc()?, CompilationOptions::default());
    options.supports_features.grid_constants = true;
    let compiled = CppCompiler::<Cuda>::default().compile(kernel.define(), &options);
    let source = compiled.map_err(|error| error.to_string())?.to_string();
    let include_paths =
        [headers.join("cccl"), headers].map(|path| path.display().to_string()).into();
    let ptx = compile_ptx_with_opts(
        &source,
        CompileOptions { arch: Some("sm_90"), include_paths, ..Default::default() },
    );
    let ptx = ptx.map_err(|error| format!("NVRTC refuses a kernel: {error}\n{source}"))?;
    Ok((source, ptx.to_src()))
}
