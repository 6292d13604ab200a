//! A scalar recurrence with a branch in it, beside the same gradient written by hand.
//!
//! The model is a threshold GARCH, in which falls raise the variance more than rises do.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tracewright::prelude::*;

use crate::{rounded, seconds};

const STEPS: usize = 10_000;

#[model]
fn nll(p: &[Tensor; 5], returns: &Tensor) -> Tensor {
    let [mu, omega, rise, fall, beta] = p;
    let (mut variance, mut total) = (Tensor::from(1.0), Tensor::from(0.0));
    for r in scan(returns) {
        let error = r - mu;
        let square = error * error;
        total += variance.ln() + square / variance;
        let shock = if error < 0.0 { fall * square } else { rise * square };
        variance = omega + shock + beta * variance;
    }
    0.5 * total
}

/// The value and gradient of [`nll`], in reverse mode. `variances` is reused between calls.
fn by_hand(p: [f64; 5], returns: &[f64], variances: &mut [f64]) -> (f64, [f64; 5]) {
    let [mu, omega, rise, fall, beta] = p;
    let (mut variance, mut total) = (1.0_f64, 0.0);
    for (r, saved) in returns.iter().zip(&mut *variances) {
        let error = r - mu;
        let square = error * error;
        *saved = variance;
        total += variance.ln() + square / variance;
        variance = omega + (if error < 0.0 { fall } else { rise }) * square + beta * variance;
    }

    let [mut d_mu, mut d_omega, mut d_rise, mut d_fall, mut d_beta] = [0.0; 5];
    // The derivative of the total with respect to the variance that a step passes on.
    let mut d_next = 0.0;
    for (r, &variance) in returns.iter().zip(&*variances).rev() {
        let error = r - mu;
        let (square, inverse) = (error * error, variance.recip());
        let falling = f64::from(error < 0.0);
        // The sign is as good as random, so a jump on it would often be mispredicted.
        d_fall += falling * d_next * square;
        d_rise += (1.0 - falling) * d_next * square;
        d_mu -= 2.0 * error * (inverse + d_next * (rise + falling * (fall - rise)));
        d_omega += d_next;
        d_beta += d_next * variance;
        d_next = inverse * (1.0 - square * inverse) + beta * d_next;
    }
    (0.5 * total, [d_mu, d_omega, d_rise, d_fall, d_beta].map(|d| 0.5 * d))
}

pub fn compare(budget: Duration) -> Result<()> {
    seed(0);
    let returns = Tensor::randn([STEPS]).cast(DType::F64);
    let start = [0.01, 0.1, 0.05, 0.15, 0.8];
    let p = start.map(|x| Tensor::from(x).cast(DType::F64));
    let (host_returns, mut variances) = (returns.to_vec(), vec![0.0; STEPS]);

    let got: Vec<f64> = nll::value_and_grad(&p, &returns).flatten().to_vec();
    let (value, gradient) = by_hand(start, &host_returns, &mut variances);
    let wanted = [&[value], &gradient[..]].concat();
    let agree = got.iter().zip(&wanted).all(|(a, b)| (a - b).abs() <= 1e-9 * b.abs());
    ensure!(agree, "the model gives {got:?}, and the hand-written code {wanted:?}");

    let model = seconds(budget, || nll::value_and_grad(&p, &returns));
    let hand = seconds(budget, || by_hand(black_box(start), &host_returns, &mut variances));
    let line = json!({
        "loop": "threshold_garch",
        "steps": STEPS,
        "model_us": rounded(1e6 * model),
        "by_hand_us": rounded(1e6 * hand),
        "ratio": rounded(model / hand),
    });
    println!("{line}");
    Ok(())
}
