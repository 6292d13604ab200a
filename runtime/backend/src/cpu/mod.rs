//! The tuned CPU path: a graph [lowered](lower) once into [steps](kernel) over strided
//! views of a few buffers, and the [plan] that runs them.

#[allow(unsafe_code)]
mod arguments;
#[allow(unsafe_code)]
mod kernel;
mod lower;
#[allow(unsafe_code)]
mod plan;
#[cfg(feature = "cranelift")]
mod unroll;

pub use kernel::timed;
pub use plan::Strategy;
pub(crate) use plan::{Call, Plan};
