//! Functions from closures to their derivatives.
//!
//! A transform records its closure as a graph, whose last inputs are the tensors that the closure
//! captured. Inside a trace the transformed graph is inlined. Outside, it is compiled and cached
//! under the recorded graph itself, so nothing that a closure captures can go stale.

mod grad;
mod recorded;
mod vjp;

pub(crate) use grad::{check_loss, value_and_grad_at};
pub use grad::{grad, value_and_grad};
pub(crate) use recorded::{Program, differentiable_among};
pub(crate) use vjp::Linearised;
pub use vjp::{Pullback, vjp};
