//! ResNet-18, with no input size written down.

use tracewright::__private::plainly;
use tracewright::prelude::*;

use crate::expect::sample;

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
    blocks: [(Unit, Unit, Option<Unit>); 8],
    out: Linear,
}

impl ResNet {
    fn new() -> Self {
        let block = |index: usize| {
            let (width, stride) =
                (64 << (index / 2), if [2, 4, 6].contains(&index) { 2 } else { 1 });
            let shortcut = (stride > 1).then(|| Unit::new(width, 1, stride));
            (Unit::new(width, 3, stride), Unit::new(width, 3, 1), shortcut)
        };
        Self {
            stem: Unit::new(64, 7, 2),
            blocks: std::array::from_fn(block),
            out: Linear::new(1000),
        }
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        let mut x = MaxPool::new(3).stride(2).padding(1).forward(&self.stem.forward(x).relu());
        for (first, second, shortcut) in &self.blocks {
            let skipped = shortcut.as_ref().map_or(x.clone(), |unit| unit.forward(&x));
            x = (second.forward(&first.forward(&x).relu()) + skipped).relu();
        }
        self.out.forward(&x.mean_axis([2, 3]))
    }
}

#[model]
fn loss(net: &ResNet, x: &Tensor) -> Tensor {
    cross_entropy(&net.forward(x), &Tensor::arange(x.dim(0)))
}

#[test]
fn one_resnet_runs_in_f32_and_f64_eagerly_and_compiled() {
    seed(0);
    let wide = ResNet::new();
    let y = wide.forward(&Tensor::ones([16, 3, 32, 32]).cast(DType::F64));
    assert_eq!((y.dtype(), y.shape()), (DType::F64, &[16, 1000][..]));
    assert_eq!(wide.leaves().iter().map(|(_, leaf)| leaf.elements()).sum::<usize>(), 11_689_512);

    // The stem's gradient has passed through every layer.
    let run = |net: &ResNet, dtype| {
        let x = sample(&[6, 3, 16, 16], 0).cast(dtype);
        let (value, slopes) = training(|| loss::value_and_grad(net, &x));
        (value.item::<f64>(), slopes.stem.cast(DType::F64).flatten())
    };
    let (value, slopes) = plainly(|| run(&wide, DType::F64));
    let narrow = wide.cast(DType::F32);
    for ((other_value, other_slopes), tolerance) in [
        (run(&wide, DType::F64), 1e-9),
        (run(&narrow, DType::F32), 1e-3),
        (plainly(|| run(&narrow, DType::F32)), 1e-3),
    ] {
        let error = ((other_slopes - &slopes).norm() / slopes.norm()).item::<f64>();
        assert!(error < tolerance && (other_value - value).abs() < tolerance, "{error}");
    }
}
