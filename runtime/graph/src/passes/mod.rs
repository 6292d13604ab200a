//! Passes: functions from a graph to an equal one that runs faster.
//!
//! A pass may reorder sums, and changes results in no other way. Each result is verified in debug
//! builds.

mod inline;
mod loop_roles;
mod products;
mod row_forms;
mod simplify;
mod split_loops;
mod split_rows;

pub(crate) use simplify::simplify;

use crate::Graph;

/// Runs every pass. The inputs and outputs stay as they are. Checkpoints and custom rules are
/// spent, so this comes after all derivatives.
pub fn optimise(graph: &Graph) -> Graph {
    let passes = [split_loops::split_loops, simplify, products::finish_products, simplify];
    let inlined = inline::has_calls(graph).then(|| inline::inline_calls(graph));
    passes.iter().fold(simplify(inlined.as_ref().unwrap_or(graph)), |graph, pass| pass(&graph))
}
