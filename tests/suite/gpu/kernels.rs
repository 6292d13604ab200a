//! Kernels at sizes that reach each of their forms, and how many launches things take.

use tracewright::{ErrorKind, tf32};

use super::*;
use crate::expect::assert_fails;

#[model]
fn affine(a: &Tensor, b: &Tensor, c: &Tensor) -> Tensor {
    a.matmul(b) + c
}

#[test]
fn products_match_the_cpu_at_every_tiling() {
    // Whole and ragged tiles of each size, a sum in parts, and thin sides.
    for [m, k, n] in [
        [256, 64, 256],
        [1500, 33, 1700],
        [70, 9000, 45],
        [300, 700, 11],
        [3, 2000, 900],
        [600, 5, 800],
    ] {
        let x = (Tensor::randn([m, k]), Tensor::randn([n, k]), Tensor::randn([n]));
        assert_as_on_the_cpu(&x, 1e-5, |(a, b, c)| affine(a, &b.t(), c));
    }
    let x = (Tensor::randn([3, 130, 70]), Tensor::randn([130, 90]));
    for (dtype, tolerance) in
        [(DType::F64, 1e-14), (DType::I32, 0.0), (DType::BF16, 1e-2), (DType::F16, 1e-3)]
    {
        assert_as_on_the_cpu(&x.map(|x| (4 * x).cast(dtype)), tolerance, |(a, b)| a.t().matmul(b));
    }
}

#[test]
fn an_f32_product_keeps_all_its_bits_unless_tf32_is_chosen() {
    let x = (1.0 + Tensor::rand([200, 200])).to(gpu());
    let (eye, bias) = (Tensor::eye(200).to(gpu()), Tensor::zeros([200]).to(gpu()));
    assert_near(&affine(&x, &eye, &bias), &x, 0.0);
    assert_near(&tf32(|| affine(&x, &eye, &(&bias + 1))), &(&x + 1), 1e-3);
    let slope = |x: &Tensor| grad(|x| x.matmul(x.t()).relu().matmul(x).sum(), x);
    let want = slope(&x);
    (0..4).for_each(|_| assert_near(&tf32(|| slope(&x)), &want, 2e-3));
    assert_fails(ErrorKind::Trace, &["outermost"], || grad(|x| tf32(|| x.sum()), &x));
}

#[test]
fn a_masked_gradient_of_a_large_product_has_no_nan() {
    let x = Tensor::randn([160, 150]).set_at((7, 9), f64::INFINITY);
    let slope = |(x, w): &(Tensor, Tensor)| {
        let is_kept = x.is_finite().all_axis(1).unsqueeze(1);
        grad(|w| is_kept.select(x.matmul(w), 0).sum(), w)
    };
    let pair = (x, Tensor::randn([150, 140]));
    assert!(slope(&pair).is_finite().all().item::<bool>());
    assert_as_on_the_cpu(&pair, 1e-5, slope);
    assert_as_on_the_cpu(&pair, 2e-3, |pair| tf32(|| slope(pair)));
}

#[test]
fn long_sums_keep_their_precision() {
    let means = gpu().run(|| Tensor::full([10_000_000, 2], 0.1)).mean_axis(0);
    assert_near(&means, &Tensor::full([2], 0.1), 1e-5);
    assert_eq!(gpu().run(|| Tensor::ones([70_000])).cast(DType::F16).mean().item::<f32>(), 1.0);
    assert_as_on_the_cpu(&Tensor::rand([100_003]), 1e-6, |x| x.cumsum(0));
}

#[test]
fn long_sorts_and_scatters_match_the_cpu_exactly() {
    let (keys, values) = ((50 * Tensor::rand([2, 20_011])).floor(), Tensor::randn([20_011, 3]));
    assert_as_on_the_cpu(&(keys, values), 0.0, |(keys, values)| {
        let (rows, table) = (keys.at(0).cast(DType::I64), values.at(..60));
        (keys.argsort(-1), table.add_at(&rows, values), table.set_at(&rows, values))
    });
}

#[test]
fn factorisations_too_large_for_one_cube_match_the_cpu() {
    let a = Tensor::randn([100, 100]).cast(DType::F64);
    assert_as_on_the_cpu(&a, 1e-9, |a| {
        (a.solve(a.at((.., ..3)).sin()), (a.matmul(a.t()) + 1).cholesky())
    });
}

/// Asserts that `model` is this many launches, and right.
#[track_caller]
fn assert_launches<X: Tree, Y: Tree>(launches: usize, x: &X, model: impl Fn(&X) -> Y) {
    let there = x.to(gpu());
    let (got, counts) = counted(|| model(&there));
    assert_eq!(counts.launches, launches);
    assert_near(&got, &model(x), 1e-5);
}

