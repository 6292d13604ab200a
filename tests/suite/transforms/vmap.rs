//! `vmap`, against one lane at a time.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use super::{assert_distinct, draw, each_lane};
use crate::expect::*;

#[test]
fn lanes_of_trees_share_what_is_captured() {
    let (w, xs, ks) = (sample(&[3, 2], 0), sample(&[4, 3], 1), Tensor::from([2, 0, 1, 2]));
    let f = |x: &Tensor, k: &Tensor| (x.matmul(&w) * x.at(k), w.at(k), w.sum(), x.gt(0.0), 7_usize);
    on_both_paths(|| {
        let batch = (xs.clone(), ks.clone());
        let wanted = each_lane(|(x, k)| f(x, k), &batch);
        assert_same(&vmap(|x, k| f(x, k), (&xs, &ks)), &wanted);
        assert_same(&vmap(|(x, k)| f(x, k), &batch), &wanted);
    });
}

#[test]
fn batches_nest() {
    let (a, b) = (sample(&[3, 2], 0), sample(&[4, 2], 1));
    on_both_paths(|| {
        assert_same(&vmap(|a| vmap(|b| a.matmul(b), &b), &a), &a.matmul(b.t()));
        assert_same(&vmap(|row| vmap(Tensor::sin, row), &a), &a.sin());
    });
}

#[test]
fn per_example_gradients_through_a_scan() {
    let (w, series) = (sample(&[3, 3], 0), sample(&[5, 4, 3], 1));
    let loss = |w: &Tensor, xs: &Tensor| {
        let (h, outputs) = fold(w.at(0), xs, |h, x| ((h.matmul(w) + x).tanh(), h.sum()));
        h.sum() + outputs.square().sum()
    };
    on_both_paths(|| {
        let slope = |xs: &Tensor| grad(|w| loss(w, xs), &w);
        let wanted = each_lane(slope, &series);
        assert_same(&vmap(slope, &series), &wanted);
        assert_same(&grad(|w| vmap(|xs| loss(w, xs), &series).sum(), &w), &wanted.sum_axis(0));
    });
}

#[test]
fn lanes_take_their_own_numbers_of_steps() {
    let (xs, counts) = (sample(&[4, 5], 0), Tensor::from([5, 0, 2, 3]));
    let f = |(xs, count): &(Tensor, Tensor)| {
        let run = |xs: &Tensor| fold(xs.at(0), scan(xs).take(count), |c, x| ((&c * x).cos(), c));
        (run(xs), grad(|xs| run(xs).flatten().sum(), xs))
    };
    let batch = (xs, counts);
    on_both_paths(|| assert_same(&vmap(f, &batch), &each_lane(f, &batch)));
}

#[test]
fn no_lanes_give_empty_results_and_no_faults() {
    on_both_paths(|| {
        let (w, xs) = (sample(&[3], 0), sample(&[0, 3], 1));
        let f = |w: &Tensor, x: &Tensor| fold(w.clone(), x, |c, x| (c * x, ())).0;
        assert_eq!(vmap(|x| f(&w, x), &xs).shape(), [0, 3]);
        assert_values(&grad(|w| vmap(|x| f(w, x), &xs).sum(), &w), &[0.0; 3]);
        assert_eq!(vmap(|k| w.at(k), &Tensor::arange(0)).shape(), [0]);
    });
}

#[test]
fn every_lane_step_and_call_draws_afresh() {
    let steps = || fold((), 0..3, |(), _| ((), Tensor::stack([draw(), draw()], 0))).1;
    let lanes = Tensor::arange(3);
    let nested = || vmap(|_| vmap(|_| steps(), &lanes), &lanes);
    let in_a_scan = || fold((), 0..3, |(), _| ((), vmap(|_| draw(), &lanes))).1;
    on_both_paths(|| {
        seed(1);
        let first = (nested(), nested(), in_a_scan());
        assert_distinct(&first.flatten());
        seed(1);
        assert_same(&nested(), &first.0);
    });
}

#[test]
fn a_lane_s_gradient_sees_that_lane_s_draw() {
    on_both_paths(|| {
        let (values, slopes) = vmap(|x| value_and_grad(|x| x * draw(), x), &vector(&[1.0; 4]));
        assert_distinct(&values);
        assert_same(&slopes, &values);
    });
}

#[test]
fn the_side_not_selected_puts_no_nan_in_a_lane() {
    let f = |x: &Tensor| x.lt(1.0).select(x, x.sqrt());
    on_both_paths(|| {
        let xs = vector(&[0.0, -4.0, 4.0]);
        assert_values(&vmap(|x| grad(f, x), &xs), &[1.0, 1.0, 0.25]);
        assert_values(&grad(|xs| vmap(f, xs).sum(), &xs), &[1.0, 1.0, 0.25]);
    });
}

#[test]
fn mistakes_are_named() {
    let (a, b) = (sample(&[3], 0), sample(&[4, 2], 1));
    assert_fails(ErrorKind::Shape, &["3 (f64[3] at `0`)", "4 (f64[4, 2] at `1`)"], || {
        vmap(|a, b| a * b, (&a, &b))
    });
    assert_fails(ErrorKind::Shape, &["f64[] at `1`", "capture"], || {
        vmap(|a, b| a * b, (&a, &a.sum()))
    });
    assert_fails(ErrorKind::Shape, &["got none"], || vmap(|_| a.clone(), &vec![1_usize]));
    assert_fails(ErrorKind::Index, &["index 3"], || vmap(|k| a.at(k), &Tensor::arange(4)));
    assert_fails(ErrorKind::Index, &["index 2"], || {
        vmap(|row, k| row.at(k), (&b, &Tensor::arange(4)))
    });
}
