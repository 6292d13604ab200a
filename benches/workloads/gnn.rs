//! Rounds of message passing over a graph, under a linear classifier of its nodes.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::mlp::Perceptron;
use crate::weights::tensor;

#[derive(Tree, Clone)]
struct Graph {
    features: Tensor,
    sources: Tensor,
    destinations: Tensor,
    labels: Tensor,
}

#[model]
fn loss(net: &Perceptron, graph: &Graph) -> Tensor {
    let Graph { features, sources, destinations, labels } = graph;
    let scale = features.dim(0) as f64 / sources.dim(0) as f64;
    let round =
        |x: &Tensor| (x.send_recv(sources, destinations, Aggregate::Sum, None) * scale).relu();
    cross_entropy(&net.forward(features, round), labels)
}

#[model]
fn train_step(net: &mut Perceptron, adam: &mut Adam, graph: &Graph) -> Tensor {
    adam.minimize(net, |net| loss(net, graph))
}

pub struct Training {
    net: Perceptron,
    adam: Adam,
    graph: Graph,
}

impl Training {
    pub fn new(data: &Data) -> Self {
        let [features, sources, destinations, labels] =
            ["x", "source", "destination", "y"].map(|name| tensor(&data.inputs[name]));
        let graph = Graph { features, sources, destinations, labels };
        Self { net: Perceptron::new(data), adam: Adam::new(1e-3), graph }
    }
}

impl Workload for Training {
    fn step(&mut self) -> f64 {
        train_step(&mut self.net, &mut self.adam, &self.graph).item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, grads) = loss::value_and_grad(&self.net, &self.graph);
        (value.item(), grads.export())
    }
}
