#![doc = include_str!("../../README.md")]

// Lets the macros' expansions name this crate from inside it.
extern crate self as tracewright;

// Only examples use these, but Cargo has no optional dev-dependencies.
#[cfg(feature = "pretrained-examples")]
use {minreq as _, tiktoken_rs as _};

#[doc(hidden)]
#[path = "expansion.rs"]
pub mod __private;
mod control;
mod data;
mod debug;
mod device;
mod error;
mod graph;
#[cfg(feature = "burn")]
mod interop;
mod model;
mod nn;
mod optim;
mod pattern;
mod random;
mod scan;
mod store;
mod tensor;
mod trace;
mod transform;
mod tree;
mod tuples;

pub use control::set_step_limit;
pub use data::{Batches, pad_sequences};
pub use debug::{Profile, Report, Taps, debug_nans, eager, profile, report, taps};
pub use device::{Device, tf32};
pub use error::catch;
pub use graph::{Graph, Node, Walk};
#[cfg(feature = "burn")]
pub use interop::in_burn;
pub use model::{memory_limit, set_cache_limit};
pub use nn::*;
pub use optim::{Adagrad, Adam, AdamW, Optimizer, RmsProp, Schedule, Sgd, UpdateRule};
pub use random::{Generator, seed};
pub use scan::{Count, Scan, Sequence, Stack, fold, scan};
pub use store::{FileError, FileProblem, Weights};
pub use tensor::{Aggregate, PerAxis, RoiAlign, Window};
pub use tensor::{Axes, Index, Indices, Integer, Tensor};
pub use trace::scope;
pub use tracewright_backend::{Element, set_tape_limit};
pub use tracewright_graph::{Attribute, DType, Error, ErrorKind, Triangle};
pub use tracewright_macros::{Tree, model};
pub use transform::{Batch, Objective, Operation, Pullback};
pub use transform::{checkpoint, grad, hessian, jacobian, jvp, value_and_grad, vjp, vmap};
pub use tree::{Param, State, Tree, summary};

/// The names that most programs use.
pub mod prelude {
    pub use crate::{Adagrad, Adam, AdamW, Optimizer, RmsProp, Schedule, Sgd, UpdateRule};
    pub use crate::{Aggregate, Window};
    pub use crate::{Batches, Generator, Weights, pad_sequences, summary};
    pub use crate::{DType, Device, Graph, Stack, Tensor, Tree, Triangle};
    pub use crate::{Objective, checkpoint, hessian, jacobian, jvp, vmap};
    pub use crate::{Param, State, nn::*};
    pub use crate::{catch, fold, grad, host, model, scan, seed, value_and_grad, vjp};
    pub use crate::{debug_nans, eager, memory_limit, profile, report, scope, taps};
}

/// Inside a [`#[model]`](macro@model), code that is compiled exactly as it is written.
///
/// Use it for host types whose operators must not clone their operands.
#[macro_export]
macro_rules! host {
    ($($code:tt)*) => {{ $($code)* }};
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/models.md")]
struct ModelsPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/layers.md")]
struct LayersPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/control-flow.md")]
struct ControlFlowPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tensors.md")]
struct TensorsPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/training.md")]
struct TrainingPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/gpu.md")]
struct GpuPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/graphs.md")]
struct GraphsPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/debugging.md")]
struct DebuggingPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/files.md")]
struct FilesPage;

#[cfg(doctest)]
#[doc = include_str!("../../docs/transforms.md")]
struct TransformsPage;
