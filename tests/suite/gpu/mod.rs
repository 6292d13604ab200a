//! What is particular to GPUs. The op table, the random programs and every test that goes through
//! `on_both_paths` run on one too.

use tracewright::prelude::*;

/// The GPU under test: the one that `TEST_GPU` names, or else wgpu's if that feature is on.
pub fn gpu() -> Device {
    let usual = if cfg!(feature = "wgpu") { "wgpu" } else { "cuda" };
    std::env::var("TEST_GPU").as_deref().unwrap_or(usual).parse().unwrap()
}
