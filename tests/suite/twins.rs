//! Tests that compile one body twice: as plain Rust on an `f64`, and as a model on a tensor.

use tracewright::prelude::*;

use crate::expect::on_both_paths;

/// Each line is a test: some points, and a function of `x` to compare at them. In the plain twin,
/// `scan` goes through a range as `f64`s.
macro_rules! twins {
    ($($name:ident: $points:tt |$x:ident| $body:block)*) => {$(
        #[test]
        fn $name() {
            #[model]
            fn traced($x: &Tensor) -> Tensor $body

            #[allow(unused_imports)]
            fn plain($x: f64) -> f64 {
                use crate::twins::numbers as scan;
                $body
            }

            crate::twins::compare(traced, plain, &$points);
        }
    )*};
}

pub fn numbers(range: impl Iterator<Item = i32>) -> std::vec::IntoIter<f64> {
    Vec::from_iter(range.take(1000).map(f64::from)).into_iter()
}

/// Compares the values, and the first two derivatives with finite differences of the plain twin,
/// at each point alone and at all of them under `vmap`.
pub fn compare(traced: fn(&Tensor) -> Tensor, plain: fn(f64) -> f64, points: &[f64]) {
    const STEP: f64 = 1e-4;
    let slope = |x: &Tensor| grad(traced, x);
    let all = |x: &Tensor| Tensor::stack([&traced(x), &slope(x), &grad(slope, x)], 0);
    on_both_paths(|| {
        let xs = Tensor::from(points.to_vec());
        let batch = vmap(|x| all(x), &xs);
        for (i, &x) in points.iter().enumerate() {
            let [below, at, above] = [x - STEP, x, x + STEP].map(plain);
            let expected =
                [at, (above - below) / (2.0 * STEP), (above - 2.0 * at + below) / (STEP * STEP)];
            for actual in [all(&xs.at(i)), batch.at(i)].map(|actual| actual.to_vec::<f64>()) {
                for (order, tolerance) in [1e-12, 1e-6, 1e-5].into_iter().enumerate() {
                    let scale = 1.0 + at.abs() + expected[order].abs();
                    let close = (actual[order] - expected[order]).abs() <= tolerance * scale;
                    assert!(close, "at {x}: {actual:?} is not {expected:?}");
                }
            }
        }
    });
}
