//! An LSTM with a linear read-out at every step.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::weights::{export, export_linear, linear, tensor};

#[derive(Tree, Clone)]
struct Lstm {
    cell: LstmCell,
    out: Linear,
}

#[model]
fn loss(net: &Lstm, xs: &Tensor, ys: &Tensor) -> Tensor {
    let mut state = net.cell.zero_state(&xs.at(0));
    let mut hs = Stack::new();
    for x in scan(xs) {
        state = net.cell.forward(&x, &state);
        hs.push(&state.0);
    }
    mse_loss(&net.out.forward(&hs.finish()), ys)
}

#[model]
fn train_step(net: &mut Lstm, adam: &mut Adam, xs: &Tensor, ys: &Tensor) -> Tensor {
    adam.minimize(net, |net| loss(net, xs, ys))
}

pub struct Training {
    net: Lstm,
    adam: Adam,
    xs: Tensor,
    ys: Tensor,
}

impl Training {
    pub fn new(data: &Data) -> Self {
        let [input, recurrent, bias] =
            ["in.w", "rec.w", "in.b"].map(|name| tensor(&data.params[name]));
        // The cell has PyTorch's two biases, and the workload has one.
        let cell = LstmCell {
            weight_ih: input.t().into(),
            weight_hh: recurrent.t().into(),
            bias_hh: bias.zeros_like().into(),
            bias_ih: bias.into(),
            hidden: recurrent.dim(0),
        };
        let [xs, ys] = ["x", "y"].map(|name| tensor(&data.inputs[name]));
        Self { net: Lstm { cell, out: linear(data, "out") }, adam: Adam::new(1e-3), xs, ys }
    }
}

impl Workload for Training {
    fn step(&mut self) -> f64 {
        train_step(&mut self.net, &mut self.adam, &self.xs, &self.ys).item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, Lstm { cell, out }) = loss::value_and_grad(&self.net, &self.xs, &self.ys);
        let mut grads = export([
            ("in.w", &cell.weight_ih.value().t()),
            ("in.b", &cell.bias_ih.value()),
            ("rec.w", &cell.weight_hh.value().t()),
        ]);
        grads.extend(export_linear("out", &out));
        (value.item(), grads)
    }
}
