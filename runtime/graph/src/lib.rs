//! Tracewright's intermediate representation, and every function from graph to graph.
//!
//! A [`Graph`] is typed SSA over the closed [`Op`] enum, with nested bodies for loops and branches.
//! A [`Builder`] makes one, [`vjp`] and [`gradient`] differentiate it, and [`optimise`] readies it
//! for a back end. This crate knows nothing of Burn or of how a graph runs.

mod build;
mod derive;
mod edit;
mod error;
mod flow;
mod ir;
mod passes;

pub use build::{Body, Builder, Excerpt, RegionKind, Renaming, Var, Vars};
pub use derive::{
    Residuals, Vjp, checkpoint, gradient, in_segments, jvp, segments, vjp, vmap, with_vjp,
};
pub use edit::{Document, Draft, Scaling};
pub use error::{Error, ErrorKind, Origin};
pub use ir::*;
pub use passes::{Processor, legalise, optimise};
