//! `checkpoint`, against the same code without it.

use tracewright::prelude::*;

use super::{assert_distinct, direction, draw};
use crate::expect::*;

#[model]
fn deep(w: &Tensor, xs: &Tensor, recompute: bool) -> Tensor {
    let block = |h: &Tensor| h.matmul(w).tanh().matmul(w).sin();
    let layer = |h: &Tensor| if recompute { checkpoint(|| block(h)) } else { block(h) };
    let run = || fold(xs.at(0), xs, |h, x| (layer(&(h + x)), ())).0;
    (if recompute { checkpoint(run) } else { run() }).sum()
}

#[test]
fn a_checkpoint_changes_no_derivative() {
    let (w, series) = (sample(&[3, 3], 0), sample(&[2, 4, 3], 1));
    let all = |recompute| {
        let f = |w: &Tensor| deep(w, &series.at(0), recompute);
        (
            value_and_grad(f, &w),
            jvp(f, &w, &direction(&w, 2)).1,
            hessian(f, &w),
            grad(|w| grad(f, w).square().sum(), &w),
            vmap(|xs| deep::grad(&w, xs, recompute), &series),
            grad(|w| vmap(|xs| deep(w, xs, recompute), &series).sum(), &w),
        )
    };
    on_both_paths(|| assert_same(&all(true), &all(false)));
    assert_same(&checkpoint(|| w.sin()), &w.sin());
}

#[test]
fn a_checkpoint_s_work_is_done_again_in_the_compiled_gradient() {
    #[model]
    fn chain(x: &Tensor, recompute: bool) -> Tensor {
        let block = || x.tanh().exp().sum();
        (if recompute { checkpoint(block) } else { block() }).square()
    }

    let runs = |recompute| {
        let graph = chain::graph(&sample(&[100], 0), recompute).gradient().optimised();
        graph.to_string().matches("tanh(").count()
    };
    assert_eq!([runs(false), runs(true)], [1, 2]);
}

#[test]
fn recomputation_repeats_the_draws() {
    let ones = vector(&[1.0; 64]);
    let dropout = |x: &Tensor| checkpoint(|| x.rand_like().lt(0.5).select(2.0 * x, 0.0));
    let summed = |y: Tensor| (y.sum(), y);
    on_both_paths(|| {
        let ((total, y), slope) = value_and_grad(|x| summed(dropout(x)), &ones);
        assert!((1.0..127.0).contains(&total.item::<f64>()));
        assert_same(&slope, &y);

        let scaled = |x: &Tensor| checkpoint(|| x * draw());
        let steps = |xs: &Tensor| fold((), xs, |(), x| ((), scaled(&x))).1;
        let ((_, y), slope) = value_and_grad(|x| summed(vmap(steps, x)), &ones.reshape([8, 8]));
        assert_distinct(&y);
        assert_same(&slope, &y);
    });
}
