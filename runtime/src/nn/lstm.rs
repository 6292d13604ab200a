//! The long short-term memory cell.

use super::initial;
use crate::{Tensor, Tree};

/// One step of an LSTM. Each parameter stacks the input, forget, cell and output gates, in that
/// order, along its first axis.
///
/// ```
/// # use tracewright::prelude::*;
/// #[model]
/// fn encode(cell: &LstmCell, #[shape(_, batch, _)] xs: &Tensor) -> Tensor {
///     let mut state = cell.zero_state(batch);
///     for x in scan(xs) {
///         state = cell.forward(&x, &state);
///     }
///     state.0
/// }
///
/// assert_eq!(encode(&LstmCell::new(3, 16), &Tensor::randn([50, 8, 3])).shape(), [8, 16]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct LstmCell {
    /// Of shape `[4 * hidden, inputs]`.
    pub weight_ih: Tensor,
    /// Of shape `[4 * hidden, hidden]`.
    pub weight_hh: Tensor,
    /// Of shape `[4 * hidden]`.
    pub bias_ih: Tensor,
    /// Of shape `[4 * hidden]`.
    pub bias_hh: Tensor,
}

impl LstmCell {
    /// A cell whose f32 parameters are uniform within `1 / sqrt(hidden)` of zero.
    #[track_caller]
    pub fn new(inputs: usize, hidden: usize) -> Self {
        let gates = hidden.saturating_mul(4);
        Self {
            weight_ih: initial(&[gates, inputs], hidden),
            weight_hh: initial(&[gates, hidden], hidden),
            bias_ih: initial(&[gates], hidden),
            bias_hh: initial(&[gates], hidden),
        }
    }

    /// The state `(h, c)` from which `batch` sequences start: zeros of shape `[batch, hidden]`, in
    /// the parameters' element type.
    #[track_caller]
    pub fn zero_state(&self, batch: usize) -> (Tensor, Tensor) {
        let zero = Tensor::from(0.0).cast(self.weight_hh.dtype());
        let zeros = Tensor::full([batch, self.weight_hh.dim(1)], zero);
        (zeros.clone(), zeros)
    }

    /// The state `(h, c)` after reading `x`, of shape `[.., inputs]`. The output is `h`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, (h, c): &(Tensor, Tensor)) -> (Tensor, Tensor) {
        // The terms that do not depend on the state come first, so that they can leave a loop.
        let driven = x.matmul(self.weight_ih.t()) + (&self.bias_ih + &self.bias_hh);
        let [input, forget, cell, output] = (driven + h.matmul(self.weight_hh.t())).split_even(-1);
        let c = forget.sigmoid() * c + input.sigmoid() * cell.tanh();
        (output.sigmoid() * c.tanh(), c)
    }
}
