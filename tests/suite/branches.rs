//! `if`, `&&` and `||` on tensors, against plain Rust and finite differences.

use tracewright::prelude::*;

use crate::expect::*;

#[test]
fn the_arm_not_taken_puts_no_nan_in_a_gradient() {
    #[model]
    fn bent(x: &Tensor) -> Tensor {
        if x < 1.0 { x } else { x.sqrt() }
    }

    on_both_paths(|| {
        for (x, slope) in [(0.0, 1.0), (-4.0, 1.0), (4.0, 0.25)] {
            assert_values(&bent::grad(&Tensor::from(x)), &[slope]);
        }
        let slopes = grad(|xs| vmap(bent, xs).sum(), &vector(&[0.0, -4.0, 4.0]));
        assert_values(&slopes, &[1.0, 1.0, 0.25]);
    });
}

twins! {
    chains_of_else_if: [-2.5, -0.5, 0.7, 3.0] |x| {
        if x < -1.0 { x * x * x } else if x < 0.0 { x.sin() } else if x < 1.0 { x } else { x.ln() }
    }

    arms_assign_outer_variables: [-2.0, -0.3, 0.4, 2.0] |x| {
        let (mut a, mut pair) = (x * 2.0, (x.cos(), x * x));
        if x > 0.0 {
            a *= x;
            if a > 1.0 { pair.0 = a.exp() } else { (a, pair.1) = (pair.1 * x, a * a) }
        } else {
            let a = a * 3.0;
            pair.1 += a * a;
        }
        a + pair.0 * pair.1
    }

    arms_give_tuples_of_places: [-1.0, 0.3, 2.0] |x| {
        let (a, b) = (x.sin(), x * x);
        let (low, high) = if a < b { (a, b) } else { (b, a) };
        low * low + high * a
    }

    lazy_operators: [-2.0, -0.5, 0.5, 1.5, 2.5] |x| {
        let (inside, always) = (x > -1.0 && x < 1.0, true);
        if (inside || x > 2.0) && !(always && x < 0.0) { x.exp() } else { x * x }
    }

    a_moved_value: [-1.0, 2.0] |x| {
        let (mut best, candidate) = (x.cos(), x * x * x);
        if candidate > best {
            best = candidate;
        }
        best
    }

    a_host_condition_around_a_traced_one: [-1.0, 2.0] |x| {
        let mut y = x * 1.0;
        for i in 0..3 {
            if i == 1 { y += 0.5 } else if y > 0.0 { y = y.sqrt() } else { y *= x }
        }
        y
    }
}

#[test]
fn numbers_references_and_trees_unify() {
    #[derive(Tree)]
    struct Point {
        at: Tensor,
        rank: usize,
    }

    #[model]
    fn choose(x: &Tensor, point: &Point) -> (Tensor, Tensor, Tensor, Point, Vec<Tensor>) {
        let positive = x.sum() > 0.0;
        let sign = if positive { 1.0 } else { -1.0 };
        let rows = if positive { x.unsqueeze(0) } else { x.unsqueeze(1) };
        let point = if positive { point } else { Point { at: Tensor::from(7), rank: 1 } };
        let listed = vec![if positive { &point.at } else { 0 }];
        (if positive { x } else { 0.5 }, sign * x, rows, point, listed)
    }

    on_both_paths(|| {
        let point = Point { at: vector(&[8.0, 9.0]), rank: 1 };
        let (a, b, rows, chosen, listed) = choose(&Tensor::from([-1.0f32, -2.0]), &point);
        assert_eq!((a.dtype(), b.dtype(), chosen.at.dtype()), (DType::F32, DType::F32, DType::F64));
        assert_values(&a, &[0.5, 0.5]);
        assert_values(&b, &[1.0, 2.0]);
        assert_values(&rows, &[-1.0, -1.0, -2.0, -2.0]);
        assert_values(&chosen.at, &[7.0, 7.0]);
        assert_values(&listed[0], &[0.0, 0.0]);
        let (a, _, rows, chosen, _) = choose(&Tensor::from([1.0f32, 2.0]), &point);
        assert_values(&a, &[1.0, 2.0]);
        assert_values(&rows, &[1.0, 2.0, 1.0, 2.0]);
        assert_values(&chosen.at, &[8.0, 9.0]);
    });
}

