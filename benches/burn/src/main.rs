//! The benchmark workloads on plain Burn: the Flex back end, with Burn's own autodiff and optimisers.

#[path = "../../harness/mod.rs"]
mod harness;
mod models;
mod networks;
mod training;

use std::process::ExitCode;

use harness::{Data, Model, Peer, Workload};
use training::Loader;

fn build(model: Model, data: &Data) -> Box<dyn Workload> {
    let load = Loader::new(data);
    match model {
        Model::Lstm => models::lstm(load),
        Model::NeuralOde => models::neural_ode(load),
        Model::Garch => models::garch(load),
        Model::Kalman => models::kalman(load),
        Model::Mlp => models::mlp(load),
        Model::Transformer => networks::transformer(load),
        Model::Cnn => networks::cnn(load),
        Model::Gnn => networks::gnn(load),
        Model::ClickThrough => networks::click_through(load),
        Model::Pinn | Model::PerExample => unreachable!("the harness leaves out what Burn lacks"),
    }
}

fn on_device(name: &str, work: &dyn Fn() -> anyhow::Result<()>) -> anyhow::Result<()> {
    anyhow::ensure!(name == "cpu", "the Burn benchmark runs only on the CPU: use --device cpu");
    work()
}

fn main() -> ExitCode {
    // Burn has neither second derivatives nor `vmap`.
    let lacks = &[Model::Pinn, Model::PerExample];
    Peer { name: "burn", version: "0.22.1", lacks, build, on_device, survey: None, memory: None }
        .main()
}
