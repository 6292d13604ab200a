//! Derivatives and batching, as functions from graph to graph.
//!
//! Only forward mode has a rule for each operation. Reverse mode is forward mode ([`jvp`]), then a
//! [`split`] of each loop and branch into a primal and a linear one, then a [`transpose`] of the
//! linear nodes.

pub(crate) mod batch;
mod checkpoint;
mod cotangent;
mod custom;
mod jvp;
mod partials;
mod residuals;
mod reverse;
mod segments;
mod solves;
mod split;
mod transpose;
mod vmap;

pub use checkpoint::checkpoint;
pub use custom::with_vjp;
pub use jvp::jvp;
pub use reverse::{Residuals, Vjp, gradient, vjp};
pub use segments::{in_segments, segments};
pub use vmap::vmap;
