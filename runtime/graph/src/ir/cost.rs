//! What running a graph takes, as far as the graph alone tells.

use rustc_hash::FxHashSet;

use super::{Graph, Node, Op, Value};

impl Graph {
    /// Its floating-point operations. A function such as `exp` counts as one, a loop takes all its
    /// steps or one if their number is unknown, and a branch takes its longer arm.
    pub fn flops(&self) -> u64 {
        self.nodes().iter().map(|node| self.flops_of(node)).fold(0, u64::saturating_add)
    }

    fn flops_of(&self, node: &Node) -> u64 {
        if let Some(body) = node.op.bodies().iter().map(Self::flops).max() {
            let steps = if let Op::Loop(repeat) = &node.op { repeat.span.length } else { None };
            return body.saturating_mul(steps.unwrap_or(1) as u64);
        }
        let (result, shape) = (self.ty(node.result()), |at: usize| &self.ty(node.args[at]).shape);
        let (made, inner) = (result.shape.elements(), || shape(0).last().copied().unwrap_or(1));
        let (count, each) = match node.op {
            _ if !result.dtype.is_float() => (0, 0),
            Op::Unary(_) | Op::Binary(_) | Op::Cumsum(_) => (made, 1),
            Op::Recurrence(..) => (made, 2),
            Op::Matmul(_) => (made, 2 * inner()),
            Op::Solve(..) => (made, inner()),
            Op::Cholesky => (made, inner().div_ceil(3)),
            Op::Lu => (made, (2 * inner()).div_ceil(3)),
            Op::Reduce(..) | Op::Overlap(..) => (shape(0).elements(), 1),
            Op::Scatter(_, update) => (shape(2).elements(), update.binary().map_or(0, |_| 1)),
            _ => (0, 0),
        };
        (count as u64).saturating_mul(each as u64)
    }

    /// The values that are stored on the way to the first output, a loss, and read off that way.
    pub fn saved(&self) -> Vec<Value> {
        let loss = &self.outputs()[..self.outputs().len().min(1)];
        let forward =
            FxHashSet::from_iter(self.needed(loss, |_| false).into_iter().map(Node::result));
        let mut stored: Vec<Option<Value>> = vec![None; self.value_count()];
        let mut saved = Vec::new();
        for node in self.nodes() {
            if node.op.is_view() || node.op == Op::After {
                stored[node.result().index()] = stored[node.args[0].index()];
            } else if !forward.contains(&node.result()) {
                saved.extend(node.args.iter().filter_map(|arg| stored[arg.index()]));
            } else if !matches!(node.op, Op::Full(..)) {
                node.results().for_each(|result| stored[result.index()] = Some(result));
            }
        }
        saved.sort_unstable();
        saved.dedup();
        saved
    }
}
