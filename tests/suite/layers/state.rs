//! `State` in models, under transforms and in control flow.

use tracewright::ErrorKind::{Index, Shape, Trace};
use tracewright::prelude::*;

use crate::expect::{assert_fails, assert_same, assert_values, on_both_paths, vector};

fn state(value: f64) -> State {
    Tensor::from(value).cast(DType::F64).into()
}

/// Appends the digit `x` to `digits`, so that every update shows, in its order.
fn append(digits: &State, x: impl Into<Tensor>) {
    digits.set(digits.value() * 10.0 + x.into());
}

/// Checks the digits that `f` appends.
#[track_caller]
fn appends<R>(expected: f64, f: impl Fn(&State) -> R) {
    on_both_paths(|| {
        let digits = state(0.0);
        f(&digits);
        assert_values(&digits.value(), &[expected]);
    });
}

#[test]
fn a_moving_average_is_a_hidden_output() {
    #[model]
    fn observe(average: &State, x: &Tensor) {
        average.set(0.8 * average.get_or_fill(x.shape(), x.dtype(), 1.0) + 0.2 * x);
    }

    on_both_paths(|| {
        let average = State::new();
        observe(&average, &vector(&[1.0, 2.0, 3.0, 3.0]));
        let copy = average.clone();
        assert_same(&average.value(), &vector(&[1.0, 1.2, 1.4, 1.4]));
        observe(&average, &vector(&[1.0; 4]));
        assert_same(&average.value(), &vector(&[1.0, 1.16, 1.32, 1.32]));
        assert_same(&copy.value(), &vector(&[1.0, 1.2, 1.4, 1.4]));
    });
}

#[test]
fn a_step_that_fails_changes_nothing() {
    #[model]
    fn pick(digits: &State, index: &Tensor) -> Tensor {
        append(digits, 1);
        vector(&[5.0]).at(index)
    }

    appends(1.0, |digits| {
        assert_fails(Index, &[], || pick(digits, &Tensor::from(1)));
        pick(digits, &Tensor::from(0))
    });
}

#[test]
fn one_state_passed_twice_is_not_two() {
    #[model]
    fn both(a: &State, b: &State) {
        append(a, 1);
        append(b, 2);
    }

    appends(12.0, |digits| both(digits, digits));
    appends(1.0, |digits| both(digits, &state(0.0)));
}

#[test]
fn each_transform_updates_once_and_passes_no_gradient() {
    fn f(digits: &State, x: &Tensor) -> Tensor {
        append(digits, x);
        digits.value() * x * x
    }

    #[model]
    fn nested(digits: &State, x: &Tensor) -> Tensor {
        grad(|x| checkpoint(|| f(digits, x)) + checkpoint(|| f(digits, x)), x)
    }

    let x = Tensor::from(3.0).cast(DType::F64);
    appends(3.0, |s| assert_values(&grad(|x| f(s, x), &x), &[18.0]));
    appends(3.0, |s| assert_values(&jvp(|x| f(s, x), &x, &Tensor::from(1.0)).1, &[18.0]));
    appends(3.0, |s| assert_values(&vjp(|x| f(s, x), &x).1(&Tensor::from(1.0)), &[18.0]));
    appends(3.0, |s| assert_values(&jacobian(|x| f(s, x), &x), &[18.0]));
    appends(3.0, |s| assert_values(&hessian(|x| f(s, x), &x), &[6.0]));
    appends(33.0, |s| assert_values(&nested(s, &x), &[6.0 * 36.0]));
}

#[test]
fn loops_and_branches_carry_a_state() {
    #[model]
    fn filtered(digits: &State, xs: &Tensor) -> Tensor {
        let mut total = Tensor::from(0.0);
        for x in scan(xs).checkpoint() {
            if x == 2.0 {
                continue;
            }
            append(digits, &x);
            if x > 3.0 {
                break;
            }
            total += x * digits.value();
        }
        total
    }

    #[model]
    fn nested(digits: &State, limit: &Tensor) {
        while digits.value() < limit {
            for i in scan(1..3) {
                if i == 1 { append(digits, 7) } else { append(digits, 8) }
            }
        }
    }

    #[model(inline)]
    fn untraced(digits: &State, x: &Tensor) {
        if x > 0.0 {
            append(digits, x);
        }
    }

    let xs = vector(&[1.0, 2.0, 3.0, 4.0, 5.0]);
    appends(134.0, |s| assert_values(&filtered(s, &xs), &[40.0]));
    appends(134.0, |s| {
        assert_values(&grad(|xs| filtered(s, xs), &xs), &[1.0, 0.0, 13.0, 0.0, 0.0])
    });
    appends(7878.0, |s| nested(s, &Tensor::from(100.0)));
    appends(0.0, |s| nested(s, &Tensor::from(-1.0)));
    appends(54321.0, |s| fold((), scan(&xs).rev(), |(), x| (append(s, x), ())));
    appends(4.0, |s| [-1.0, 4.0].map(|x| untraced(s, &Tensor::from(x))));
}

#[test]
fn batch_norm_trains_in_a_scan_as_it_does_step_by_step() {
    #[model(inline)]
    fn step(norm: &mut BatchNorm, sgd: &mut Sgd, x: &Tensor) {
        sgd.minimize(norm, |norm| norm.forward(x).exp().sum());
    }

    #[model]
    fn epoch(norm: &mut BatchNorm, sgd: &mut Sgd, xs: &Tensor) {
        for x in scan(xs) {
            step(norm, sgd, &x);
        }
    }

    let xs = crate::expect::sample(&[3, 4, 2], 0);
    let [mut rolled, mut unrolled] = [(); 2].map(|()| (BatchNorm::new(), Sgd::new(0.1)));
    epoch(&mut rolled.0, &mut rolled.1, &xs);
    (0..3).for_each(|i| step(&mut unrolled.0, &mut unrolled.1, &xs.at(i)));
    assert_same(&rolled.0, &unrolled.0);
    assert_same(&rolled.0.running_var.value(), &unrolled.0.running_var.value());
    assert_values(&rolled.0.num_batches_tracked.value(), &[3.0]);
}

#[test]
fn updates_that_would_be_lost_are_refused() {
    static GLOBAL: std::sync::OnceLock<State> = std::sync::OnceLock::new();

    #[model]
    fn global() {
        append(GLOBAL.get().unwrap(), 1);
    }

    #[model]
    fn swapped(a: &mut State, b: &State, x: &Tensor) {
        if x > 0.0 {
            *a = b.clone();
        }
    }

    let (digits, xs) = (state(2.0), vector(&[1.0, 2.0]));
    GLOBAL.get_or_init(|| state(0.0));
    assert_values(&vmap(|x| x * digits.value(), &xs), &[2.0, 4.0]);
    assert_fails(Trace, &["`vmap`"], || vmap(|x| append(&digits, x), &xs));
    assert_fails(Trace, &["`1`, which is a `State`"], || vmap(|x, _| x.clone(), (&xs, &digits)));
    assert_fails(Trace, &["among its arguments"], global);
    assert_fails(Trace, &["`State`"], || swapped(&mut state(0.0), &digits, &xs.at(0)));
    let loss = |x: &Tensor| (x.sum(), append(&digits, 1));
    assert_fails(Trace, &["`State`"], || Objective::new(&xs, loss));
    assert_fails(Shape, &["f64[2]"], || digits.set(&xs));
    assert_values(&digits.value(), &[2.0]);
}
