//! The residual of Burgers' equation: a gradient through second derivatives at each point.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::mlp::Perceptron;
use crate::weights::tensor;

#[model]
fn loss(net: &Perceptron, ts: &Tensor, xs: &Tensor) -> Tensor {
    let u = |t: &Tensor, x: &Tensor| net.forward(&Tensor::stack([t, x], 0), Tensor::tanh).at(0);
    let u_t = |t: &Tensor, x: &Tensor| grad(|t| u(t, x), t);
    let u_x = |t: &Tensor, x: &Tensor| grad(|x| u(t, x), x);
    let residual =
        |t: &Tensor, x: &Tensor| u_t(t, x) + u(t, x) * u_x(t, x) - 0.01 * grad(|x| u_x(t, x), x);
    vmap(residual, (ts, xs)).square().mean()
}

#[model]
fn train_step(net: &mut Perceptron, adam: &mut Adam, ts: &Tensor, xs: &Tensor) -> Tensor {
    adam.minimize(net, |net| loss(net, ts, xs))
}

pub struct Training {
    net: Perceptron,
    adam: Adam,
    ts: Tensor,
    xs: Tensor,
}

impl Training {
    pub fn new(data: &Data) -> Self {
        let [ts, xs] = ["t", "x"].map(|name| tensor(&data.inputs[name]));
        Self { net: Perceptron::new(data), adam: Adam::new(1e-3), ts, xs }
    }
}

impl Workload for Training {
    fn step(&mut self) -> f64 {
        train_step(&mut self.net, &mut self.adam, &self.ts, &self.xs).item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, grads) = loss::value_and_grad(&self.net, &self.ts, &self.xs);
        (value.item(), grads.export())
    }
}
