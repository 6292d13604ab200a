//! `--survey`: what a step would be on an NVIDIA GPU, found out without one.

use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tracewright::__private::plans_for_gpu;
use tracewright_backend::Survey;

use crate::harness::Workload;

pub fn survey(workload: &mut dyn Workload, stem: &Path) -> Result<Value> {
    let [(graph, access)] = &plans_for_gpu(|| _ = workload.step())[..] else {
        bail!("a step is more than one plan")
    };
    let Survey { launches, syncs, kernels } = Survey::new(graph, access)?;
    for (index, (source, ptx)) in kernels.iter().enumerate() {
        std::fs::write(stem.with_extension(format!("{index}.cu")), source)?;
        std::fs::write(stem.with_extension(format!("{index}.ptx")), ptx)?;
    }
    Ok(json!({ "kernels": kernels.len(), "launches": launches, "syncs": syncs }))
}
