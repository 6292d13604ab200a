//! The branches and loops that cannot be traced, or that fail when they run.

use std::cell::Cell;

use tracewright::ErrorKind::{Check, DType as Types, Index, Limit, Shape, Trace};
use tracewright::prelude::*;

use crate::expect::*;

macro_rules! leave {
    ($xs:expr) => {
        if $xs.rank() == 2 {
            return;
        }
    };
}

refused! {
    a_mask_as_a_condition: Shape ["bool[3, 2]", "`vmap`", "select"] |xs| {
        if xs > 0.0 {}
    }
    a_mask_as_an_operand: Shape ["bool[3, 2]", "`&`"] |xs| {
        let _ = xs.sum() > 0.0 && xs > 0.0;
    }
    a_number_as_a_condition: Types ["f64[]", "compare"] |xs| {
        while xs.sum() {}
    }
    arms_of_two_types: Types ["`the result`", "f64[3, 2] or f32[3, 2]"] |xs| {
        let _ = if xs.sum() > 0.0 { xs } else { xs.cast(DType::F32) };
    }
    arms_of_two_shapes: Shape ["`y`", "f64[2, 3] or f64[3, 2]"] |xs| {
        let mut y = xs.clone();
        if xs.sum() > 0.0 { y = y.t(); }
    }
    arms_of_two_variants: Trace ["`None` or `Some`"] |xs| {
        let _ = if xs.sum() > 0.0 { Some(xs.sum()) } else { None::<Tensor> };
    }
    a_host_counter_in_an_arm: Trace ["`count` has 0 or 1", "`Tensor`"] |xs| {
        let mut count = 0;
        if xs.sum() > 0.0 { count += 1; }
    }
    a_host_push_in_an_operand: Trace ["`seen`"] |xs| {
        let mut seen = vec![1];
        let _ = xs.sum() > 0.0 || seen.pop().is_some();
    }
    a_host_counter_in_a_while: Trace ["`while` changes `i` from 0 to 1"] |xs| {
        let mut i = 0;
        while i < 3 && xs.sum() > 0.0 { i += 1; }
    }
    a_host_counter_after_a_jump: Trace ["`count`"] |xs| {
        let mut count = 0;
        for x in scan(xs) { if x.sum() > 0.0 { break } count += 1; }
    }
    a_cell_in_an_arm: Trace ["`flag`"] |xs| {
        let flag = Cell::new(false);
        if xs.sum() > 0.0 { flag.set(true); }
    }
    a_cell_in_an_array: Trace ["`flags`"] |xs| {
        let flags = [Some(Cell::new(false))];
        if xs.sum() > 0.0 { flags[0].as_ref().unwrap().set(true); }
    }
    a_captured_variable: Trace ["`seen`", "closure"] |xs| {
        let mut seen = Vec::new();
        (0..3).for_each(|i| if xs.at(i).sum() > 0.0 { seen.push(i) });
    }
    a_captured_reference: Trace ["`seen`", "closure"] |xs| {
        let seen = &mut Vec::<usize>::new();
        (0..3).for_each(|i| if xs.at(i).sum() > 0.0 { seen.push(i) });
    }
    a_hidden_return_from_an_arm: Trace ["hidden in a macro"] |xs| {
        if xs.sum() > 0.0 { leave!(xs); }
    }
    a_stack_in_a_while: Trace ["`Stack` needs a length"] |xs| {
        let mut all = Stack::new();
        while xs.sum() > 0.0 { all.push(xs); }
    }
}

#[test]
fn a_loop_that_never_ends_fails_at_its_line() {
    const LINE: u32 = line!();

    #[model]
    fn spin(x: &Tensor) -> Tensor {
        let mut y = x.clone();
        while y > 0.0 {
            y *= 1.000_001;
        }
        y
    }

    let error = assert_fails(Limit, &["set_step_limit"], || spin(&Tensor::from(1.0)));
    assert_eq!(error.location().unwrap().line(), LINE + 5);
    assert_fails(Limit, &["set_step_limit"], || spin::grad(&Tensor::from(1.0)));
    assert_values(&spin(&Tensor::from(-1.0)), &[-1.0]);
}

#[test]
fn a_failed_branch_leaves_its_variables_as_they_were() {
    #[model(inline)]
    fn add(total: &mut Tensor, xs: &Tensor, i: &Tensor) {
        if i > 0 {
            *total += xs.at(i);
        }
    }

    let (mut total, xs) = (Tensor::from(1.0), vector(&[1.0, 2.0]));
    assert_fails(Index, &["5"], || add(&mut total, &xs, &Tensor::from(vec![5]).sum()));
    assert_values(&total, &[1.0]);
}

#[test]
fn a_check_fails_only_where_it_runs() {
    #[model]
    fn total(xs: &Tensor) -> Tensor {
        let mut total = Tensor::from(0.0);
        for x in scan(xs) {
            if x > -5.0 {
                total += x.check(x >= 0.0, "a negative term");
            }
        }
        total
    }

    on_both_paths(|| {
        let (good, bad) = (vector(&[1.0, -9.0]), vector(&[1.0, -1.0]));
        let lanes = |other: &Tensor| vmap(total, &Tensor::stack([&good, other], 0));
        assert_values(&lanes(&good.flip(0)), &[1.0, 1.0]);
        assert_fails(Check, &["a negative term"], || total(&bad));
        assert_fails(Check, &["a negative term"], || total::grad(&bad));
        assert_fails(Check, &["a negative term"], || lanes(&bad));
        assert_fails(Check, &["at once"], || bad.check(bad.gt(0.0), "at once"));
    });
}
