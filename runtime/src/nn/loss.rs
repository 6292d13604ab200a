//! Losses. For a half type they compute in f32, and round once.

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
    check_labels("cross_entropy", logits, labels);
    cross_entropies(&logits.in_f32_if_half(), labels).mean().rounded_like(logits)
}

/// [`cross_entropy`] for each label, of shape `[..]`, to be weighted or masked before it is summed.
#[track_caller]
pub fn cross_entropies(logits: &Tensor, labels: &Tensor) -> Tensor {
    check_labels("cross_entropies", logits, labels);
    let shifted = logits.in_f32_if_half().below_peak(labels.rank());
    let losses = shifted.exp().sum_keepdims(-1).ln() - shifted.take_along(labels.unsqueeze(-1), -1);
    losses.squeeze(-1).rounded_like(logits)
}

/// [`cross_entropy`] against labels that give the share `smoothing` to all the classes equally.
///
/// # Panics
/// Unless `smoothing` is in `0.0..=1.0`.
#[track_caller]
pub fn smoothed_cross_entropy(logits: &Tensor, labels: &Tensor, smoothing: f64) -> Tensor {
    check_labels("smoothed_cross_entropy", logits, labels);
    if super::fraction("label smoothing", smoothing) == 0.0 {
        return cross_entropy(logits, labels);
    }
    let logs = logits.in_f32_if_half().log_softmax(-1);
    (nll_loss(&logs, labels) * (1.0 - smoothing) - logs.mean() * smoothing).rounded_like(logits)
}

/// [`cross_entropy`], for `log_probabilities` that are already normalised.
#[track_caller]
pub fn nll_loss(log_probabilities: &Tensor, labels: &Tensor) -> Tensor {
    check_labels("nll_loss", log_probabilities, labels);
    -log_probabilities.take_along(labels.unsqueeze(-1), -1).mean()
}

/// The mean cross-entropy of `sigmoid(logits)` against `targets` of the same shape, from 0 to 1.
#[track_caller]
pub fn binary_cross_entropy_with_logits(logits: &Tensor, targets: &Tensor) -> Tensor {
    let (z, t) = paired("binary_cross_entropy_with_logits", logits, targets);
    ((1.0 - t) * &z - z.log_sigmoid()).mean().rounded_like(logits)
}

/// The Kullback–Leibler divergence from `log_probabilities` to the probabilities `targets`, summed
/// over the last axis and averaged over the others.
#[track_caller]
pub fn kl_div(log_probabilities: &Tensor, targets: &Tensor) -> Tensor {
    let (logs, t) = paired("kl_div", log_probabilities, targets);
    let terms = t.equal(0).select(0, &t * (t.ln() - logs));
    terms.sum_axis(-1).mean().rounded_like(log_probabilities)
}

/// The mean squared difference of two tensors of one shape. They are not broadcast, since `[n, 1]`
/// against `[n]` would compare every pair.
#[track_caller]
pub fn mse_loss(prediction: &Tensor, target: &Tensor) -> Tensor {
    difference("mse_loss", prediction, target).square().mean().rounded_like(prediction)
}

/// The mean absolute difference of two tensors of one shape.
#[track_caller]
pub fn l1_loss(prediction: &Tensor, target: &Tensor) -> Tensor {
    difference("l1_loss", prediction, target).abs().mean().rounded_like(prediction)
}

/// The mean of half the squared difference where that is within `delta`, continued linearly beyond.
///
/// # Panics
/// Unless `delta` is positive.
#[track_caller]
pub fn huber_loss(prediction: &Tensor, target: &Tensor, delta: f64) -> Tensor {
    assert!(delta > 0.0, "the delta of `huber_loss` must be positive, but is {delta}");
    let error = difference("huber_loss", prediction, target);
    let within = error.clamp(-delta, delta);
    ((error - 0.5 * &within) * within).mean().rounded_like(prediction)
}

#[track_caller]
fn check_labels(name: &str, scores: &Tensor, labels: &Tensor) {
    let fits = scores.shape().split_last().is_some_and(|(_, rows)| rows == labels.shape());
    if !fits || !labels.dtype().is_int() {
        let message = format!(
            "`{name}` needs logits [.., classes] and integer labels [..], but got {} and {}",
            scores.ty(),
            labels.ty()
        );
        fail(if fits { ErrorKind::DType } else { ErrorKind::Shape }, message);
    }
}

/// The two tensors, which must have one shape, in the float type in which they are compared.
#[track_caller]
fn paired(name: &str, prediction: &Tensor, target: &Tensor) -> (Tensor, Tensor) {
    if prediction.shape() != target.shape() {
        let message = format!(
            "`{name}` needs equal shapes, but got {} and {}; match them with `squeeze` or `reshape`",
            prediction.ty(),
            target.ty()
        );
        fail(ErrorKind::Shape, message);
    }
    let (prediction, target) = (prediction.in_f32_if_half(), target.in_f32_if_half());
    // Integers would wrap when they are subtracted or squared.
    if target.dtype().is_float() {
        return (prediction, target);
    }
    let prediction = prediction.floating();
    let target = target.cast(prediction.dtype());
    (prediction, target)
}

#[track_caller]
fn difference(name: &str, prediction: &Tensor, target: &Tensor) -> Tensor {
    let (prediction, target) = paired(name, prediction, target);
    prediction - target
}
