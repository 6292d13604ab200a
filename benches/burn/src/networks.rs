//! The transformer, convolutional, graph and embedding networks, on Burn's layers and fused operations.

use burn::module::{Module, Param};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{BatchNorm, BatchNormConfig, Embedding, LayerNorm, Linear};
use burn::tensor::activation::{gelu_approximate, relu};
use burn::tensor::module::{attention, conv2d, max_pool2d};
use burn::tensor::ops::{AttentionModuleOptions, ConvOptions, MaxPoolOptions};
use burn::tensor::{IndexingUpdateOp, Tensor};

use crate::harness::Workload;
use crate::models::Perceptron;
use crate::training::Loader;

#[derive(Module, Debug)]
struct Block {
    ln1: LayerNorm,
    qkv: Linear,
    proj: Linear,
    ln2: LayerNorm,
    up: Linear,
    down: Linear,
}

impl Block {
    fn new(load: &mut Loader, i: usize) -> Self {
        let [ln1, ln2] = ["ln1", "ln2"].map(|name| load.layer_norm(&format!("{i}.{name}")));
        let [qkv, proj, up, down] =
            ["qkv", "proj", "up", "down"].map(|name| load.linear(&format!("{i}.{name}")));
        Self { ln1, qkv, proj, ln2, up, down }
    }

    fn forward(&self, x: Tensor<3>, heads: usize) -> Tensor<3> {
        let [batch, length, width] = x.dims();
        let parts: [_; 3] =
            self.qkv.forward(self.ln1.forward(x.clone())).chunk(3, 2).try_into().unwrap();
        let [q, k, v] =
            parts.map(|t| t.reshape([batch, length, heads, width / heads]).swap_dims(1, 2));
        let causal = AttentionModuleOptions { is_causal: true, ..Default::default() };
        let mixed = attention(q, k, v, None, None, causal).swap_dims(1, 2);
        let x = x + self.proj.forward(mixed.reshape([batch, length, width]));
        x.clone() + self.down.forward(gelu_approximate(self.up.forward(self.ln2.forward(x))))
    }
}

#[derive(Module, Debug)]
struct Transformer {
    tokens: Embedding,
    positions: Param<Tensor<2>>,
    blocks: Vec<Block>,
    head: Linear,
}

pub fn transformer(mut load: Loader) -> Box<dyn Workload> {
    let net = Transformer {
        tokens: Embedding { weight: load.param("tokens") },
        positions: load.param("positions"),
        blocks: load.data.blocks("qkv.w").map(|i| Block::new(&mut load, i)).collect(),
        head: load.linear("head"),
    };
    let (ids, y, heads) = (load.labels("x"), load.labels::<2>("y").flatten(0, 1), load.data.heads);
    let cross_entropy = CrossEntropyLossConfig::new().init(&load.device);
    load.train(net, move |net| {
        let x = net.tokens.forward(ids.clone()) + net.positions.val().unsqueeze();
        let x = net.blocks.iter().fold(x, |x, block| block.forward(x, heads));
        cross_entropy.forward(net.head.forward(x).flatten(0, 1), y.clone())
    })
}

#[derive(Module, Debug)]
struct Stage {
    kernel: Param<Tensor<4>>,
    norm: BatchNorm,
}

impl Stage {
    fn new(load: &mut Loader, i: usize) -> Self {
        let kernel: Param<Tensor<4>> = load.param(&format!("{i}.conv"));
        let [gamma, beta] = ["w", "b"].map(|part| load.param(&format!("{i}.bn.{part}")));
        let fresh = BatchNormConfig::new(kernel.dims()[0]).init(&load.device);
        Self { kernel, norm: BatchNorm { gamma, beta, ..fresh } }
    }

    fn forward(&self, x: Tensor<4>) -> Tensor<4> {
        let x = conv2d(x, self.kernel.val(), None, ConvOptions::new([1, 1], [1, 1], [1, 1], 1));
        max_pool2d(relu(self.norm.forward(x)), MaxPoolOptions::new([2, 2]).with_stride([2, 2]))
    }
}

#[derive(Module, Debug)]
struct Cnn {
    stages: Vec<Stage>,
    out: Linear,
}

pub fn cnn(mut load: Loader) -> Box<dyn Workload> {
    let stages = load.data.blocks("conv").map(|i| Stage::new(&mut load, i)).collect();
    let net = Cnn { stages, out: load.linear("out") };
    let (x, y) = (load.input("x"), load.labels("y"));
    let cross_entropy = CrossEntropyLossConfig::new().init(&load.device);
    load.train(net, move |net| {
        let x = net.stages.iter().fold(x.clone(), |x, stage| stage.forward(x));
        cross_entropy.forward(net.out.forward(x.flatten(1, 3)), y.clone())
    })
}

pub fn gnn(mut load: Loader) -> Box<dyn Workload> {
    let (net, features) = (Perceptron::new(&mut load), load.input::<2>("x"));
    let [sources, destinations, y] =
        ["source", "destination", "y"].map(|name| load.labels::<1>(name));
    let scale = features.dims()[0] as f64 / sources.dims()[0] as f64;
    let cross_entropy = CrossEntropyLossConfig::new().init(&load.device);
    load.train(net, move |net| {
        let (out, rounds) = net.layers.split_last().unwrap();
        let x = rounds.iter().fold(features.clone(), |x, layer| {
            let x = layer.forward(x);
            let (zeros, messages) = (x.zeros_like(), x.select(0, sources.clone()));
            relu(
                zeros.select_assign(0, destinations.clone(), messages, IndexingUpdateOp::Add)
                    * scale,
            )
        });
        cross_entropy.forward(out.forward(x), y.clone())
    })
}

#[derive(Module, Debug)]
struct ClickThrough {
    table: Embedding,
    top: Perceptron,
}

/// Burn has no sparse gradients, so each step reads and writes the whole table.
pub fn click_through(mut load: Loader) -> Box<dyn Workload> {
    let table = Embedding { weight: load.param("table") };
    let net = ClickThrough { table, top: Perceptron::new(&mut load) };
    let (ids, y) = (load.labels("ids"), load.labels("y"));
    let cross_entropy = CrossEntropyLossConfig::new().init(&load.device);
    load.descend(net, move |net| {
        let x = net.table.forward(ids.clone()).flatten(1, 2);
        cross_entropy.forward(net.top.forward(x, relu), y.clone())
    })
}
