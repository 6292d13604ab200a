//! The time and memory of a long scan's gradient, with and without `checkpoint`.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tracewright::prelude::*;

use crate::{rounded, seconds};

const WIDTH: usize = 8;

#[model]
fn recurrence(w: &Tensor, xs: &Tensor, checkpointed: bool) -> Tensor {
    let step = |h: Tensor, x: Tensor| ((w.matmul(&h) + x).tanh(), ());
    let steps = if checkpointed { scan(xs).checkpoint() } else { scan(xs) };
    fold(Tensor::zeros([WIDTH]), steps, step).0.sum()
}

/// Measures each scan in a fresh process, because a thread keeps its memory between calls.
pub fn compare(budget: Duration) -> Result<()> {
    for flags in [&[][..], &["--checkpoint"]] {
        for steps in ["10000", "100000", "1000000"] {
            let status = Command::new(std::env::current_exe()?)
                .args(["--scan", steps, "--seconds", &budget.as_secs_f64().to_string()])
                .args(flags)
                .status()?;
            ensure!(status.success(), "the scan of {steps} steps failed");
        }
    }
    Ok(())
}

pub fn measure(steps: usize, checkpointed: bool, budget: Duration) {
    // The identity and small inputs keep the gradient from vanishing into subnormal
    // numbers, which are slow.
    let w = Tensor::eye(WIDTH);
    let inputs = |steps| {
        let xs: Vec<f32> = (0..steps).map(|t| 1e-6 * (t as f32).sin()).collect();
        Tensor::from_vec(xs, [steps])
    };
    // Keeps the process's one-off costs out of the peak.
    recurrence::grad(&w, &inputs(100), checkpointed);
    let (xs, before) = (inputs(steps), peak_kib());
    let time = seconds(budget, || recurrence::grad(&w, &xs, checkpointed));
    let line = json!({
        "loop": "scan_gradient",
        "steps": steps,
        "checkpoint": checkpointed,
        "ns_per_step": rounded(1e9 * time / steps as f64),
        "peak_kib": peak_kib().zip(before).map(|(after, before)| after.saturating_sub(before)),
    });
    println!("{line}");
}

/// The most memory that this process has had resident. Only Linux says.
fn peak_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    line.split_whitespace().next()?.parse().ok()
}
