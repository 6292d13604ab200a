//! Loops whose cost has to follow the steps that they take, and not the size of what they index.
//!
//! These run at sizes at which a step that cost the whole table would not finish, or fit in memory.

use tracewright::prelude::*;

use crate::expect::*;

const ROWS: usize = 100_000;

/// The value and gradient, alone and under `vmap`, agree with the plain path on a few rows, and
/// finish on many.
fn scales(f: fn(&Tensor) -> Tensor) {
    let run = |rows: usize| {
        let tables = sample(&[2, rows, 8], 0) + 1.1;
        let mapped = |tables: &Tensor| vmap(f, tables).sum();
        (
            value_and_grad(f, &tables.at(0)),
            value_and_grad(mapped, &tables),
            vmap(|table| grad(f, table), &tables),
        )
    };
    let (one, both, each) = run(12);
    assert_same(
        &(one.clone(), both.clone(), each.clone()),
        &tracewright::__private::plainly(|| run(12)),
    );
    assert_same(&(one.1, both.1), &(each.at(0), each));
    let (one, both, each) = run(ROWS);
    assert_same(&(one.1, both.1), &(each.at(0), each));
}

#[test]
fn a_branch_may_read_a_table_that_the_loop_updates() {
    #[model]
    fn f(w: &Tensor) -> Tensor {
        let (mut b, mut t) = (w.clone(), w.at((0, 0)));
        for i in scan(0..w.dim(0)) {
            if w.at((&i, 1)) > 1.0 {
                t = (t + b.at(&i).square().sum()).sin();
            }
            b = b.set_at(&i, &t);
        }
        t + b.mean()
    }
    scales(f);
}

#[test]
fn a_branch_may_update_a_table() {
    #[model]
    fn f(w: &Tensor) -> Tensor {
        let mut b = w.clone();
        for i in scan(0..w.dim(0)) {
            let t = w.at((&i, 1));
            if t < 0.0 {
                break;
            }
            if t > 1.0 {
                b = b.set_at(&i, b.at(&i) * t);
            }
        }
        b.mean()
    }
    scales(f);
}

#[test]
fn a_while_may_test_and_update_a_table() {
    #[model]
    fn f(w: &Tensor) -> Tensor {
        let (mut b, mut i) = (w.clone(), Tensor::from(1));
        while i < w.dim(0) as i64 && b.at((&(i - 1), 0)) > 0.0 {
            b = b.set_at(&i, b.at(&i) + b.at(&(i - 1)).sigmoid());
            i += 1;
        }
        b.mean()
    }
    scales(f);
}

#[test]
fn a_search_saves_only_the_steps_that_it_takes() {
    #[model]
    fn halve(start: &Tensor) -> Tensor {
        let mut x = start.clone();
        for _ in scan(0..1_i64 << 40) {
            x = x * x;
            if x < 0.1 {
                break;
            }
        }
        x
    }
    assert_values(&halve::grad(&Tensor::from(0.5)), &[0.5]);
}
