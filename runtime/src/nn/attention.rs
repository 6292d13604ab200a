//! Scaled dot-product attention, and the layer with several heads.

use tracewright_graph::ErrorKind;

use super::{Dropout, Linear};
use crate::tensor::fail;
use crate::tensor::promote::broadcast;
use crate::{DType, Init, Param, Tensor, Tree};

/// Which keys each query attends to, and how. Its restrictions all apply together.
#[derive(Tree, Clone, Debug, Default)]
pub struct Attend {
    causal: bool,
    mask: Option<Tensor>,
    keys: Option<Tensor>,
    bias: Option<Tensor>,
    scale: Option<f64>,
    dropout: Dropout,
}

impl Attend {
    /// Every query attends to every key.
    pub fn all() -> Self {
        Self::default()
    }

    /// A query attends only to the keys up to its own position. There must be as many of each.
    pub fn causal() -> Self {
        Self { causal: true, ..Self::default() }
    }

    /// Attends only where the bool `mask`, which broadcasts to `[.., queries, keys]`, is true.
    #[must_use]
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }

    /// Attends only to the keys for which the bool `present`, of shape `[batch, keys]`, is true.
    #[must_use]
    pub fn keys(self, present: &Tensor) -> Self {
        Self { keys: Some(present.clone()), ..self }
    }

    /// Adds `bias`, which broadcasts to `[.., queries, keys]`, to the scores. It may hold −∞.
    #[must_use]
    pub fn bias(self, bias: &Tensor) -> Self {
        Self { bias: Some(bias.clone()), ..self }
    }

    /// Multiplies the products by `scale`, and not by `1 / sqrt(width)`.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Applies dropout to the weights.
    #[must_use]
    #[track_caller]
    pub fn dropout(self, probability: f64) -> Self {
        Self { dropout: Dropout::new(probability), ..self }
    }

    /// What to add to `scores`: the bias, and −∞ where a key is hidden. Selecting among the scores
    /// instead would slow the whole backward pass.
    #[track_caller]
    fn offsets(&self, scores: &Tensor) -> Option<Tensor> {
        let _here = scores.here();
        let (queries, keys) = (scores.dim(-2), scores.dim(-1));
        let mut masks = Vec::from_iter(self.mask.clone());
        if self.causal {
            if queries != keys {
                let message = format!(
                    "causal attention needs as many queries as keys, but got {queries} and {keys}; \
                     say how they line up with `Attend::all().mask(..)`"
                );
                fail(ErrorKind::Shape, message);
            }
            masks.push(Tensor::arange(queries).unsqueeze(1).ge(Tensor::arange(keys)));
        }
        if let Some(present) = &self.keys {
            if scores.rank() < 3 || present.shape() != [scores.dim(0), keys] {
                let (given, scores) = (present.ty(), scores.ty());
                let message =
                    format!("`keys` needs [batch, keys], but got {given} for scores of {scores}");
                fail(ErrorKind::Shape, message);
            }
            masks.push(
                present.reshape(
                    [vec![scores.dim(0)], vec![1; scores.rank() - 2], vec![keys]].concat(),
                ),
            );
        }
        let mut offsets = None;
        if let Some(bias) = &self.bias {
            check_fits("bias", bias, bias.dtype().is_float(), scores);
            offsets = Some(bias.in_f32_if_half());
        }
        for mask in masks {
            check_fits("mask", &mask, mask.dtype() == DType::Bool, scores);
            let shown = offsets.unwrap_or(Tensor::from(0.0).cast(scores.dtype()));
            offsets = Some(mask.select(shown, f64::NEG_INFINITY));
        }
        offsets
    }
}

#[track_caller]
fn check_fits(what: &str, x: &Tensor, right_dtype: bool, scores: &Tensor) {
    if !right_dtype {
        let message =
            format!("attention takes a bool mask and a float bias, but its {what} is {}", x.ty());
        fail(ErrorKind::DType, message);
    }
    if broadcast(x.shape(), scores.shape()).is_none_or(|joint| joint[..] != *scores.shape()) {
        let message =
            format!("a {what} of {} does not broadcast to scores of {}", x.ty(), scores.ty());
        fail(ErrorKind::Shape, message);
    }
}

