//! Writes the operations on whole lines and matrices in simpler ones, for a GPU.
//!
//! ```text
//! cumsum(x)     →   log₂ n rounds of   concat(x[..d], x[d..] + x[..n - d])
//! cholesky(a)   →   loop { carry a; next (a less the outer product of column j) }
//! ```
//!
//! A step picks its row or column with a mask, which costs no more than the update that follows
//! and needs no index check.

use crate::build::Expr;
use crate::{
    Binary, Builder, Compare, DType, Direction, Op, Product, Reduction, Roles, Span, Triangle,
    Unary,
};

pub(super) fn is_expanded(op: &Op) -> bool {
    matches!(op, Op::Cholesky | Op::Lu | Op::Solve(..) | Op::Cumsum(_) | Op::Recurrence(..))
}

/// The result of an operation that [`is_expanded`].
pub(super) fn expand<'b>(builder: &'b Builder, op: &Op, args: &[Expr<'b>]) -> Expr<'b> {
    let types: Vec<_> = args.iter().map(|arg| arg.ty()).collect();
    let ty = &op.infer(&Vec::from_iter(&types)).expect("the graph is checked")[0];
    if ty.shape.elements() == 0 {
        return builder.zeros(ty);
    }
    match (op, args) {
        (Op::Cholesky, &[a]) => cholesky(a),
        (Op::Lu, &[a]) => lu(a),
        (&Op::Solve(triangle, product), &[a, b]) => solve(triangle, product, a, b),
        (&Op::Cumsum(axis), &[x]) => cumsum(x, axis),
        (&Op::Recurrence(axis, product), &[links, x]) => recurrence(product, links, x, axis),
        _ => unreachable!("`{}` is not expanded", op.name()),
    }
}

fn cumsum(mut x: Expr, axis: usize) -> Expr {
    let n = x.shape()[axis];
    for reach in (0..n.next_power_of_two().ilog2()).map(|round| 1 << round) {
        let sums = x.slice(axis, reach, n - reach) + x.slice(axis, 0, n - reach);
        x = concat(x.slice(axis, 0, reach), sums, axis);
    }
    x
}

/// One step at a time, since a product of links may overflow where the result does not.
fn recurrence<'b>(product: Product, links: Expr<'b>, x: Expr<'b>, axis: usize) -> Expr<'b> {
    let (builder, x, links) = (x.builder, x.move_axis(axis, 0), links.move_axis(axis, 0));
    let (steps, first) = (links.shape()[0], x.slice(0, 0, 1));
    let (start, span) = (first.reshape(x.shape().removed(0)), every(steps, Direction::Forward));
    let args = Roles::new(builder.count(steps), vec![start], vec![links, x.slice(0, 1, steps)]);
    let rest = builder.repeat(span, args, |step| {
        let next = times(product, step.sequences[0], step.carries[0]) + step.sequences[1];
        Roles::new(builder.truth(), vec![next], vec![next])
    });
    concat(first, rest.sequences[0], 0).move_axis(0, axis)
}

fn cholesky(a: Expr) -> Expr {
    let (rows, columns) = Axis::both(a);
    let factor = sweep(a, Direction::Forward, |a, j| {
        let column = columns.pick(a, j);
        let root = rows.pick(column, j).unary(Unary::Sqrt).broadcast(column.shape());
        let column = rows.is(column, j).select(root, column / root);
        let update = column.broadcast(a.shape()) * column.t().broadcast(a.shape());
        let rest = columns.is_past(a, j).select(a - update, a);
        columns.is(a, j).select(column.broadcast(a.shape()), rest)
    });
    let [row, column] = [rows, columns].map(|axis| axis.numbers(a));
    let diagonal = row.compare(Compare::Eq, column).select(factor, a.like(1.0));
    let is_finite = diagonal.compare(Compare::Lt, a.like(f64::INFINITY));
    let is_sound = a.like(0.0).compare(Compare::Lt, diagonal).binary(Binary::And, is_finite);
    let is_sound = columns.reduce(Reduction::Min, rows.reduce(Reduction::Min, is_sound));
    let lower = column.compare(Compare::Le, row).select(factor, a.like(0.0));
    is_sound.broadcast(a.shape()).select(lower, a.like(f64::NAN))
}

fn lu(a: Expr) -> Expr {
    let (rows, columns) = Axis::both(a);
    let n = a.shape()[rows.0];
    // Each row's number travels with it, in one more column.
    let order = rows.numbers(a.slice(columns.0, 0, 1)).apply(Op::Cast(a.dtype()));
    let both = sweep(concat(a, order, columns.0), Direction::Forward, |a, j| {
        let column = columns.pick(a, j);
        let is_open = rows.is(column, j).binary(Binary::Or, rows.is_past(column, j));
        let size = is_open.select(column.unary(Unary::Abs), column.like(-1.0));
        let largest = rows.reduce(Reduction::Max, size).broadcast(size.shape());
        let is_beaten =
            size.compare(Compare::Lt, largest).binary(Binary::Or, is_open.unary(Unary::Not));
        let numbers = rows.numbers(size);
        let pivot = rows.reduce(Reduction::Min, is_beaten.select(numbers.like(n as f64), numbers));

        let [old, new] = [j, pivot].map(|row| rows.pick(a, row).broadcast(a.shape()));
        let a = rows.is(a, j).select(new, rows.is(a, pivot).select(old, a));
        let factors = (columns.pick(a, j) / columns.pick(new, j)).broadcast(a.shape());
        let is_order = columns.is(a, a.builder.count(n));
        let rest = is_order.select(a, columns.is_past(a, j).select(a - factors * new, a));
        rows.is_past(a, j).select(columns.is(a, j).select(factors, rest), a)
    });
    concat(both.slice(columns.0, 0, n), both.slice(columns.0, n, 1).t(), rows.0)
}

fn solve<'b>(triangle: Triangle, product: Product, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    let (rows, columns) = Axis::both(a);
    let is_lower = triangle == Triangle::Lower;
    sweep(b, if is_lower { Direction::Forward } else { Direction::Reverse }, |x, j| {
        let (column, rest) = (columns.pick(a, j), rows.pick(x, j));
        let pivot = rows.pick(column, j).broadcast(rest.shape());
        let solved = match product {
            Product::Ieee => rest / pivot,
            Product::Absorbing => times(product, rest, 1.0 / pivot),
        };
        let solved = solved.broadcast(x.shape());
        let updated = x - times(product, column.broadcast(x.shape()), solved);
        let (below, above) = if is_lower { (updated, x) } else { (x, updated) };
        rows.is(x, j).select(solved, rows.is_past(x, j).select(below, above))
    })
}

