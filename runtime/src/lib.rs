//! Differentiable programming for Rust.

// Lets the macros' expansions name this crate from inside it.
extern crate self as tracewright;

mod error;
mod random;
mod tensor;
mod trace;

pub use error::catch;
pub use random::seed;
pub use tensor::{Axes, Index, Indices, Integer, Tensor};
pub use tracewright_backend::Element;
pub use tracewright_graph::{DType, Error, ErrorKind};

/// The names that most programs use.
pub mod prelude {
    pub use crate::{DType, Tensor, catch, seed};
}
