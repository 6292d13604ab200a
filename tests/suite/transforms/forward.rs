//! `jvp`, `jacobian` and `hessian`.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use super::{assert_derivative, direction, draw};
use crate::expect::*;

type Pair = (Tensor, Tensor);

fn recurrence((w, xs): &Pair) -> Pair {
    fold(xs.at(0), xs, |h, x| ((h.matmul(w) + x).tanh(), h.sin()))
}

fn point() -> Pair {
    (sample(&[3, 3], 0), sample(&[4, 3], 1))
}

#[test]
fn jvp_matches_finite_differences_and_is_the_adjoint_of_vjp() {
    on_both_paths(|| {
        let (x, v) = (point(), direction(&point(), 2));
        let (y, jv) = jvp(recurrence, &x, &v);
        assert_same(&y, &recurrence(&x));
        assert_derivative(&jv, recurrence, &x, &v);
        let w = direction(&y, 3);
        let jtw = vjp(recurrence, &x).1(&w);
        assert_same(&jv.flatten().matmul(w.flatten()), &v.flatten().matmul(jtw.flatten()));
    });
}

#[test]
fn forward_and_reverse_mode_nest_in_either_order() {
    let (x, v) = (point(), direction(&point(), 2));
    let loss = |x: &Pair| recurrence(x).flatten().square().sum();
    on_both_paths(|| {
        let product = jvp(|x| grad(loss, x), &x, &v).1;
        assert_derivative(&product, |x| grad(loss, x), &x, &v);
        assert_same(&grad(|x| jvp(loss, x, &v).1, &x), &product);
        assert_same(&hessian(loss, &x).matmul(v.flatten()), &product.flatten());
        let twice = jvp(|x| jvp(loss, x, &v).1, &x, &v).1;
        assert_same(&twice, &product.flatten().matmul(v.flatten()));
    });
}

#[test]
fn nested_tangents_keep_their_variables_apart() {
    let one = Tensor::from(1.0);
    assert_values(&jvp(|x| x * jvp(|y| x + y, &one, &one).1, &one, &one).1, &[1.0]);
}

#[test]
fn jvp_takes_numbers_and_passes_over_what_is_no_float() {
    let x = (Tensor::ones([2]), Tensor::arange(2));
    let (y, dy) = jvp(|(a, k)| (a * k, a.gt(0.0)), &x, &(Tensor::from(3), x.1.clone()));
    assert_eq!((dy.0.dtype(), dy.0.to_vec::<f32>()), (DType::F32, vec![0.0, 3.0]));
    assert_eq!([y.1.to_vec::<bool>(), dy.1.to_vec()], [[true; 2], [false; 2]]);
}

#[test]
fn a_jacobian_has_the_result_s_axes_and_then_the_argument_s() {
    on_both_paths(|| {
        // More rows than columns, and then fewer, so that both modes run.
        for rows in [5, 1] {
            let (w, x) = (sample(&[rows, 3], 0), sample(&[3, 2], 1));
            let f = |x: &Tensor| w.matmul(x).sin();
            let (matrix, v) = (jacobian(f, &x), direction(&x, 2));
            assert_eq!(matrix.shape(), [rows, 2, 3, 2]);
            assert_derivative(&(matrix * &v).sum_axis([2, 3]), f, &x, &v);
        }
        assert_same(&hessian(|x| x.powi(3), &Tensor::from(2.0)), &Tensor::from(12.0));
        assert_eq!(jacobian(Tensor::sin, &sample(&[0], 0)).shape(), [0, 0]);
        assert_eq!(jacobian(|x| x.at(..0), &sample(&[2], 0)).shape(), [0, 2]);
    });
}

#[test]
fn a_tree_counts_as_its_flattened_floats_in_both_modes() {
    let x = (Tensor::from([1.0_f32, 2.0]), Tensor::arange(2), Tensor::from(3.0));
    let wide = jacobian(|(a, k, s)| (a * k * s).sum(), &x);
    let tall = jacobian(|(a, k, s)| (a * s, k.clone(), a + 1.0), &x);
    assert_eq!([wide.dtype(), tall.dtype()], [DType::F32; 2]);
    assert_same(&wide, &vector(&[0.0, 3.0, 2.0]));
    assert_same(&tall, &Tensor::from([[3, 0, 1], [0, 3, 2], [1, 0, 0], [0, 1, 0]]));
}

#[test]
fn a_jacobian_is_differentiable_and_batches() {
    #[model]
    fn curvature(a: &Tensor, xs: &Tensor) -> Tensor {
        vmap(|x| hessian(|x| (a * x.powi(3)).sum(), x), xs).sum()
    }

    on_both_paths(|| {
        let (a, xs) = (sample(&[3], 0), sample(&[4, 3], 1));
        assert_same(&curvature::grad(&a, &xs), &(6.0 * xs.sum_axis(0)));
    });
}

#[test]
fn a_jacobian_uses_one_draw_for_all_its_entries() {
    #[model]
    fn noisy(x: &Tensor, rows: usize) -> Tensor {
        jacobian(|x| (draw() * x.sum()).broadcast_to([rows]), x)
    }

    on_both_paths(|| {
        for rows in [2, 4] {
            let [first, second] = [(); 2].map(|()| noisy(&sample(&[3], 0), rows));
            assert_same(&first.min(), &first.max());
            assert_ne!(first.min().item::<f64>(), second.min().item::<f64>());
        }
        let outside = hessian(|x| draw() * x.sum().square(), &sample(&[3], 0));
        assert_same(&outside.min(), &outside.max());
    });
}

#[test]
fn mistakes_are_named() {
    let x = sample(&[2], 0);
    assert_fails(ErrorKind::Shape, &["tangent of f64[2]", "f64[3]"], || {
        jvp(|x| x.sin(), &x, &sample(&[3], 0))
    });
    assert_fails(ErrorKind::DType, &["f32[2]"], || jvp(|x| x.sin(), &x, &Tensor::ones([2])));
    assert_fails(ErrorKind::DType, &["no float"], || jacobian(|k| k * 0.5, &Tensor::arange(2)));
    assert_fails(ErrorKind::DType, &["result with a float"], || jacobian(|x| x.gt(0.0), &x));
    assert_fails(ErrorKind::Shape, &["float scalar", "f64[2]"], || hessian(|x| x.sin(), &x));
}
