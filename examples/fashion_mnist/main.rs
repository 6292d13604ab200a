//! Trains a small convolutional network on Fashion-MNIST, to at least 90% test accuracy.
//!
//!     cargo run --release --example fashion_mnist -- /usr/share/datasets/fashion-mnist
//!
//! The folder holds the four IDX files, gzipped or not. Debian's `dataset-fashion-mnist` package puts
//! them at that path. The data is Zalando's, by Han Xiao, Kashif Rasul and Roland Vollgraf (MIT licence).

mod idx;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use argh::FromArgs;
use indicatif::ProgressIterator;
use tracewright::prelude::*;

const SIDE: usize = 28;
const CLASSES: usize = 10;
const BATCH: usize = 100;

/// Trains a classifier on Fashion-MNIST.
#[derive(FromArgs)]
struct Options {
    /// the folder with the IDX files, such as /usr/share/datasets/fashion-mnist
    #[argh(positional)]
    folder: PathBuf,
    /// the number of passes over the training images (default: 2)
    #[argh(option, default = "2")]
    epochs: usize,
}

#[derive(Tree, Clone)]
struct Net {
    stages: [(Conv2d, BatchNorm); 2],
    hidden: Linear,
    out: Linear,
}

impl Net {
    fn new() -> Self {
        let stage = |channels| (Conv2d::new(channels, 3).padding(1).no_bias(), BatchNorm::new());
        Self { stages: [stage(16), stage(32)], hidden: Linear::new(128), out: Linear::new(CLASSES) }
    }

    #[model]
    fn forward(&self, images: &Tensor) -> Tensor {
        let mut x = images.unsqueeze(1) / 255.0;
        for (conv, norm) in &self.stages {
            x = norm.forward(&conv.forward(&x)).max_pool(2, &Window::new()).relu();
        }
        self.out.forward(&self.hidden.forward(&x.flatten(1, -1)).relu())
    }
}

#[model]
fn train_step(net: &mut Net, adam: &mut Adam, images: &Tensor, labels: &Tensor) -> Tensor {
    adam.minimize(net, |net| cross_entropy(&net.forward(images), labels))
}

fn main() -> Result<()> {
    let Options { folder, epochs } = argh::from_env();
    ensure!(epochs > 0, "--epochs must be at least 1");
    let train = Batches::new(load(&folder, "train")?, BATCH).shuffle(0);
    let test = Batches::new(load(&folder, "t10k")?, BATCH);

    seed(0);
    let mut net = Net::new();
    let steps = epochs * train.per_epoch();
    let mut adam = Adam::new(Schedule::cosine(3e-3, steps).warmup(steps / 20));
    for epoch in 0..epochs {
        let mut total = 0.0;
        for (images, labels) in train.epoch(epoch).progress() {
            total += train_step(&mut net, &mut adam, &images, &labels).item::<f64>();
        }
        println!("epoch {}: training loss {:.3}", epoch + 1, total / train.per_epoch() as f64);
    }
    println!("{}", summary(&net));

    let hits = test.epoch(0).map(|(images, labels)| net.forward(&images).argmax(1).equal(labels));
    let accuracy: f64 = Tensor::concat(hits.collect::<Vec<_>>(), 0).mean().item();
    println!("test accuracy {:.2}%", 100.0 * accuracy);
    ensure!(accuracy >= 0.9, "the network missed 90%");
    Ok(())
}

/// The images and labels of one part of the data set.
fn load(folder: &Path, part: &str) -> Result<(Tensor, Tensor)> {
    let names = [format!("{part}-images-idx3-ubyte"), format!("{part}-labels-idx1-ubyte")];
    let (images, labels) = (idx::read(folder, &names[0])?, idx::read(folder, &names[1])?);
    let (found, count) = ([images.shape(), labels.shape()], labels.elements());
    ensure!(
        count > 0 && found == [&[count, SIDE, SIDE][..], &[count]],
        "{names:?} must hold images of {SIDE} by {SIDE} and a label for each, but have the shapes {found:?}"
    );
    let labels = labels.cast(DType::I64);
    ensure!(
        labels.lt(CLASSES).all().item::<bool>(),
        "{} has a label above {}",
        names[1],
        CLASSES - 1
    );
    Ok((images, labels))
}
