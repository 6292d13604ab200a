//! Trains ResNet-50 within a memory limit, and shows what that saves and costs.
//!
//!     cargo run --release --example memory_budget -- --size 224 --batch 16

use std::time::Instant;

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

fn main() -> Result<()> {
    let Options { size, batch, share } = argh::from_env();
    seed(0);
    let (net, images, labels) =
        (ResNet::new(), Tensor::randn([batch, 3, size, size]), Tensor::arange(batch) % 1000);
    let measure = |limit: usize| -> Result<(Tensor, Report)> {
        let step =
            || report(|| memory_limit(limit, || training(|| loss::grad(&net, &images, &labels))));
        catch(step)?;
        let start = Instant::now();
        let (gradient, mut plans) = step();
        let (stem, plan) = (gradient.stem.flatten().to(Device::cpu()), plans.remove(0));
        let (megabytes, each) = (plan.peak_bytes as f64 / 1e6, start.elapsed() / batch as u32);

        println!(
            "{megabytes:.0} MB, {:.1} MB and {each:.1?} an image, in segments {:?}",
            megabytes / batch as f64,
            plan.segments
        );
        Ok((stem, plan))
    };
    let (expected, whole) = measure(usize::MAX)?;
    let (got, _) = measure((whole.peak_bytes as f64 * share) as usize)?;

    // Sums are taken in another order, as they also are for the same batch backwards.
    let reversed = training(|| loss::grad(&net, &images.flip(0), &labels.flip(0))).stem.flatten();
    let [gap, rounding] = [got, reversed]
        .map(|x| ((x.to(Device::cpu()) - &expected).norm() / expected.norm()).item::<f32>());
    println!(
        "the first layer's gradient moves by {gap:.0e}, and by {rounding:.0e} if the batch is reversed"
    );
    ensure!(gap < 10.0 * rounding, "recomputation changed the gradient");
    Ok(())
}
