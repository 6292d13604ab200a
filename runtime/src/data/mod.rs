//! Getting a data set into a model, a batch at a time.

mod batches;
mod padding;

pub use batches::Batches;
pub use padding::pad_sequences;
