//! The integration tests, as one binary with a module for each topic.

#[macro_use]
mod expect;
#[macro_use]
mod twins;

mod branches;
mod caching;
mod data;
mod debugging;
mod errors;
mod files;
mod flow_errors;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
mod graphs;
mod host_code;
#[cfg(feature = "burn")]
mod interop;
mod known_values;
mod large;
mod layers;
mod linalg;
mod loops;
mod memory;
mod models;
mod ops;
mod optimisers;
mod passes;
mod precision;
mod programs;
mod scaling;
mod scan_errors;
mod scans;
mod sparse;
mod tensor;
mod training;
mod transforms;
mod trees;
mod windows;
