//! Transforms over branches and over loops whose lengths depend on the data.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use super::{assert_derivative, assert_distinct, direction, draw, each_lane};
use crate::expect::*;

/// A `while` in a scan, whose number of steps differs with the entry.
#[model]
fn ragged(w: &Tensor, xs: &Tensor) -> Tensor {
    let mut h = w.sin();
    for x in scan(xs) {
        let mut fuel = 2.0 + 2.5 * x;
        while fuel > 0.0 {
            h = (w * h + x * fuel).sin();
            fuel -= 1.0;
        }
    }
    h.square().sum()
}

/// [`ragged`], with the host deciding every step. `xs` has values.
fn unrolled(w: &Tensor, xs: &Tensor) -> Tensor {
    let mut h = w.sin();
    for x in xs.to_vec::<f64>() {
        let mut fuel = 2.0 + 2.5 * x;
        while fuel > 0.0 {
            h = (w * h + x * fuel).sin();
            fuel -= 1.0;
        }
    }
    h.square().sum()
}

#[test]
fn a_second_derivative_of_vmap_of_scan_of_while() {
    let (w, series) = (sample(&[2], 0), sample(&[4, 3], 1));
    let total = |w: &Tensor| vmap(|xs| ragged(w, xs), &series).sum();
    let wanted = each_lane(|xs| hessian(|w| unrolled(w, xs), &w), &series);
    on_both_paths(|| {
        assert_same(&total(&w), &each_lane(|xs| unrolled(&w, xs), &series).sum());
        assert_same(&hessian(total, &w), &wanted.sum_axis(0));
        assert_same(&vmap(|xs| hessian(|w| ragged(w, xs), &w), &series), &wanted);

        // In reverse mode twice, and for the series too.
        let x = (w.clone(), series.clone());
        let v = direction(&x, 2);
        let total = |(w, series): &(Tensor, Tensor)| vmap(|xs| ragged(w, xs), series).sum();
        let along = |x: &(Tensor, Tensor)| grad(total, x).flatten().matmul(v.flatten());
        assert_derivative(&along(&x), total, &x, &v);
        assert_derivative(&grad(along, &x), |x| grad(total, x), &x, &v);
    });
}

#[model]
fn jumpy(w: &Tensor, xs: &Tensor, recompute: bool) -> (Tensor, Tensor) {
    let (mut total, mut totals) = (w.sum(), Stack::new());
    for x in scan(xs) {
        if x > 0.9 {
            break;
        }
        if x < -0.2 && total > 0.0 {
            continue;
        }
        let inner = || ragged(&(w * total), &x.unsqueeze(0));
        total += if recompute { checkpoint(inner) } else { inner() };
        totals.push(&total);
    }
    (total, totals.finish())
}

#[test]
fn every_transform_passes_through_break_and_continue() {
    let x = (sample(&[2], 0), sample(&[5, 4], 1));
    let v = direction(&x, 2);
    for recompute in [false, true] {
        let f = |(w, series): &(Tensor, Tensor)| vmap(|xs| jumpy(w, xs, recompute), series);
        on_both_paths(|| {
            let (y, jv) = jvp(f, &x, &v);
            assert_same(&y, &each_lane(|xs| jumpy(&x.0, xs, false), &x.1));
            assert_derivative(&jv, f, &x, &v);
            assert_same(&jacobian(f, &x).matmul(v.flatten()), &jv.flatten());
            let seed = direction(&y, 3);
            let pulled = vjp(f, &x).1(&seed).flatten();
            assert_same(&pulled.matmul(v.flatten()), &jv.flatten().matmul(seed.flatten()));

            let slope = |xs: &Tensor| jumpy::grad(&x.0, xs, recompute);
            assert_same(&vmap(slope, &x.1), &each_lane(slope, &x.1));
            let lane = |w: &Tensor| jumpy(w, &x.1.at(0), recompute).0;
            assert_same(&jacobian(lane, &x.0), &slope(&x.1.at(0)));
        });
    }
}

#[test]
fn lanes_of_lanes_run_their_own_loops() {
    let (ws, series) = (sample(&[3, 2], 0), sample(&[2, 3], 1));
    let wanted =
        each_lane(|w| each_lane(|xs| value_and_grad(|w| unrolled(w, xs), w), &series), &ws);
    on_both_paths(|| {
        assert_same(&vmap(|w| vmap(|xs| ragged::value_and_grad(w, xs), &series), &ws), &wanted);
        let total = |ws: &Tensor| vmap(|w| vmap(|xs| ragged(w, xs), &series), ws).sum();
        assert_same(&grad(total, &ws), &wanted.1.sum_axis(1));
        assert_values(&grad(|w| vmap(|xs| ragged(w, xs), &series.at(..0)).sum(), &ws), &[0.0; 6]);
    });
}

