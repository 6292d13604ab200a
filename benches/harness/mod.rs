//! The command line, data, timing and checking that every Rust side of the benchmark shares.
//!
//! It mirrors `benches/peers/run.py`: the same options, sizes, timing method and JSON lines.

mod catalogue;
mod data;
mod reference;
mod sizes;
mod timing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use argh::FromArgs;
use serde_json::{Value, json};

pub use catalogue::Model;
pub use data::{Array, Arrays, Data};

/// One model with its inputs and optimiser, ready to run.
pub trait Workload {
    /// The timed call: the loss, every gradient, and the optimiser's update. Returns the loss.
    fn step(&mut self) -> f64;

    /// The loss and its gradients, with the names and layouts of [`Data::params`].
    fn value_and_grad(&self) -> (f64, Arrays);
}

pub type Survey = fn(&mut dyn Workload, &Path) -> Result<Value>;

/// A library under test.
pub struct Peer {
    pub name: &'static str,
    pub version: &'static str,
    /// What it cannot express. Those workloads are left out.
    pub lacks: &'static [Model],
    pub build: fn(Model, &Data) -> Box<dyn Workload>,
    /// Does some work with tensors on the device of this name.
    pub on_device: fn(&str, &dyn Fn() -> Result<()>) -> Result<()>,
    /// Compiles one step's kernels for CUDA into files whose names start with the path.
    pub survey: Option<Survey>,
    /// The bytes of one step's temporaries, if it plans them.
    pub memory: Option<fn(&mut dyn Workload) -> usize>,
}

/// Times the benchmark workloads, one JSON line each, or checks them against reference values.
#[derive(FromArgs)]
struct Options {
    /// the workloads to run (default: all)
    #[argh(positional, arg_name = "NAME")]
    names: Vec<String>,
    /// change a size, as in hidden=50 or widths=[8,16,4]
    #[argh(option, arg_name = "SIZE=VALUE")]
    set: Vec<String>,
    /// compare loss and gradients with what `run.py --export DIR` wrote, instead of timing
    #[argh(option, arg_name = "DIR")]
    check: Option<PathBuf>,
    /// compile each kernel with NVRTC, which needs no GPU, into DIR, and count launches and waits
    #[argh(option, arg_name = "DIR")]
    survey: Option<PathBuf>,
    /// where to run (default: cpu)
    #[argh(option, arg_name = "cpu|cuda|wgpu", default = "\"cpu\".into()")]
    device: String,
    /// how long to time each workload (default: 1.5)
    #[argh(option, default = "1.5")]
    seconds: f64,
    /// print the bytes of a step's temporaries, instead of timing
    #[argh(switch)]
    memory: bool,
    /// once compiled, print "ready" and wait for a line before timing
    #[argh(switch)]
    paced: bool,
    /// print the names of the workloads and stop
    #[argh(switch)]
    list: bool,
    /// ignored: `cargo bench` passes it
    #[argh(switch, long = "bench", hidden_help)]
    _bench: bool,
}

impl Peer {
    /// Does what the command line asks.
    pub fn main(&self) -> ExitCode {
        let options: Options = argh::from_env();
        match (self.on_device)(&options.device, &|| self.run(&options)) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error:#}");
                ExitCode::FAILURE
            }
        }
    }

    fn run(&self, options: &Options) -> Result<()> {
        let budget = Duration::try_from_secs_f64(options.seconds).context("bad --seconds")?;
        for entry in catalogue::select(&options.names, &options.set)? {
            if self.lacks.contains(&entry.model) {
                eprintln!("{} cannot express {}", self.name, entry.name);
                continue;
            }
            if options.list {
                println!("{}", entry.name);
                continue;
            }
            let data = entry.data();
            let mut line = if let Some(folder) = &options.check {
                let path = folder.join(format!("{}.safetensors", entry.name));
                reference::check(&path, &data, |data| (self.build)(entry.model, data))
                    .with_context(|| {
                        format!("checking {} against {}", entry.name, path.display())
                    })?
            } else if let Some(folder) = &options.survey {
                let survey = self.survey.context("--survey needs Tracewright's `cuda` feature")?;
                std::fs::create_dir_all(folder)?;
                survey(&mut *(self.build)(entry.model, &data), &folder.join(entry.name))?
            } else if options.memory {
                let memory = self.memory.context("this peer plans no memory")?;
                json!({ "bytes": memory(&mut *(self.build)(entry.model, &data)) })
            } else {
                let mut workload = (self.build)(entry.model, &data);
                timing::measure(|| workload.step(), budget, options.paced)
            };
            line["workload"] = json!(entry.name);
            line["peer"] = json!(self.name);
            line["version"] = json!(self.version);
            println!("{line}");
        }
        Ok(())
    }
}
