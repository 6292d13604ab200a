//! A Kalman filter's negative log-likelihood, for one observed series, in f64.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::weights::{export, tensor};

#[derive(Tree, Clone)]
struct Kalman {
    a: Tensor,
    c: Tensor,
    log_q: Tensor,
    log_r: Tensor,
}

#[model]
fn nll(p: &Kalman, ys: &Tensor, mean0: &Tensor, eye: &Tensor) -> Tensor {
    let (a, c) = (&p.a, &p.c);
    let (mut mean, mut cov) = (mean0.clone(), eye.clone());
    let mut terms = Stack::new();
    for y in scan(ys) {
        mean = a.matmul(&mean);
        cov = a.matmul(&cov).matmul(a.t()) + p.log_q.exp() * eye;
        let error = y - c.matmul(&mean);
        let spread = c.matmul(&cov).matmul(c.t()) + p.log_r.exp();
        let gain = cov.matmul(c.t()) / spread;
        mean += gain * error;
        cov -= gain.matmul(c).matmul(&cov);
        terms.push(&(spread.ln() + error * error / spread));
    }
    0.5 * terms.finish().mean()
}

pub struct Likelihood {
    p: Kalman,
    ys: Tensor,
    mean0: Tensor,
    eye: Tensor,
}

impl Likelihood {
    pub fn new(data: &Data) -> Self {
        let [a, c, log_q, log_r] =
            ["a", "c", "log_q", "log_r"].map(|name| tensor(&data.params[name]));
        let [ys, mean0, eye] = ["y", "mean0", "eye"].map(|name| tensor(&data.inputs[name]));
        Self { p: Kalman { a, c, log_q, log_r }, ys, mean0, eye }
    }
}

impl Workload for Likelihood {
    fn step(&mut self) -> f64 {
        nll::value_and_grad(&self.p, &self.ys, &self.mean0, &self.eye).0.item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, g) = nll::value_and_grad(&self.p, &self.ys, &self.mean0, &self.eye);
        let grads = [("a", &g.a), ("c", &g.c), ("log_q", &g.log_q), ("log_r", &g.log_r)];
        (value.item(), export(grads))
    }
}