#[test]
fn a_branch_not_taken_puts_no_nan_in_a_lane() {
    #[model]
    fn root(x: &Tensor, scale: &Tensor) -> Tensor {
        if x < 1.0 { x * scale } else { (x * scale).sqrt() }
    }

    on_both_paths(|| {
        let (xs, one) = (vector(&[0.0, -4.0, 4.0]), Tensor::from(1.0));
        let total = |(xs, scale): &(Tensor, Tensor)| vmap(|x| root(x, scale), xs).sum();
        assert_values(&vmap(|x| root::grad(x, &one), &xs), &[1.0, 1.0, 0.25]);
        assert_values(&grad(total, &(xs.clone(), one.clone())).flatten(), &[1.0, 1.0, 0.25, -3.0]);
        // No lane takes the root.
        assert_values(&grad(total, &(xs.at(..2), one.clone())).flatten(), &[1.0, 1.0, -4.0]);
        assert_values(&vmap(|x| hessian(|x| root(x, &one), x), &xs), &[0.0, 0.0, -0.03125]);
    });
}

#[test]
fn a_lane_neither_fails_nor_loops_in_code_that_it_does_not_reach() {
    #[model]
    fn guarded(k: &Tensor, table: &Tensor, limit: usize) -> Tensor {
        let (mut total, mut left) = (Tensor::from(0.0), k.clone());
        if k > 0 && k < limit && table.at(k) > 0.0 {
            // This would never end for a negative `k`, and a lane that has ended divides by zero.
            while left != 0 {
                total += table.at(left - 1) * (6 / left);
                left -= 1;
            }
        }
        total
    }

    on_both_paths(|| {
        let (ks, table) = (Tensor::from([-1, 2, 0, 9, 1]), vector(&[1.0, 10.0, 100.0]));
        let all = |table: &Tensor, ks: &Tensor| vmap(|k| guarded(k, table, 3), ks);
        assert_values(&all(&table, &ks), &[0.0, 36.0, 0.0, 0.0, 6.0]);
        assert_values(&grad(|table| all(table, &ks).sum(), &table), &[12.0, 3.0, 0.0]);
        let none = Tensor::from([-1, 9]);
        assert_values(&grad(|table| all(table, &none).sum(), &table), &[0.0; 3]);
        assert_fails(ErrorKind::Index, &["index 9"], || vmap(|k| guarded(k, &table, 10), &ks));
    });
}

#[test]
fn a_lane_that_has_ended_makes_no_nan() {
    /// One more step would take the root of a negative number.
    #[model]
    fn descend(x: &Tensor) -> Tensor {
        let mut x = x.clone();
        while x > 0.0 {
            x = x.sqrt() - 1.5;
        }
        x
    }

    on_both_paths(|| {
        let xs = vector(&[-1.0, 0.0, 1.0, 400.0]);
        let wanted = each_lane(|x| (descend::grad(x), hessian(descend, x)), &xs);
        let slopes = |xs: &Tensor| grad(|xs| vmap(descend, xs).sum(), xs);
        assert_same(&(slopes(&xs), grad(|xs| slopes(xs).sum(), &xs)), &wanted);
        assert_same(&vmap(descend::grad, &xs), &wanted.0);
    });
}

#[test]
fn each_lane_samples_by_rejection_with_its_own_draws() {
    #[model]
    fn below(limit: &Tensor) -> Tensor {
        let mut x = draw();
        while x > limit {
            x = draw();
        }
        x
    }

    on_both_paths(|| {
        let draws = vmap(below, &vector(&[0.2; 32]));
        assert_distinct(&draws);
        assert!(draws.max().item::<f64>() <= 0.2);
    });
}

#[test]
fn a_checkpointed_scan_repeats_its_draws_in_every_lane() {
    let steps = |xs: &Tensor| fold((), scan(xs).checkpoint(), |(), x| ((), x * draw())).1;
    on_both_paths(|| {
        let total = |xs: &Tensor| {
            let ys = vmap(steps, xs);
            (ys.sum(), ys)
        };
        let ((_, ys), slope) = value_and_grad(total, &vector(&[1.0; 33]).reshape([3, 11]));
        assert_distinct(&ys);
        assert_same(&slope, &ys);
    });
}

#[test]
fn a_million_steps_have_the_gradient_of_their_closed_form() {
    const STEPS: usize = 1_000_000;
    let (a, xs) = (1.0 - 1e-6, vector(&vec![1.0; STEPS]));
    // From zero, c ← a·c + 1 reaches (1 − aⁿ) / (1 − a).
    let (n, power) = (STEPS as f64, f64::powf(a, STEPS as f64));
    let slope = (1.0 - power) / (1.0 - a).powi(2) - n * power / a / (1.0 - a);
    for recompute in [false, true] {
        let last = |(a, xs): &(Tensor, Tensor)| {
            let steps = if recompute { scan(xs).checkpoint() } else { scan(xs) };
            fold(Tensor::from(0.0), steps, |c, x| (a * c + x, ())).0
        };
        let (for_a, for_xs) = grad(last, &(Tensor::from(a), xs.clone()));
        assert_same(&for_a, &Tensor::from(slope));
        assert_same(&for_xs.at(Tensor::from([0, 999_999])), &vector(&[power / a, 1.0]));
    }
}
