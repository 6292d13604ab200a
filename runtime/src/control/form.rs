//! Finding one type for a tensor that has several: at each step of a loop, or in each arm of a branch.
//!
//! `Tensor::from(0.0)` may become an `f32[3]` in the first step. Then the loop starts from an
//! `f32[3]` of zeros, and its body is traced again.

use rustc_hash::FxHashSet;
use tracewright_graph::{Binary, DType, Error, ErrorKind, Graph, Op, Reduction, Type};

use crate::Tensor;
use crate::tensor::promote::broadcast;

/// The type of a carry, or of a branch's result.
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

    /// The form that holds both, for the values of `path` in two arms.
    pub fn unified(&self, other: &Self, path: &str) -> Result<Self, Error> {
        let fail = |kind| {
            let message = format!(
                "`{path}` is {} or {}, as a tensor condition decides, but it needs one type; \
                 convert or reshape one of them",
                self.ty, other.ty
            );
            Error::new(kind, message)
        };
        let dtype = match (self.adopts(other.ty.dtype), other.adopts(self.ty.dtype)) {
            (true, _) => other.ty.dtype,
            (_, true) => self.ty.dtype,
            _ => return Err(fail(ErrorKind::DType)),
        };
        let shape = broadcast(&self.ty.shape, &other.ty.shape);
        let shape = shape.ok_or_else(|| fail(ErrorKind::Shape))?;
        Ok(Self { ty: Type::new(dtype, shape), weak: self.weak && other.weak })
    }

    /// Checks that the variable at `path`, of this form, may be `next` when a step ends.
    pub fn check(&self, next: &Self, path: &str) -> Result<(), Error> {
        let kind = match (self.ty.shape == next.ty.shape, next.adopts(self.ty.dtype)) {
            (true, true) => return Ok(()),
            (true, false) => ErrorKind::DType,
            (false, _) => ErrorKind::Shape,
        };
        let message = format!(
            "`{path}` must keep its type through a loop, but a step changes it from {} to {}; give it \
             its final type before the loop",
            self.ty, next.ty
        );
        Err(Error::new(kind, message))
    }

    /// Converts a tensor whose form widens to this.
    #[track_caller]
    pub fn convert(&self, tensor: &Tensor) -> Tensor {
        tensor.conform("cast", &self.ty)
    }
}

/// How many elements each operation in `body` counts, adds up or lines up, a 0 for each integer
/// division, and the constants, in which a shape that was read on the host would show.
///
/// Widening a carry repeats or converts its first value. That changes no result unless it changes
/// one of these.
pub(super) fn tallies(body: &Graph) -> Vec<usize> {
    let (mut all, mut constants) = (Vec::new(), Vec::new());
    // The number that tells one random draw from the next differs in every pass.
    let readers = body.nodes().iter().filter(|node| node.op != Op::Binary(Binary::Mix));
    let operands: FxHashSet<_> = readers.flat_map(|node| node.args.clone()).collect();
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
            op => all.extend(op.bodies().iter().flat_map(tallies)),
        }
    }
    all.retain(|&count| count != 1);
    constants.sort_unstable();
    constants.dedup();
    [all, constants].concat()
}
