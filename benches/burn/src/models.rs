//! The perceptrons and recurrences. Burn has no `scan`, so loops are Rust's and the tape grows with them.

use burn::module::{Module, Param};
use burn::nn::Linear;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::tensor::Tensor;
use burn::tensor::activation::{relu, sigmoid, tanh};

use crate::harness::Workload;
use crate::training::Loader;

#[derive(Module, Debug)]
pub struct Perceptron {
    pub layers: Vec<Linear>,
}

impl Perceptron {
    pub fn new(load: &mut Loader) -> Self {
        Self { layers: load.data.layers().map(|name| load.linear(&name)).collect() }
    }

    pub fn forward(&self, x: Tensor<2>, activation: fn(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
        let (last, hidden) = self.layers.split_last().unwrap();
        last.forward(hidden.iter().fold(x, |x, layer| activation(layer.forward(x))))
    }
}

pub fn mlp(mut load: Loader) -> Box<dyn Workload> {
    let (net, x, y) = (Perceptron::new(&mut load), load.input("x"), load.labels("y"));
    let cross_entropy = CrossEntropyLossConfig::new().init(&load.device);
    load.train(net, move |net| cross_entropy.forward(net.forward(x.clone(), relu), y.clone()))
}

#[derive(Module, Debug)]
struct Lstm {
    input: Linear,
    recurrent: Param<Tensor<2>>,
    output: Linear,
}

pub fn lstm(mut load: Loader) -> Box<dyn Workload> {
    let net = Lstm {
        input: load.linear("in"),
        recurrent: load.param("rec.w"),
        output: load.linear("out"),
    };
    let (xs, ys) = (load.input::<3>("x"), load.input::<3>("y"));
    let zeros = Tensor::<2>::zeros([xs.dims()[1], net.recurrent.dims()[0]], &load.device);
    load.train(net, move |net| {
        let (mut h, mut c, mut hs) = (zeros.clone(), zeros.clone(), Vec::new());
        for x in xs.clone().iter_dim(0) {
            let gates = net.input.forward(x.squeeze_dim(0)) + h.matmul(net.recurrent.val());
            let [i, f, g, o] = gates.chunk(4, 1).try_into().unwrap();
            c = sigmoid(f) * c + sigmoid(i) * tanh(g);
            h = sigmoid(o) * tanh(c.clone());
            hs.push(h.clone());
        }
        (net.output.forward(Tensor::stack::<3>(hs, 0)) - ys.clone()).square().mean()
    })
}

pub fn neural_ode(mut load: Loader) -> Box<dyn Workload> {
    let (net, y0, target) = (Perceptron::new(&mut load), load.input::<2>("y0"), load.input("path"));
    // Host numbers are cheaper in Burn than tensors of one element.
    let dts = load.data.inputs["dt"].values.clone();
    load.train(net, move |net| {
        let field = |y| net.forward(y, tanh);
        let (mut y, mut path) = (y0.clone(), Vec::new());
        for &dt in &dts {
            let k1 = field(y.clone());
            let k2 = field(y.clone() + k1.clone() * (0.5 * dt));
            let k3 = field(y.clone() + k2.clone() * (0.5 * dt));
            let k4 = field(y.clone() + k3.clone() * dt);
            y = y + (k1 + k2 * 2.0 + k3 * 2.0 + k4) * (dt / 6.0);
            path.push(y.clone());
        }
        (Tensor::stack::<3>(path, 0) - target.clone()).square().mean()
    })
}

#[derive(Module, Debug)]
struct Garch {
    mu: Param<Tensor<1>>,
    omega: Param<Tensor<1>>,
    alpha: Param<Tensor<1>>,
    beta: Param<Tensor<1>>,
}

pub fn garch(mut load: Loader) -> Box<dyn Workload> {
    let [mu, omega, alpha, beta] = ["mu", "omega", "alpha", "beta"].map(|name| load.param(name));
    let (returns, variance0) = (load.input::<1>("r"), load.input::<1>("variance0"));
    load.differentiate(Garch { mu, omega, alpha, beta }, move |p| {
        let (mut variance, mut terms) = (variance0.clone(), Vec::new());
        for r in returns.clone().iter_dim(0) {
            let squared = (r - p.mu.val()).square();
            terms.push(variance.clone().log() + squared.clone() / variance.clone());
            variance = p.omega.val() + p.alpha.val() * squared + p.beta.val() * variance;
        }
        Tensor::cat(terms, 0).mean() * 0.5
    })
}

#[derive(Module, Debug)]
struct Kalman {
    a: Param<Tensor<2>>,
    c: Param<Tensor<2>>,
    log_q: Param<Tensor<2>>,
    log_r: Param<Tensor<2>>,
}

pub fn kalman(mut load: Loader) -> Box<dyn Workload> {
    let [a, c, log_q, log_r] = ["a", "c", "log_q", "log_r"].map(|name| load.param(name));
    let [ys, eye, mean0] = ["y", "eye", "mean0"].map(|name| load.input::<2>(name));
    load.differentiate(Kalman { a, c, log_q, log_r }, move |p| {
        let (a, c) = (|| p.a.val(), || p.c.val());
        let (q, r) = (p.log_q.val().exp() * eye.clone(), p.log_r.val().exp());
        let (mut mean, mut cov, mut terms) = (mean0.clone(), eye.clone(), Vec::new());
        for y in ys.clone().iter_dim(0) {
            mean = a().matmul(mean);
            cov = a().matmul(cov).matmul(a().t()) + q.clone();
            let error = y - c().matmul(mean.clone());
            let spread = c().matmul(cov.clone()).matmul(c().t()) + r.clone();
            let gain = cov.clone().matmul(c().t()) / spread.clone();
            mean = mean + gain.clone() * error.clone();
            cov = cov.clone() - gain.matmul(c()).matmul(cov);
            terms.push(spread.clone().log() + error.square() / spread);
        }
        Tensor::cat(terms, 0).mean() * 0.5
    })
}
