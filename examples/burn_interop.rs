//! An ordinary Burn module that hands just its recurrence to Tracewright.
//!
//!     cargo run --release --features burn --example burn_interop
//!
//! Burn keeps the parameters, the loss and the optimiser. The loop over time is one operation of its
//! autodiff, in place of a few for every step.

use anyhow::{Result, ensure};
use burn::module::{Module, Param};
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Distribution};
use tracewright::{Stack, Tensor, in_burn, model, scan};

const KEPT: [f32; 2] = [0.9, 0.4];

/// Exponential smoothing of `[steps, channels]`.
#[model]
fn smooth(kept: &Tensor, xs: &Tensor) -> Tensor {
    let (mut level, mut levels) = (kept.zeros_like(), Stack::new());
    for x in scan(xs) {
        level = kept * level + (1.0 - kept) * x;
        levels.push(&level);
    }
    levels.finish()
}

#[derive(Module, Debug)]
struct Smoother {
    logits: Param<burn::Tensor<1>>,
}

impl Smoother {
    fn kept(&self) -> burn::Tensor<1> {
        burn::tensor::activation::sigmoid(self.logits.val())
    }

    fn forward(&self, xs: burn::Tensor<2>) -> burn::Tensor<2> {
        in_burn([self.kept().into_dispatch(), xs.into_dispatch()], |[kept, xs]| smooth(kept, xs))
    }
}

fn main() -> Result<()> {
    let device = Device::flex().autodiff();
    let xs = burn::Tensor::<2>::random([500, 2], Distribution::Normal(0.0, 1.0), &device);
    let target =
        smooth(&Tensor::from(KEPT), &Tensor::from_burn(xs.clone())).to_burn::<2, _>().autodiff();

    let mut net = Smoother { logits: Param::from_tensor(burn::Tensor::zeros([2], &device)) };
    let mut adam = AdamConfig::new().init();
    for _ in 0..400 {
        let loss = (net.forward(xs.clone()) - target.clone()).square().mean();
        let gradients = GradientsParams::from_grads(loss.backward(), &net);
        net = adam.step(0.05, net, gradients);
    }
    let kept = Tensor::from_burn(net.kept().inner());
    println!("kept from step to step: {kept:.3} (known: {KEPT:?})");
    ensure!((kept - Tensor::from(KEPT)).abs().max().item::<f32>() < 0.01, "the fit is off");
    Ok(())
}