#[test]
fn a_softmax_a_norm_and_a_cross_entropy_are_one_kernel_each() {
    #[model]
    fn softmax(x: &Tensor) -> Tensor {
        x.softmax(-1)
    }

    #[model]
    fn normalised(norm: &LayerNorm, x: &Tensor) -> Tensor {
        norm.forward(x)
    }

    #[model]
    fn losses(x: &Tensor, labels: &Tensor) -> Tensor {
        cross_entropies(x, labels)
    }

    let (x, norm) = (Tensor::randn([30, 10, 777]), LayerNorm::new());
    norm.forward(&x);
    assert_launches(1, &x, softmax);
    assert_launches(1, &(norm, x.clone()), |(norm, x)| normalised(norm, x));
    // The labels are checked beside it.
    assert_launches(2, &(x.flatten(0, 1), Tensor::arange(300)), |(x, labels)| losses(x, labels));
}

#[test]
fn a_small_loop_is_one_kernel_however_long() {
    #[model]
    fn last_state(w: &Tensor, xs: &Tensor, start: &Tensor) -> Tensor {
        let mut h = start.clone();
        for x in scan(xs) {
            h = (x + h.matmul(w)).tanh();
            if h.mean() > 0.1 {
                h *= 0.5;
            }
        }
        h
    }

    let x = (0.1 * Tensor::randn([16, 16]), Tensor::randn([500, 4, 16]), Tensor::zeros([4, 16]));
    assert_launches(1, &x, |(w, xs, start)| last_state(w, xs, start));
}

#[test]
fn an_optimiser_updates_all_its_parameters_in_one_kernel() {
    let launches = |count: usize| {
        let mut p = gpu().run(|| Vec::from_iter((0..count).map(|i| Tensor::randn([20_000 + i]))));
        let (gradients, mut sgd) = (p.map(Tensor::sin), Sgd::new(0.1).momentum(0.9));
        let want = p.zip_map(&gradients, |p, gradient| p - 0.1 * gradient);
        let (_, counts) = counted(|| sgd.update(&mut p, &gradients));
        assert_near(&p, &want, 1e-6);
        counts.launches
    };
    assert_eq!(launches(8), launches(1));
}

#[test]
fn a_kernel_may_have_more_operands_than_the_gpu_has_bindings() {
    #[model]
    fn scaled_by_sum(terms: &mut Vec<Tensor>) -> Tensor {
        let sum = terms.iter().fold(Tensor::from(0.0), |sum, term| sum + term);
        terms.iter_mut().for_each(|term| *term = &*term * &sum);
        sum
    }

    let terms = Vec::from_iter((0..170).map(|_| Tensor::randn([70])));
    assert_as_on_the_cpu(&terms, 1e-5, |terms| {
        let mut terms = terms.clone();
        (scaled_by_sum(&mut terms), terms)
    });
}

#[test]
fn a_loop_of_any_length_is_right_or_says_that_the_driver_stopped_it() {
    #[model]
    fn count_up(n: &Tensor) -> Tensor {
        let mut i = n.zeros_like();
        while i < n {
            i += 1;
        }
        i
    }

    match count_up::try_call(&Tensor::full([], 100_000).to(gpu())) {
        Ok(count) => assert_eq!(count.item::<i64>(), 100_000),
        Err(error) => assert!(error.message().contains("software driver"), "{error}"),
    }
    assert_eq!(count_up(&Tensor::full([], 1000).to(gpu())).item::<i64>(), 1000);
}

#[test]
fn a_widened_integer_compares_with_a_constant() {
    #[model]
    fn within(x: &Tensor) -> [Tensor; 4] {
        let x = x.cast(DType::I64);
        [x.ge(0), x.le(4), x.lt(-1), x.equal(4)]
    }

    assert_as_on_the_cpu(&Tensor::from([-2, 0, 2, 4, 5, i32::MIN, i32::MAX]), 0.0, within);
}

#[test]
fn a_kernel_that_is_stopped_changes_no_argument() {
    #[model]
    fn tally(counts: &mut Tensor, indices: &Tensor, ones: &Tensor) {
        *counts = counts.add_at(indices, ones);
    }

    let (mut counts, ones) = (Tensor::zeros([2]), Tensor::ones([70_000])).to(gpu());
    let outcome = tally::try_call(&mut counts, &ones.zeros_like().cast(DType::I64), &ones);
    assert_eq!(counts.to_vec::<f32>(), [if outcome.is_ok() { 70_000.0 } else { 0.0 }, 0.0]);
}

#[test]
fn tensors_may_have_more_axes_than_burn_takes() {
    assert_as_on_the_cpu(&Tensor::randn([2; 9]), 1e-6, |x| {
        let turned = (x + x).t().flip(0) * 2.0;
        (turned.reshape([32, 16]).t().reshape([2; 9]), turned.at(1), turned)
    });
}
