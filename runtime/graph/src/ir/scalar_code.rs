//! Which graphs are better run as straight scalar code than as kernels.

use super::{Binary, Graph, Node, Op, Unary};

/// About how many cycles it takes to start a kernel.
const DISPATCH: usize = 64;

/// The most operations to unroll, which bounds the time that they take to compile.
const MOST_OPERATIONS: usize = 8192;

#[derive(Default)]
struct Tally {
    kernels: usize,
    operations: usize,
    cycles: usize,
}

impl Graph {
    /// Whether its nodes, those in bodies too, are so small that doing each element by itself
    /// costs less than starting a kernel for each node.
    pub fn is_tiny(&self) -> bool {
        let mut tally = Tally::default();
        if self.types(self.inputs()).any(|ty| ty.dtype.is_half()) {
            return false;
        }
        self.tally(&mut tally);
        tally.operations <= MOST_OPERATIONS && tally.cycles <= DISPATCH * tally.kernels
    }

    fn tally(&self, tally: &mut Tally) {
        for node in self.nodes() {
            node.op.bodies().iter().for_each(|body| body.tally(tally));
            if let Some(operations) = self.operations(node) {
                let cycles = match operations.saturating_mul(if node.op.is_transcendental() {
                    24
                } else {
                    1
                }) {
                    calls if node.op.has_vector_form() => {
                        calls.min(operations.saturating_mul(2).saturating_add(56))
                    }
                    cycles => cycles,
                };
                tally.kernels += 1;
                tally.operations = tally.operations.saturating_add(operations);
                tally.cycles = tally.cycles.saturating_add(cycles);
            }
        }
    }

    /// The operations on single elements that a node stands for, if it would be a kernel.
    fn operations(&self, node: &Node) -> Option<usize> {
        if node
            .args
            .iter()
            .copied()
            .chain(node.results())
            .any(|value| self.ty(value).dtype.is_half())
        {
            return Some(usize::MAX);
        }
        if node.op.is_control() || node.op.is_view() || matches!(node.op, Op::Full(..) | Op::After)
        {
            return None;
        }
        let shape = |value| &self.ty(value).shape;
        let elements =
            if self.ty(node.result()).is_tape() { 1 } else { shape(node.result()).elements() };
        Some(match node.op {
            Op::Matmul(_) => elements.saturating_mul(*shape(node.args[0]).last()?),
            Op::Reduce(..) => shape(node.args[0]).elements(),
            Op::Scatter(..) => shape(node.args[2]).elements(),
            // These have no scalar form.
            Op::Overlap(..) | Op::Host(_) => usize::MAX,
            ref op if op.batch_axes(shape(node.result()).len()).is_some() => usize::MAX,
            _ => elements,
        })
    }
}

impl Op {
    /// Whether this is one of the transcendental functions that back ends compute on whole vectors.
    pub fn has_vector_form(&self) -> bool {
        use Unary::{Atan, Cos, Erf, Exp, ExpM1, Ln, Ln1p, Sigmoid, Sin, Tan, Tanh};
        matches!(
            self,
            Self::Unary(Exp | ExpM1 | Ln | Ln1p | Tanh | Sigmoid | Erf | Sin | Cos | Tan | Atan)
        )
    }

    /// Whether one element of this takes a call of a library function.
    pub fn is_transcendental(&self) -> bool {
        use Unary::{Abs, Ceil, Floor, Neg, Not, Relu, Sign, Sqrt, Trunc};
        match self {
            Self::Unary(op) => {
                !matches!(op, Neg | Abs | Sign | Relu | Not | Floor | Ceil | Trunc | Sqrt)
            }
            Self::Binary(op) => matches!(op, Binary::Pow | Binary::Atan2 | Binary::Polygamma),
            _ => false,
        }
    }
}
