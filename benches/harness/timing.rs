//! The timing method of `run.py`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Times the first call, skips two, then takes the median of at least five more. If it is `paced`,
/// it says when it is ready for those, and waits for a line.
pub fn measure(mut step: impl FnMut() -> f64, budget: Duration, paced: bool) -> Value {
    let mut timed = || {
        let start = Instant::now();
        black_box(step());
        start.elapsed()
    };
    let first = timed();
    timed();
    timed();
    if paced {
        println!("ready");
        std::io::stdin().lines().next();
    }
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < 5 || start.elapsed() < budget {
        times.push(timed());
    }
    times.sort();
    let median = (times[(times.len() - 1) / 2] + times[times.len() / 2]) / 2;
    json!({
        "first_call_ms": first.as_micros() as f64 / 1e3,
        "step_us": median.as_nanos() as f64 / 1e3,
    })
}
