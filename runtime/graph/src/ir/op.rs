//! The closed set of primitive operations.

use std::sync::Arc;

use super::{
    Axes, Binary, Branch, Call, Compare, DType, Graph, Host, Loop, Rule, Scalar, Shape, Type, Unary,
};
use crate::{Error, ErrorKind};

/// A primitive operation. Nothing is implicit: operands have equal shapes and element types
/// unless a variant says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A tensor with one value everywhere. The value is already [cast](Scalar::cast) to the type.
    Full(Scalar, Type),
    /// The i64 vector `0, 1, ..` of this length.
    Iota(usize),
    /// A function of each element.
    Unary(Unary),
    /// A function of each pair of elements.
    Binary(Binary),
    /// A comparison of each pair of elements.
    Compare(Compare),
    /// `(mask, a, b)`: `a` where the mask holds, `b` elsewhere.
    Select,
    /// Converts each element as [`Scalar::cast`] does.
    Cast(DType),
    /// The operand, with no derivative.
    Detach,
    /// `(x, holds)`: `x`, or this error unless every element of the bool `holds`, of any shape, is true.
    Check(ErrorKind, Arc<str>),
    /// Repeats axes of extent 1, to a shape of the same rank.
    Broadcast(Shape),
    /// The same elements in row-major order.
    Reshape(Shape),
    /// Axis `i` of the result is axis `axes[i]` of the operand.
    Permute(Axes),
    /// Reverses this axis.
    Flip(usize),
    /// A run of entries along one axis.
    Slice {
        /// The axis that is cut.
        axis: usize,
        /// The first entry that is kept.
        start: usize,
        /// How many entries are kept.
        len: usize,
    },
    /// Makes this axis into two: the windows that fit in it, and the entries of each.
    Windows(usize, Sliding),
    /// The transpose of [`Windows`](Self::Windows): adds the windows on this axis and the next into
    /// one axis of this extent.
    Overlap(usize, Sliding, usize),
    /// Joins one or more operands along this axis.
    Concat(usize),
    /// Reduces these axes, listed in increasing order, to extent 1.
    Reduce(Reduction, Axes),
    /// `[.., m, k] × [.., k, n]`, with equal leading axes.
    Matmul(Product),
    /// `(x, indices)`: entry `indices[.., i, ..]` of `x` along this axis. The indices are i64 and
    /// have the rank of `x`; each of their other axes has `x`'s extent, or 1 and is repeated.
    /// An index outside `0..extent` is an error.
    Gather(usize),
    /// `(x, indices, values)`: `x`, with `values` put where [`Gather`](Self::Gather) would read.
    Scatter(usize, Update),
    /// `(x, earlier)`: `x`, once `earlier` is there. What reads it is neither merged with the same
    /// work on `x` nor done before then, which is how a checkpoint's recomputation stays one.
    After,
    /// An i64 past which every entry of a tape is zero.
    Length,
    /// The lower Cholesky factor of the lower triangle of each square matrix. That of a matrix
    /// that is not positive definite is NaN.
    Cholesky,
    /// The LU factors of each `[n, n]` matrix, with partial pivoting, as `[n + 1, n]`: `L` below the
    /// diagonal, `U` on and above it, and a last row that lists the operand's rows in pivot order.
    /// What follows a zero pivot has no meaning.
    Lu,
    /// `(a, b)`, of `[.., n, n]` and `[.., n, k]`: the inverse of this triangle of `a`, times `b`.
    Solve(Triangle, Product),
    /// The running sum of floats or i64 along this axis.
    Cumsum(usize),
    /// `(links, x)`, floats or i64: `y[0] = x[0]` and `y[i] = links[i - 1] * y[i - 1] + x[i]` along
    /// this axis, on which `links` has one entry fewer.
    Recurrence(usize, Product),
    /// The i64 positions of this many first elements in a stable sort of the last axis. NaN is last.
    Argsort(Order, usize),
    /// Runs Rust code.
    Host(Host),
    /// Runs a body many times.
    Loop(Arc<Loop>),
    /// `(condition, arguments..)`: runs one of two bodies.
    Branch(Arc<Branch>),
    /// Runs a body once.
    Call(Arc<Call>),
}

