//! Finding the one type that a carried tensor has at every step.
//!
//! `Tensor::from(0.0)` may become an `f32[3]` in the first step. Then the loop starts from an
//! `f32[3]` of zeros, and its body is traced again.

use rustc_hash::FxHashSet;
use tracewright_graph::{Binary, DType, Error, ErrorKind, Graph, Op, Reduction, Type};

use crate::Tensor;

/// The type of a carry.
#[derive(Clone, PartialEq)]
pub(super) struct Form {
    pub ty: Type,
    pub weak: bool,
}

impl Form {
    pub fn of(tensor: &Tensor) -> Self {
        Self { ty: tensor.ty().clone(), weak: tensor.is_weak() }
    }

    /// Whether a value of this form can take `dtype` and keep its meaning.
    fn adopts(&self, dtype: DType) -> bool {
        let from = self.ty.dtype;
        from == dtype || self.weak && (dtype.is_float() || from.is_int() && dtype.is_int())
    }

    /// This form, widened to hold `next` as far as that is possible.
    pub fn widened(&self, next: &Self) -> Self {
        let (dtype, weak) = match self.weak && self.adopts(next.ty.dtype) {
            true => (next.ty.dtype, next.weak),
            false => (self.ty.dtype, self.weak),
        };
        // Only a scalar may grow: the axes of anything else would change their meaning.
        let shape = if self.ty.shape.is_empty() { &next.ty.shape } else { &self.ty.shape }.clone();
        Self { weak: weak && shape.is_empty(), ty: Type::new(dtype, shape) }
    }

    /// Checks that the variable at `path`, of this form, may be `next` when a step ends.
    pub fn check(&self, next: &Self, path: &str) -> Result<(), Error> {
        let kind = match (self.ty.shape == next.ty.shape, next.adopts(self.ty.dtype)) {
            (true, true) => return Ok(()),
            (true, false) => ErrorKind::DType,
            (false, _) => ErrorKind::Shape,
        };
        let message = format!(
            "`{path}` must keep its type through a `scan`, but a step changes it from {} to {}; give it \
             its final type before the loop",
            self.ty, next.ty
        );
        Err(Error::new(kind, message))
    }

    /// Converts a tensor whose form widens to this.
    #[track_caller]
    pub fn convert(&self, tensor: &Tensor) -> Tensor {
        tensor.cast(self.ty.dtype).broadcast_to(&*self.ty.shape)
    }
}

/// How many elements each operation in `body` counts, adds up or lines up, a 0 for each integer
/// division, and the constants, in which a shape that was read on the host would show.
///
/// Widening a carry repeats or converts its first value. That changes no result unless it changes
/// one of these.
pub(super) fn tallies(body: &Graph) -> Vec<usize> {
    let (mut all, mut constants) = (Vec::new(), Vec::new());
    let operands: FxHashSet<_> = body.nodes().iter().flat_map(|node| node.args.clone()).collect();
    for node in body.nodes() {
        let shape = |value| &body.ty(value).shape;
        match &node.op {
            Op::Reduce(Reduction::Sum | Reduction::Prod, axes) => {
                all.push(axes.iter().map(|&axis| shape(node.args[0])[axis]).product());
            }
            Op::Matmul(_) => all.extend(shape(node.args[0]).last()),
            &(Op::Concat(axis) | Op::Scatter(axis, _)) => all.push(shape(node.result())[axis]),
            &Op::Iota(length) => all.push(length),
            Op::Binary(Binary::Div) if body.ty(node.result()).dtype.is_int() => all.push(0),
            Op::Full(value, _) if operands.contains(&node.result()) => {
                constants.push((value.to_f64() as f32).to_bits() as usize)
            }
            Op::Loop(repeat) => {
                all.extend(repeat.span.length.into_iter().chain(tallies(&repeat.body)))
            }
            Op::Branch(branch) => all.extend(branch.arms.iter().flat_map(tallies)),
            _ => {}
        }
    }
    all.retain(|&count| count != 1);
    constants.sort_unstable();
    constants.dedup();
    [all, constants].concat()
}
