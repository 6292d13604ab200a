//! A decoder-only transformer.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::weights::{embedding, export, export_affine, export_linear, layer_norm, linear, tensor};

#[derive(Tree, Clone)]
struct Block {
    ln1: LayerNorm,
    attention: MultiHeadAttention,
    ln2: LayerNorm,
    up: Linear,
    down: Linear,
}

impl Block {
    fn new(data: &Data, i: usize) -> Self {
        let [ln1, ln2] = ["ln1", "ln2"].map(|name| layer_norm(data, &format!("{i}.{name}")));
        let [qkv, out_proj, up, down] =
            ["qkv", "proj", "up", "down"].map(|name| linear(data, &format!("{i}.{name}")));
        let (in_proj_weight, in_proj_bias) = (qkv.weight, qkv.bias);
        let attention =
            MultiHeadAttention { in_proj_weight, in_proj_bias, out_proj, heads: data.heads };
        Self { ln1, attention, ln2, up, down }
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        let x = x + self.attention.forward(&self.ln1.forward(x), &Attend::causal());
        &x + self.down.forward(&self.up.forward(&self.ln2.forward(&x)).gelu_tanh())
    }

    fn export(self, i: usize) -> Arrays {
        let MultiHeadAttention { in_proj_weight, in_proj_bias, out_proj, .. } = self.attention;
        let outputs = 3 * out_proj.outputs;
        let qkv = Linear { weight: in_proj_weight, bias: in_proj_bias, outputs };
        let linears = [("qkv", qkv), ("proj", out_proj), ("up", self.up), ("down", self.down)];
        let linears = linears.map(|(name, layer)| export_linear(&format!("{i}.{name}"), &layer));
        let norms = [("ln1", self.ln1), ("ln2", self.ln2)]
            .map(|(name, norm)| export_affine(&format!("{i}.{name}"), &norm.weight, &norm.bias));
        linears.into_iter().chain(norms).flatten().collect()
    }
}

#[derive(Tree, Clone)]
struct Transformer {
    tokens: Embedding,
    positions: Tensor,
    blocks: Vec<Block>,
    head: Linear,
}

#[model]
fn loss(net: &Transformer, ids: &Tensor, y: &Tensor) -> Tensor {
    let x = net.tokens.forward(ids) + net.positions;
    let x = net.blocks.iter().fold(x, |x, block| block.forward(&x));
    cross_entropy(&net.head.forward(&x).flatten(0, 1), &y.flatten(0, 1))
}

#[model]
fn train_step(net: &mut Transformer, adam: &mut Adam, ids: &Tensor, y: &Tensor) -> Tensor {
    adam.minimize(net, |net| loss(net, ids, y))
}

pub struct Training {
    net: Transformer,
    adam: Adam,
    ids: Tensor,
    y: Tensor,
}

impl Training {
    pub fn new(data: &Data) -> Self {
        let net = Transformer {
            tokens: embedding(data, "tokens"),
            positions: tensor(&data.params["positions"]),
            blocks: data.blocks("qkv.w").map(|i| Block::new(data, i)).collect(),
            head: linear(data, "head"),
        };
        let [ids, y] = ["x", "y"].map(|name| tensor(&data.inputs[name]));
        Self { net, adam: Adam::new(1e-3), ids, y }
    }
}

impl Workload for Training {
    fn step(&mut self) -> f64 {
        train_step(&mut self.net, &mut self.adam, &self.ids, &self.y).item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, net) = loss::value_and_grad(&self.net, &self.ids, &self.y);
        let mut grads =
            export([("tokens", &net.tokens.weight.value()), ("positions", &net.positions)]);
        grads.extend(export_linear("head", &net.head));
        grads.extend(net.blocks.into_iter().enumerate().flat_map(|(i, block)| block.export(i)));
        (value.item(), grads)
    }
}
