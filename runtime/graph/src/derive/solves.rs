//! The tangents of factorisations, triangular solves and recurrences.

use crate::build::Expr;
use crate::{Binary, Compare, DType, Op, Product, Shape, Triangle, Type};

/// The tangent of the Cholesky factor `l`: `L Φ(L⁻¹ dA L⁻ᵀ)`, where `Φ` keeps the lower triangle
/// and halves the diagonal.
pub(super) fn cholesky<'b>(l: Expr<'b>, da: Expr<'b>) -> Expr<'b> {
    let [row, column] = positions(l);
    let symmetric = column.compare(Compare::Le, row).select(da, da.t());
    let solve = |b: Expr<'b>| l.solve(Triangle::Lower, Product::Ieee, b);
    let inner = solve(solve(symmetric).t());
    let weights = row.compare(Compare::Eq, column).select(l.like(0.5), l.like(1.0));
    within(Triangle::Lower, l.matmul(Product::Ieee, within(Triangle::Lower, inner * weights)))
}

/// The tangent of the result of [`Op::Lu`]. With `F = L⁻¹ P dA U⁻¹`, that of `L` is `L` times the
/// strictly lower part of `F`, and that of `U` is the rest of `F` times `U`.
pub(super) fn lu<'b>(packed: Expr<'b>, da: Expr<'b>) -> Expr<'b> {
    let (builder, rows) = (da.builder, da.shape().len() - 2);
    let n = da.shape()[rows];
    let (factors, order) = (packed.slice(rows, 0, n), packed.slice(rows, n, 1));
    let permuted = builder.emit(Op::Gather(rows), &[da, order.t().apply(Op::Cast(DType::I64))]);
    let [row, column] = positions(da);
    let (below, zero) = (column.compare(Compare::Lt, row), da.like(0.0));
    let l = below.select(factors, row.compare(Compare::Eq, column).apply(Op::Cast(da.dtype())));
    let u = below.select(zero, factors);
    let half = l.solve(Triangle::Lower, Product::Ieee, permuted);
    let f = u.t().solve(Triangle::Lower, Product::Ieee, half.t()).t();
    let dl = l.matmul(Product::Ieee, below.select(f, zero));
    let du = below.select(zero, f).matmul(Product::Ieee, u);
    builder.emit(Op::Concat(rows), &[below.select(dl, du), order.like(0.0)])
}

/// What a change `da` in the matrix adds to the right-hand side of a system whose solution is `x`.
pub(super) fn matrix_term<'b>(
    triangle: Triangle,
    product: Product,
    da: Expr<'b>,
    x: Expr<'b>,
) -> Expr<'b> {
    -within(triangle, da).matmul(product, x)
}

/// What a change `da` in the links adds to the terms of a recurrence whose result is `y`.
pub(super) fn link_term<'b>(axis: usize, product: Product, da: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let times = if product == Product::Ieee { Binary::Mul } else { Binary::MulAbsorbing };
    let later = da.binary(times, y.slice(axis, 0, da.shape()[axis]));
    let first = y.builder.zeros(&Type::new(y.dtype(), y.shape().with(axis, 1)));
    y.builder.emit(Op::Concat(axis), &[first, later])
}

/// The square matrices `x`, with zeros outside `triangle`.
fn within(triangle: Triangle, x: Expr) -> Expr {
    let [row, column] = positions(x);
    let inside = match triangle {
        Triangle::Lower => column.compare(Compare::Le, row),
        Triangle::Upper => row.compare(Compare::Le, column),
    };
    inside.select(x, x.like(0.0))
}

/// The row and the column of each element of the matrices `x`.
fn positions(x: Expr<'_>) -> [Expr<'_>; 2] {
    let shape = x.shape();
    [shape.len() - 2, shape.len() - 1].map(|axis| {
        let line = shape.iter().map(|_| 1).collect::<Shape>().with(axis, shape[axis]);
        x.builder.emit(Op::Iota(shape[axis]), &[]).reshape(line).broadcast(shape.clone())
    })
}
