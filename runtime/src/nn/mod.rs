//! Layers and losses, with PyTorch's parameter names, layouts and initialisers.

/// Methods that pass a setting on to a layer's `window`.
macro_rules! window_setters {
    ($($setting:ident),*) => {$(
        #[doc = concat!("See [`Window::", stringify!($setting), "`].")]
        #[must_use]
        pub fn $setting(self, $setting: impl PerAxis) -> Self {
            Self { window: self.window.$setting($setting), ..self }
        }
    )*};
}

mod attention;
mod cells;
mod conv;
mod dropout;
mod embedding;
mod init;
mod linear;
mod loss;
mod mode;
mod norm;
mod pool;
mod recurrent;

use std::ops::RangeInclusive;

use tracewright_graph::ErrorKind;

pub use attention::{Attend, MultiHeadAttention, attention};
pub use cells::{GruCell, LstmCell, RnnCell};
pub use conv::*;
pub use dropout::Dropout;
pub use embedding::{Embedding, EmbeddingBag};
pub use init::Init;
pub use linear::Linear;
pub use loss::*;
pub(crate) use mode::Mode;
pub use mode::{evaluation, is_training, training};
pub use norm::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub use pool::{AdaptiveAvgPool, AdaptiveMaxPool, AvgPool, MaxPool};
pub use recurrent::{Gru, Lstm, Recurrent, Rnn};

use crate::Tensor;
use crate::tensor::fail;

/// Checks that `x` is `[batch, channels]` and then a number of axes in `spatial`. Returns `channels`.
#[track_caller]
fn check_batch(name: &str, x: &Tensor, spatial: RangeInclusive<usize>) -> usize {
    if !x.rank().checked_sub(2).is_some_and(|axes| spatial.contains(&axes)) {
        let rest =
            if *spatial.start() == 0 { ", ..".into() } else { ", _".repeat(*spatial.start()) };
        fail(
            ErrorKind::Shape,
            format!("`{name}` needs [batch, channels{rest}], but got {}", x.ty()),
        );
    }
    x.dim(1)
}

/// The vector `values`, shaped to broadcast along axis 1 of `x`.
#[track_caller]
fn per_channel(values: &Tensor, x: &Tensor) -> Tensor {
    values.reshape([values.shape(), &vec![1; x.rank() - 2]].concat())
}

#[track_caller]
fn fraction(what: &str, value: f64) -> f64 {
    assert!((0.0..=1.0).contains(&value), "{what} must be from 0 to 1, but is {value}");
    value
}
