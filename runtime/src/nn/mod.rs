//! Layers and losses, with PyTorch's parameter names, layouts and initialisers.

mod init;
mod linear;
mod loss;
mod lstm;
mod mode;

pub use init::Init;
pub use linear::Linear;
pub use loss::{cross_entropy, mse_loss};
pub use lstm::LstmCell;
pub(crate) use mode::Mode;
pub use mode::{evaluation, is_training, training};
