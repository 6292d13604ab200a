//! The integration tests, as one binary with a module for each topic.

mod caching;
mod errors;
mod expect;
mod models;
mod programs;
mod scan_errors;
mod scans;
mod training;
mod transforms;
mod trees;
