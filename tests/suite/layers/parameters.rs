//! Deferred creation, freezing and modes.

use std::cell::Cell;

use tracewright::ErrorKind::Trace;
use tracewright::prelude::*;

use crate::expect::{assert_fails, assert_same, assert_values, on_both_paths, sample};

thread_local! {
    static TRACES: Cell<usize> = const { Cell::new(0) };
}

#[derive(Tree, Clone)]
struct Net {
    conv: Conv2d,
    norm: BatchNorm,
    out: Linear,
}

impl Net {
    fn new() -> Self {
        Self { conv: Conv2d::new(64, 2).padding(1), norm: BatchNorm::new(), out: Linear::new(10) }
    }

    #[model]
    fn forward(&self, x: &Tensor) -> Tensor {
        self.out.forward(&self.norm.forward(&self.conv.forward(x)).flatten(1, -1))
    }
}

#[model]
fn loss(net: &Net, x: &Tensor) -> Tensor {
    net.forward(x).square().mean()
}

#[model]
fn step(net: &mut Net, optimiser: &mut AdamW, x: &Tensor) -> Tensor {
    optimiser.minimize(net, |net| loss(net, x))
}

#[test]
fn sizes_and_element_types_come_from_the_first_call() {
    for dtype in [DType::F32, DType::F64, DType::BF16] {
        let net = Net::new();
        assert_fails(Trace, &["no value yet"], || net.out.weight.value());
        assert_eq!(net.forward(&Tensor::ones([2, 3, 5, 7]).cast(dtype)).dtype(), dtype);
        let [conv, norm, out] =
            [net.conv.weight, net.norm.weight, net.out.weight].map(Tensor::from);
        assert_eq!([conv.dim(1), norm.dim(0), out.dim(1)], [3, 64, 3072]);
    }
    assert_eq!(Embedding::new(2, 2).cast(DType::F64).table().dtype(), DType::F64);
}

#[test]
fn all_parameters_are_created_in_one_extra_trace() {
    #[model]
    fn deep(layers: &[Linear], x: &Tensor) -> Tensor {
        TRACES.set(TRACES.get() + 1);
        layers.iter().fold(x.clone(), |x, layer| layer.forward(&x))
    }

    let [first, second] = [(); 2].map(|()| [3; 8].map(Linear::new));
    let (a, b) = (deep(&first, &sample(&[3], 0)), deep(&second, &sample(&[3], 0)));
    // The second net has its parameters created, and then finds the first one's plan.
    assert_eq!(TRACES.get(), 3);
    assert_ne!(a.to_vec::<f64>(), b.to_vec::<f64>());
}

#[test]
fn an_early_clone_gets_equal_weights_wherever_it_is_first_used() {
    #[model]
    fn looped(layer: &Linear, xs: &Tensor) -> Tensor {
        let mut total = Tensor::from(0.0);
        for x in scan(xs) {
            if x.sum() < 100.0 {
                total += layer.clone().forward(&x).sum();
            }
        }
        total
    }

    let (layer, xs) = (Linear::new(2), sample(&[4, 3], 0));
    let [in_loop, in_grad, in_objective, unused] = [(); 4].map(|()| layer.clone());
    let expected = layer.forward(&xs).sum();
    assert!(!unused.weight.is_created());
    assert_same(&looped(&in_loop, &xs), &expected);
    assert_same(&grad(|f| f.forward(&xs).sum(), &in_grad).weight.value().at(0), &xs.sum_axis(0));
    assert_eq!(Objective::new(&in_objective, |f| f.forward(&xs).sum()).dim(), 8);
    assert_same(&[in_loop, in_grad, in_objective], &[layer.clone(), layer.clone(), layer]);
}

#[test]
fn creating_a_parameter_leaves_the_generator_alone() {
    let draw = |call: bool| {
        seed(1);
        let layer = Linear::new(2);
        call.then(|| layer.forward(&Tensor::ones([2])));
        Tensor::rand([2])
    };
    assert_same(&draw(true), &draw(false));
}

