//! Gives each matrix product its final form.
//!
//! ```text
//! permute(matmul(a, b))   →   matmul(permute(b), permute(a))
//! matmul([m, 1], [1, n])  →   mul(broadcast(a), broadcast(b))
//! ```
//!
//! A product reads transposed operands at no cost, while an elementwise kernel does not. The
//! gradient of `x × wᵀ` for `w` has the first form, and the optimiser reads it next. An outer
//! product sums nothing, and as a multiplication it fuses with what reads it. That comes last,
//! because a sum of outer products is better made into one longer product.

use crate::build::{Expr, Replay, function};
use crate::{Binary, Graph, Op, Product, Value};

/// The most terms of a sum to look through.
const DEPTH: usize = 8;

pub(super) fn finish_products(graph: &Graph) -> Graph {
    let uses = graph.use_counts();
    function(graph.types(graph.inputs()), |builder, args| {
        let mut replay = Replay::of(builder, graph, args);
        for node in graph.nodes() {
            builder.set_origin(node.origin.clone());
            let better = match (&node.op, &node.args[..]) {
                (Op::Permute(axes), &[x]) if swaps_last_two(axes) => {
                    transposed(graph, &uses, &mut replay, x, DEPTH)
                }
                (Op::Matmul(product), &[a, b]) => {
                    Some(multiply(*product, replay.get(a), replay.get(b)))
                }
                _ => None,
            };
            replay.bind(&[node.result()], better.as_slice());
            replay.all(&node.results().collect::<Vec<_>>());
        }
        replay.all(graph.outputs())
    })
}

fn swaps_last_two(axes: &[usize]) -> bool {
    matches!(axes, [batch @ .., a, b] if a > b && batch.iter().copied().eq(0..batch.len()))
}

fn multiply<'b>(product: Product, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    let last = a.shape().len() - 1;
    if a.shape()[last] != 1 {
        return a.matmul(product, b);
    }
    let shape = a.shape().with(last, b.shape()[last]);
    a.broadcast(shape.clone()).binary(product.binary(a.dtype()), b.broadcast(shape))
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
            Some(multiply(*product, replay.get(b).t(), replay.get(a).t()))
        }
        (Op::Binary(Binary::Add), &[a, b]) if depth > 0 => {
            let mut term = |value| transposed(graph, uses, replay, value, depth - 1);
            Some(term(a)? + term(b)?)
        }
        _ => None,
    }
}
