//! Loads a pretrained ResNet-18, checks its logits against PyTorch's, and then teaches a new head
//! to tell four textures apart while the body stays frozen.
//!
//!     cargo run --release --features pretrained-examples --example resnet -- [--model FOLDER]
//!
//! The default weights are those of the `timm` library, under the Apache-2.0 licence.

mod network;
#[path = "../pretrained/mod.rs"]
mod pretrained;

use anyhow::{Result, ensure};
use argh::FromArgs;
use indicatif::{ProgressFinish, ProgressIterator};
use tracewright::prelude::*;

use network::ResNet;

const TEXTURES: usize = 4;
const SIDE: usize = 64;
const BATCH: usize = 16;
const STEPS: usize = 20;

/// Checks a pretrained ResNet-18 against PyTorch, and trains a new head for it.
#[derive(FromArgs)]
struct Options {
    /// a name on Hugging Face, or a folder with model.safetensors (default: timm/resnet18.a1_in1k)
    #[argh(option, default = "\"timm/resnet18.a1_in1k\".into()")]
    model: String,
    /// skip the comparison with PyTorch, which holds only for the default weights
    #[argh(switch)]
    no_compare: bool,
}

#[model]
fn train_step(net: &mut ResNet, adam: &mut Adam, images: &Tensor, labels: &Tensor) -> Tensor {
    adam.minimize(net, |net| cross_entropy(&net.forward(images), labels))
}

fn main() -> Result<()> {
    let options: Options = argh::from_env();
    seed(0);
    let mut net = ResNet::new(1000);
    net.load(pretrained::weights_file(&options.model)?)?;

    let index = Tensor::arange(3 * 224 * 224).reshape([1, 3, 224, 224]);
    let test_image = (&index * &index % 251 - 125) / 64.0;
    let logits = net.forward(&test_image);
    if !options.no_compare {
        pretrained::check_logits(&logits, 10, include_str!("logits.txt"))?;
    }

    net.freeze();
    let old_head = std::mem::replace(&mut net.fc, Linear::new(TEXTURES));
    let mut adam = Adam::new(Schedule::cosine(1e-2, STEPS));
    for _ in (0..STEPS).progress().with_finish(ProgressFinish::AndLeave) {
        let (images, labels) = textures(BATCH);
        train_step(&mut net, &mut adam, &images, &labels);
    }

    let (images, labels) = textures(64);
    let accuracy: f64 = net.forward(&images).argmax(1).equal(labels).mean().item();
    println!("the new head's accuracy on new textures is {accuracy:.3}");
    ensure!(accuracy >= 0.9, "the new head did not learn the textures");

    net.fc = old_head;
    ensure!(net.forward(&test_image).equal(logits).all().item::<bool>(), "the frozen body changed");
    Ok(())
}

/// Noisy images of stripes, bars, checks and rings, at random scales and offsets, with their labels.
#[model]
fn textures(count: usize) -> (Tensor, Tensor) {
    let random = || Tensor::rand([count, 1, 1]);
    let (line, frequency) = (Tensor::linspace(-1.0, 1.0, SIDE), 10.0 + 15.0 * random());
    let x = frequency * (line + random() - 0.5);
    let y = frequency * (line.unsqueeze(1) + random() - 0.5);
    let waves = [y.sin(), x.sin(), x.sin() * y.sin(), (x * x + y * y).sqrt().sin()];

    let labels = Tensor::arange(count) % TEXTURES;
    let all = Tensor::stack(waves.map(|wave| wave.broadcast_to([count, SIDE, SIDE])), 1);
    let grey = all.at((Tensor::arange(count), &labels)).unsqueeze(1);
    (grey + 0.2 * Tensor::randn([count, 3, SIDE, SIDE]), labels)
}
