//! Edits a traced network: takes features from an inner layer, and un-shares that layer between two heads.
//!
//!     cargo run --release --example surgery
//!     dot -Tsvg -O shared.dot apart.dot
//!
//! The heads want different things of a trunk with one unit, so they cannot both be right while they share it.

use anyhow::{Context, Result, ensure};
use tracewright::prelude::*;

#[derive(Tree, Clone)]
struct Net {
    trunk: Linear,
    sum: Linear,
    difference: Linear,
}

impl Net {
    fn forward(&self, x: &Tensor) -> [Tensor; 2] {
        let features = scope("trunk", || self.trunk.forward(x));
        [
            scope("sum", || self.sum.forward(&features)),
            scope("difference", || self.difference.forward(&features)),
        ]
    }
}

#[model]
fn train_step(graph: &mut Graph, adam: &mut Adam, x: &Tensor) -> Tensor {
    let (a, b) = (x.at((.., ..1)), x.at((.., 1..)));
    adam.minimize(graph, |graph| {
        let heads = graph.call(x);
        mse_loss(&heads[0], &(&a + &b)) + mse_loss(&heads[1], &(&a - &b))
    })
}

fn train(graph: &mut Graph) -> f32 {
    let (mut adam, x) = (Adam::new(0.03), Tensor::randn([256, 2]));
    (0..600).fold(f32::NAN, |_, _| train_step(graph, &mut adam, &x).item())
}

fn main() -> Result<()> {
    seed(0);
    let net = Net { trunk: Linear::new(1), sum: Linear::new(1), difference: Linear::new(1) };
    let mut shared = Graph::trace_batched(&net, &Tensor::zeros([8, 2]), Net::forward);
    let together = train(&mut shared);

    let inner = *shared.scope("trunk").last().context("no trunk")?;
    let features = shared.extract(&shared.inputs(), &[inner])?;
    println!("{inner}\ngives\n{:.2}", features.call(&Tensor::eye(2))[0]);

    let mut apart = shared.unshare("trunk", &[1], "second_trunk")?;
    let separate = train(&mut apart);
    std::fs::write("shared.dot", shared.to_dot())?;
    std::fs::write("apart.dot", apart.to_dot())?;
    println!("wrote shared.dot and apart.dot");
    println!("loss {together:.3} with one trunk, and {separate:.3} with two");
    ensure!(together > 1.0 && separate < 1e-3, "un-sharing should let both heads fit");
    Ok(())
}
