//! What loops cost: beside hand-written Rust, as they grow longer, and as their tables grow larger.

mod long;
mod rows;
mod threshold;

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use argh::FromArgs;

/// Times loops, and prints one JSON line for each measurement.
#[derive(FromArgs)]
struct Options {
    /// how long to time each measurement (default: 0.5)
    #[argh(option, default = "0.5")]
    seconds: f64,
    /// measure only the scan of this many steps, in this process
    #[argh(option)]
    scan: Option<usize>,
    /// make that scan checkpointed
    #[argh(switch)]
    checkpoint: bool,
    /// ignored: `cargo bench` passes it
    #[argh(switch, long = "bench", hidden_help)]
    _bench: bool,
}

fn main() -> Result<()> {
    let options: Options = argh::from_env();
    let budget = Duration::try_from_secs_f64(options.seconds).context("bad --seconds")?;
    if let Some(steps) = options.scan {
        long::measure(steps, options.checkpoint, budget);
        return Ok(());
    }
    threshold::compare(budget)?;
    rows::compare(budget);
    long::compare(budget)
}

/// The median seconds of at least three calls, after one that compiles.
fn seconds<T>(budget: Duration, mut call: impl FnMut() -> T) -> f64 {
    black_box(call());
    let (mut times, begun) = (Vec::new(), Instant::now());
    while times.len() < 3 || begun.elapsed() < budget {
        let start = Instant::now();
        black_box(call());
        times.push(start.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

/// `x` to two decimal places, for printing.
fn rounded(x: f64) -> f64 {
    (100.0 * x).round() / 100.0
}
