//! Recovers the rates of a predator-prey system from observations, by differentiating through a
//! solver that chooses its own steps.
//!
//!     cargo run --release --example adaptive_ode

mod plot;

use std::error::Error;

use tracewright::prelude::*;

/// The prey's growth, predation, the predators' death, and their growth from predation.
const TRUE_RATES: [f64; 4] = [1.5, 1.0, 3.0, 1.0];
const GUESS: [f64; 4] = [1.2, 0.8, 2.5, 0.8];
const START: [f64; 2] = [1.0, 1.0];
const OBSERVATIONS: usize = 20;
const INTERVAL: f64 = 0.25;
const TOLERANCE: f64 = 1e-6;
const PLOT: &str = "adaptive_ode.svg";

/// The Lotka-Volterra equations.
#[model]
fn slope(rates: &Tensor, y: &Tensor) -> Tensor {
    let (prey, predators) = (y.at(0), y.at(1));
    let growth = [rates.at(0) - rates.at(1) * predators, rates.at(3) * prey - rates.at(2)];
    y * Tensor::stack(&growth, 0)
}

/// The populations at `times`, by the Bogacki-Shampine method, and the steps that it tried.
#[model]
fn solve(rates: &Tensor, times: &Tensor) -> (Tensor, Tensor) {
    let (mut t, mut y, mut step) = (Tensor::from(0.0), Tensor::from(START), Tensor::from(0.1));
    let (mut path, mut tries) = (Stack::new(), Tensor::from(0));
    for end in scan(times) {
        while t < end {
            let h = step.minimum(end - t);
            let k1 = slope(rates, &y);
            let k2 = slope(rates, &(y + 0.5 * h * k1));
            let k3 = slope(rates, &(y + 0.75 * h * k2));
            let next = y + h * (2.0 * k1 + 3.0 * k2 + 4.0 * k3) / 9.0;
            let k4 = slope(rates, &next);
            let error = (h * (6.0 * k2 + 8.0 * k3 - 5.0 * k1 - 9.0 * k4) / 72.0).abs().max();
            if error <= TOLERANCE {
                t += h;
                y = next;
            }
            // The gradient is that of the solution, not of the choice of steps.
            step = (h * (0.9 * (TOLERANCE / error).powf(1.0 / 3.0)).clamp(0.2, 5.0)).detach();
            tries += 1;
        }
        path.push(&y);
    }
    (path.finish(), tries)
}

/// Works on the logarithms of the rates, which keeps them positive.
#[model]
fn fit_step(logs: &mut Tensor, adam: &mut Adam, times: &Tensor, observed: &Tensor) -> Tensor {
    adam.minimize(logs, |logs| mse_loss(&solve(&logs.exp(), times).0.ln(), &observed.ln()))
}

fn main() -> Result<(), Box<dyn Error>> {
    let end = INTERVAL * OBSERVATIONS as f64;
    let times = Tensor::linspace(INTERVAL, end, OBSERVATIONS).cast(DType::F64);
    let observed = observe();

    let (mut logs, mut adam) = (Tensor::from(GUESS).ln(), Adam::new(0.02));
    for _ in 0..600 {
        fit_step(&mut logs, &mut adam, &times, &observed);
    }
    let rates = logs.exp();
    for (label, rates) in [("guess", &Tensor::from(GUESS)), ("fit", &rates)] {
        println!("{label:>5} {rates:.4} in {} solver steps", solve(rates, &times).1);
    }
    println!(" true {:.4}", Tensor::from(TRUE_RATES));

    let dense = Tensor::linspace(0.0, end, 200).cast(DType::F64);
    let curves = [&Tensor::from(GUESS), &rates].map(|rates| solve(rates, &dense).0);
    plot::save(PLOT, (&times, &observed), &dense, &curves)?;
    println!("wrote {PLOT}");

    let worst: f64 = (rates - Tensor::from(TRUE_RATES)).abs().max().item();
    if worst < 1e-3 { Ok(()) } else { Err(format!("a rate is off by {worst}").into()) }
}

/// The true populations, from many small midpoint steps in plain Rust.
fn observe() -> Tensor {
    const STEPS: usize = 2000;
    let ([a, b, c, d], h) = (TRUE_RATES, INTERVAL / STEPS as f64);
    let advance = |y: [f64; 2], [prey, predators]: [f64; 2], h: f64| {
        [y[0] + h * prey * (a - b * predators), y[1] + h * predators * (d * prey - c)]
    };
    let (mut y, mut observed) = (START, Vec::new());
    for _ in 0..OBSERVATIONS {
        for _ in 0..STEPS {
            y = advance(y, advance(y, y, h / 2.0), h);
        }
        observed.extend(y);
    }
    Tensor::from_vec(observed, [OBSERVATIONS, 2])
}
