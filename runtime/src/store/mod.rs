//! Saving and loading trees as safetensors files.

mod atomic;
mod error;
mod format;
mod load;
mod save;
mod weights;

pub use error::{FileError, FileProblem};
pub(crate) use save::{save, write};
pub use weights::Weights;
