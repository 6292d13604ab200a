//! Derivatives and values at the points where libraries go wrong, eagerly and compiled.

use std::f64::consts::LN_2;

use tracewright::__private::plainly;
use tracewright::prelude::*;

const INF: f64 = f64::INFINITY;

/// `f(x)` one operation at a time, traced and evaluated as it stands, and compiled.
fn every_way(f: impl Fn(&Tensor) -> Tensor, x: &Tensor) -> [Tensor; 3] {
    [f(x), plainly(|| vjp(&f, x).0), vjp(&f, x).0]
}

#[track_caller]
fn assert_values(got: &Tensor, wanted: &[f64]) {
    let tolerance = if got.dtype() == DType::F32 { 1e-5 } else { 1e-12 };
    let near = |(&got, &wanted): (&f64, &f64)| {
        got == wanted || (got.is_nan() && wanted.is_nan()) || (got / wanted - 1.0).abs() < tolerance
    };
    let values = got.to_vec::<f64>();
    assert!(
        values.len() == wanted.len() && values.iter().zip(wanted).all(near),
        "{got:?} is not {wanted:?}"
    );
}

#[track_caller]
fn value(f: impl Fn(&Tensor) -> Tensor, x: impl Into<Tensor>, wanted: &[f64]) {
    for got in every_way(f, &x.into()) {
        assert_values(&got, wanted);
    }
}

/// Checks the gradient of the sum of `f`, taken outside a trace and inside one.
#[track_caller]
fn slope(f: impl Fn(&Tensor) -> Tensor, x: impl Into<Tensor>, wanted: &[f64]) {
    value(|x| grad(|x| f(x).sum(), x), x, wanted);
}

#[track_caller]
fn curvature(f: impl Fn(&Tensor) -> Tensor, x: impl Into<Tensor>, wanted: &[f64]) {
    slope(|x| grad(|x| f(x).sum(), x), x, wanted);
}

#[test]
fn powers_at_zero() {
    slope(|x| x.powf(Tensor::from([0.0, 1.0, 2.0, 3.0])), [0.0], &[1.0]);
    slope(|x| x.powi(0) + x.powi(1) + x.powi(2) + x.powi(3), [0.0], &[1.0]);
    let power = |p: &Tensor| p.at(0).powf(p.at(1));
    value(|p| grad(|p| grad(power, p).at(0), p).at(1), [5.0, 0.0], &[0.2]);
    value(|p| grad(|p| grad(power, p).at(1), p).at(0), [5.0, 0.0], &[0.2]);
}

#[test]
fn smooth_functions_are_smooth_where_their_pieces_meet() {
    slope(Tensor::log_sigmoid, [0.0], &[0.5]);
    slope(|z| -(-z).log_sigmoid(), [0.0], &[0.5]);
    slope(|z| z.logaddexp(0.0), [0.0], &[0.5]);
    slope(|x| x.elu(1.0), [0.0], &[1.0]);
    curvature(Tensor::softplus, [0.0], &[0.25]);
    curvature(Tensor::log_sigmoid, [0.0], &[-0.25]);
    curvature(|z| z.logaddexp(3.0), [3.0], &[0.25]);
}

#[test]
fn corners_have_their_conventional_derivatives() {
    slope(Tensor::relu, [0.0], &[0.0]);
    slope(Tensor::abs, [0.0], &[0.0]);
    slope(Tensor::trunc, [0.0, 1.5], &[0.0, 0.0]);
    slope(Tensor::norm, [0.0, 0.0], &[0.0, 0.0]);
    slope(Tensor::std, [2.0, 2.0], &[0.0, 0.0]);
    slope(|x| x.clamp(0, 1), [-1.0, 0.0, 1.0, 2.0], &[0.0, 1.0, 1.0, 0.0]);
    slope(Tensor::max, [7.0, 7.0, 1.0], &[0.5, 0.5, 0.0]);
    slope(|x| x.maximum(7), [7.0, 8.0], &[0.5, 1.0]);
    slope(Tensor::prod, [3.0, 0.0, 2.0, 5.0], &[0.0, 30.0, 0.0, 0.0]);
    slope(Tensor::prod, [3.0, 0.0, 0.0], &[0.0, 0.0, 0.0]);
    curvature(Tensor::prod, [3.0, 0.0, 0.0], &[0.0, 3.0, 3.0]);
}