#[test]
fn a_cast_inside_a_model_leaves_the_weights_in_their_own_type() {
    let (layer, x) = (Linear::new(1), Tensor::ones([2]));
    let loss = |layer: &Linear| layer.cast(DType::BF16).forward(&x.cast(DType::BF16)).sum();
    assert_fails(Trace, &["before it had parameters"], || grad(loss, &layer));
    layer.forward(&x);
    let slope = grad(loss, &layer).weight.value();
    assert_eq!((slope.dtype(), slope.to_vec()), (DType::F32, vec![1.0, 1.0]));
}

#[test]
fn a_layer_cannot_be_constructed_in_a_model() {
    assert_fails(Trace, &["construct"], || {
        grad(|x| Linear::new(1).forward(x).sum(), &sample(&[2], 0))
    });
}

#[test]
fn freezing_stops_gradients_decay_and_statistics() {
    on_both_paths(|| {
        let (mut net, mut optimiser, x) = (Net::new(), AdamW::new(0.01), sample(&[2, 1, 2, 2], 0));
        net.conv.freeze();
        net.norm.freeze();
        net.forward(&x);
        let before = net.clone();
        step(&mut net, &mut optimiser, &x);
        assert_same(
            &(net.conv.clone(), net.norm.clone()),
            &(before.conv.clone(), before.norm.clone()),
        );
        assert_values(&net.norm.running_var.value(), &[1.0; 64]);
        assert!((net.out.flatten() - before.out.flatten()).norm().item::<f64>() > 0.01);

        let slopes = loss::grad(&net, &x);
        assert_eq!((slopes.conv.weight.value().shape(), slopes.conv.norm().item()), (&[][..], 0.0));
        net.unfreeze();
        assert_same(&evaluation(|| loss::grad(&net, &x)).out, &slopes.out);
        step(&mut net, &mut optimiser, &x);
        assert!((net.conv.flatten() - before.conv.flatten()).norm().item::<f64>() > 0.01);
        assert_values(&net.norm.num_batches_tracked.value(), &[1.0]);
    });
}

#[test]
fn a_frozen_parameter_keeps_its_place_among_flat_derivatives() {
    let mut p = [2.0, 3.0].map(|x| Param::from(Tensor::from([x, x])));
    p[0].freeze();
    let f = |[a, b]: &[Param; 2]| (a.value() * b * b).sum();
    assert_values(&hessian(f, &p).sum_axis(0), &[0.0, 0.0, 4.0, 4.0]);
    let mut slopes = [1.0; 4];
    Objective::new(&p, f).eval(&[2.0, 2.0, 3.0, 3.0], &mut slopes).unwrap();
    assert_eq!(slopes, [0.0, 0.0, 12.0, 12.0]);
    assert_fails(Trace, &["`1` is a plain `Tensor`"], || (Param::new(), sample(&[1], 0)).freeze());
}

#[test]
fn each_mode_has_its_own_plan() {
    #[model]
    fn mode() -> Tensor {
        Tensor::from(is_training())
    }

    let modes = [mode(), training(mode), mode(), training(|| evaluation(mode))];
    assert_eq!(modes.map(|mode| mode.item::<bool>()), [false, true, false, false]);
}

#[test]
fn minimize_trains_unless_told_otherwise_and_a_bare_gradient_must_be_told() {
    let (mut net, mut optimiser, x) = (Net::new(), AdamW::new(0.01), sample(&[2, 1, 2, 2], 0));
    step(&mut net, &mut optimiser, &x);
    evaluation(|| step(&mut net, &mut optimiser, &x));
    net.forward(&x);
    assert_values(&net.norm.num_batches_tracked.value(), &[1.0]);
    let words = ["no mode chosen", "training(|| ..)"];
    assert_fails(Trace, &words, || loss::grad(&net, &x));
    assert_fails(Trace, &words, || jvp(|x| Dropout::new(0.5).forward(x), &x, &x));
    let slopes = training(|| loss::grad(&net, &x));
    assert_values(&net.norm.num_batches_tracked.value(), &[2.0]);
    // The gradient's tree shares nothing with the net.
    slopes.norm.num_batches_tracked.set(0);
    assert_values(&net.norm.num_batches_tracked.value(), &[2.0]);
}
