//! The fully connected layer.

use super::initial;
use crate::{Tensor, Tree};

/// The affine map `x · weightᵀ + bias`.
///
/// ```
/// # use tracewright::prelude::*;
/// let layer = Linear::new(3, 2);
/// assert_eq!(layer.forward(&Tensor::randn([8, 3])).shape(), [8, 2]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct Linear {
    /// Of shape `[outputs, inputs]`.
    pub weight: Tensor,
    /// Of shape `[outputs]`.
    pub bias: Tensor,
}

impl Linear {
    /// A layer whose f32 parameters are uniform within `1 / sqrt(inputs)` of zero.
    #[track_caller]
    pub fn new(inputs: usize, outputs: usize) -> Self {
        Self { weight: initial(&[outputs, inputs], inputs), bias: initial(&[outputs], inputs) }
    }

    /// Maps `[.., inputs]` to `[.., outputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        x.matmul(self.weight.t()) + &self.bias
    }
}
