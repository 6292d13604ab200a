//! Predicts clicks from categorical fields, through an embedding table of a million rows.
//!
//!     cargo run --release --example click_through
//!
//! The table's gradient is row-sparse, so a step costs the rows that its batch touches. The clicks
//! are drawn from known probabilities, whose loss is the best that any model can reach.

use anyhow::{Result, ensure};
use indicatif::{ProgressFinish, ProgressIterator};
use tracewright::prelude::*;

const FIELDS: usize = 8;
const VALUES: usize = 200;
const ROWS: usize = 1_000_003;
const WIDTH: usize = 4;
const BATCH: usize = 512;
const STEPS: usize = 1_000;

#[derive(Tree, Clone)]
struct Net {
    table: Embedding,
    hidden: Linear,
    out: Linear,
}

#[derive(Tree, Clone)]
struct Impressions {
    /// For each impression and field, a row of the table.
    ids: Tensor,
    clicks: Tensor,
    true_logits: Tensor,
}

#[model]
fn loss(net: &Net, ids: &Tensor, clicks: &Tensor) -> Tensor {
    let x = net.table.forward(ids).flatten(1, 2);
    binary_cross_entropy_with_logits(
        &net.out.forward(&net.hidden.forward(&x).relu()).squeeze(1),
        clicks,
    )
}

#[model]
fn train_step(net: &mut Net, adagrad: &mut Adagrad, ids: &Tensor, clicks: &Tensor) -> Tensor {
    adagrad.minimize(net, |net| loss(net, ids, clicks))
}

/// Fresh data. Each value of each field adds its entry of `effects` to the log odds of a click.
#[model]
fn impressions(effects: &Tensor, count: usize) -> Impressions {
    let values = (Tensor::rand([count, FIELDS]) * VALUES as f64).cast(DType::I64);
    let features = values + Tensor::arange(FIELDS) * VALUES;
    let true_logits = effects.at(&features).sum_axis(1) - 1.0;
    let clicks = (Tensor::rand([count]) < true_logits.sigmoid()).cast(DType::F32);
    // Real ids are hashed into the table, since their number is not known in advance.
    Impressions { ids: features * 2_654_435_761_i64 % ROWS, clicks, true_logits }
}

fn main() -> Result<()> {
    seed(0);
    let effects = 0.6 * Tensor::randn([FIELDS * VALUES]);

    let weight = Param::with_init(Init::Normal { std: 0.01 });
    let table = Embedding { weight, ..Embedding::new(ROWS, WIDTH) };
    let mut net = Net { table, hidden: Linear::new(32), out: Linear::new(1) };
    let mut adagrad = Adagrad::new(0.05);
    for _ in (0..STEPS).progress().with_finish(ProgressFinish::AndLeave) {
        let batch = impressions(&effects, BATCH);
        train_step(&mut net, &mut adagrad, &batch.ids, &batch.clicks);
    }

    let Impressions { ids, clicks, true_logits } = impressions(&effects, 20_000);
    let learned: f64 = loss(&net, &ids, &clicks).item();
    let best: f64 = binary_cross_entropy_with_logits(&true_logits, &clicks).item();
    let rate: f64 = clicks.mean().item();
    let constant = -rate * rate.ln() - (1.0 - rate) * (1.0 - rate).ln();
    println!("test loss {learned:.4} (true probabilities {best:.4}, a constant {constant:.4})");
    ensure!(learned < best + 0.01, "the model missed the true probabilities");
    Ok(())
}
