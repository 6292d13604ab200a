//! The gradient of differentially private SGD, before its noise: each example's, clipped.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::mlp::Perceptron;
use crate::weights::tensor;

const CLIP: f64 = 1.0;

/// The mean over examples of the loss, and of the gradient scaled to a norm of at most [`CLIP`].
#[model]
fn clipped(net: &Perceptron, xs: &Tensor, ys: &Tensor) -> (Tensor, Perceptron) {
    let example = |x: &Tensor, y: &Tensor| {
        let (loss, grads) =
            value_and_grad(|net| cross_entropy(&net.forward(x, Tensor::relu), y), net);
        let scale = CLIP / grads.norm().maximum(CLIP);
        (loss, grads.map(|g| g * scale))
    };
    vmap(example, (xs, ys)).map(|lanes| lanes.mean_axis(0))
}

pub struct Clipping {
    net: Perceptron,
    xs: Tensor,
    ys: Tensor,
}

impl Clipping {
    pub fn new(data: &Data) -> Self {
        let [xs, ys] = ["x", "y"].map(|name| tensor(&data.inputs[name]));
        Self { net: Perceptron::new(data), xs, ys }
    }
}

impl Workload for Clipping {
    fn step(&mut self) -> f64 {
        clipped(&self.net, &self.xs, &self.ys).0.item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, grads) = clipped(&self.net, &self.xs, &self.ys);
        (value.item(), grads.export())
    }
}
