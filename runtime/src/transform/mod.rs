//! Functions from closures to their derivatives, and to their batched forms.
//!
//! A transform records its closure as a graph, whose last inputs are the tensors that the closure
//! captured. Inside a trace the transformed graph is inlined. Outside, it is compiled and cached
//! under the recorded graph itself, so nothing that a closure captures can go stale.

mod checkpoint;
mod grad;
mod jacobian;
mod jvp;
mod objective;
mod operation;
mod recorded;
mod rule;
mod tangents;
mod vjp;
mod vmap;

pub use checkpoint::checkpoint;
pub(crate) use grad::{check_loss, value_and_grad_at};
pub use grad::{grad, value_and_grad};
pub use jacobian::{hessian, jacobian};
pub use jvp::jvp;
pub use objective::Objective;
pub use operation::Operation;
pub(crate) use recorded::{Program, differentiable_among};
pub use rule::call_with_rule;
pub(crate) use vjp::Linearised;
pub use vjp::{Pullback, vjp};
pub use vmap::{Batch, vmap};
