//! A trajectory fitted through a fixed-step RK4 solver.

use tracewright::prelude::*;

use crate::harness::{Arrays, Data, Workload};
use crate::mlp::Perceptron;
use crate::weights::tensor;

#[derive(Tree, Clone)]
struct Trajectory {
    y0: Tensor,
    dt: Tensor,
    path: Tensor,
}

#[model]
fn loss(net: &Perceptron, target: &Trajectory) -> Tensor {
    let field = |y: &Tensor| net.forward(y, Tensor::tanh);
    let mut y = target.y0.clone();
    let mut path = Stack::new();
    for dt in scan(&target.dt) {
        let k1 = field(&y);
        let k2 = field(&(y + 0.5 * dt * k1));
        let k3 = field(&(y + 0.5 * dt * k2));
        let k4 = field(&(y + dt * k3));
        y += dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4);
        path.push(&y);
    }
    mse_loss(&path.finish(), &target.path)
}

#[model]
fn train_step(net: &mut Perceptron, adam: &mut Adam, target: &Trajectory) -> Tensor {
    adam.minimize(net, |net| loss(net, target))
}

pub struct Training {
    net: Perceptron,
    adam: Adam,
    target: Trajectory,
}

impl Training {
    pub fn new(data: &Data) -> Self {
        let [y0, dt, path] = ["y0", "dt", "path"].map(|name| tensor(&data.inputs[name]));
        let target = Trajectory { y0, dt, path };
        Self { net: Perceptron::new(data), adam: Adam::new(1e-3), target }
    }
}

impl Workload for Training {
    fn step(&mut self) -> f64 {
        train_step(&mut self.net, &mut self.adam, &self.target).item()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let (value, grads) = loss::value_and_grad(&self.net, &self.target);
        (value.item(), grads.export())
    }
}
