//! The transforms, each against a reference that does not use it.

mod checkpoint;
mod control;
mod forward;
mod objective;
mod operation;
mod reverse;
mod rules;
mod split;
mod vmap;

use tracewright::prelude::*;

use crate::expect::sample;

/// `f` of each entry of `xs` in turn, stacked: what `vmap` must give.
fn each_lane<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, xs: &X) -> Y {
    let lanes = xs.leaves()[0].1.dim(0);
    let ys: Vec<Y> = (0..lanes).map(|lane| f(&xs.map(|x| x.at(lane)))).collect();
    let mut leaves = 0..;
    ys[0].map(|_| {
        let leaf = leaves.next().unwrap();
        Tensor::stack(ys.iter().map(|y| y.leaves()[leaf].1.clone()), 0)
    })
}

/// A tree like `x`, with other values.
fn direction<X: Tree>(x: &X, salt: usize) -> X {
    x.unflatten(&sample(x.flatten().shape(), salt))
}

/// Asserts that `derivative` is the central difference of `f` at `x` along `v`, and is not zero.
#[track_caller]
fn assert_derivative<X: Tree, Y: Tree>(derivative: &Y, f: impl Fn(&X) -> Y, x: &X, v: &X) {
    const STEP: f64 = 1e-6;
    let moved = |by: f64| f(&x.zip_map(v, |x, v| x + by * v)).flatten();
    let (got, wanted) = (derivative.flatten(), (moved(STEP) - moved(-STEP)) / (2.0 * STEP));
    let error: f64 = ((&got - &wanted).norm() / wanted.norm()).item();
    assert!(error < 1e-6, "{got} is not {wanted}");
}

#[track_caller]
fn assert_distinct(draws: &Tensor) {
    let mut values = draws.to_vec::<f64>();
    values.sort_by(f64::total_cmp);
    assert!(values.windows(2).all(|pair| pair[0] < pair[1]), "a draw repeats in {draws}");
}

/// A draw with so many bits that no two are equal by chance.
fn draw() -> Tensor {
    Tensor::from(0.0).rand_like()
}
