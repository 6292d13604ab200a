//! Models that are trained in parts.

use tracewright::prelude::*;

use crate::expect::*;

#[model]
fn front(layer: &Linear, x: &Tensor) -> Tensor {
    layer.forward(x).tanh()
}

#[model]
fn back(#[grad] layer: &Linear, #[grad] features: &Tensor) -> Tensor {
    layer.forward(features).square().mean()
}

#[test]
fn the_gradient_of_one_models_input_seeds_another() {
    let (layers, x) = ((Linear::new(4), Linear::new(2)), sample(&[5, 3], 0));
    let (features, pullback) = front::vjp(&layers.0, &x);
    let (second, seed) = back::grad(&layers.1, &features);
    assert_same(&(pullback(&seed), second), &grad(|(a, b)| back(b, &front(a, &x)), &layers));
}

#[test]
fn the_second_update_of_a_step_sees_the_first() {
    type Players = (Linear, Linear);

    fn both((maker, judge): &mut Players, [first, second]: &mut [Adam; 2], x: &Tensor) -> Tensor {
        let fake = front(maker, x);
        first.minimize(judge, |judge| back(judge, &fake) - back(judge, x));
        second.minimize(maker, |maker| -back(judge, &front(maker, x)))
    }

    #[model]
    fn compiled(players: &mut Players, optimisers: &mut [Adam; 2], x: &Tensor) -> Tensor {
        both(players, optimisers, x)
    }

    let [got, expected] = [compiled, both].map(|step| {
        seed(0);
        let (mut players, mut optimisers) =
            ((Linear::new(3), Linear::new(1)), [Adam::new(0.1), Adam::new(0.1)]);
        (
            Vec::from_iter(
                (0..4).map(|_| step(&mut players, &mut optimisers, &sample(&[5, 3], 0))),
            ),
            players,
        )
    });
    assert_same(&got, &expected);
}
