//! Runs Tracewright graphs. This crate knows nothing of derivatives.
//!
//! There are two ways to run. The plain lowering ([`apply`], [`evaluate`]) calls Burn once for each
//! operation: it serves eager mode, and is the reference that the other is tested against. A
//! [`Plan`] is a graph compiled once into fused kernels over one arena.

mod array;
mod burn;
mod cpu;
mod dense;
mod fuse;

pub use array::{Array, Element};
pub use burn::{apply, evaluate};
pub use cpu::{Access, Call, Plan, Strategy, set_tape_limit};
