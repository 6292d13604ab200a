//! The tuned CPU path: a graph [lowered](lower) once into [steps](kernel) over strided
//! [views](view) of a few buffers, and the [plan] that runs them.

#[allow(unsafe_code)]
mod kernel;
mod lower;
#[allow(unsafe_code)]
mod plan;
#[cfg(feature = "cranelift")]
mod unroll;
mod view;

pub use kernel::set_tape_limit;
pub use plan::{Access, Call, Plan, Strategy};
