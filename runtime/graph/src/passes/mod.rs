//! Passes: functions from a graph to an equal one that runs faster.
//!
//! A pass may reorder sums, and changes results in no other way. Each result is verified in debug
//! builds.

mod batch_axes;
mod batch_blocks;
mod expand;
mod loop_roles;
mod products;
mod rewrite;
mod row_forms;
mod simplify;
mod split_loops;
mod split_rows;

pub use rewrite::legalise;
pub(crate) use simplify::simplify;

use self::split_loops::{Splits, split_loops};
use crate::Graph;

/// The kind of hardware that a graph is readied for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// A few fast threads with large caches.
    Cpu,
    /// Many blocks of slow threads, where starting a kernel costs microseconds.
    Gpu,
}

/// Runs every pass. The inputs and outputs stay as they are. Checkpoints and custom rules are
/// spent, so this comes after all derivatives.
pub fn optimise(graph: &Graph, processor: Processor) -> Graph {
    let legal = legalise(graph, processor).or_else(|| rewrite::inline_calls(graph));
    let splits: &[Splits] = match processor {
        Processor::Cpu => &[Splits::CPU],
        Processor::Gpu => &Splits::GPU,
    };
    let start = simplify(legal.as_ref().unwrap_or(graph));
    let graph = splits.iter().fold(start, |graph, splits| simplify(&split_loops(&graph, splits)));
    let graph = simplify(&products::finish_products(&graph));
    let blocked = (processor == Processor::Cpu).then(|| batch_blocks::in_batch_blocks(&graph));
    blocked.flatten().map_or(graph, |blocked| simplify(&blocked))
}
