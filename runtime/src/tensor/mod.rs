//! The tensor type and its operations.

pub(crate) mod value;

pub use value::Tensor;
