//! Saves a trained network with its operations, and then runs and fine-tunes it without its source.
//!
//!     cargo run --release --example export

use std::path::Path;

use anyhow::{Result, ensure};
use tracewright::prelude::*;

/// The program that knows the network. Returns what that gives for `probe`.
fn export(path: &Path, probe: &Tensor) -> Result<Tensor> {
    let forward = |[hidden, out]: &[Linear; 2], x: &Tensor| out.forward(&hidden.forward(x).tanh());
    let (mut net, mut adam) = ([Linear::new(32), Linear::new(1)], Adam::new(1e-2));
    let x = Tensor::linspace(-3.0, 3.0, 64).unsqueeze(1);
    for _ in 0..500 {
        adam.minimize(&mut net, |net| mse_loss(&forward(net, &x), &x.sin()));
    }
    Graph::trace_batched(&net, &x, forward).save(path)?;
    Ok(forward(&net, probe))
}

#[model]
fn train_step(graph: &mut Graph, adam: &mut Adam, x: &Tensor, y: &Tensor) -> Tensor {
    adam.minimize(graph, |graph| mse_loss(&graph.call(x)[0], y))
}

fn main() -> Result<()> {
    seed(0);
    let (folder, x) = (tempfile::tempdir()?, Tensor::linspace(-3.0, 3.0, 201).unsqueeze(1));
    let path = folder.path().join("sine.safetensors");
    let expected = export(&path, &x)?;

    // From here on there is only the file.
    let mut graph = Graph::open(&path)?;
    println!("{graph}\n{}", summary(&graph));
    let gap: f32 = (&graph.call(&x)[0] - expected).abs().max().item();
    println!("on 201 rows it is within {gap:.0e} of the original, which was traced with 64");

    let (mut adam, y) = (Adam::new(1e-2), (&x + 0.5).sin());
    let losses: Vec<f32> =
        (0..300).map(|_| train_step(&mut graph, &mut adam, &x, &y).item()).collect();
    println!("fine-tuned to a shifted sine: loss {:.4} -> {:.4}", losses[0], losses[299]);
    ensure!(gap < 1e-5 && losses[299] < losses[0] / 20.0, "the opened graph is off");
    Ok(())
}
