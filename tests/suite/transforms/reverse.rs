//! `grad`, `value_and_grad` and `vjp`, on closures and on models.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

#[test]
fn nested_gradients_keep_their_variables_apart() {
    on_both_paths(|| {
        let one = Tensor::from(1.0);
        assert_values(&grad(|x| x * grad(|y| x + y, &one), &one), &[1.0]);
        // The closure captures the very tensor that it is differentiated at.
        assert_values(&grad(|x| grad(|y| x * y * y, x), &Tensor::from(3.0)), &[12.0]);
    });
}

#[test]
fn unused_repeated_and_integer_leaves() {
    on_both_paths(|| {
        let w = vector(&[2.0, 3.0]);
        let tree = (w.clone(), w, sample(&[2, 2], 0), Tensor::arange(2), 7_usize);
        let slope = grad(|(a, b, _, k, _)| (a * a + b * k).sum(), &tree);
        let zeros = Tensor::zeros([2, 2]);
        assert_same(
            &slope,
            &(vector(&[4.0, 6.0]), vector(&[0.0, 1.0]), zeros, Tensor::zeros([2]), 7),
        );
        assert_eq!((slope.3.dtype(), slope.4), (DType::I64, 7));
    });
}

#[test]
fn a_gradient_inside_a_model_and_a_scan() {
    #[model]
    fn descend(x: &Tensor, target: &Tensor) -> Tensor {
        let mut x = x.clone();
        for _ in scan(0..3) {
            x -= 0.25 * grad(|x| (x - target).powi(2).sum(), &x);
        }
        x.sum()
    }

    on_both_paths(|| {
        let (value, slope) = descend::value_and_grad(&vector(&[9.0]), &vector(&[1.0]));
        assert_values(&(value, slope).flatten(), &[2.0, 0.125]);
    });
}

#[model]
fn tally(#[grad] w: &[Tensor], calls: &mut Tensor, #[grad] x: Tensor) -> (Tensor, Tensor) {
    *calls += 1.0;
    ((w[0] * x).sum(), x.gt(0.0))
}

#[test]
fn a_model_s_gradient_passes_results_through_and_writes_back() {
    on_both_paths(|| {
        let (w, x, mut calls) = ([vector(&[2.0, 3.0])], vector(&[5.0, -1.0]), vector(&[0.0]));
        let ((loss, signs), slopes) = tally::value_and_grad(&w, &mut calls, x.clone());
        assert_eq!((loss.item::<f64>(), signs.to_vec::<bool>()), (7.0, vec![true, false]));
        assert_same(&slopes, &(vec![x.clone()], w[0].clone()));

        let ((_, signs), pullback) = tally::vjp(&w, &mut calls, x.clone());
        assert_same(&pullback(&(Tensor::from(2.0), signs)), &slopes.map(|slope| slope * 2.0));
        assert_values(&calls, &[2.0]);
    });
}

#[test]
fn a_pullback_is_reusable_and_differentiable() {
    let (w, x) = (sample(&[3, 3], 0), sample(&[4, 3], 1));
    let f = |x: &Tensor| fold(x.at(0), x, |h, x| ((h.matmul(&w) + x).tanh(), h));
    on_both_paths(|| {
        let (y, pullback) = vjp(f, &x);
        assert_same(&y, &f(&x));
        for salt in 2..4 {
            let seed = y.map(|leaf| sample(leaf.shape(), salt));
            let slope = |x: &Tensor| grad(|x| (f(x).flatten() * seed.flatten()).sum(), x);
            assert_same(&pullback(&seed), &slope(&x));
            let second = grad(|x| vjp(f, x).1(&seed).sin().sum(), &x);
            assert_same(&second, &grad(|x| slope(x).sin().sum(), &x));
        }
    });
}

#[test]
fn a_seeded_linear_map() {
    #[model]
    fn linear(w: &Tensor, x: &Tensor) -> Tensor {
        x.matmul(w)
    }

    let (_, pullback) = linear::vjp(&sample(&[16, 1], 0), &vector(&[0.02; 16]));
    assert_same(&pullback(&vector(&[0.3])), &vector(&[0.006; 16]).unsqueeze(1));
    assert_fails(ErrorKind::Shape, &["f64[1]", "f64[2]"], || pullback(&vector(&[0.3, 0.3])));
    assert_fails(ErrorKind::Shape, &["float scalar", "f64[1]"], || {
        linear::grad(&sample(&[16, 1], 0), &sample(&[16], 0))
    });
}

#[test]
fn a_gradient_needs_a_float_scalar() {
    let x = vector(&[1.0, 2.0]);
    assert_fails(ErrorKind::Shape, &["f64[2]", "`sum`"], || grad(|x| x * 2.0, &x));
    assert_fails(ErrorKind::DType, &["bool[]"], || grad(|x| x.sum().gt(0.0), &x));
    assert_fails(ErrorKind::Trace, &["no tensor"], || grad(|_| 1.0, &x));
}