/// How [`Op::Reduce`] combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum.
    Sum,
    /// The product.
    Prod,
    /// The largest, NaN if any is; for bools, whether any holds.
    Max,
    /// The smallest, NaN if any is; for bools, whether all hold.
    Min,
}

/// What a product with zero is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Product {
    /// As IEEE 754 has it: zero times NaN or infinity is NaN.
    Ieee,
    /// Always zero, as in [`Binary::MulAbsorbing`].
    Absorbing,
}

impl Product {
    /// The operation that multiplies two elements of this type so.
    pub fn binary(self, dtype: DType) -> Binary {
        if self == Self::Absorbing && dtype.is_float() { Binary::MulAbsorbing } else { Binary::Mul }
    }
}

/// One half of a square matrix, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}

/// Which way [`Op::Argsort`] sorts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The smallest first.
    Ascending,
    /// The largest first.
    Descending,
}

/// How windows lie along an axis. All three numbers are positive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sliding {
    /// The entries in a window.
    pub size: usize,
    /// The distance from one window to the next.
    pub stride: usize,
    /// The distance between the entries of a window.
    pub dilation: usize,
}

impl Sliding {
    /// The distance from a window's first entry to just past its last.
    pub fn span(self) -> usize {
        (self.size - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// How many windows fit in `extent`.
    pub fn count(self, extent: usize) -> usize {
        extent.checked_sub(self.span()).map_or(0, |room| room / self.stride + 1)
    }
}

/// What [`Op::Scatter`] does at each index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Update {
    /// Adds the value.
    Add,
    /// Replaces the entry. Of values with equal indices, the last one stays.
    Set,
    /// Keeps the larger.
    Max,
    /// Keeps the smaller.
    Min,
}

impl Update {
    /// The operation that combines an entry and a value, unless the value replaces it.
    pub fn binary(self) -> Option<Binary> {
        match self {
            Self::Add => Some(Binary::Add),
            Self::Set => None,
            Self::Max => Some(Binary::Max),
            Self::Min => Some(Binary::Min),
        }
    }
}

impl Reduction {
    /// The name in printed graphs and in errors.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Prod => "prod",
            Self::Max => "max",
            Self::Min => "min",
        }
    }

    /// The operation that combines two elements.
    pub fn binary(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Prod => Binary::Mul,
            Self::Max => Binary::Max,
            Self::Min => Binary::Min,
        }
    }

    /// The result for no elements.
    pub fn identity(self, dtype: DType) -> Scalar {
        match (self, dtype) {
            (Self::Sum, _) | (Self::Max, DType::Bool) => Scalar::Int(0),
            (Self::Prod, _) => Scalar::Int(1),
            (Self::Max, _) => Scalar::Float(f64::NEG_INFINITY),
            (Self::Min, _) => Scalar::Float(f64::INFINITY),
        }
        .cast(dtype)
    }
}

