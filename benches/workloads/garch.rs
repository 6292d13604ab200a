//! The GARCH(1,1) negative log-likelihood: a scalar recurrence in f64.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::weights::{export, tensor};

#[derive(Tree, Clone)]
struct Garch {
    mu: Tensor,
    omega: Tensor,
    alpha: Tensor,
    beta: Tensor,
}

#[model]
fn nll(p: &Garch, returns: &Tensor, variance0: &Tensor) -> Tensor {
    let mut variance = variance0.clone();
    let mut terms = Stack::new();
    for r in scan(returns) {
        let error = r - p.mu;
        terms.push(&(variance.ln() + error * error / variance));
        variance = p.omega + p.alpha * error * error + p.beta * variance;
    }
    0.5 * terms.finish().mean()
}

pub struct Likelihood {
    p: Garch,
    returns: Tensor,
    variance0: Tensor,
}

impl Likelihood {
    pub fn new(data: &Data) -> Self {
        let [mu, omega, alpha, beta] =
            ["mu", "omega", "alpha", "beta"].map(|name| tensor(&data.params[name]));
        let [returns, variance0] = ["r", "variance0"].map(|name| tensor(&data.inputs[name]));
        Self { p: Garch { mu, omega, alpha, beta }, returns, variance0 }
    }
}

impl Workload for Likelihood {
    fn step(&mut self) -> f64 {
        nll::value_and_grad(&self.p, &self.returns, &self.variance0).0.item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, g) = nll::value_and_grad(&self.p, &self.returns, &self.variance0);
        let grads = [("mu", &g.mu), ("omega", &g.omega), ("alpha", &g.alpha), ("beta", &g.beta)];
        (value.item(), export(grads))
    }
}
