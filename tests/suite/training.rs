//! Adam.

use std::cell::Cell;

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

type Net = (Tensor, Tensor);

fn net() -> Net {
    (vector(&[1.0, -2.0]), Tensor::arange(2))
}

fn adam() -> Adam {
    Adam::new(0.1).betas(0.8, 0.95).epsilon(1e-3)
}

fn loss((w, k): &Net) -> Tensor {
    (w.powi(4) + w * k).sum()
}

/// The algorithm as PyTorch's documentation states it, on plain numbers.
fn by_hand(rates: &[f64]) -> Tensor {
    vector(&[(1.0, 0.0), (-2.0, 1.0)].map(|(mut w, k): (f64, f64)| {
        let (mut m, mut v) = (0.0, 0.0);
        for (t, rate) in (1..).zip(rates) {
            let g = 4.0 * w.powi(3) + k;
            m = 0.8 * m + 0.2 * g;
            v = 0.95 * v + 0.05 * g * g;
            w -=
                rate * m / (1.0 - 0.8_f64.powi(t)) / ((v / (1.0 - 0.95_f64.powi(t))).sqrt() + 1e-3);
        }
        w
    }))
}

#[test]
fn a_compiled_step_follows_the_algorithm_and_is_not_traced_again() {
    thread_local!(static TRACES: Cell<usize> = const { Cell::new(0) });

    #[model]
    fn step(net: &mut Net, adam: &mut Adam) -> Tensor {
        TRACES.set(TRACES.get() + 1);
        adam.minimize(net, loss)
    }

    on_both_paths(|| {
        let (mut net, mut adam) = (net(), adam());
        assert_values(&step(&mut net, &mut adam), &[15.0]);
        let (traces, rates) = (TRACES.get(), [0.1, 0.1, 0.05, 0.3, 0.01]);
        for &rate in &rates[1..] {
            adam.set_learning_rate(rate);
            step(&mut net, &mut adam);
        }
        assert_same(&net, &(by_hand(&rates), Tensor::arange(2)));
        assert_eq!(TRACES.get(), traces);
    });
}

#[test]
fn steps_work_outside_a_model_and_clones_are_independent() {
    on_both_paths(|| {
        let (mut first, mut adam) = (net(), adam());
        let mut early = adam.clone();
        adam.minimize(&mut first, loss);
        let (mut second, mut late) = (first.clone(), adam.clone());
        let gradients = grad(loss, &first);
        adam.update(&mut first, &gradients);
        late.minimize(&mut second, loss);
        assert_same(&(first.0, second.0), &(by_hand(&[0.1; 2]), by_hand(&[0.1; 2])));

        let mut third = Tensor::from(1.0);
        early.minimize(&mut third, |w| w.powi(4));
        assert_same(&third, &by_hand(&[0.1]).at(0));
    });
}

#[test]
fn a_scan_can_hold_the_training_loop() {
    #[model]
    fn train(net: &mut Net, adam: &mut Adam) {
        for _ in scan(0..4) {
            adam.minimize(net, loss);
        }
    }

    #[model]
    fn trained(mut net: Net) -> Net {
        train(&mut net, &mut adam());
        net
    }

    on_both_paths(|| {
        let (mut trainee, mut adam) = (net(), adam());
        train(&mut trainee, &mut adam);
        train(&mut trainee, &mut adam);
        assert_same(&trainee.0, &by_hand(&[0.1; 8]));
        assert_same(&trained(net()).0, &by_hand(&[0.1; 4]));
    });
}

#[test]
fn a_failed_step_changes_nothing() {
    #[model]
    fn step(net: &mut Net, adam: &mut Adam, table: &Tensor, row: &Tensor) -> Tensor {
        adam.minimize(net, loss) + table.at(row)
    }

    on_both_paths(|| {
        let (mut net, mut adam, table) = (net(), adam(), vector(&[0.0]));
        for row in [5, 0, 5, 0] {
            let outcome = step::try_call(&mut net, &mut adam, &table, &Tensor::from(row));
            assert_eq!(outcome.is_ok(), row == 0);
        }
        assert_same(&net.0, &by_hand(&[0.1; 2]));
    });
}

#[test]
fn mismatched_trees_are_refused() {
    let list = |lengths: &[usize]| lengths.iter().map(|&n| Tensor::ones([n])).collect::<Vec<_>>();
    let mut adam = adam();
    let mut update = |a: &[usize], b: &[usize]| adam.update(&mut list(a), &list(b));
    assert_fails(ErrorKind::Shape, &["`0` is f32[2]", "f32[1]"], || update(&[2], &[1]));
    assert_fails(ErrorKind::Shape, &["length 1 and length 2"], || update(&[2], &[2, 2]));
    update(&[2], &[2]);
    assert_fails(ErrorKind::Shape, &["training it as f32[2]"], || update(&[3], &[3]));
    // A tree gains leaves when a layer is first used, but never loses any.
    update(&[2, 2], &[2, 2]);
    assert_fails(ErrorKind::Shape, &["one optimiser for each"], || update(&[2], &[2]));
}
