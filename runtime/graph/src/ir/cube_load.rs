//! Which graphs one cube of a GPU's threads can run by itself, faster than a kernel for each node.

use super::{Graph, Node, Op};

/// An element that is read and written costs about this many multiplications of a product.
const ELEMENT: usize = 16;

impl Graph {
    /// The [`cube_load`](Self::cube_load) at which a node takes one cube as long as starting a
    /// kernel would, a few microseconds.
    pub const CUBE_LOAD: usize = 1 << 17;

    /// The work of its heaviest node, in multiplications. The steps of a loop that carries nothing
    /// count together, since many cubes could share them.
    pub fn cube_load(&self) -> usize {
        self.nodes().iter().map(|node| self.load(node)).max().unwrap_or(0)
    }

    fn load(&self, node: &Node) -> usize {
        let shape = |index: usize| &self.ty(node.args[index]).shape;
        let made = || self.ty(node.result()).shape.elements();
        let bodies = node.op.bodies().iter().map(Self::cube_load).max();
        let (count, each) = match &node.op {
            Op::Loop(repeat) if repeat.carries == 0 => (repeat.span.length.unwrap_or(1), bodies),
            op if op.is_control() => (1, bodies),
            op if op.is_view() => (0, None),
            Op::Full(..) | Op::Iota(_) | Op::After => (0, None),
            Op::Matmul(_) => (made(), shape(0).last().map(|&terms| terms.max(ELEMENT))),
            Op::Reduce(..) | Op::Overlap(..) | Op::Argsort(..) => (shape(0).elements(), None),
            Op::Scatter(..) => (shape(2).elements(), None),
            _ => (made(), None),
        };
        count.saturating_mul(each.unwrap_or(ELEMENT))
    }
}
