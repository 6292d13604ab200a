//! Which primal values a body saves for its linear part, and which that part computes again.

use crate::flow::Marks;
use crate::{Binary, Graph, Node, Op, Unary, Value};

/// The most nodes to compute again for one value. It also keeps the search linear.
const REACH: usize = 16;

/// The primal values that the `linear` nodes read, or that `outputs` name, in order.
pub(super) fn read_by_linear(graph: &Graph, linear: &Marks, outputs: &[Value]) -> Vec<Value> {
    let nodes = graph.needed(outputs, |value| !linear.has(value));
    let reads = nodes.into_iter().flat_map(|node| &node.args).chain(outputs);
    let mut values: Vec<Value> = reads.copied().filter(|&value| !linear.has(value)).collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// The values to save, so that `wanted` follows cheaply from them and from what is `free`.
///
/// For `y = tanh(z)` the linear part wants `1 - y²`, and `y` too for the next layer's weights.
/// This saves `y` alone.
pub(super) fn to_save(graph: &Graph, wanted: &[Value], mut free: Marks) -> Vec<Value> {
    let cheap = |value: Value| graph.producer(value).filter(|node| is_cheap(graph, node));
    let (easy, hard): (Vec<Value>, Vec<Value>) = wanted.iter().partition(|&&v| cheap(v).is_some());
    let mut saved = Vec::new();
    for value in hard.into_iter().chain(easy) {
        let (mut pending, mut sources, mut visited) = (vec![value], Vec::new(), 0);
        while let Some(next) = pending.pop() {
            match cheap(next) {
                _ if free.has(next) || sources.contains(&next) => {}
                Some(node) if visited < REACH => {
                    visited += 1;
                    pending.extend(&node.args);
                }
                _ => sources.push(next),
            }
        }
        let bytes = |value: &Value| graph.ty(*value).bytes();
        if sources.iter().map(bytes).sum::<usize>() > bytes(&value) {
            sources = vec![value];
        }
        sources.iter().for_each(|&source| free.set(source));
        saved.extend(sources);
    }
    saved
}

fn is_cheap(graph: &Graph, node: &Node) -> bool {
    use Binary::{Add, And, Max, Min, Mul, MulAbsorbing, Or, Sub, Xor};
    use Unary::{Abs, Neg, Not, Relu, Sign};
    match node.op {
        Op::Binary(op) => {
            matches!(op, Add | Sub | Mul | MulAbsorbing | Max | Min | And | Or | Xor)
                && !graph.ty(node.result()).is_tape()
        }
        Op::Unary(op) => matches!(op, Neg | Abs | Sign | Relu | Not),
        Op::Full(..) | Op::Iota(_) | Op::Gather(_) => true,
        _ => node.op.is_elementwise() || node.op.is_view(),
    }
}
