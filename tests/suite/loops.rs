//! `while`, `break` and `continue` on tensors, against plain Rust and finite differences.

use tracewright::prelude::*;

use crate::expect::*;

twins! {
    a_while_takes_any_number_of_steps: [0.3, 1.1, 2.0, 30.0] |x| {
        let mut y = x * 1.0;
        while y < 20.0 {
            y = y * 1.5 + x.sin() * 0.1;
        }
        y * y
    }

    nested_whiles: [0.37, 0.93, 1.7] |x| {
        let (mut t, mut total) = (x * 0.5, x * 0.0);
        while t < 3.0 && total < 9.0 {
            let mut part = t * x;
            while part > 0.4 {
                part *= 0.5;
                total += if part > 1.0 { part.ln() } else { part * part };
            }
            t += x;
        }
        total + t
    }

    jumps_in_a_while: [0.23, 0.71, 1.3, 2.9] |x| {
        let (mut t, mut total) = (x * 1.0, x * 0.0);
        while t < 6.0 {
            t += x;
            if t.sin() < 0.0 {
                continue;
            }
            total += t * t;
            if total > 25.0 {
                total = total.sqrt();
                break;
            }
            total *= 0.9;
        }
        total * t
    }

    jumps_in_a_scan: [0.21, 0.9, 1.7] |x| {
        let mut total = x * 0.0;
        for i in scan(0..8) {
            let term = if (i * x).cos() > -0.5 { (i * x).sin() } else { continue };
            total += term * x;
            let total = total * 2.0;
            if total > 3.0 { break }
        }
        total
    }

    every_arm_jumps: [0.4, 1.3] |x| {
        let mut y = x * 1.0;
        for _ in scan(0..) {
            y = y * 1.3 + x;
            if y < 9.0 { continue } else if y < 10.0 { y *= x; break } else { break }
        }
        y
    }

    a_reversed_scan_with_a_break: [0.1, 0.45, 1.2] |x| {
        let mut y = x * 1.0;
        for i in scan(2..7).rev() {
            y = y * x + i;
            if y > 8.0 { break }
        }
        y
    }

    labelled_jumps: [0.13, 0.47, 0.83, 1.9] |x| {
        let mut total = x * 1.0;
        'rows: for i in scan(0..5) {
            let mut t = x * 1.0;
            'steps: while t < 2.0 {
                t += 0.45;
                for j in scan(1..4) {
                    total += (t * j * x).sin() * 0.3;
                    if total > 4.0 { break 'rows }
                    if t * j > 4.0 { continue 'rows }
                    if j * x > 1.0 { continue 'steps }
                }
                total += 0.1 * i;
            }
            total *= 1.1;
        }
        total
    }

    jumps_through_host_code: [0.2, 0.7, 1.6] |x| {
        let mut total = x * 1.0;
        'steps: for i in scan(0..4) {
            for scale in [Some(1.0), None, Some(0.5), Some(-1.0), Some(9.0)] {
                let Some(scale) = scale else { continue };
                match scale > 0.0 {
                    true if scale < 2.0 => total += (x * i * scale).sin(),
                    _ => continue 'steps,
                }
                if total > 3.0 { break 'steps }
            }
            total *= 100.0;
        }
        total
    }
}

#[test]
fn the_gradient_stops_at_a_break() {
    #[model]
    fn squares(xs: &Tensor) -> Tensor {
        let mut total = Tensor::from(0.0);
        for x in scan(xs) {
            total += x * x;
            if x == 3.0 {
                break;
            }
        }
        total
    }

    on_both_paths(|| {
        let gradient = squares::grad(&Tensor::arange(10).cast(DType::F64));
        assert_values(&gradient, &[0.0, 2.0, 4.0, 6.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    });
}

#[test]
fn a_while_starts_from_plain_numbers() {
    #[model]
    fn repeated(x: &Tensor) -> Tensor {
        let (mut i, mut total) = (Tensor::from(0), Tensor::from(0.0));
        while i < 1000 {
            total += x + 0.0 * x.randn_like();
            i += 1;
        }
        total
    }

    let x = Tensor::from([1.0f32, 2.0]);
    on_both_paths(|| assert_values(&repeated(&x), &[1000.0, 2000.0]));
    assert!(repeated::graph(&x).size() < 200);
}

#[test]
fn a_condition_is_not_evaluated_after_a_break() {
    #[model]
    fn leading_positives(xs: &Tensor) -> Tensor {
        let mut i = Tensor::from(0);
        while xs.at(&i) > 0.0 {
            i += 1;
            if i == xs.dim(0) {
                break;
            }
        }
        i
    }

    on_both_paths(|| {
        assert_values(&leading_positives(&vector(&[1.0, 1.0, 1.0])), &[3.0]);
        assert_values(&leading_positives(&vector(&[1.0, -1.0, 1.0])), &[1.0]);
    });
}

#[test]
fn a_stack_has_zeros_where_no_step_pushed() {
    #[model(inline)]
    fn collect(sequence: tracewright::Scan<(Tensor, Tensor)>) -> Tensor {
        let (mut total, mut totals) = (Tensor::from(0.0), Stack::new());
        for (x, i) in scan_as_is::scan(sequence) {
            if x < 0.0 {
                continue;
            }
            total += x + 100 * i;
            if x == 9.0 {
                break;
            }
            if x != 2.0 {
                totals.push(&total);
            }
        }
        totals.finish()
    }

    mod scan_as_is {
        pub use std::convert::identity as scan;
    }

    on_both_paths(|| {
        let (xs, n) = (vector(&[1.0, 9.0, 3.0, -1.0, 2.0, 4.0]), Tensor::from(vec![5]).sum());
        let all = || scan((&xs, 0..));
        assert_values(&collect(all()), &[1.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
        assert_values(&collect(all().rev()), &[0.0, 0.0, 1109.0, 0.0, 0.0, 504.0]);
        assert_values(&collect(all().rev().take(&n)), &[0.0, 0.0, 1109.0, 0.0, 0.0, 504.0]);
        assert_values(&collect(all().take(5).rev()), &[0.0, 0.0, 605.0, 0.0, 0.0]);
        assert_values(&collect(all().take(&n).rev()), &[0.0, 0.0, 605.0, 0.0, 0.0, 0.0]);
        let rising = scan((xs.abs() + 10.0, 0..)).rev().take(&n - 3).rev();
        assert_values(&collect(rising), &[0.0, 0.0, 0.0, 0.0, 412.0, 926.0]);
    });
}

#[test]
fn a_scan_in_an_arm_fills_a_stack() {
    #[model]
    fn doubled(xs: &Tensor) -> Tensor {
        let mut all = Stack::new();
        if xs.sum() > 0.0 {
            for x in scan(xs) {
                all.push(2.0 * x);
            }
        }
        all.finish()
    }

    assert_values(&doubled(&vector(&[1.0, 2.0])), &[2.0, 4.0]);
    assert_values(&doubled(&vector(&[1.0, -2.0])), &[0.0, 0.0]);
}

#[test]
fn graphs_have_only_the_branches_that_they_need() {
    #[model]
    fn total(xs: &Tensor, stops: bool) -> Tensor {
        let mut total = Tensor::from(0.0);
        for x in scan(xs) {
            total += x;
            if stops && total > 1.0 {
                break;
            }
        }
        total
    }

    #[model]
    fn plain(xs: &Tensor, skips: bool) -> Tensor {
        let mut total = Tensor::from(0.0);
        for x in scan(xs) {
            if skips {
                continue;
            }
            total += x;
        }
        total
    }

    let xs = vector(&[1.0, 2.0, 3.0]);
    assert_values(&total(&xs, true), &[3.0]);
    assert_values(&total(&xs, false), &[6.0]);
    for graph in [total::graph(&xs, true), total::graph(&xs, false), plain::graph(&xs, false)] {
        assert!(!graph.to_string().contains("branch"), "{graph}");
    }
    assert!(!plain::graph(&xs, false).to_string().contains("not"));
}

#[test]
fn a_checkpointed_scan_has_the_same_derivatives() {
    #[model]
    fn run(a: &Tensor, xs: &Tensor, checkpointed: bool) -> Tensor {
        let (mut h, mut all) = (Tensor::from(0.1), Stack::new());
        let steps = if checkpointed { scan(xs).checkpoint() } else { scan(xs) };
        for x in as_is::scan(steps) {
            h = (a * h + x).tanh();
            all.push(&h);
            if h > 0.93 {
                break;
            }
        }
        all.finish().square().sum() + h
    }

    mod as_is {
        pub use std::convert::identity as scan;
    }

    on_both_paths(|| {
        let xs = sample(&[23], 0);
        for a in [0.3, 1.9].map(Tensor::from) {
            let derivatives = |checkpointed| {
                let slope = |a: &Tensor| run::grad(a, &xs, checkpointed);
                (run(&a, &xs, checkpointed), slope(&a), grad(slope, &a))
            };
            assert_same(&derivatives(true), &derivatives(false));
        }
        let graph = |checkpointed| run::graph(&Tensor::from(0.3), &xs, checkpointed).to_string();
        assert_ne!(graph(true), graph(false));
    });
}
