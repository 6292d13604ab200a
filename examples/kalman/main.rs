//! Fits a local-level model to the Nile's yearly flow, by maximising a Kalman filter's likelihood.
//!
//!     cargo run --release --example kalman

#[path = "../plot/mod.rs"]
mod plot;

use std::error::Error;

use tracewright::prelude::*;

const FIRST_YEAR: usize = 1871;
/// The known maximum-likelihood variances of the noise and of the drift.
const KNOWN: [f64; 2] = [15_099.0, 1_469.0];

/// The flow is a level plus noise, and the level drifts at random. These are their variances.
#[derive(Tree, Clone)]
struct LocalLevel {
    ln_noise: Tensor,
    ln_drift: Tensor,
}

/// The negative log-likelihood, less its constant, and the level in each year after the first.
#[model]
fn filter(p: &LocalLevel, flows: &Tensor) -> (Tensor, Tensor) {
    let (noise, drift) = (p.ln_noise.exp(), p.ln_drift.exp());
    // A diffuse start: all that is known of the level comes from the first observation.
    let (mut level, mut variance) = (flows.at(0), noise.clone());
    let (mut nll, mut levels) = (Tensor::from(0.0), Stack::new());
    for flow in scan(flows.at(1..)) {
        variance += drift;
        let (error, spread) = (flow - level, variance + noise);
        nll += 0.5 * (spread.ln() + error * error / spread);
        let gain = variance / spread;
        level += gain * error;
        variance *= 1.0 - gain;
        levels.push(&level);
    }
    (nll, levels.finish())
}

#[model]
fn fit_step(p: &mut LocalLevel, adam: &mut Adam, flows: &Tensor) -> Tensor {
    adam.minimize(p, |p| filter(p, flows).0)
}

fn main() -> Result<(), Box<dyn Error>> {
    let flows = load_flows()?;
    let start = (flows.var() / 2.0).ln();
    let mut p = LocalLevel { ln_noise: start.clone(), ln_drift: start };
    let mut adam = Adam::new(0.1);
    for _ in 0..500 {
        fit_step(&mut p, &mut adam, &flows);
    }

    let years = Tensor::arange(flows.dim(0)) + FIRST_YEAR;
    let levels = filter(&p, &flows).1;
    let lines = [("observed", &years, &flows), ("filtered level", &years.at(1..), &levels)];
    plot::save("kalman.svg", "The Nile's flow at Aswan, in 10⁸ m³ a year", &lines)?;

    let variances = p.flatten().exp();
    println!("variances of the noise and the drift: {variances:.1} (known: {KNOWN:?})");
    let miss: f64 = (variances - Tensor::from(KNOWN)).abs().max().item();
    if miss < 1.0 { Ok(()) } else { Err("the fit missed the known variances".into()) }
}

fn load_flows() -> Result<Tensor, Box<dyn Error>> {
    let rows = include_str!("nile.csv").lines().filter(|line| !line.starts_with('#'));
    let flows = rows.filter_map(|row| row.split_once(',')).map(|(_year, flow)| flow.parse());
    Ok(Tensor::from(flows.collect::<Result<Vec<f64>, _>>()?))
}
