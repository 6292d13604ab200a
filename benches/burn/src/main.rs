//! The benchmark workloads on plain Burn: the Flex back end, with Burn's own autodiff and Adam.

#[path = "../../harness/mod.rs"]
mod harness;
mod models;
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
    }
}

fn main() -> ExitCode {
    Peer { name: "burn", version: "0.22.1", build }.main()
}
