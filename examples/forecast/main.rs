//! Trains an LSTM on the yearly sunspot numbers up to 1920, then forecasts each later year from
//! the years before it.
//!
//!     cargo run --release --example forecast

#[path = "../plot/mod.rs"]
mod plot;

use std::error::Error;

use indicatif::{ProgressFinish, ProgressIterator};
use tracewright::prelude::*;

const FIRST_YEAR: usize = 1700;
const FIRST_TEST_YEAR: usize = 1921;

// These two, the square-root scale and predicting the change were chosen within the training
// years, by the error on 1821–1870 and on 1871–1920 after training on the years before each.
const HIDDEN: usize = 16;
const STEPS: usize = 50;

#[derive(Tree, Clone)]
struct Forecaster {
    cell: LstmCell,
    change: Linear,
}

/// For each year of `series`, shaped `[years, batch, 1]`, a forecast of the next.
#[model]
fn forecast(net: &Forecaster, series: &Tensor) -> Tensor {
    let mut state = net.cell.zero_state(&series.at(0));
    let mut forecasts = Stack::new();
    for x in scan(series) {
        state = net.cell.forward(&x, &state);
        forecasts.push(&(x + net.change.forward(&state.0)));
    }
    forecasts.finish()
}

/// The forward pass, the backward pass and the update, compiled into one plan.
#[model]
fn train_step(net: &mut Forecaster, adam: &mut Adam, series: &Tensor) -> Tensor {
    adam.minimize(net, |net| mse_loss(&forecast(net, &series.at(..-1)), &series.at(1..)))
}

fn main() -> Result<(), Box<dyn Error>> {
    let sunspots = load_sunspots()?;
    let split = FIRST_TEST_YEAR - FIRST_YEAR;

    // Square roots even out the peaks. Only the training years set the scale.
    let roots = sunspots.sqrt();
    let (mean, std) = (roots.at(..split).mean(), roots.at(..split).std());
    let series = (roots - &mean) / &std;
    let training = series.at(..split);

    seed(0);
    let mut net = Forecaster { cell: LstmCell::new(HIDDEN), change: Linear::new(1) };
    let mut adam = Adam::new(1e-2);
    let mut losses: Vec<f64> = Vec::new();
    for _ in (0..STEPS).progress().with_finish(ProgressFinish::AndLeave) {
        losses.push(train_step(&mut net, &mut adam, &training).item());
    }
    println!("training loss {:.3} -> {:.3} in {STEPS} steps", losses[0], losses[STEPS - 1]);

    // Each test year is forecast at the year before it.
    let year_before = split - 1..sunspots.dim(0) - 1;
    let forecasts = (forecast(&net, &series).at(year_before.clone()) * std + mean).relu().powi(2);
    let years = Tensor::arange(sunspots.dim(0)) + FIRST_YEAR;
    let ahead = ("forecast one year ahead", &years.at(split..), &forecasts);
    plot::save(
        "forecast.svg",
        "Yearly sunspot numbers",
        &[("observed", &years, &sunspots), ahead],
    )?;

    // Persistence forecasts that each year repeats the last.
    let rmse = |guesses: &Tensor| mse_loss(guesses, &sunspots.at(split..)).sqrt().item::<f64>();
    let persistence = rmse(&sunspots.at(year_before));
    println!("test RMSE {:.1} (persistence {persistence:.1})", rmse(&forecasts));
    Ok(())
}

/// The sunspot numbers, as a batch of one series.
fn load_sunspots() -> Result<Tensor, Box<dyn Error>> {
    let rows = include_str!("sunspots.csv").lines().filter(|line| !line.starts_with('#'));
    let counts = rows.filter_map(|row| row.split_once(',')).map(|(_year, count)| count.parse());
    let counts: Vec<f32> = counts.collect::<Result<_, _>>()?;
    let years = counts.len();
    Ok(Tensor::from_vec(counts, [years, 1, 1]))
}
