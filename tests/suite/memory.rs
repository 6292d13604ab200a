//! Gradients within a memory limit.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

/// Runs `f` with no limit and then with the least, and returns how much less memory that is.
#[track_caller]
fn saving<R: Tree>(f: impl Fn() -> R) -> f64 {
    let seeded = || {
        seed(0);
        f()
    };
    let (expected, whole) = report(seeded);
    let error = catch(|| memory_limit(1, seeded)).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Limit);
    let least: usize = error.message().rsplit(' ').next().unwrap().parse().unwrap();
    assert!(catch(|| memory_limit(least - 1, seeded)).is_err());

    let (got, plans) = report(|| memory_limit(least, seeded));
    assert_same(&got, &expected);
    assert!(plans[0].peak_bytes == least && !plans[0].segments.is_empty());
    assert_eq!(report(|| memory_limit(whole[0].peak_bytes, seeded)).1[0].segments, [0; 0]);
    whole[0].peak_bytes as f64 / least as f64
}

#[test]
fn a_deep_training_step_fits_in_a_third() {
    type Net = (Embedding, Vec<(Linear, BatchNorm)>);

    #[model]
    fn step(net: &mut Net, sgd: &mut Sgd, ids: &Tensor) -> Tensor {
        sgd.minimize(net, |(table, blocks)| {
            let block = |x: Tensor, (linear, norm): &(Linear, BatchNorm)| {
                Dropout::new(0.1).forward(&norm.forward(&linear.forward(&x)).tanh()) + x
            };
            blocks.iter().fold(table.forward(ids), block).square().mean()
        })
    }

    let ids = Tensor::arange(512) % 50;
    let ratio = saving(|| {
        let blocks = (0..16).map(|_| (Linear::new(8), BatchNorm::new())).collect();
        let mut net = (Embedding::new(60, 8).cast(DType::F64), blocks);
        let loss = step(&mut net, &mut Sgd::new(0.1), &ids);
        (loss, net.1[0].1.forward(&sample(&[2, 8], 0)), net)
    });
    assert!(ratio > 3.0, "{ratio}");
}

#[test]
fn a_long_loop_fits_in_a_tenth() {
    let xs = sample(&[2500, 1, 1], 0);
    let loss =
        |w: &Tensor| fold(w.clone(), &xs, |h, x| ((h.matmul(w) * 0.1 + x).tanh(), ())).0.sum();
    let ratio = saving(|| value_and_grad(loss, &sample(&[12, 12], 1)));
    assert!(ratio > 10.0, "{ratio}");
}

#[test]
fn look_ups_stay_sparse() {
    #[model]
    fn step(net: &mut (Embedding, [Linear; 8]), sgd: &mut Sgd, ids: &Tensor) -> Tensor {
        sgd.minimize(net, |(table, layers)| {
            layers.iter().fold(table.forward(ids), |x, layer| layer.forward(&x).tanh()).sum()
        })
    }

    let ratio = saving(|| {
        let mut net =
            (Embedding::new(100_000, 4).cast(DType::F64), std::array::from_fn(|_| Linear::new(4)));
        step(&mut net, &mut Sgd::new(0.1), &Tensor::arange(1000))
    });
    assert!(ratio > 1.2, "{ratio}");
}

#[test]
fn convolutions_in_blocks_of_images_fit_too() {
    let (units, x) = (
        [(); 6].map(|()| (Conv2d::new(8, 3).padding(1), BatchNorm::new())),
        sample(&[6, 8, 24, 24], 0),
    );
    let loss = |units: &[(Conv2d, BatchNorm); 6]| {
        units
            .iter()
            .fold(x.clone(), |x, (conv, norm)| (norm.forward(&conv.forward(&x)) + x).relu())
            .square()
            .mean()
    };
    training(|| loss(&units));
    let ratio = saving(|| training(|| grad(loss, &units)));
    assert!(ratio > 1.3, "{ratio}");
}
