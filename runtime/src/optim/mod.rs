//! Optimisers. Each is a tree, so a model can take one by `&mut` and compile its update.

mod adam;

pub use adam::Adam;
