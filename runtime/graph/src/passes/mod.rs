//! Passes: functions from a graph to an equal one that runs faster.
//!
//! A pass may reorder sums, and changes results in no other way. Each result is verified in debug
//! builds.

mod loop_roles;
mod row_forms;
mod simplify;
mod split_loops;
mod split_rows;
mod transposes;

pub(crate) use simplify::simplify;

use crate::Graph;

/// Runs every pass. The inputs and outputs stay as they are.
pub fn optimise(graph: &Graph) -> Graph {
    let passes = [split_loops::split_loops, simplify, transposes::absorb_transposes, simplify];
    passes.iter().fold(simplify(graph), |graph, pass| pass(&graph))
}