#[test]
fn a_right_operand_runs_only_if_needed() {
    #[model]
    fn positive_at(x: &Tensor, i: &Tensor) -> (Tensor, Tensor) {
        (i < x.dim(0) && x.at(i) > 0.0, i >= x.dim(0) || x.at(i) > 0.0)
    }

    on_both_paths(|| {
        for (i, expected) in [(0, (true, true)), (1, (false, false)), (5, (false, true))] {
            let (and, or) = positive_at(&vector(&[1.0, -1.0]), &Tensor::from(i));
            assert_eq!((and.item(), or.item()), expected);
        }
    });
}

#[test]
fn an_arm_changes_what_is_behind_a_reference() {
    fn halve(x: &mut Tensor) {
        *x *= 0.5;
    }

    #[model]
    fn shrink(all: &mut Vec<Tensor>, count: &mut Tensor) {
        for x in all {
            if x.sum() > 4.0 {
                halve(x);
                *count += 1;
            }
        }
    }

    on_both_paths(|| {
        let (mut all, mut count) = (vec![vector(&[6.0]), vector(&[2.0])], Tensor::from(0));
        shrink(&mut all, &mut count);
        assert_same(&(all, count), &(vec![vector(&[3.0]), vector(&[2.0])], Tensor::from(1)));
    });
}

#[test]
fn a_method_changes_its_fields() {
    #[derive(Tree)]
    struct Peak {
        height: Tensor,
        rises: Tensor,
    }

    impl Peak {
        #[model(inline)]
        fn see(&mut self, x: &Tensor) {
            if x > self.height {
                self.height = x.clone();
                self.rises += 1;
            }
        }

        #[model]
        fn see_all(&mut self, xs: &Tensor) {
            for x in scan(xs) {
                if x.is_finite() {
                    self.see(&x);
                }
            }
        }
    }

    on_both_paths(|| {
        let mut peak = Peak { height: Tensor::from(0.0), rises: Tensor::from(0) };
        peak.see_all(&vector(&[1.0, f64::INFINITY, 0.5, 3.0]));
        assert_eq!((peak.height.item(), peak.rises.item()), (3.0, 2));
    });
}

#[test]
fn a_closure_that_only_reads_is_still_fn() {
    #[model]
    fn slope(x: &Tensor) -> Tensor {
        let mut scale = x.cos();
        scale += 1.0;
        grad(|x| if x > 0.0 { scale.exp() * x } else { x * x }, x)
    }

    assert_same(&slope(&Tensor::from(1.0)), &Tensor::from((1f64.cos() + 1.0).exp()));
    assert_values(&slope(&Tensor::from(-1.0)), &[-2.0]);
}

#[test]
fn an_optimiser_steps_only_if_the_arm_runs() {
    #[model]
    fn step(w: &mut Tensor, adam: &mut Adam, gradient: &Tensor) {
        if gradient.is_finite().all() {
            adam.update(w, gradient);
        }
    }

    let (mut w, mut adam) = (vector(&[1.0]), Adam::new(0.1));
    let (mut expected, mut other) = (w.clone(), Adam::new(0.1));
    for gradient in [f64::NAN, 2.0, f64::INFINITY, -1.0] {
        step(&mut w, &mut adam, &vector(&[gradient]));
        if gradient.is_finite() {
            other.update(&mut expected, &vector(&[gradient]));
        }
    }
    assert_same(&w, &expected);
}

#[test]
fn inline_code_runs_outside_any_trace() {
    #[model(inline)]
    fn collatz(n: &mut Tensor) -> Tensor {
        let mut steps = Tensor::from(0);
        while *n != 1 {
            *n = if *n % 2 == 0 { *n / 2 } else { 3 * *n + 1 };
            steps += 1;
        }
        if steps > 100 { -steps } else { steps }
    }

    on_both_paths(|| {
        for (start, steps) in [(1, 0), (6, 8), (27, -111)] {
            let mut n = Tensor::from(start);
            assert_eq!((collatz(&mut n).item::<i64>(), n.item::<i64>()), (steps, 1));
        }
    });
}
