//! Trains ResNet-50 within a memory limit, and shows what that saves and costs.
//!
//!     cargo run --release --example memory_budget -- --size 224 --batch 16

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tracewright::Report;
use tracewright::prelude::*;

/// One training step with no memory limit, and one within a limit.
#[derive(argh::FromArgs)]
struct Options {
    /// the side of an image (default: 64)
    #[argh(option, default = "64")]
    size: usize,
    /// the images in a batch (default: 16)
    #[argh(option, default = "16")]
    batch: usize,
    /// the limit, as a share of what the step takes without one (default: 0.6)
    #[argh(option, default = "0.6")]
    share: f64,
}

#[derive(Tree, Clone)]
struct Unit(Conv2d, BatchNorm);

impl Unit {
    fn new(width: usize, kernel: usize, stride: usize) -> Self {
        Self(
            Conv2d::new(width, kernel).stride(stride).padding(kernel / 2).no_bias(),
            BatchNorm::new(),
        )
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        self.1.forward(&self.0.forward(x))
    }
}

#[derive(Tree, Clone)]
struct ResNet {
    stem: Unit,
    /// Each with the unit on its shortcut, if it changes the shape.
    blocks: Vec<([Unit; 3], Option<Unit>)>,
    out: Linear,
}

impl ResNet {
    fn new() -> Self {
        let stage = |(width, count, stride): (usize, usize, usize)| {
            (0..count).map(move |index| {
                let stride = if index == 0 { stride } else { 1 };
                let mut units = [
                    Unit::new(width, 1, 1),
                    Unit::new(width, 3, stride),
                    Unit::new(4 * width, 1, 1),
                ];
                // A block that starts near the identity keeps a deep network from amplifying rounding.
                units[2].1.weight = Param::with_init(Init::Constant(0.1));
                (units, (index == 0).then(|| Unit::new(4 * width, 1, stride)))
            })
        };
        let blocks = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]
            .into_iter()
            .flat_map(stage)
            .collect();
        Self { stem: Unit::new(64, 7, 2), blocks, out: Linear::new(1000) }
    }

    fn forward(&self, images: &Tensor) -> Tensor {
        let mut x = MaxPool::new(3).stride(2).padding(1).forward(&self.stem.forward(images).relu());
        for ([narrow, middle, widen], shortcut) in &self.blocks {
            let skipped = shortcut.as_ref().map_or(x.clone(), |unit| unit.forward(&x));
            x = (widen.forward(&middle.forward(&narrow.forward(&x).relu()).relu()) + skipped)
                .relu();
        }
        self.out.forward(&x.mean_axis([2, 3]))
    }
}

#[model]
fn loss(net: &ResNet, images: &Tensor, labels: &Tensor) -> Tensor {
    cross_entropy(&net.forward(images), labels)
}

/// The first layer's gradient within `limit`, the plan that gave it, and the time of a warm call.
fn step(net: &ResNet, images: &Tensor, limit: usize) -> Result<(Tensor, Report, Duration)> {
    let labels = Tensor::arange(images.dim(0)) % 1000;
    let call = || report(|| memory_limit(limit, || training(|| loss::grad(net, images, &labels))));
    catch(call)?;
    let start = Instant::now();
    let (gradient, mut plans) = call();
    Ok((gradient.stem.flatten().to(Device::cpu()), plans.remove(0), start.elapsed()))
}

fn main() -> Result<()> {
    let Options { size, batch, share } = argh::from_env();
    seed(0);
    let (net, images) = (ResNet::new(), Tensor::randn([batch, 3, size, size]));
    let measure = |limit: usize| -> Result<usize> {
        let (_, Report { peak_bytes, segments, .. }, time) = step(&net, &images, limit)?;
        let (megabytes, each) = (peak_bytes as f64 / 1e6, time / batch as u32);
        println!(
            "{megabytes:.0} MB, {:.1} MB and {each:.1?} an image, in segments {segments:?}",
            megabytes / batch as f64,
        );
        Ok(peak_bytes)
    };
    let whole = measure(usize::MAX)?;
    measure((whole as f64 * share) as usize)?;

    // Sums are taken in another order. In f32 that is enough to flip a few of the ReLUs.
    let (net, images) = (net.cast(DType::F64), Tensor::randn([16, 3, 64, 64]).cast(DType::F64));
    let (expected, whole, _) = step(&net, &images, usize::MAX)?;
    let (got, ..) = step(&net, &images, whole.peak_bytes / 10 * 7)?;
    let gap = ((got - &expected).norm() / expected.norm()).item::<f64>();
    println!("in f64, recomputation moves the first layer's gradient by {gap:.0e}");
    ensure!(gap < 1e-12, "recomputation changed the gradient");
    Ok(())
}
