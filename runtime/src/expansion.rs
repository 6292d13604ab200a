//! What the macros' expansions name. None of it is public API.

pub use crate::control::{Arm, Branch, Expected, Jump, Loop, Test, Traced, condition, never};
pub use crate::model::{
    Extent, Marked, Moved, Mutable, Optional, Pair, Shapes, Shared, Signature, call, graph,
    operand, plainly, plans_for_gpu, value_and_grad, vjp,
};
pub use crate::transform::call_with_rule;
pub use crate::tree::Skipped;
pub use crate::tree::walk::{Host, Reach, Step, Visitor, Walk};

/// The traits whose methods stand in where an inherent method does not apply.
pub mod fallbacks {
    pub use crate::control::{TensorTest as _, Unremarkable as _};
    pub use crate::model::TensorPair as _;
    pub use crate::tree::SkippedValue as _;
}
