//! Expressions: how rules and passes write new nodes.
//!
//! An expression is folded, merged with an equal one and moved out of loops as it is made. Its
//! operands come from a graph that is already checked, so a type error here is a bug and panics.

use std::ops;

use smallvec::SmallVec;

use super::builder::Placement;
use super::fold::fold;
use super::{Builder, Var};
use crate::{
    Axes, Binary, Compare, DType, Op, Product, Reduction, Scalar, Shape, Triangle, Type, Unary,
};

/// A value, with the builder that it belongs to.
#[derive(Clone, Copy)]
pub(crate) struct Expr<'b> {
    pub builder: &'b Builder,
    pub var: Var,
}

impl PartialEq for Expr<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.var == other.var
    }
}

impl Builder {
    pub(crate) fn expr(&self, var: Var) -> Expr<'_> {
        Expr { builder: self, var }
    }

    pub(crate) fn emit_all<'b>(&'b self, op: Op, args: &[Expr<'b>]) -> SmallVec<Expr<'b>, 2> {
        if let Some(folded) = fold(self, &op, args) {
            return SmallVec::from([folded]);
        }
        let args: SmallVec<Var, 3> = args.iter().map(|arg| arg.var).collect();
        let results = self.place(op, &args, Placement::Shared).unwrap_or_else(|e| panic!("{e}"));
        results.into_iter().map(|var| self.expr(var)).collect()
    }

    pub(crate) fn emit<'b>(&'b self, op: Op, args: &[Expr<'b>]) -> Expr<'b> {
        self.emit_all(op, args)[0]
    }

    pub(crate) fn full(&self, value: Scalar, ty: Type) -> Expr<'_> {
        self.emit(Op::Full(value.cast(ty.dtype), ty), &[])
    }

    pub(crate) fn zeros(&self, ty: &Type) -> Expr<'_> {
        self.full(Scalar::Int(0), ty.clone())
    }

    pub(crate) fn count(&self, n: usize) -> Expr<'_> {
        self.full(Scalar::Int(n as i64), Type::scalar(DType::I64))
    }

    pub(crate) fn truth(&self) -> Expr<'_> {
        self.full(Scalar::Bool(true), Type::scalar(DType::Bool))
    }
}

impl<'b> Expr<'b> {
    pub fn ty(self) -> Type {
        self.builder.ty(self.var)
    }

    pub fn shape(self) -> Shape {
        self.ty().shape
    }

    pub fn dtype(self) -> DType {
        self.ty().dtype
    }

    /// The primitive that made this and its operands; `None` for inputs, loops and branches.
    pub fn definition(self) -> Option<(Op, SmallVec<Self, 3>)> {
        self.builder.inspect(self.var, |region| {
            let node =
                region.graph.producer(self.var.value).filter(|node| !node.op.is_control())?;
            let args = node.args.iter().map(|&arg| self.builder.expr(region.var(arg)));
            Some((node.op.clone(), args.collect()))
        })
    }

    /// The value of every element, if this is a constant.
    pub fn constant(self) -> Option<Scalar> {
        self.builder.inspect(self.var, |region| match region.graph.producer(self.var.value)?.op {
            Op::Full(value, _) => Some(value),
            _ => None,
        })
    }

    /// A constant of this type.
    pub fn like(self, value: f64) -> Self {
        self.builder.full(Scalar::Float(value), self.ty())
    }

    /// This as `blocks` equal blocks along `axis`, stacked along a new axis 0.
    pub fn cut(self, axis: usize, blocks: usize) -> Self {
        let shape = self.shape();
        self.reshape(shape.with(axis, shape[axis] / blocks).inserted(axis, blocks))
            .move_axis(axis, 0)
    }

    /// Undoes [`cut`](Self::cut).
    pub fn join(self, axis: usize) -> Self {
        let (blocks, one) = (self.shape()[0], self.shape().removed(0));
        self.move_axis(0, axis).reshape(one.with(axis, one[axis] * blocks))
    }

