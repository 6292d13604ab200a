//! Solves the heat equation with a physics-informed network, which sees the equation and no data.
//!
//!     cargo run --release --example pinn
//!
//! On `0 ≤ x ≤ 1`, `u_t = k u_xx`. The ends stay at zero, and the start is a sum of two sines, each
//! of which is known to decay at its own rate.

mod plot;

use std::error::Error;
use std::f64::consts::PI;

use indicatif::{ProgressFinish, ProgressIterator};
use tracewright::prelude::*;

const DIFFUSIVITY: f64 = 0.05;
const HIDDEN: usize = 24;
const POINTS: usize = 128;
const STEPS: usize = 3_000;
const TOLERANCE: f64 = 0.005;

#[model]
fn exact(t: &Tensor, x: &Tensor) -> Tensor {
    let mode = |n: f64| (-DIFFUSIVITY * (n * PI).powi(2) * t).exp() * (n * PI * x).sin();
    mode(1.0) + 0.5 * mode(2.0)
}

/// The temperature at one time and place. It is right at the start and the ends by construction.
#[model]
fn u(net: &[Linear; 3], t: &Tensor, x: &Tensor) -> Tensor {
    let [first, second, last] = net;
    let point = 4.0 * Tensor::stack([t, x], 0) - 2.0;
    let change = last.forward(&second.forward(&first.forward(&point).tanh()).tanh()).at(0);
    exact(&Tensor::from(0.0), x) + 4.0 * t * x * (1.0 - x) * change
}

/// How far the network is from satisfying the equation at one point.
#[model]
fn residual(net: &[Linear; 3], t: &Tensor, x: &Tensor) -> Tensor {
    let u_t = grad(|t| u(net, t, x), t);
    let u_xx = hessian(|x| u(net, t, x), x);
    u_t - DIFFUSIVITY * u_xx
}

/// One update, on points that are drawn afresh at every call.
#[model]
fn train_step(net: &mut [Linear; 3], adam: &mut Adam) -> Tensor {
    let (ts, xs) = (Tensor::rand([POINTS]), Tensor::rand([POINTS]));
    adam.minimize(net, |net| vmap(|t, x| residual(net, t, x), (&ts, &xs)).square().mean())
}

fn main() -> Result<(), Box<dyn Error>> {
    seed(0);
    let mut net = [HIDDEN, HIDDEN, 1].map(Linear::new);
    let mut adam = Adam::new(0.0);
    for step in (0..STEPS).progress().with_finish(ProgressFinish::AndLeave) {
        adam.set_learning_rate(1e-2 * (1.0 - step as f64 / STEPS as f64));
        train_step(&mut net, &mut adam);
    }

    let (ts, xs) = (Tensor::linspace(0.0, 1.0, 21), Tensor::linspace(0.0, 1.0, 101));
    let learned = vmap(|t| vmap(|x| u(&net, t, x), &xs), &ts);
    let known = vmap(|t| exact(t, &xs), &ts);
    let lines = [
        ("t = 0", &xs, &known.at(0)),
        ("t = 1, exact", &xs, &known.at(-1)),
        ("t = 1, network", &xs, &learned.at(-1)),
    ];
    plot::save("pinn.svg", "Temperature along the rod", &lines)?;

    let error: f64 = (learned - known).abs().max().item();
    println!("largest error {error:.4}");
    if error < TOLERANCE { Ok(()) } else { Err("the network missed the exact solution".into()) }
}
