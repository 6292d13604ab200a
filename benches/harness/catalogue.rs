//! The workloads: their names, sizes and arrays, as `benches/peers/workloads.py` defines them.

use anyhow::{Context, Result};
use safetensors::Dtype;

use super::data::Fill::{Constant, Diagonal, Labels, Normal};
use super::data::{Data, Generator};
use super::sizes::Sizes;

/// What a workload computes, whatever its sizes.
#[derive(Clone, Copy, PartialEq)]
pub enum Model {
    Lstm,
    NeuralOde,
    Garch,
    Kalman,
    Pinn,
    PerExample,
    Mlp,
    Transformer,
    Cnn,
    Gnn,
    ClickThrough,
}

const WORKLOADS: &[(&str, Model, &str)] = &[
    ("lstm_small", Model::Lstm, "steps=200 batch=8 features=16 hidden=64"),
    ("lstm_large", Model::Lstm, "steps=100 batch=64 features=128 hidden=256"),
    ("neural_ode", Model::NeuralOde, "steps=100 batch=16 hidden=32"),
    ("garch", Model::Garch, "steps=10_000"),
    ("kalman", Model::Kalman, "steps=1_000 states=4"),
    ("pinn", Model::Pinn, "points=1_024 hidden=32"),
    ("per_example", Model::PerExample, "batch=128 widths=[32,64,64,10]"),
    ("mlp_small", Model::Mlp, "batch=32 widths=[32,64,64,10]"),
    ("mlp_wide", Model::Mlp, "batch=256 widths=[784,1024,1024,10]"),
    ("transformer", Model::Transformer, "batch=8 length=128 width=128 heads=4 layers=2 vocab=256"),
    ("cnn", Model::Cnn, "batch=64 size=28 channels=[1,32,64]"),
    ("gnn", Model::Gnn, "nodes=10_000 edges=100_000 width=64"),
    ("click_through", Model::ClickThrough, "batch=512 rows=1_000_000 fields=26 width=16"),
];

/// A workload at the sizes that the user chose.
pub struct Entry {
    pub name: &'static str,
    pub model: Model,
    sizes: Sizes,
}

/// The named workloads, or all of them. Each must have every size in `overrides`.
pub fn select(names: &[String], overrides: &[String]) -> Result<Vec<Entry>> {
    let known: Vec<_> = WORKLOADS.iter().map(|&(name, ..)| name).collect();
    let entry = |wanted: &str| {
        let found = WORKLOADS.iter().find(|&&(name, ..)| name == wanted);
        let &(name, model, sizes) = found.with_context(|| {
            format!("there is no workload `{wanted}`: choose from {}", known.join(", "))
        })?;
        let mut sizes = Sizes::new(sizes)?;
        for pair in overrides {
            sizes.set(pair).with_context(|| format!("--set {pair} for {name}"))?;
        }
        Ok(Entry { name, model, sizes })
    };
    match names {
        [] => known.iter().map(|name| entry(name)).collect(),
        _ => names.iter().map(|name| entry(name)).collect(),
    }
}

impl Entry {
    /// Random parameters and inputs, with the distributions that the Python peers draw from.
    pub fn data(&self) -> Data {
        match self.model {
            Model::Lstm => lstm(&self.sizes),
            Model::NeuralOde => neural_ode(&self.sizes),
            Model::Garch => garch(&self.sizes),
            Model::Kalman => kalman(&self.sizes),
            Model::Pinn => pinn(&self.sizes),
            Model::Mlp | Model::PerExample => mlp(&self.sizes),
            Model::Transformer => transformer(&self.sizes),
            Model::Cnn => cnn(&self.sizes),
            Model::Gnn => gnn(&self.sizes),
            Model::ClickThrough => click_through(&self.sizes),
        }
    }
}

fn lstm(sizes: &Sizes) -> Data {
    let [steps, batch, features, hidden] =
        ["steps", "batch", "features", "hidden"].map(|name| sizes.count(name));
    let mut make = Generator::new(Dtype::F32);
    make.dense("in", features, 4 * hidden);
    make.weight("rec", hidden, 4 * hidden);
    make.dense("out", hidden, 1);
    make.input("x", &[steps, batch, features], Normal(1.0));
    make.input("y", &[steps, batch, 1], Normal(1.0));
    make.data
}

fn neural_ode(sizes: &Sizes) -> Data {
    let [steps, batch, hidden] = ["steps", "batch", "hidden"].map(|name| sizes.count(name));
    let mut make = Generator::new(Dtype::F32);
    make.perceptron(&[2, hidden, hidden, 2]);
    make.input("y0", &[batch, 2], Normal(1.0));
    make.input("dt", &[steps], Constant(0.02));
    make.input("path", &[steps, batch, 2], Normal(1.0));
    make.data
}