#[test]
fn the_side_not_selected_puts_no_nan_in_a_gradient() {
    slope(|x| x.lt(1).select(x, x.sqrt()), [0.0, -4.0, 4.0], &[1.0, 1.0, 0.25]);
    slope(|x| x.gt(0).select(1.0 / x.ln(), 0), [0.0, -1.0], &[0.0, 0.0]);
    let data = Tensor::from([[1.0, 2.0], [f64::NAN, INF]]);
    slope(|w| Tensor::from([true, false]).select(data.matmul(w), 0), [1.0, 1.0], &[1.0, 2.0]);
}

#[test]
fn log_sum_exp_takes_infinities_and_large_values() {
    value(|x| x.logsumexp(0), [-INF, -INF], &[-INF]);
    value(|x| x.logsumexp(0), [INF, 2.0], &[INF]);
    value(|x| x.logsumexp(0), [1000.0, 1000.0], &[1000.0 + LN_2]);
    slope(|x| x.logsumexp(0), [-INF, 2.0], &[0.0, 1.0]);
    slope(|x| x.logsumexp(0), [-INF, -INF], &[0.0, 0.0]);
    let others = Tensor::from([-INF, INF, 2.0, -INF, 0.0, 0.0]);
    let sums = [-INF, INF, 2.0, INF, (-40_f64).exp(), f64::NAN];
    value(|x| x.logaddexp(&others), [-INF, INF, -INF, INF, -40.0, f64::NAN], &sums);
    slope(|x| x.at(0).logaddexp(x.at(1)), [-INF, 2.0], &[0.0, 1.0]);
    slope(|x| x.at(0).logaddexp(x.at(1)), [-INF, -INF], &[0.0, 0.0]);
    value(|x| x.softmax(0), [-INF, 1000.0], &[0.0, 1.0]);
    value(|x| x.log_softmax(0), [-1000.0, 1000.0], &[-2000.0, 0.0]);
    let label = Tensor::from(0);
    value(|x| cross_entropy(x, &label), [3e4_f32, 3e4, f32::NEG_INFINITY], &[LN_2]);
    slope(|x| cross_entropy(x, &label), [3e4_f32, 3e4, f32::NEG_INFINITY], &[-0.5, 0.5, 0.0]);
}

#[test]
fn activations_and_norms_do_not_overflow() {
    value(Tensor::softplus, [-INF, -40.0, 1000.0, INF], &[0.0, (-40_f64).exp(), 1000.0, INF]);
    slope(Tensor::softplus, [-INF, -1000.0, 1000.0, INF], &[0.0, 0.0, 1.0, 1.0]);
    value(Tensor::log_sigmoid, [-1000.0, 40.0], &[-1000.0, -(-40_f64).exp()]);
    slope(|x| x.elu(1.0), [-1000.0, 1000.0], &[0.0, 1.0]);
    slope(Tensor::silu, [-1000.0, 1000.0], &[0.0, 1.0]);
    slope(Tensor::gelu_tanh, [-1000.0, 1000.0], &[0.0, 1.0]);
    value(Tensor::norm, [3e30_f32, 4e30], &[5e30]);
    slope(Tensor::norm, [3e-30_f32, 4e-30], &[0.6, 0.8]);
}

#[test]
fn gradients_sum_over_uses() {
    slope(|x| x.at(Tensor::from([0, 0])) * Tensor::from([2.0, 3.0]), [1.0], &[5.0]);
    slope(|w| 2 * w + w * 3, [1.0], &[5.0]);
    slope(|_| Tensor::from([1.0]), [1.0, 2.0], &[0.0, 0.0]);
    slope(|x| x * x.detach(), [3.0], &[3.0]);
    slope(|x| x.cast(DType::F32).square(), [3.0], &[6.0]);
}

#[test]
fn an_inner_derivative_does_not_see_the_outer_one() {
    slope(|x| x * grad(|y| (x + y).sum(), &Tensor::from([1.0])), [1.0], &[1.0]);
}

