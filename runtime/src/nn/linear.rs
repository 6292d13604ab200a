//! The fully connected layer.

use tracewright_graph::ErrorKind;

use crate::tensor::fail;
use crate::{Init, Param, Tensor, Tree};

/// The affine map `x · weightᵀ + bias`.
///
/// ```
/// # use tracewright::prelude::*;
/// let layer = Linear::new(2);
/// assert_eq!(layer.forward(&Tensor::randn([8, 3])).shape(), [8, 2]);
/// assert_eq!(layer.weight.value().shape(), [2, 3]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct Linear {
    /// Of shape `[outputs, inputs]`.
    pub weight: Param,
    /// Of shape `[outputs]`.
    pub bias: Option<Param>,
    /// The extent of the result's last axis.
    pub outputs: usize,
}

impl Linear {
    /// A layer whose parameters start uniform within `1 / sqrt(inputs)` of zero.
    #[track_caller]
    pub fn new(outputs: usize) -> Self {
        Self { weight: Param::new(), bias: Some(Param::new()), outputs }
    }

    /// Leaves out the bias.
    #[must_use]
    pub fn no_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Maps `[.., inputs]` to `[.., outputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.forward_to(self.outputs, x)
    }

    /// [`forward`](Self::forward), for a layer whose number of `outputs` follows from its input.
    #[track_caller]
    pub(super) fn forward_to(&self, outputs: usize, x: &Tensor) -> Tensor {
        let _here = x.here();
        let Some(&inputs) = x.shape().last() else {
            fail(ErrorKind::Shape, format!("`Linear` needs [.., inputs], but got {}", x.ty()))
        };
        let init = Init::for_fan(inputs);
        let y = x.matmul(self.weight.get_or_init([outputs, inputs], x.dtype(), init).t());
        match &self.bias {
            Some(bias) => y + bias.get_or_init([outputs], x.dtype(), init),
            None => y,
        }
    }
}
