//! A classifier with ReLU layers.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::weights::{export_linear, linear, tensor};

#[derive(Tree, Clone)]
pub struct Perceptron {
    layers: Vec<Linear>,
}

impl Perceptron {
    pub fn new(data: &Data) -> Self {
        Self { layers: data.layers().map(|name| linear(data, &name)).collect() }
    }

    pub fn forward(&self, x: &Tensor, activation: impl Fn(&Tensor) -> Tensor) -> Tensor {
        let first = self.layers[0].forward(x);
        self.layers[1..].iter().fold(first, |x, layer| layer.forward(&activation(&x)))
    }

    pub fn export(&self) -> Arrays {
        let layers = self.layers.iter().enumerate();
        layers.flat_map(|(i, layer)| export_linear(&format!("l{i}"), layer)).collect()
    }
}

#[model]
fn loss(net: &Perceptron, x: &Tensor, y: &Tensor) -> Tensor {
    cross_entropy(&net.forward(x, Tensor::relu), y)
}

#[model]
fn train_step(net: &mut Perceptron, adam: &mut Adam, x: &Tensor, y: &Tensor) -> Tensor {
    adam.minimize(net, |net| loss(net, x, y))
}

pub struct Training {
    net: Perceptron,
    adam: Adam,
    x: Tensor,
    y: Tensor,
}

impl Training {
    pub fn new(data: &Data) -> Self {
        let [x, y] = ["x", "y"].map(|name| tensor(&data.inputs[name]));
        Self { net: Perceptron::new(data), adam: Adam::new(1e-3), x, y }
    }
}

impl Workload for Training {
    fn step(&mut self) -> f64 {
        train_step(&mut self.net, &mut self.adam, &self.x, &self.y).item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, grads) = loss::value_and_grad(&self.net, &self.x, &self.y);
        (value.item(), grads.export())
    }
}
