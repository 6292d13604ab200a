//! What a model costs beyond its arithmetic: a warm call or `Objective::eval`, and compiling loops of any length.

use std::hint::black_box;
use std::time::{Duration, Instant};

use serde_json::json;
use tracewright::prelude::*;

#[model]
fn tiny(w: &Tensor, x: &Tensor) -> Tensor {
    (w * x).tanh().sum()
}

#[model]
fn recurrence(w: &Tensor, xs: &Tensor) -> Tensor {
    let mut h = Tensor::zeros([w.dim(0)]);
    for x in scan(xs) {
        h = (w.matmul(&h) + x).tanh();
    }
    h.sum()
}

fn main() {
    let (w, x) = (Tensor::randn([4]), Tensor::randn([4]));
    let value = warm_microseconds(|| tiny(&w, &x).item::<f64>());
    let gradient = warm_microseconds(|| tiny::value_and_grad(&w, &x));
    println!("{}", json!({ "model": "tiny", "call_us": value, "value_and_grad_us": gradient }));

    let objective = Objective::new(&w, |w| tiny(w, &x));
    let point = w.to_vec();
    let eval = warm_microseconds(|| objective.eval(&point, &mut [0.0; 4]).unwrap());
    println!("{}", json!({ "model": "tiny", "objective_eval_us": eval }));

    let w = Tensor::randn([8, 8]) * 0.1;
    // Keeps the process's one-off costs out of the first row.
    recurrence::value_and_grad(&w, &Tensor::randn([5, 8]));
    for steps in [10, 1_000, 100_000] {
        let xs = Tensor::randn([steps, 8]);
        let call = || recurrence::value_and_grad(&w, &xs);
        let graph = || recurrence::graph(&w, &xs).gradient().optimised();
        // Compiling is the first call less a warm one. A long loop's run hides that difference,
        // so `graph_ms` also times tracing, differentiating and optimising with no run.
        let line = json!({
            "model": "recurrence",
            "steps": steps,
            "first_call_ms": median(1, call).as_micros() as f64 / 1e3,
            "warm_call_ms": median(9, call).as_micros() as f64 / 1e3,
            "graph_ms": median(9, graph).as_micros() as f64 / 1e3,
            "graph_nodes": graph().size(),
        });
        println!("{line}");
    }
}

/// Times calls in batches, because one is too short for the clock.
fn warm_microseconds<T>(call: impl Fn() -> T) -> f64 {
    const BATCH: u32 = 1_000;
    let batch = || (0..BATCH).for_each(|_| drop(black_box(call())));
    (median(201, batch) / BATCH).as_nanos() as f64 / 1e3
}

fn median<T>(samples: usize, call: impl Fn() -> T) -> Duration {
    let time = |_| {
        let start = Instant::now();
        black_box(call());
        start.elapsed()
    };
    let mut times: Vec<_> = (0..samples).map(time).collect();
    times.sort();
    times[samples / 2]
}