#[test]
fn long_f32_sums_keep_their_precision() {
    value(|x| x.mean_axis(0), Tensor::ones([20_000_000, 2]), &[1.0, 1.0]);
}

#[test]
fn variance_does_not_cancel() {
    let normalise = |x: &Tensor| (x - x.mean()) / (x.var() + 1e-5).sqrt();
    let x = [30000_f32, 30001.0, 30002.0, 30003.0];
    value(normalise, x, &[-1.34164, -0.44721, 0.44721, 1.34164]);
}

#[test]
fn integers_divide_and_wrap_as_in_rust() {
    value(|x| x / 2, [-7], &[-3.0]);
    value(|x| x % 2, [-7], &[-1.0]);
    value(|x| (x / -1).equal(x), [i64::MIN], &[1.0]);
    value(|x| x + 1, [i32::MAX], &[i32::MIN.into()]);
    value(Tensor::sum, [200_u8, 200], &[400.0]);
    value(|x| x.gt(16_777_216.5), [16_777_217], &[1.0]);
}

#[test]
fn nan_wins_comparisons_of_size() {
    let x = [1.0, f64::NAN, 3.0, f64::NAN];
    value(Tensor::max, x, &[f64::NAN]);
    value(|x| x.argmin(0), x, &[1.0]);
    value(|x| x.clamp(0, 2), x, &[1.0, f64::NAN, 2.0, f64::NAN]);
    value(|x| Tensor::from(0.0).clamp(x, 2), x, &[1.0, f64::NAN, 2.0, f64::NAN]);
}

#[test]
fn matmul_takes_empty_operands() {
    for product in every_way(|x| x.matmul(Tensor::ones([0, 4])), &Tensor::ones([4, 0])) {
        assert_eq!((product.shape(), product.to_vec()), (&[4, 4][..], vec![0.0; 16]));
    }
    for product in every_way(|x| x.matmul(Tensor::ones([1, 1, 1])), &Tensor::ones([0, 1, 1])) {
        assert_eq!(product.shape(), [0, 1, 1]);
    }
}

#[test]
fn matmul_broadcasts_batches() {
    let a = Tensor::arange(108).reshape([3, 1, 6, 6]).cast(DType::F64);
    let b = Tensor::arange(108).reshape([1, 2, 6, 9]).cast(DType::F64);
    let wanted = (a.unsqueeze(-1) * b.unsqueeze(-2)).sum_axis(2);
    for product in every_way(|a| a.t().matmul(&b), &a) {
        assert_eq!(product.shape(), [3, 2, 6, 9]);
        assert_values(&product, &wanted.to_vec());
    }
}

