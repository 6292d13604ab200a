//! Trains models in parts: one cut in two, and two that play against each other.
//!
//!     cargo run --release --example split_training

use anyhow::{Result, ensure};
use tracewright::prelude::*;

#[model]
fn encode(encoder: &Linear, x: &Tensor) -> Tensor {
    encoder.forward(x).tanh()
}

#[model]
fn head_loss(#[grad] head: &Linear, #[grad] features: &Tensor, y: &Tensor) -> Tensor {
    mse_loss(&head.forward(features), y)
}

/// The halves pass each other only the features and their gradient, as if on two machines.
fn in_halves() -> f32 {
    let (mut encoder, mut head) = (Linear::new(16), Linear::new(1));
    let (mut front, mut back) = (Adam::new(1e-2), Adam::new(1e-2));
    let x = Tensor::linspace(-2.0, 2.0, 128).unsqueeze(1);
    let y = x.square();
    (0..800).fold(f32::NAN, |_, _| {
        let (features, pullback) = encode::vjp(&encoder, &x);
        let (loss, (for_head, for_features)) = head_loss::value_and_grad(&head, &features, &y);
        back.update(&mut head, &for_head);
        front.update(&mut encoder, &pullback(&for_features));
        loss.item()
    })
}

#[derive(Tree)]
struct Gan {
    generator: Linear,
    critic: [Linear; 2],
    optimisers: [Adam; 2],
}

/// Two updates in one compiled step. The generator's sees the critic that the first has just changed.
#[model]
fn gan_step(gan: &mut Gan, real: &Tensor) {
    let Gan { generator, critic, optimisers: [for_generator, for_critic] } = gan;
    let noise = real.randn_like();
    let score = |critic: &[Linear; 2], x: &Tensor| critic[1].forward(&critic[0].forward(x).tanh());
    let fake = generator.forward(&noise);
    for_critic.minimize(critic, |critic| {
        (-score(critic, real)).softplus().mean() + score(critic, &fake).softplus().mean()
    });
    for_generator.minimize(generator, |generator| {
        (-score(critic, &generator.forward(&noise))).softplus().mean()
    });
}

fn main() -> Result<()> {
    seed(0);
    let loss = in_halves();
    println!("a model in two halves fits x² with a loss of {loss:.4}");

    let optimisers = [3e-3, 1e-2].map(|rate| Adam::new(Schedule::cosine(rate, 4000)));
    let mut gan =
        Gan { generator: Linear::new(1), critic: [Linear::new(16), Linear::new(1)], optimisers };
    for _ in 0..4000 {
        gan_step(&mut gan, &(Tensor::randn([128, 1]) * 0.5 + 2.0));
    }
    let (mean, spread): (f32, f32) = (
        gan.generator.forward(&Tensor::zeros([1])).item(),
        gan.generator.weight.value().abs().item(),
    );
    println!("a GAN learns the mean {mean:.2} and the deviation {spread:.2} (known: 2 and 0.5)");
    ensure!(loss < 0.01 && (mean - 2.0).abs() < 0.1 && (spread - 0.5).abs() < 0.1, "a fit is off");
    Ok(())
}
