//! The loops that cannot be traced. None of them may run as one silent step.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tracewright::ErrorKind::{DType as Types, Index, Shape, Trace};
use tracewright::prelude::*;

use crate::expect::*;

refused! {
    unequal_lengths: Shape ["3 for f64[3, 2]", "4 for 0..4"] |xs| {
        for _ in scan((xs, 0..4)) {}
    }
    a_missing_axis: Shape ["axis 2", "[3, 2]"] |xs| {
        for _ in scan(xs).axis(2) {}
    }
    too_many_steps: Index ["4 steps", "length 3"] |xs| {
        for _ in scan(xs).take(4) {}
    }
    a_float_count: Types ["integer scalar"] |xs| {
        for _ in scan(xs).take(xs.sum()) {}
    }
    no_end: Trace ["never ends"] |xs| {
        for _ in scan(0..) {}
    }
    no_end_to_start_from: Trace ["reversed"] |xs| {
        for _ in scan(0..).rev().take(2) {}
    }
    a_host_push: Trace ["`seen` from length 0 to length 1", "Stack"] |xs| {
        let mut seen = Vec::new();
        for x in scan(xs) { seen.push(x); }
    }
    a_host_counter: Trace ["`count` from 0 to 1"] |xs| {
        let mut count = 0;
        for _ in scan(xs) { count += 1; }
    }
    a_host_counter_behind_a_reference: Trace ["`alias`"] |xs| {
        let alias = &mut 0;
        for _ in scan(xs) { for _ in scan(xs) { *alias += 1; } }
    }
    a_host_field: Trace ["`pair.1` from false to true"] |xs| {
        let mut pair = (xs.sum(), false);
        for _ in scan(xs) { let (_, ref mut flag) = pair; *flag = true; }
    }
    an_option_that_fills: Trace ["`last` from `None` to `Some`"] |xs| {
        let mut last = None;
        for x in scan(xs) { last = Some(x); }
    }
    a_string_in_a_macro: Trace ["`log`"] |xs| {
        use std::fmt::Write;
        let mut log = String::new();
        for _ in scan(xs) { write!(log, "step").unwrap(); }
    }
    host_counters_behind_references: Trace ["`counts`"] |xs| {
        let counts = [&mut 0, &mut 0];
        for _ in scan(xs) { *counts[1] += 1; }
    }
    a_cell: Trace ["`count`"] |xs| {
        let count = Cell::new(0);
        for _ in scan(xs) { count.set(count.get() + 1); }
    }
    a_shared_cell: Trace ["`seen`"] |xs| {
        let seen = Rc::new(RefCell::new(Vec::new()));
        for x in scan(xs) { seen.borrow_mut().push(x); }
    }
    a_static_counter: Trace ["`STEPS`"] |xs| {
        static STEPS: AtomicUsize = AtomicUsize::new(0);
        for _ in scan(xs) { STEPS.fetch_add(1, Ordering::Relaxed); }
    }
    a_hidden_jump: Trace ["cannot leave the loop"] |xs| {
        for _ in scan(xs) { host! { if xs.rank() == 2 { break } } }
    }
    a_carry_that_changes_type: Types ["`h`", "f32[2] to f64[2]"] |xs| {
        let mut h = Tensor::zeros([2]);
        for x in scan(xs) { h = x; }
    }
    a_carry_that_shrinks: Shape ["`h`", "f64[2] to f64[]"] |xs| {
        let mut h = xs.at(0);
        for _ in scan(xs) { h = h.sum(); }
    }
    a_carry_that_lengthens: Shape ["`h`", "f64[2] to f64[4]"] |xs| {
        let mut h = xs.at(0);
        for x in scan(xs) { h = Tensor::concat([&h, &x], 0); }
    }
    a_carry_that_gains_an_axis: Shape ["`h`", "f64[2] to f64[1, 2]"] |xs| {
        let mut h = xs.at(0);
        for _ in scan(xs) { h = h.unsqueeze(0); }
    }
    widening_that_would_change_a_sum: Shape ["`h` grows from f64[] to f64[2]"] |xs| {
        let mut h = Tensor::from(1.0);
        for x in scan(xs) { h = h.sum() + x; }
    }
    widening_that_would_change_a_division: Shape ["`h` grows from i64[] to f64[]"] |xs| {
        let mut h = Tensor::from(7);
        for x in scan(xs) { h = h / 2 + x.sum(); }
    }
    widening_that_would_change_a_count: Shape ["`h` grows"] |xs| {
        let mut h = Tensor::from(7.0);
        for x in scan(xs) { h = h / h.shape().iter().product::<usize>() as f64 + x; }
    }
    two_pushes: Trace ["one push"] |xs| {
        let mut all = Stack::new();
        for x in scan(xs) { all.push(&x); all.push(&x); }
    }
    a_push_outside_a_scan: Trace ["no `scan` has pushed"] |xs| {
        let mut all = Stack::new();
        all.push(xs);
        all.finish();
    }
    a_stack_with_no_bound: Trace ["`Stack` needs a length"] |xs| {
        let mut all = Stack::new();
        for i in scan(0..).take(Tensor::from(2)) { all.push(i); }
    }
}

#[test]
fn a_count_is_checked_when_the_loop_runs() {
    #[model(inline)]
    fn add(total: &mut Tensor, xs: &Tensor, count: i64) {
        for x in scan(xs).take(Tensor::from(vec![count]).sum()) {
            *total += x;
        }
    }

    on_both_paths(|| {
        let (mut total, xs) = (vector(&[0.0]), vector(&[1.0, 2.0]));
        add(&mut total, &xs, 2);
        assert_fails(Index, &["3 steps"], || add(&mut total, &xs, 3));
        assert_fails(Index, &["-1 steps"], || add(&mut total, &xs, -1));
        assert_values(&total, &[3.0]);
    });
}
