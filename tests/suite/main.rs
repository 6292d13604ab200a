//! The integration tests, as one binary with a module for each topic.

mod caching;
mod errors;
mod expect;
mod known_values;
mod linalg;
mod models;
mod nn;
mod ops;
mod passes;
mod programs;
mod scan_errors;
mod scans;
mod tensor;
mod training;
mod transforms;
mod trees;
