//! Each optimiser against PyTorch's trajectories, which `tests/fixtures/optimisers.py` writes.

use std::cell::Cell;

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

/// PyTorch's parameters after each batch.
pub fn trajectory(name: &str) -> Tensor {
    Weights::open("tests/fixtures/optimisers.safetensors").unwrap().read(name).unwrap()
}

#[derive(Tree, Clone)]
struct Net {
    weight: Param,
    bias: Param,
}

fn net() -> Net {
    Net { weight: sample(&[3, 2], 0).into(), bias: sample(&[1, 2], 1).into() }
}

thread_local!(static TRACES: Cell<usize> = const { Cell::new(0) });

#[model]
fn step<R: UpdateRule>(net: &mut Net, optimizer: &mut Optimizer<R>, x: &Tensor, y: &Tensor) {
    TRACES.set(TRACES.get() + 1);
    optimizer.minimize(net, |net| {
        ((x.matmul(net.weight.value()) + net.bias.value()).tanh() - y).square().sum()
    });
}

fn train<R: UpdateRule>(net: &mut Net, optimizer: &mut Optimizer<R>, batch: usize) -> Tensor {
    let dtype = net.bias.value().dtype();
    let (x, y) = (sample(&[4, 3], batch), sample(&[4, 2], batch + 9)).cast(dtype);
    step(net, optimizer, &x, &y);
    net.flatten()
}

#[track_caller]
fn follows<R: UpdateRule>(name: &str, optimizer: Optimizer<R>) {
    on_both_paths(|| {
        let (mut net, mut optimizer) = (net(), optimizer.clone());
        let mut path = vec![train(&mut net, &mut optimizer, 0)];
        let traces = TRACES.get();
        path.extend((1..8).map(|batch| train(&mut net, &mut optimizer, batch)));
        assert_same(&Tensor::stack(path, 0), &trajectory(name));
        assert_eq!(TRACES.get(), traces, "`{name}` was traced again");
    });
}

#[test]
fn sgd() {
    follows("sgd", Sgd::new(0.1));
    follows("momentum", Sgd::new(0.1).momentum(0.9).weight_decay(0.1));
    follows("nesterov", Sgd::new(0.1).momentum(0.9).nesterov());
}

#[test]
fn adam() {
    follows("adam", Adam::new(0.1));
    follows("adam_decay", Adam::new(0.1).weight_decay(0.1).clip_norm(3.0));
    follows("adamw", AdamW::new(0.1));
}

#[test]
fn rmsprop_and_adagrad() {
    follows("rmsprop", RmsProp::new(0.01));
    follows("rmsprop_momentum", RmsProp::new(0.01).alpha(0.9).epsilon(1e-3).momentum(0.5));
    follows("adagrad", Adagrad::new(0.1));
}

#[test]
fn schedules() {
    follows("cosine", Sgd::new(Schedule::cosine(0.1, 8).warmup(2).floor(0.1)));
    follows("linear", Sgd::new(Schedule::linear(0.1, 6)));
    follows("step", Sgd::new(Schedule::step(0.1, 3, 0.5)));
    follows("exponential", Sgd::new(Schedule::exponential(0.1, 0.8)));
    assert_eq!(Schedule::cosine(0.1, 8).at(13), 0.0);
}

#[test]
fn settings_by_path() {
    let decayed = AdamW::new(0.1).weight_decay_for("*", 0.2).weight_decay_for("*bias", 0.0);
    follows("groups", decayed.scale_learning_rate("bias", 3.0));
}

#[test]
fn accumulation() {
    let mut adam = Adam::new(Schedule::exponential(0.1, 0.5)).clip_norm(1.0).accumulate(3);
    follows("accumulated", adam.clone());
    let mut net = net();
    (0..7).for_each(|batch| drop(train(&mut net, &mut adam, batch)));
    assert_eq!((adam.steps().item::<i64>(), adam.learning_rate().item::<f64>()), (2, 0.025));
}