impl Op {
    /// The name in printed graphs and in errors.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Full(..) => "full",
            Self::Iota(_) => "iota",
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Compare(op) => op.name(),
            Self::Select => "select",
            Self::Cast(_) => "cast",
            Self::Detach => "detach",
            Self::Check(..) => "check",
            Self::Broadcast(_) => "broadcast",
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Flip(_) => "flip",
            Self::Slice { .. } => "slice",
            Self::Windows(..) => "windows",
            Self::Overlap(..) => "overlap",
            Self::Concat(_) => "concat",
            Self::Reduce(reduction, _) => reduction.name(),
            Self::Matmul(Product::Ieee) => "matmul",
            Self::Matmul(Product::Absorbing) => "matmul_absorbing",
            Self::Gather(_) => "take",
            Self::Scatter(_, Update::Add) => "add_at",
            Self::Scatter(_, Update::Set) => "set_at",
            Self::Cholesky => "cholesky",
            Self::Lu => "lu",
            Self::Solve(_, Product::Ieee) => "solve_triangular",
            Self::Solve(_, Product::Absorbing) => "solve_triangular_absorbing",
            Self::Cumsum(_) => "cumsum",
            Self::Recurrence(_, Product::Ieee) => "recurrence",
            Self::Recurrence(_, Product::Absorbing) => "recurrence_absorbing",
            Self::Argsort(..) => "argsort",
            Self::Scatter(_, Update::Max) => "max_at",
            Self::Scatter(_, Update::Min) => "min_at",
            Self::Loop(_) => "loop",
            Self::Branch(_) => "branch",
            Self::Call(call) => match call.rule {
                Rule::Recompute => "checkpoint",
                Rule::Custom { .. } => "custom",
                Rule::Linear { .. } => "custom_tangent",
            },
            Self::Host(host) => host.0.name(),
            Self::After => "after",
            Self::Length => "length",
        }
    }

    /// Whether each element of the result depends only on the operands' elements at its position.
    pub fn is_elementwise(&self) -> bool {
        use Op::{Binary, Cast, Compare, Detach, Select, Unary};
        matches!(self, Unary(_) | Binary(_) | Compare(_) | Select | Cast(_) | Detach)
    }

    /// Whether the result is its operand's elements, seen through other strides.
    pub fn is_view(&self) -> bool {
        use Op::{Broadcast, Flip, Permute, Reshape, Slice, Windows};
        matches!(
            self,
            Broadcast(_) | Reshape(_) | Permute(_) | Flip(_) | Slice { .. } | Windows(..)
        )
    }

    /// For an operation on whole lines or matrices, how many leading axes of operands of this rank
    /// only hold a batch of them.
    pub fn batch_axes(&self, rank: usize) -> Option<usize> {
        match *self {
            Self::Cholesky | Self::Lu | Self::Solve(..) => Some(rank - 2),
            Self::Cumsum(axis) | Self::Recurrence(axis, _) => Some(axis),
            Self::Argsort(..) => Some(rank - 1),
            _ => None,
        }
    }

    /// The half-precision type that this would compute in, given its first operand's type.
    pub fn narrow_arithmetic(&self, first: &Type) -> Option<DType> {
        use Op::{After, Cast, Check, Concat, Detach, Gather, Host, Scatter};
        let moves = matches!(
            self,
            Cast(_)
                | Detach
                | Check(..)
                | After
                | Host(_)
                | Concat(_)
                | Gather(_)
                | Scatter(_, Update::Set)
        );
        let computes = !moves && !self.is_view() && !self.is_control() && !first.is_tape();
        Some(first.dtype).filter(|dtype| dtype.is_half() && computes)
    }

    /// Whether this has bodies.
    pub fn is_control(&self) -> bool {
        !self.bodies().is_empty()
    }

    /// The graphs that this runs.
    pub fn bodies(&self) -> &[Graph] {
        match self {
            Self::Loop(repeat) => std::slice::from_ref(&repeat.body),
            Self::Branch(branch) => &branch.arms,
            Self::Call(call) => std::slice::from_ref(&call.body),
            _ => &[],
        }
    }

    /// Whether some operands make this an error, given the element type of its first result.
    pub fn can_fail(&self, dtype: DType) -> bool {
        match self {
            Self::Binary(Binary::Div | Binary::Rem) => dtype.is_int(),
            Self::Check(..) | Self::Gather(_) | Self::Scatter(..) | Self::Host(_) => true,
            _ => self.is_control(),
        }
    }

    /// The result of an elementwise operation on one number from each operand, where the last
    /// operand is of type `dtype`.
    pub fn scalar(&self, args: &[Scalar], dtype: DType) -> Result<Scalar, Error> {
        Ok(match (self, args) {
            (Self::Unary(op), &[x]) => op.scalar(x, dtype),
            (Self::Binary(op), &[a, b]) => op.scalar(a, b, dtype)?,
            (Self::Compare(op), &[a, b]) => op.scalar(a, b),
            (Self::Select, &[Scalar::Bool(true), x, _] | &[_, _, x]) | (Self::Detach, &[x]) => x,
            (Self::Cast(to), &[x]) => x.cast(*to),
            _ => unreachable!("`{}` is not elementwise on {} operands", self.name(), args.len()),
        })
    }
}
