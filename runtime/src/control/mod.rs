//! Tracing Rust's control flow: what the rewritten `if`, `while` and `for .. in scan(..)` call.
//!
//! The user's code stays where it was written, and is never put in a closure. Around it the
//! expansion shows a [`Branch`] or a [`Loop`] the outer variables that the code may change. That
//! driver reads them, opens and closes regions of the trace, and writes back what they become.

mod arm;
mod branch;
mod carry;
mod check;
mod condition;
mod form;
mod inspect;
mod limit;
mod merge;
mod mode;
mod repeat;
mod stretch;
mod variables;

pub use arm::Arm;
pub use branch::Branch;
pub use condition::{TensorTest, Test, condition};
pub use inspect::{Inspect, Unremarkable};
pub use limit::set_step_limit;
pub(crate) use limit::step_limit;
pub use mode::{Expected, Native, Traced, never};
pub use repeat::Loop;
pub use stretch::Jump;
pub(crate) use variables::{Carried, Role, Saved, Variables};
