//! Losses, each averaged to a scalar.

use tracewright_graph::ErrorKind;

use crate::Tensor;
use crate::tensor::fail;

/// The mean negative log-probability of integer `labels`, of shape `[..]`, under the softmax of
/// `logits`, of shape `[.., classes]`.
///
/// ```
/// # use tracewright::prelude::*;
/// let loss = cross_entropy(&Tensor::zeros([2, 4]), &Tensor::from([0, 3]));
/// assert!((loss.item::<f32>() - 4_f32.ln()).abs() < 1e-6);
/// ```
#[track_caller]
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Tensor {
    let fits = logits.shape().split_last().is_some_and(|(_, rows)| rows == labels.shape());
    if !fits || !labels.dtype().is_int() {
        let message = format!(
            "`cross_entropy` needs logits [.., classes] and integer labels [..], but got {} and {}",
            logits.ty(),
            labels.ty()
        );
        fail(if fits { ErrorKind::DType } else { ErrorKind::Shape }, message);
    }
    let shifted = logits.below_peak(labels.rank());
    (shifted.exp().sum_keepdims(-1).ln() - shifted.take_along(labels.unsqueeze(-1), -1)).mean()
}

/// The mean squared difference of two tensors of one shape. They are not broadcast, since `[n, 1]`
/// against `[n]` would compare every pair.
#[track_caller]
pub fn mse_loss(prediction: &Tensor, target: &Tensor) -> Tensor {
    if prediction.shape() != target.shape() {
        let message = format!(
            "`mse_loss` needs equal shapes, but got {} and {}; match them with `squeeze` or `reshape`",
            prediction.ty(),
            target.ty()
        );
        fail(ErrorKind::Shape, message);
    }
    // Integers would wrap when they are subtracted or squared.
    let prediction =
        if target.dtype().is_float() { prediction.clone() } else { prediction.floating() };
    (prediction - target).square().mean()
}
