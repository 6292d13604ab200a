//! The warning about inputs and parameters that are never used.

use std::process::Command;

use tracewright::prelude::*;

#[derive(Tree, Clone)]
struct Net {
    used: Linear,
    forgotten: Linear,
    frozen: Linear,
    norm: BatchNorm,
}

#[model]
fn forward(net: &Net, x: &Tensor, like: &Tensor, extra: &Tensor, _spare: &Tensor) -> Tensor {
    let _ = extra;
    net.norm.forward(&net.used.forward(x)) + like.zeros_like()
}

#[model]
fn step(net: &mut Net, adam: &mut Adam, x: &Tensor) -> Tensor {
    adam.minimize(net, |net| net.norm.forward(&net.used.forward(x)).exp().sum())
}

#[test]
#[ignore = "the next test runs it, and reads its standard error"]
fn careless_program() {
    let [used, forgotten, mut frozen] = [2; 3].map(|width| Linear::new(width).no_bias());
    frozen.forward(&Tensor::ones([2]));
    frozen.freeze();
    let (mut net, mut adam) =
        (Net { used, forgotten, frozen, norm: BatchNorm::new() }, Adam::new(0.1));
    for rows in 2..4 {
        let x = Tensor::randn([rows, 2]);
        forward(&net, &x, &x, &x, &x);
        step(&mut net, &mut adam, &x);
    }
}

#[test]
fn what_is_never_used_is_named_once() {
    let arguments = ["careless_program", "--ignored", "--nocapture"];
    let run = Command::new(std::env::current_exe().unwrap()).args(arguments).output().unwrap();
    let printed = String::from_utf8(run.stderr).unwrap();
    assert!(run.status.success(), "{printed}");
    let [model, loss] = printed.lines().collect::<Vec<_>>()[..] else { panic!("{printed}") };
    assert!(model.contains("`forward` never uses `net.forgotten.weight`, `extra`;"), "{model}");
    assert!(loss.contains(file!()) && loss.contains("never uses `forgotten.weight`;"), "{loss}");
}
