//! The benchmark workloads, written as a user would write them. `benches/README.md` has the commands.

mod click_through;
mod cnn;
mod garch;
mod gnn;
#[path = "../harness/mod.rs"]
mod harness;
mod kalman;
mod lstm;
mod mlp;
mod neural_ode;
mod per_example;
mod pinn;
#[cfg(feature = "cuda")]
mod survey;
mod transformer;
mod weights;

use std::process::ExitCode;

use harness::{Data, Model, Peer, Workload};

fn build(model: Model, data: &Data) -> Box<dyn Workload> {
    match model {
        Model::Lstm => Box::new(lstm::Training::new(data)),
        Model::NeuralOde => Box::new(neural_ode::Training::new(data)),
        Model::Garch => Box::new(garch::Likelihood::new(data)),
        Model::Kalman => Box::new(kalman::Likelihood::new(data)),
        Model::Pinn => Box::new(pinn::Training::new(data)),
        Model::PerExample => Box::new(per_example::Clipping::new(data)),
        Model::Mlp => Box::new(mlp::Training::new(data)),
        Model::Transformer => Box::new(transformer::Training::new(data)),
        Model::Cnn => Box::new(cnn::Training::new(data)),
        Model::Gnn => Box::new(gnn::Training::new(data)),
        Model::ClickThrough => Box::new(click_through::Training::new(data)),
    }
}

fn on_device(name: &str, work: &dyn Fn() -> anyhow::Result<()>) -> anyhow::Result<()> {
    name.parse::<tracewright::Device>()?.run(work)
}

fn main() -> ExitCode {
    let survey = cfg_select! {
        feature = "cuda" => Some(survey::survey as harness::Survey),
        _ => None,
    };
    Peer {
        name: "tracewright",
        version: env!("CARGO_PKG_VERSION"),
        lacks: &[],
        build,
        on_device,
        survey,
        memory: Some(|workload| tracewright::report(|| workload.step()).1[0].peak_bytes),
    }
    .main()
}
