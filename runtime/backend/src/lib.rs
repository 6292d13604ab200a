//! Runs Tracewright graphs. This crate knows nothing of derivatives.
//!
//! There are two ways to run. The plain lowering ([`apply`], [`evaluate`]) calls Burn once for each
//! operation: it serves eager mode, and is the reference that the other is tested against. A
//! [`Plan`] is a graph compiled once into fused kernels for the CPU or for a GPU. [`apply`] gives
//! a large operation a plan of its own.

mod array;
mod burn;
mod cpu;
mod dense;
mod device;
mod fuse;
#[cfg(feature = "gpu")]
mod gpu;
mod lower;
mod plan;
mod single;
mod tape_limit;

pub use array::{Array, Element};
pub use burn::{apply, evaluate, evaluate_without_nans};
pub use cpu::{Strategy, timed};
pub use device::{Device, Precision};
#[cfg(feature = "gpu")]
pub use gpu::Counts;
#[cfg(feature = "cuda")]
pub use gpu::Survey;
pub use plan::{Access, Call, Plan};
pub use tape_limit::set_tape_limit;
