//! [`Tensor`] and its operations.
//!
//! Every operation checks its operands, makes broadcasts and conversions explicit, and ends in
//! `Tensor::apply`, which runs or traces one primitive. An error is reported at the user's line, so
//! each function on the way is `#[track_caller]`, and none calls an operation from a closure.

mod activation;
mod at;
mod axes;
mod conv;
mod create;
mod cumulative;
mod elementwise;
mod index;
mod linalg;
mod matmul;
mod messages;
mod named;
mod operators;
mod pool;
pub(crate) mod promote;
mod read;
mod reduce;
mod roi;
mod shape;
mod sort;
mod sparse;
pub(crate) mod value;
mod window;

use tracewright_graph::{Error, ErrorKind};

pub use axes::{Axes, Integer};
pub use index::{Index, Indices};
pub use messages::Aggregate;
pub use roi::RoiAlign;
pub use value::Tensor;
pub use window::{PerAxis, Window};

/// Raises an error at the user's line.
#[track_caller]
pub(crate) fn fail(kind: ErrorKind, message: String) -> ! {
    crate::error::raise(Error::new(kind, message))
}
