//! Makes a product in the layout in which it is used.
//!
//! ```text
//! permute(matmul(a, b))   →   matmul(permute(b), permute(a))
//! ```
//!
//! A matrix product reads transposed operands at no cost, while an elementwise kernel does not.
//! The gradient of `x × wᵀ` for `w` has this form, and the optimiser reads it next.

use crate::build::{Expr, Replay, function};
use crate::{Binary, Graph, Op, Value};

/// The most terms of a sum to look through.
const DEPTH: usize = 8;

pub(super) fn absorb_transposes(graph: &Graph) -> Graph {
    let uses = graph.use_counts();
    function(graph.types(graph.inputs()), |builder, args| {
        let mut replay = Replay::of(builder, graph, args);
        for node in graph.nodes() {
            if matches!(&node.op, Op::Permute(axes) if axes[..] == [1, 0]) {
                builder.set_origin(node.origin.clone());
                if let Some(product) = transposed(graph, &uses, &mut replay, node.args[0], DEPTH) {
                    replay.bind(&[node.result()], &[product]);
                }
            }
            replay.all(&node.results().collect::<Vec<_>>());
        }
        replay.all(graph.outputs())
    })
}

/// The transpose of a product or a sum of products, if nothing else reads it.
fn transposed<'b>(
    graph: &Graph,
    uses: &[usize],
    replay: &mut Replay<'_, 'b>,
    value: Value,
    depth: usize,
) -> Option<Expr<'b>> {
    let node = graph.producer(value).filter(|_| uses[value.index()] == 1)?;
    match (&node.op, &node.args[..]) {
        (Op::Matmul(product), &[a, b]) => {
            Some(replay.get(b).t().matmul(*product, replay.get(a).t()))
        }
        (Op::Binary(Binary::Add), &[a, b]) if depth > 0 => {
            let mut term = |value| transposed(graph, uses, replay, value, depth - 1);
            Some(term(a)? + term(b)?)
        }
        _ => None,
    }
}