fn garch(sizes: &Sizes) -> Data {
    let mut make = Generator::new(Dtype::F64);
    for (name, value) in [("mu", 0.01), ("omega", 0.1), ("alpha", 0.1), ("beta", 0.8)] {
        make.param(name, &[], Constant(value));
    }
    make.input("r", &[sizes.count("steps")], Normal(1.0));
    make.input("variance0", &[], Constant(1.0));
    make.data
}

fn kalman(sizes: &Sizes) -> Data {
    let [steps, states] = ["steps", "states"].map(|name| sizes.count(name));
    let mut make = Generator::new(Dtype::F64);
    make.param("a", &[states, states], Diagonal { value: 0.8, noise: 0.03 });
    make.param("c", &[1, states], Normal(1.0));
    make.param("log_q", &[], Constant(-1.0));
    make.param("log_r", &[], Constant(-0.5));
    make.input("y", &[steps], Normal(1.0));
    make.input("eye", &[states, states], Diagonal { value: 1.0, noise: 0.0 });
    make.input("mean0", &[states, 1], Constant(0.0));
    make.data
}

fn pinn(sizes: &Sizes) -> Data {
    let [points, hidden] = ["points", "hidden"].map(|name| sizes.count(name));
    let mut make = Generator::new(Dtype::F32);
    make.perceptron(&[2, hidden, hidden, hidden, hidden, 1]);
    make.input("t", &[points], Normal(1.0));
    make.input("x", &[points], Normal(1.0));
    make.data
}

fn mlp(sizes: &Sizes) -> Data {
    let (batch, widths) = (sizes.count("batch"), sizes.widths("widths"));
    let mut make = Generator::new(Dtype::F32);
    make.perceptron(widths);
    make.input("x", &[batch, widths[0]], Normal(1.0));
    make.input("y", &[batch], Labels(widths[widths.len() - 1]));
    make.data
}

fn transformer(sizes: &Sizes) -> Data {
    let [batch, length, width, layers, vocab] =
        ["batch", "length", "width", "layers", "vocab"].map(|name| sizes.count(name));
    let mut make = Generator::new(Dtype::F32);
    make.dense("head", width, vocab);
    make.param("tokens", &[vocab, width], Normal(0.1));
    make.param("positions", &[length, width], Normal(0.1));
    for i in 0..layers {
        for (name, inputs, outputs) in [("qkv", 1, 3), ("proj", 1, 1), ("up", 1, 4), ("down", 4, 1)]
        {
            make.dense(&format!("{i}.{name}"), inputs * width, outputs * width);
        }
        make.norm(&format!("{i}.ln1"), width);
        make.norm(&format!("{i}.ln2"), width);
    }
    make.input("x", &[batch, length], Labels(vocab));
    make.input("y", &[batch, length], Labels(vocab));
    Data { heads: sizes.count("heads"), ..make.data }
}

fn cnn(sizes: &Sizes) -> Data {
    let (batch, size, channels) =
        (sizes.count("batch"), sizes.count("size"), sizes.widths("channels"));
    let stages = channels.len() - 1;
    let mut make = Generator::new(Dtype::F32);
    make.dense("out", channels[stages] * (size >> stages).pow(2), 10);
    for (i, &[before, after]) in channels.array_windows().enumerate() {
        let scale = (9.0 * before as f64).powf(-0.5);
        make.param(&format!("{i}.conv"), &[after, before, 3, 3], Normal(scale));
        make.norm(&format!("{i}.bn"), after);
    }
    make.input("x", &[batch, channels[0], size, size], Normal(1.0));
    make.input("y", &[batch], Labels(10));
    make.data
}

fn gnn(sizes: &Sizes) -> Data {
    let [nodes, edges, width] = ["nodes", "edges", "width"].map(|name| sizes.count(name));
    let mut make = Generator::new(Dtype::F32);
    make.perceptron(&[width, width, width, 8]);
    make.input("source", &[edges], Labels(nodes));
    make.input("destination", &[edges], Labels(nodes));
    make.input("x", &[nodes, width], Normal(1.0));
    make.input("y", &[nodes], Labels(8));
    make.data
}

fn click_through(sizes: &Sizes) -> Data {
    let [batch, rows, fields, width] =
        ["batch", "rows", "fields", "width"].map(|name| sizes.count(name));
    let mut make = Generator::new(Dtype::F32);
    make.perceptron(&[fields * width, 128, 64, 2]);
    make.param("table", &[rows, width], Normal(0.1));
    make.input("ids", &[batch, fields], Labels(rows));
    make.input("y", &[batch], Labels(2));
    make.data
}
