//! The long short-term memory cell.

use crate::{Init, Param, Tensor, Tree};

/// One step of an LSTM. Each parameter stacks the input, forget, cell and output gates, in that
/// order, along its first axis.
///
/// ```
/// # use tracewright::prelude::*;
/// #[model]
/// fn encode(cell: &LstmCell, xs: &Tensor) -> Tensor {
///     let mut state = cell.zero_state(&xs.at(0));
///     for x in scan(xs) {
///         state = cell.forward(&x, &state);
///     }
///     state.0
/// }
///
/// assert_eq!(encode(&LstmCell::new(16), &Tensor::randn([50, 8, 3])).shape(), [8, 16]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct LstmCell {
    /// Of shape `[4 * hidden, inputs]`.
    pub weight_ih: Param,
    /// Of shape `[4 * hidden, hidden]`.
    pub weight_hh: Param,
    /// Of shape `[4 * hidden]`.
    pub bias_ih: Param,
    /// Of shape `[4 * hidden]`.
    pub bias_hh: Param,
    /// The width of the state.
    pub hidden: usize,
}

impl LstmCell {
    /// A cell whose parameters start uniform within `1 / sqrt(hidden)` of zero.
    #[track_caller]
    pub fn new(hidden: usize) -> Self {
        let [weight_ih, weight_hh, bias_ih, bias_hh] = [(); 4].map(|()| Param::new());
        Self { weight_ih, weight_hh, bias_ih, bias_hh, hidden }
    }

    /// The state `(h, c)` from which sequences start, for inputs like `x`, which is `[.., inputs]`.
    #[track_caller]
    pub fn zero_state(&self, x: &Tensor) -> (Tensor, Tensor) {
        let shape = [&x.shape()[..x.rank().saturating_sub(1)], &[self.hidden]].concat();
        let zeros = Init::Constant(0.0).sample(shape, x.dtype());
        (zeros.clone(), zeros)
    }

    /// The state `(h, c)` after reading `x`, of shape `[.., inputs]`. The output is `h`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, (h, c): &(Tensor, Tensor)) -> (Tensor, Tensor) {
        let (rows, dtype, init) = (4 * self.hidden, x.dtype(), Init::for_fan(self.hidden));
        let weight_ih = self.weight_ih.get_or_init([rows, x.dim(-1)], dtype, init);
        let weight_hh = self.weight_hh.get_or_init([rows, self.hidden], dtype, init);
        let bias = self.bias_ih.get_or_init([rows], dtype, init)
            + self.bias_hh.get_or_init([rows], dtype, init);
        // The terms that do not depend on the state come first, so that they can leave a loop.
        let driven = x.matmul(weight_ih.t()) + bias;
        let [input, forget, cell, output] = (driven + h.matmul(weight_hh.t())).split_even(-1);
        let c = forget.sigmoid() * c + input.sigmoid() * cell.tanh();
        (output.sigmoid() * c.tanh(), c)
    }
}
