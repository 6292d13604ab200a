//! Finds the communities of a graph with a message-passing network, from a few labelled nodes.
//!
//!     cargo run --release --example gnn
//!
//! The communities are planted, so every node's answer is known. A node's own features say little
//! about it, but most of its neighbours are in its community.

use anyhow::{Result, ensure};
use indicatif::{ProgressFinish, ProgressIterator};
use tracewright::prelude::*;

const COMMUNITIES: usize = 4;
const NODES: usize = 4_000;
const LABELLED: usize = 400;
const EDGES: usize = 60_000;
const STEPS: usize = 100;

#[derive(Tree, Clone)]
struct Graph {
    features: Tensor,
    sources: Tensor,
    destinations: Tensor,
}

/// A GraphSAGE layer: one map for a node itself, and one for the mean of its neighbours.
#[derive(Tree, Clone)]
struct Sage {
    own: Linear,
    neighbours: Linear,
}

impl Sage {
    fn new(outputs: usize) -> Self {
        Self { own: Linear::new(outputs), neighbours: Linear::new(outputs) }
    }

    fn forward(&self, x: &Tensor, graph: &Graph) -> Tensor {
        let mean = x.send_recv(&graph.sources, &graph.destinations, Aggregate::Mean, None);
        self.own.forward(x) + self.neighbours.forward(&mean)
    }
}

#[model]
fn logits(net: &[Sage; 2], graph: &Graph) -> Tensor {
    net[1].forward(&net[0].forward(&graph.features, graph).relu(), graph)
}

#[model]
fn train_step(net: &mut [Sage; 2], adam: &mut Adam, graph: &Graph, labels: &Tensor) -> Tensor {
    adam.minimize(net, |net| cross_entropy(&logits(net, graph).at(..LABELLED), labels))
}

fn main() -> Result<()> {
    seed(0);
    let (graph, communities) = planted_graph();
    let labels = communities.at(..LABELLED);

    let (mut net, mut adam) = ([Sage::new(16), Sage::new(COMMUNITIES)], Adam::new(1e-2));
    for _ in (0..STEPS).progress().with_finish(ProgressFinish::AndLeave) {
        train_step(&mut net, &mut adam, &graph, &labels);
    }

    let accuracy = |scores: &Tensor| -> f64 {
        scores.argmax(1).equal(&communities).at(LABELLED..).mean().item()
    };
    let (learned, alone) = (accuracy(&logits(&net, &graph)), accuracy(&graph.features));
    println!("accuracy on unlabelled nodes {learned:.3} (from their own features {alone:.3})");
    ensure!(learned > 0.95, "the network missed the planted communities");
    Ok(())
}

/// A random graph, and each node's community. Its features are that community, one-hot, under noise.
fn planted_graph() -> (Graph, Tensor) {
    let communities = Tensor::arange(NODES) % COMMUNITIES;
    let features = Tensor::eye(COMMUNITIES).at(&communities) + Tensor::randn([NODES, COMMUNITIES]);

    let random_nodes = || (Tensor::rand([EDGES]) * NODES).cast(DType::I64);
    let (sources, strangers) = (random_nodes(), random_nodes());
    let fellows = &strangers - communities.at(&strangers) + communities.at(&sources);
    let destinations = Tensor::rand([EDGES]).lt(0.7).select(fellows, strangers);
    (Graph { features, sources, destinations }, communities)
}