/// What `step` makes of the matrices `start`, called with the number of each row in turn.
fn sweep<'b>(
    start: Expr<'b>,
    direction: Direction,
    step: impl FnOnce(Expr<'b>, Expr<'b>) -> Expr<'b>,
) -> Expr<'b> {
    let (builder, n) = (start.builder, start.shape()[Axis::both(start).0.0]);
    let args = Roles::new(builder.count(n), vec![start], Vec::new());
    let body = |at: Roles<Expr<'b>>| {
        Roles::new(builder.truth(), vec![step(at.carries[0], at.control)], Vec::new())
    };
    builder.repeat(every(n, direction), args, body).carries[0]
}

fn every(length: usize, direction: Direction) -> Span {
    Span { length: Some(length), direction }
}

fn concat<'b>(a: Expr<'b>, b: Expr<'b>, axis: usize) -> Expr<'b> {
    a.builder.emit(Op::Concat(axis), &[a, b])
}

fn times<'b>(product: Product, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    a.binary(product.binary(a.dtype()), b)
}

/// The rows or the columns of a batch of matrices.
#[derive(Clone, Copy)]
struct Axis(usize);

impl Axis {
    fn both(matrices: Expr) -> (Self, Self) {
        let rank = matrices.shape().len();
        (Self(rank - 2), Self(rank - 1))
    }

    /// The position of each element of `x` along this axis.
    fn numbers(self, x: Expr) -> Expr {
        let (shape, n) = (x.shape(), x.shape()[self.0]);
        let line: crate::Shape = shape.iter().map(|_| 1).collect();
        x.builder.emit(Op::Iota(n), &[]).reshape(line.with(self.0, n)).broadcast(shape)
    }

    /// Where `j`, which is a scalar or one number for each matrix, is to the position as `op` says.
    fn mask<'b>(self, op: Compare, x: Expr<'b>, j: Expr<'b>) -> Expr<'b> {
        debug_assert_eq!(j.dtype(), DType::I64);
        let ones: crate::Shape = x.shape().iter().map(|_| 1).collect();
        let j = if j.shape().is_empty() { j.reshape(ones) } else { j };
        j.broadcast(x.shape()).compare(op, self.numbers(x))
    }

    fn is<'b>(self, x: Expr<'b>, j: Expr<'b>) -> Expr<'b> {
        self.mask(Compare::Eq, x, j)
    }

    fn is_past<'b>(self, x: Expr<'b>, j: Expr<'b>) -> Expr<'b> {
        self.mask(Compare::Lt, x, j)
    }

    /// Entry `j` of `x`, with this axis kept.
    fn pick<'b>(self, x: Expr<'b>, j: Expr<'b>) -> Expr<'b> {
        self.is(x, j).select(x, x.like(0.0)).sum([self.0])
    }

    fn reduce(self, reduction: Reduction, x: Expr) -> Expr {
        x.apply(Op::Reduce(reduction, [self.0].into_iter().collect()))
    }
}
