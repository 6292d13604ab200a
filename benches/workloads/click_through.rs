//! A large embedding table under a small perceptron. A batch touches few of the table's rows.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::mlp::Perceptron;
use crate::weights::{embedding, export, tensor};

#[derive(Tree, Clone)]
struct Net {
    table: Embedding,
    top: Perceptron,
}

#[model]
fn loss(net: &Net, ids: &Tensor, y: &Tensor) -> Tensor {
    cross_entropy(&net.top.forward(&net.table.forward(ids).flatten(1, 2), Tensor::relu), y)
}

#[model]
fn train_step(net: &mut Net, sgd: &mut Sgd, ids: &Tensor, y: &Tensor) -> Tensor {
    sgd.minimize(net, |net| loss(net, ids, y))
}

pub struct Training {
    net: Net,
    sgd: Sgd,
    ids: Tensor,
    y: Tensor,
}

impl Training {
    pub fn new(data: &Data) -> Self {
        let net = Net { table: embedding(data, "table"), top: Perceptron::new(data) };
        let [ids, y] = ["ids", "y"].map(|name| tensor(&data.inputs[name]));
        Self { net, sgd: Sgd::new(1e-2), ids, y }
    }
}

impl Workload for Training {
    fn step(&mut self) -> f64 {
        train_step(&mut self.net, &mut self.sgd, &self.ids, &self.y).item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, Net { table, top }) = loss::value_and_grad(&self.net, &self.ids, &self.y);
        let mut grads = top.export();
        grads.extend(export([("table", &table.weight.value())]));
        (value.item(), grads)
    }
}