#[test]
fn a_frozen_parameter_has_no_slots_until_it_thaws() {
    on_both_paths(|| {
        let (mut net, mut adam, mut path) = (net(), AdamW::new(0.1), Vec::new());
        net.weight.freeze();
        path.extend((0..3).map(|batch| train(&mut net, &mut adam, batch)));
        assert!(adam.leaves().iter().all(|(path, _)| !path.contains("weight")));
        net.unfreeze();
        path.extend((3..8).map(|batch| train(&mut net, &mut adam, batch)));
        assert_same(&Tensor::stack(&path, 0), &trajectory("thawed"));

        net.bias.freeze();
        assert_same(&train(&mut net, &mut adam, 8).at(6..), &path[7].at(6..));
    });
}

#[test]
fn state_is_neither_decayed_nor_given_slots() {
    let mut tree = (vector(&[1.0]), State::from(vector(&[2.0])));
    let mut sgd = Sgd::new(0.5).momentum(0.5).weight_decay(1.0);
    sgd.minimize(&mut tree, |(w, state)| {
        assert!(is_training());
        (w * state.value()).sum()
    });
    assert_values(&Tensor::concat([&tree.0, &tree.1.value()], 0), &[-0.5, 2.0]);
    let leaves = sgd.leaves();
    let slots: Vec<_> = leaves.iter().filter_map(|(path, _)| path.strip_prefix("slots.")).collect();
    assert_eq!(slots, ["momentum_buffer.0"]);
}

#[test]
fn half_precision_parameters_have_f32_slots() {
    // The square of this gradient is far below what f16 holds, and so is epsilon.
    let (mut w, gradient) = (Tensor::ones([2]), Tensor::from([1e-4, 0.0])).cast(DType::F16);
    let mut adam = Adam::new(0.25);
    adam.update(&mut w, &gradient);
    assert_eq!((w.dtype(), w.to_vec::<f32>()), (DType::F16, vec![0.75, 1.0]));
    let mut moments = adam.leaves().into_iter().filter(|(path, _)| path.contains("exp_avg"));
    assert_eq!([(); 2].map(|()| moments.next().unwrap().1.dtype()), [DType::F32; 2]);
}

#[test]
fn bad_settings_are_refused() {
    let typos = [
        Adam::new(0.1).weight_decay_for("baias", 0.0),
        Adam::new(0.1).scale_learning_rate("baias", 2.0),
        Adam::new(0.1).lazy("baias"),
    ];
    for mut adam in typos {
        let words = ["`baias`", "matches no parameter", "`weight`, `bias`"];
        assert_fails(ErrorKind::Check, &words, || train(&mut net(), &mut adam, 0));
    }
    assert_fails(ErrorKind::Check, &["learning rate", "NaN"], || Sgd::new(f64::NAN));
    assert_fails(ErrorKind::Check, &["momentum"], || Sgd::new(0.1).momentum(1.0));
    assert_fails(ErrorKind::Check, &["at least 1"], || Sgd::new(0.1).accumulate(0));
    assert_fails(ErrorKind::Check, &["warm-up"], || Schedule::cosine(0.1, 5).warmup(5));
}

#[test]
fn a_sum_from_before_freezing_is_not_applied_after_unfreezing() {
    let mut w = (Param::from(Tensor::from([0.0])), Tensor::from([0.0]));
    let mut sgd = Sgd::new(1.0).accumulate(2);
    let mut batch = |w: &mut (Param, Tensor), slope: f64| {
        sgd.minimize(w, |w| (w.0.value() + &w.1).sum() * slope);
    };
    batch(&mut w, 100.0);
    w.0.freeze();
    batch(&mut w, 0.0);
    w.0.unfreeze();
    batch(&mut w, 1.0);
    batch(&mut w, 1.0);
    assert_eq!((w.0.value().to_vec::<f64>(), w.1.to_vec::<f64>()), (vec![-1.0], vec![-51.0]));
}
