//! Stages of convolution, batch normalisation, ReLU and max pooling, under a linear classifier.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::weights::{batch_norm, export, export_affine, export_linear, linear, tensor};

#[derive(Tree, Clone)]
struct Cnn {
    stages: Vec<(Conv2d, BatchNorm)>,
    out: Linear,
}

#[model]
fn loss(net: &Cnn, images: &Tensor, y: &Tensor) -> Tensor {
    let mut x = images.clone();
    for (conv, norm) in &net.stages {
        x = norm.forward(&conv.forward(&x)).relu().max_pool(2, &Window::new());
    }
    cross_entropy(&net.out.forward(&x.flatten(1, -1)), y)
}

#[model]
fn train_step(net: &mut Cnn, adam: &mut Adam, x: &Tensor, y: &Tensor) -> Tensor {
    adam.minimize(net, |net| loss(net, x, y))
}

pub struct Training {
    net: Cnn,
    adam: Adam,
    x: Tensor,
    y: Tensor,
}

impl Training {
    pub fn new(data: &Data) -> Self {
        let stage = |i| {
            let weight = tensor(&data.params[&format!("{i}.conv")]);
            let mut conv = Conv2d::new(weight.dim(0), 3).padding(1).no_bias();
            conv.weight = weight.into();
            (conv, batch_norm(data, &format!("{i}.bn")))
        };
        let net =
            Cnn { stages: data.blocks("conv").map(stage).collect(), out: linear(data, "out") };
        let [x, y] = ["x", "y"].map(|name| tensor(&data.inputs[name]));
        Self { net, adam: Adam::new(1e-3), x, y }
    }
}

impl Workload for Training {
    fn step(&mut self) -> f64 {
        train_step(&mut self.net, &mut self.adam, &self.x, &self.y).item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, net) = training(|| loss::value_and_grad(&self.net, &self.x, &self.y));
        let mut grads = export_linear("out", &net.out);
        for (i, (conv, norm)) in net.stages.iter().enumerate() {
            grads.extend(export([(&format!("{i}.conv"), &conv.weight.value())]));
            grads.extend(export_affine(&format!("{i}.bn"), &norm.weight, &norm.bias));
        }
        (value.item(), grads)
    }
}
