//! Single steps of recurrent networks.

use crate::{Init, Param, Tensor, Tree};

/// What a [`Recurrent`](super::Recurrent) layer needs of its cells.
pub trait RecurrentCell: Tree {
    type State: Tree;

    fn with_hidden(hidden: usize) -> Self;

    /// A cell with these settings and new parameters.
    fn fresh(&self) -> Self;

    #[track_caller]
    fn start(&self, x: &Tensor) -> Self::State;

    #[track_caller]
    fn step(&self, x: &Tensor, state: &Self::State) -> Self::State;
}

macro_rules! cell {
    (
        $(#[$doc:meta])*
        $Cell:ident { gates: $gates:literal, state: $State:ty = |$zeros:ident| $state:expr $(, $(#[$about:meta])* $flag:ident)? }
    ) => {
        $(#[$doc])*
        #[derive(Tree, Clone, Debug)]
        pub struct $Cell {
            #[doc = concat!("Of shape `[", $gates, " * hidden, inputs]`.")]
            pub weight_ih: Param,
            #[doc = concat!("Of shape `[", $gates, " * hidden, hidden]`.")]
            pub weight_hh: Param,
            #[doc = concat!("Of shape `[", $gates, " * hidden]`.")]
            pub bias_ih: Param,
            #[doc = concat!("Of shape `[", $gates, " * hidden]`.")]
            pub bias_hh: Param,
            /// The width of the state.
            pub hidden: usize,
            $($(#[$about])* pub $flag: bool,)?
        }

        impl $Cell {
            /// A cell whose parameters start uniform within `1 / sqrt(hidden)` of zero.
            #[track_caller]
            pub fn new(hidden: usize) -> Self {
                let (weight_ih, weight_hh) = (Param::new(), Param::new());
                let (bias_ih, bias_hh) = (Param::new(), Param::new());
                Self { weight_ih, weight_hh, bias_ih, bias_hh, hidden, $($flag: false)? }
            }

            /// The state from which sequences start, if a step reads an `x` like this one.
            #[track_caller]
            pub fn zero_state(&self, x: &Tensor) -> $State {
                let _here = x.here();
                let shape = [&x.shape()[..x.rank().saturating_sub(1)], &[self.hidden]].concat();
                let $zeros = Init::Constant(0.0).sample(shape, x.dtype());
                $state
            }

            /// `x` and `h` times their weights, and then their biases.
            #[track_caller]
            fn terms(&self, x: &Tensor, h: &Tensor) -> [Tensor; 4] {
                let _here = x.here();
                let (rows, init) = (self.hidden.saturating_mul($gates), Init::for_fan(self.hidden));
                [
                    x.matmul(self.weight_ih.get_or_init([rows, x.dim(-1)], x.dtype(), init).t()),
                    h.matmul(self.weight_hh.get_or_init([rows, self.hidden], x.dtype(), init).t()),
                    self.bias_ih.get_or_init([rows], x.dtype(), init),
                    self.bias_hh.get_or_init([rows], x.dtype(), init),
                ]
            }
        }

        impl RecurrentCell for $Cell {
            type State = $State;

            fn with_hidden(hidden: usize) -> Self {
                Self::new(hidden)
            }

            fn fresh(&self) -> Self {
                let cell = Self::new(self.hidden);
                $(let cell = Self { $flag: self.$flag, ..cell };)?
                cell
            }

            fn start(&self, x: &Tensor) -> $State {
                self.zero_state(x)
            }

            fn step(&self, x: &Tensor, state: &$State) -> $State {
                self.forward(x, state)
            }
        }
    };
}

cell! {
    /// One step of an Elman network.
    RnnCell {
        gates: 1, state: Tensor = |zeros| zeros,
        /// Whether the activation is a ReLU, and not `tanh`.
        relu
    }
}

cell! {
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
    LstmCell { gates: 4, state: (Tensor, Tensor) = |zeros| (zeros.clone(), zeros) }
}

cell! {
    /// One step of a GRU. Each parameter stacks the reset, update and new gates, in that order, along
    /// its first axis.
    GruCell { gates: 3, state: Tensor = |zeros| zeros }
}

// The terms that do not depend on the state are added first, so that they can leave a loop.

impl RnnCell {
    /// The state after reading `x`, of shape `[.., inputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, h: &Tensor) -> Tensor {
        let [driven, recurrent, bias_ih, bias_hh] = self.terms(x, h);
        let sum = driven + (bias_ih + bias_hh) + recurrent;
        if self.relu { sum.relu() } else { sum.tanh() }
    }
}

impl LstmCell {
    /// The state `(h, c)` after reading `x`, of shape `[.., inputs]`. The output is `h`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, (h, c): &(Tensor, Tensor)) -> (Tensor, Tensor) {
        let [driven, recurrent, bias_ih, bias_hh] = self.terms(x, h);
        let [input, forget, cell, output] =
            (driven + (bias_ih + bias_hh) + recurrent).split_even(-1);
        let c = forget.sigmoid() * c + input.sigmoid() * cell.tanh();
        (output.sigmoid() * c.tanh(), c)
    }
}

impl GruCell {
    /// The state after reading `x`, of shape `[.., inputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, h: &Tensor) -> Tensor {
        let [driven, recurrent, bias_ih, bias_hh] = self.terms(x, h);
        let [reset_x, update_x, new_x] = (driven + bias_ih).split_even(-1);
        let [reset_h, update_h, new_h] = (recurrent + bias_hh).split_even(-1);
        let new = (new_x + (reset_x + reset_h).sigmoid() * new_h).tanh();
        &new + (update_x + update_h).sigmoid() * (h - &new)
    }
}
