//! Samples the eight schools model with the `nuts-rs` crate, one chain on each of four threads.
//!
//!     cargo run --release --example nuts
//!
//! The data are the estimated effects of coaching on test scores, from D. B. Rubin (1981),
//! "Estimation in Parallel Randomized Experiments".

use std::collections::HashMap;
use std::{fmt, thread};

use anyhow::{Result, ensure};
use nuts_rs::rand::rngs::ChaCha8Rng;
use nuts_rs::rand::{Rng, SeedableRng};
use nuts_rs::{CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError};
use tracewright::prelude::*;

const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];
/// The posterior means of μ, τ and the first school's effect. Given τ the model is Gaussian, so
/// these come from an integral over τ alone.
const KNOWN: [f64; 3] = [4.397, 3.598, 6.212];
/// Several standard errors of the least certain of those means.
const TOLERANCE: f64 = 0.2;
const CHAINS: u64 = 4;
const WARM_UP: u64 = 400;
const DRAWS: u64 = 5_000;

/// School `j` has the effect `μ + τ z[j]`.
#[derive(Tree, Clone)]
struct Schools {
    mu: Tensor,
    ln_tau: Tensor,
    z: Tensor,
}

/// With the priors μ ~ Normal(0, 5), τ ~ HalfCauchy(5) and z ~ Normal(0, 1).
#[model]
fn ln_posterior(p: &Schools, effects: &Tensor, errors: &Tensor) -> Tensor {
    let ln_normal = |x: Tensor| -0.5 * x.square().sum();
    let tau = p.ln_tau.exp();
    // Adding ln τ makes the density one of ln τ, which is what the sampler moves.
    let ln_prior = ln_normal(p.mu / 5.0) - (tau / 5.0).square().ln_1p() + p.ln_tau;
    ln_prior + ln_normal(p.z.clone()) + ln_normal((effects - p.mu - tau * p.z) / errors)
}

fn main() -> Result<()> {
    let (effects, errors) = (Tensor::from(EFFECTS), Tensor::from(ERRORS));
    let like = Schools { mu: 0.0.into(), ln_tau: 0.0.into(), z: effects.zeros_like() };
    let objective = Objective::new(&like, |p| ln_posterior(p, &effects, &errors));

    let chains = thread::scope(|scope| {
        let start = |chain| {
            let density = Density(objective.clone());
            scope.spawn(move || sample(density, chain))
        };
        let threads: Vec<_> = (0..CHAINS).map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Result<Vec<_>>>()
    })?;

    let summary = |draw: &Tensor| {
        let Schools { mu, ln_tau, z } = like.unflatten(draw);
        Tensor::stack([&mu, &ln_tau.exp(), &(&mu + ln_tau.exp() * z.at(0))], 0)
    };
    let means = vmap(summary, &Tensor::concat(chains, 0)).mean_axis(0);
    println!("posterior means of μ, τ and the first effect: {means:.2} (known: {KNOWN:.2?})");
    let miss: f64 = (means - Tensor::from(KNOWN)).abs().max().item();
    ensure!(miss < TOLERANCE, "the sampler missed the known means");
    Ok(())
}

/// One chain's draws after its warm-up, one in each row.
fn sample(density: Density, chain: u64) -> Result<Tensor> {
    let settings = DiagNutsSettings { num_tune: WARM_UP, ..Default::default() };
    let (start, mut rng) = (vec![0.5; density.dim()], ChaCha8Rng::seed_from_u64(chain));
    let (math, total) = (CpuMath::new(density), WARM_UP + DRAWS);
    let mut values = Vec::new();
    for draw in nuts_rs::sample_sequentially(math, settings, &start, total, chain, &mut rng)? {
        values.extend(draw?.0);
    }
    Ok(Tensor::from_vec(values, [total as usize, start.len()]).at(WARM_UP as usize..))
}

/// The objective, as `nuts-rs` wants it.
struct Density(Objective<Schools>);

impl CpuLogpFunc for Density {
    type LogpError = Fault;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.0.dim()
    }

    fn logp(&mut self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        self.0.eval(point, gradient).map_err(Fault)
    }

    fn expand_vector<R>(&mut self, _: &mut R, point: &[f64]) -> Result<Vec<f64>, CpuMathError>
    where
        R: Rng + ?Sized,
    {
        Ok(point.into())
    }
}

impl HasDims for Density {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        [("unconstrained_parameter".into(), self.dim() as u64)].into()
    }
}

#[derive(Debug)]
struct Fault(tracewright::Error);

impl LogpError for Fault {
    fn is_recoverable(&self) -> bool {
        false
    }
}

impl std::error::Error for Fault {}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