#[test]
fn the_gamma_family_matches_mpmath() {
    // `x`, then `ln_gamma` and its derivatives of orders 1, 2, 3 and 6, from 60-digit arithmetic.
    #[rustfmt::skip]
    let known = [
        (1e-08, [18.42068073818021, -100000000.57721564, 1.0000000000000002e16, -2e24, 1.1999999999999999e50]),
        (0.3, [1.0957979948180756, -3.502524222200133, 12.245364546107732, -75.27253658872604, 164634.84609922304]),
        (1.4616321449683622, [-0.12148629053584961, -9.241265521729427e-17, 0.9676722454476212, -0.8855263379671844, 12.93888608295149]),
        (1.47, [-0.121452498007656, 0.008066489011364869, 0.9603162090511507, -0.872684306995607, 12.512376896247977]),
        (9.5, [11.689333420797269, 2.1977378764029494, 0.11099728846909904, -0.012307845807709338, 0.0004002927721168353]),
        (171.3, [708.1149470389969, 5.140494709624819, 0.005854784212391315, -3.4278400257839174e-05, 1.651023678302393e-10]),
        (1e15, [3.3538776394910668e16, 34.538776394910684, 1.0000000000000005e-15, -1.000000000000001e-30, 2.400000000000006e-74]),
        (-1e-09, [20.723265837523627, 999999999.4227843, 9.999999999999999e17, 1.9999999999999998e27, 1.1999999999999996e56]),
        (-0.5, [1.2655121234846454, 0.03648997397857652, 8.934802200544679, -0.82879664423432, 15371.113548602436]),
        (-2.2, [0.7907186736757122, 5.322870221172645, 28.200530152194034, 246.9151203992105, 1875502.8421437696]),
        (-99.999, [-356.82700847477383, -995.3865582224049, 1000003.2799148123, -1999999999.958462, 1.1999999999656211e20]),
        (-1000000000.25, [-19723265851.916496, 23.864858491286203, 19.739208801178716, 124.02510672119928, 492231.2671105559]),
    ];
    fn derivative(order: usize, x: &Tensor) -> Tensor {
        if order == 0 { x.ln_gamma() } else { grad(|x| derivative(order - 1, x).sum(), x) }
    }
    for (column, order) in [0, 1, 2, 3, 6].into_iter().enumerate() {
        value(|x| derivative(order, x), known.map(|row| row.0), &known.map(|row| row.1[column]));
    }
    value(Tensor::digamma, known.map(|row| row.0), &known.map(|row| row.1[1]));
    value(
        Tensor::digamma,
        [1.0_f32, 1.5, -2.2],
        &[-std::f64::consts::EULER_GAMMA, 0.0364899740, 5.3228702212],
    );
    slope(Tensor::digamma, [1.0, -3.0, INF], &[std::f64::consts::PI.powi(2) / 6.0, INF, 0.0]);
    value(Tensor::digamma, [0.0, -0.0, -3.0, INF, -INF], &[-INF, INF, f64::NAN, INF, f64::NAN]);
    value(Tensor::ln_gamma, [0.0, -3.0, 1.0, 2.0, INF], &[INF, INF, 0.0, 0.0, INF]);
}

#[test]
fn running_products_at_zeros() {
    let x = [3.0, 0.0, 2.0, 5.0];
    slope(|x| x.cumprod(0), x, &[1.0, 39.0, 0.0, 0.0]);
    // The row sums of the Hessian of a + ab + abc + abcd.
    curvature(|x| x.cumprod(0), x, &[13.0, 37.0, 18.0, 6.0]);
    value(|x| x.cumprod(0), [0.0, 1e200, 1e200, 1e200], &[0.0; 4]);
    let first_two = Tensor::from([true, true, false]);
    slope(|x| first_two.select(x.cumprod(0), 0), [2.0, 3.0, f64::NAN], &[4.0, 2.0, 0.0]);
}

#[test]
fn running_sums_of_f32_do_not_stall() {
    let x = Tensor::concat([Tensor::full([1, 2], 1 << 24), Tensor::ones([1000, 2])], 0);
    let total = f64::from((1 << 24) + 1000);
    for last in every_way(|x| x.cumsum(0).at((-1, 0)), &x) {
        assert_eq!(last.item::<f64>(), total);
    }
    for last in every_way(|x| x.t().cumsum(1).at((0, -1)), &x) {
        assert_eq!(last.item::<f64>(), total);
    }
}

#[test]
fn sorts_are_stable_and_put_nan_last() {
    let x = [-f64::NAN, 1.0, 0.0, f64::NAN, -0.0, INF, 1.0, -INF];
    let positions = |f: fn(&Tensor) -> Tensor, wanted| value(|x| f(x).cast(x.dtype()), x, wanted);
    positions(|x| x.argsort(0), &[7.0, 2.0, 4.0, 1.0, 6.0, 5.0, 0.0, 3.0]);
    positions(|x| x.argsort_descending(0), &[5.0, 1.0, 6.0, 2.0, 4.0, 7.0, 0.0, 3.0]);
    positions(|x| x.top_k(2, 0).1, &[5.0, 1.0]);
    positions(|x| x.top_k(0, 0).1, &[]);
    value(|x| x.sort(0), [-f64::NAN, 1.0], &[1.0, f64::NAN]);
    slope(|x| x.top_k(2, 0).0, [5.0, 7.0, 5.0], &[1.0, 1.0, 0.0]);
    let extremes = Tensor::from([i64::MAX - 1, i64::MIN, i64::MAX]);
    assert_eq!(extremes.argsort_descending(0).to_vec::<i64>(), [2, 0, 1]);
}
