//! Layers and losses, with PyTorch's parameter names, layouts and initialisers.

mod linear;
mod loss;
mod lstm;

pub use linear::Linear;
pub use loss::{cross_entropy, mse_loss};
pub use lstm::LstmCell;

use crate::Tensor;

/// f32 draws, uniform within `1 / sqrt(fan)` of zero.
#[track_caller]
fn initial(shape: &[usize], fan: usize) -> Tensor {
    let bound = if fan == 0 { 0.0 } else { (fan as f64).sqrt().recip() };
    (2.0 * Tensor::rand(shape) - 1.0) * bound
}
