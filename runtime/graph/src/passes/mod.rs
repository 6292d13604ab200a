//! Passes: functions from a graph to an equal one that runs faster.
//!
//! A pass may reorder sums, and changes results in no other way. Each result is verified in debug
//! builds.

mod loop_roles;
mod products;
mod rewrite;
mod row_forms;
mod simplify;
mod split_loops;
mod split_rows;

pub use rewrite::widen_halves;
pub(crate) use simplify::simplify;

use crate::Graph;

/// Runs every pass. The inputs and outputs stay as they are. Checkpoints and custom rules are
/// spent, so this comes after all derivatives.
pub fn optimise(graph: &Graph) -> Graph {
    let passes = [split_loops::split_loops, simplify, products::finish_products, simplify];
    let inlined = rewrite::inline_calls(graph);
    let graph = inlined.as_ref().unwrap_or(graph);
    let widened = widen_halves(graph);
    passes.iter().fold(simplify(widened.as_ref().unwrap_or(graph)), |graph, pass| pass(&graph))
}