/// For each of the queries `[.., queries, width]`, an average of the values `[.., keys, any]`,
/// weighted by the softmax of its scaled products with the keys `[.., keys, width]`.
///
/// A query from which every key is hidden gives zeros, and passes no gradient.
///
/// ```
/// # use tracewright::prelude::*;
/// let (zeros, values) = (Tensor::from([[0.0], [0.0]]), Tensor::from([[2.0], [4.0]]));
/// assert_eq!(attention(&zeros, &zeros, &values, &Attend::causal()).to_vec::<f64>(), [2.0, 3.0]);
/// ```
#[track_caller]
pub fn attention(queries: &Tensor, keys: &Tensor, values: &Tensor, attend: &Attend) -> Tensor {
    let all = [queries, keys, values];
    let alike = all.iter().all(|x| x.dtype().is_float() && x.dtype() == queries.dtype());
    let matrices = all.iter().all(|x| x.rank() >= 2);
    if !alike || !matrices || queries.dim(-1) != keys.dim(-1) || keys.dim(-2) != values.dim(-2) {
        let [queries, keys, values] = all.map(Tensor::ty);
        let message = format!(
            "`attention` needs [.., queries, width], [.., keys, width] and [.., keys, any] of one \
             float type, but got {queries}, {keys} and {values}"
        );
        fail(if alike { ErrorKind::Shape } else { ErrorKind::DType }, message);
    }
    let scale = attend.scale.unwrap_or((queries.dim(-1).max(1) as f64).sqrt().recip());
    let mut scores =
        (queries.in_f32_if_half() * scale).matmul(keys.in_f32_if_half().transpose(-2, -1));
    let mut sighted = None;
    if let Some(mut offsets) = attend.offsets(&scores) {
        // A causal query always sees its own key.
        if attend.mask.is_some() || attend.keys.is_some() || attend.bias.is_some() {
            let shown = offsets.not_equal(f64::NEG_INFINITY);
            let sees = if shown.rank() == 0 { shown } else { shown.any_keepdims(-1) };
            (offsets, sighted) = (sees.select(offsets, 0), Some(sees));
        }
        scores += offsets;
    }
    let average = attend.dropout.forward(&scores.softmax(-1)).matmul(values.in_f32_if_half());
    if let Some(sighted) = sighted { average * sighted } else { average }.rounded_like(queries)
}

/// [`attention`] in several heads, between learnt projections.
///
/// Sequences are `[batch, length, width]` or `[length, width]`, and the scores that a mask applies
/// to are `[batch, heads, queries, keys]` or `[heads, queries, keys]`.
///
/// ```
/// # use tracewright::prelude::*;
/// let (layer, x) = (MultiHeadAttention::new(4), Tensor::randn([2, 10, 32]));
/// assert_eq!(layer.forward(&x, &Attend::causal()).shape(), [2, 10, 32]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct MultiHeadAttention {
    /// The projections of queries, keys and values, stacked as `[3 * width, width]`.
    pub in_proj_weight: Param,
    /// Of shape `[3 * width]`.
    pub in_proj_bias: Option<Param>,
    /// The projection of the joined heads. Its `outputs` is ignored: the result has the input's width.
    pub out_proj: Linear,
    /// The number of heads, which must divide the width.
    pub heads: usize,
}

impl MultiHeadAttention {
    /// A layer with PyTorch's initialisers.
    #[track_caller]
    pub fn new(heads: usize) -> Self {
        let out_proj =
            Linear { bias: Some(Param::with_init(Init::Constant(0.0))), ..Linear::new(0) };
        Self { in_proj_weight: Param::new(), in_proj_bias: Some(Param::new()), out_proj, heads }
    }

    /// Leaves out both biases.
    #[must_use]
    pub fn no_bias(self) -> Self {
        Self { in_proj_bias: None, out_proj: self.out_proj.no_bias(), ..self }
    }

    /// The attention of `x` to itself.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, attend: &Attend) -> Tensor {
        let (weight, bias) = self.projection(x, attend);
        self.combine((x.matmul(weight.t()) + bias).split_even(-1), attend)
    }

    /// The attention of `queries` to other sequences of the same width.
    #[track_caller]
    pub fn cross(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        attend: &Attend,
    ) -> Tensor {
        let (weight, bias) = self.projection(queries, attend);
        let ([wq, wk, wv], [bq, bk, bv]) = (weight.split_even(0), bias.split_even(0));
        let parts =
            [queries.matmul(wq.t()) + bq, keys.matmul(wk.t()) + bk, values.matmul(wv.t()) + bv];
        self.combine(parts, attend)
    }

    #[track_caller]
    fn projection(&self, x: &Tensor, attend: &Attend) -> (Tensor, Tensor) {
        let _here = x.here();
        let (heads, least_rank) = (self.heads, if attend.keys.is_some() { 3 } else { 2 });
        if x.rank() < least_rank || heads == 0 || !x.dim(-1).is_multiple_of(heads) {
            let message = format!(
                "`MultiHeadAttention` needs [batch, length, width] with a width that makes {heads} \
                 heads, but got {}",
                x.ty()
            );
            fail(ErrorKind::Shape, message);
        }
        let (width, dtype, zero) = (x.dim(-1), x.dtype(), Init::Constant(0.0));
        let xavier = Init::XavierUniform { gain: 1.0 };
        let weight = self.in_proj_weight.get_or_init([3 * width, width], dtype, xavier);
        match &self.in_proj_bias {
            Some(bias) => (weight, bias.get_or_init([3 * width], dtype, zero)),
            None => (weight, zero.sample([3 * width], dtype)),
        }
    }

    #[track_caller]
    fn combine(&self, [queries, keys, values]: [Tensor; 3], attend: &Attend) -> Tensor {
        let heads =
            attention(&self.split(&queries), &self.split(&keys), &self.split(&values), attend);
        let joined = heads.transpose(-3, -2).flatten(-2, -1);
        self.out_proj.forward_to(queries.dim(-1), &joined)
    }

    /// From `[.., length, width]` to `[.., heads, length, width / heads]`.
    #[track_caller]
    fn split(&self, x: &Tensor) -> Tensor {
        let shape = [&x.shape()[..x.rank() - 1], &[self.heads, x.dim(-1) / self.heads]].concat();
        x.reshape(shape).transpose(-3, -2)
    }
}
