//! Making graphs: the builder that tracing and every pass share.

mod builder;
mod region;

pub use builder::{Body, Builder, Var, Vars};
pub use region::RegionKind;
