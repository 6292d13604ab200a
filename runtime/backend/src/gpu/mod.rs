//! The GPU path, for CUDA and wgpu alike.
//!
//! A graph is [outlined](outline) into stretches that need no help from the host. Each is
//! [lowered](lower) to [steps](step), which are packed into a [schedule] of launches of generated
//! [kernels](kernel). A [program] runs that, and [records](replay) it once its calls settle down.

mod array;
#[allow(unsafe_code)]
mod context;
mod eager;
mod handover;
mod kernel;
mod limits;
mod lower;
mod outline;
mod pack;
mod plan;
mod program;
#[allow(unsafe_code)]
mod replay;
#[allow(unsafe_code)]
mod schedule;
mod step;
#[cfg(feature = "cuda")]
mod survey;
mod task;

pub(crate) use array::Stored;
pub use context::Counts;
pub(crate) use context::Gpu;
pub(crate) use eager::apply;
pub(crate) use plan::{Call, Plan};
#[cfg(feature = "cuda")]
pub use survey::Survey;