    pub fn apply(self, op: Op) -> Self {
        self.builder.emit(op, &[self])
    }

    pub fn unary(self, op: Unary) -> Self {
        self.apply(Op::Unary(op))
    }

    pub fn binary(self, op: Binary, other: Self) -> Self {
        self.builder.emit(Op::Binary(op), &[self, other])
    }

    pub fn compare(self, op: Compare, other: Self) -> Self {
        self.builder.emit(Op::Compare(op), &[self, other])
    }

    /// One where the comparison holds and zero elsewhere, in this type.
    pub fn indicator(self, op: Compare, other: Self) -> Self {
        self.compare(op, other).apply(Op::Cast(self.dtype()))
    }

    pub fn select(self, then: Self, otherwise: Self) -> Self {
        self.builder.emit(Op::Select, &[self, then, otherwise])
    }

    /// One more term of a sum. Unlike `+` it drops a zero, which can only change a zero's sign.
    pub fn plus(self, other: Self) -> Self {
        let zero = |x: Self| x.constant().is_some_and(|c| c.to_f64() == 0.0);
        match (zero(self), zero(other)) {
            (true, _) => other,
            (_, true) => self,
            _ => self + other,
        }
    }

    pub fn reshape(self, shape: impl Into<Shape>) -> Self {
        self.apply(Op::Reshape(shape.into()))
    }

    pub fn broadcast(self, shape: impl Into<Shape>) -> Self {
        self.apply(Op::Broadcast(shape.into()))
    }

    pub fn permute(self, axes: impl IntoIterator<Item = usize>) -> Self {
        self.apply(Op::Permute(axes.into_iter().collect()))
    }

    /// Undoes [`permute`](Self::permute) with the same `axes`.
    pub fn unpermute(self, axes: &[usize]) -> Self {
        let source = |axis| axes.iter().position(|&other| other == axis).expect("a permutation");
        self.permute((0..axes.len()).map(source))
    }

    /// Takes out axis `from` and puts it back as axis `to`.
    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut axes: Axes = (0..self.shape().len()).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(axes)
    }

    /// Swaps the last two axes.
    pub fn t(self) -> Self {
        let last = self.shape().len() - 1;
        self.move_axis(last, last - 1)
    }

    /// `count` copies along a new axis 0.
    pub fn repeated(self, count: usize) -> Self {
        let shape = self.shape();
        self.reshape(shape.inserted(0, 1)).broadcast(shape.inserted(0, count))
    }

    pub fn slice(self, axis: usize, start: usize, len: usize) -> Self {
        self.apply(Op::Slice { axis, start, len })
    }

    pub fn flip(self, axis: usize) -> Self {
        self.apply(Op::Flip(axis))
    }

    pub fn sum(self, axes: impl IntoIterator<Item = usize>) -> Self {
        self.apply(Op::Reduce(Reduction::Sum, axes.into_iter().collect()))
    }

    pub fn matmul(self, product: Product, other: Self) -> Self {
        self.builder.emit(Op::Matmul(product), &[self, other])
    }

    pub fn solve(self, triangle: Triangle, product: Product, b: Self) -> Self {
        self.builder.emit(Op::Solve(triangle, product), &[self, b])
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident,)*) => {$(
        impl ops::$Trait for Expr<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.binary(Binary::$Trait, other)
            }
        }

        impl ops::$Trait<f64> for Expr<'_> {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.binary(Binary::$Trait, self.like(other))
            }
        }

        impl<'b> ops::$Trait<Expr<'b>> for f64 {
            type Output = Expr<'b>;
            fn $method(self, other: Expr<'b>) -> Expr<'b> {
                other.like(self).binary(Binary::$Trait, other)
            }
        }
    )*};
}

operators! { Add add, Sub sub, Mul mul, Div div, }

impl ops::Neg for Expr<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}
