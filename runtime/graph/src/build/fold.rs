//! Constant folding and identities, tried on each expression before it becomes a node.
//!
//! A rule may reorder a sum. It changes a result in no other way, so `x + 0.0` stays (it turns
//! −0 into 0), and so do `x * 0.0` and `ln(exp x)`.

use smallvec::SmallVec;

use super::{Builder, Expr};
use crate::{Axes, Binary, Op, Product, Reduction, Scalar, Shape, Type, Unary};

/// A simpler expression for `op` applied to `args`, if a rule gives one.
pub(super) fn fold<'b>(builder: &'b Builder, op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    match (op, args) {
        _ if op.is_elementwise() => constant(builder, op, args)
            .or_else(|| identity(op, args))
            .or_else(|| before_broadcast(builder, op, args))
            .or_else(|| before_permute(builder, op, args)),
        (_, &[x]) if op.is_view() => view(op, x),
        (Op::Concat(_), &[x]) => Some(x),
        (Op::Check(..), &[x, holds]) if holds.constant() == Some(Scalar::Bool(true)) => Some(x),
        (&Op::Concat(axis), _) => {
            let filled: Vec<_> = args.iter().copied().filter(|x| x.shape()[axis] > 0).collect();
            (1..args.len()).contains(&filled.len()).then(|| builder.emit(op.clone(), &filled))
        }
        (Op::Reduce(reduction, axes), &[x]) => reduce(*reduction, axes, x),
        (Op::Gather(_), &[x, indices]) => before_cast(op, x, indices),
        (Op::Matmul(product), &[a, b]) => shared_matrix(*product, a, b),
        // A batch of systems with one matrix in common is one wider system.
        (Op::Solve(..), &[a, b]) => {
            let (a, columns) = (common_matrix(a)?, b.t());
            let (shape, last) = (columns.shape(), columns.shape().len() - 1);
            let wide = columns.reshape([shape[..last].iter().product(), shape[last]]).t();
            Some(builder.emit(op.clone(), &[a, wide]).t().reshape(shape).t())
        }
        _ => None,
    }
}

fn result_type(op: &Op, args: &[Expr]) -> Option<Type> {
    let types: SmallVec<Type, 3> = args.iter().map(|arg| arg.ty()).collect();
    op.infer(&types.iter().collect::<SmallVec<_, 3>>()).ok()?.pop()
}

fn constant<'b>(builder: &'b Builder, op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let values: SmallVec<Scalar, 3> =
        args.iter().map(|arg| arg.constant()).collect::<Option<_>>()?;
    let value = op.scalar(&values, args.last()?.dtype()).ok()?;
    Some(builder.full(value, result_type(op, args)?))
}

fn identity<'b>(op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let is = |x: Expr, value: f64| {
        x.constant().is_some_and(|c| c == Scalar::Float(value).cast(x.dtype()))
    };
    let negated = |x: Expr<'b>| match x.definition()? {
        (Op::Unary(Unary::Neg), inner) => Some(inner[0]),
        _ => None,
    };
    match (op, args) {
        (Op::Binary(Binary::Mul | Binary::Div), &[x, y]) if is(y, 1.0) => Some(x),
        (Op::Binary(Binary::Mul), &[x, y]) if is(x, 1.0) => Some(y),
        (Op::Binary(Binary::Sub), &[x, y]) if is(y, 0.0) => Some(x),
        (Op::Binary(Binary::Add), &[x, y] | &[y, x]) if is(y, -0.0) => Some(x),
        (Op::Binary(Binary::Add), &[x, y]) => Some(x - negated(y)?),
        (Op::Binary(Binary::And), &[x, y] | &[y, x])
            if y.constant() == Some(Scalar::Bool(true)) =>
        {
            Some(x)
        }
        (Op::Unary(Unary::Neg), &[x]) => negated(x),
        (Op::Cast(dtype), &[x]) if x.dtype() == *dtype => Some(x),
        (Op::Select, &[_, x, y]) if x == y => Some(x),
        (Op::Select, &[mask, x, y]) => {
            Some(if mask.constant()? == Scalar::Bool(true) { x } else { y })
        }
        _ => None,
    }
}

fn unbroadcast(x: Expr) -> Option<Expr> {
    match x.definition()? {
        (Op::Broadcast(_), inner) => Some(inner[0]),
        _ => None,
    }
}

/// `f(broadcast x)` is `broadcast f(x)`.
fn before_broadcast<'b>(builder: &'b Builder, op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let shape = args[0].shape();
    let mut joint: Shape = shape.iter().map(|&extent| extent.min(1)).collect();
    let mut small = SmallVec::<Expr, 3>::new();
    for &arg in args {
        let inner = if arg.constant().is_some() { arg } else { unbroadcast(arg)? };
        if inner != arg {
            joint.iter_mut().zip(inner.shape().iter()).for_each(|(all, &one)| *all = one.max(*all));
        }
        small.push(inner);
    }
    if joint.elements() >= shape.elements() {
        return None;
    }
    for x in &mut small {
        *x = match x.constant() {
            Some(value) => builder.full(value, Type::new(x.dtype(), joint.clone())),
            None => x.broadcast(joint.clone()),
        };
    }
    Some(builder.emit(op.clone(), &small).broadcast(shape))
}

/// `f(permute x)` is `permute f(x)`. This is for images, whose channels are then last from one
/// convolution to the next. With fewer axes, the layout that was asked for is usually the better.
fn before_permute<'b>(builder: &'b Builder, op: &Op, args: &[Expr<'b>]) -> Option<Expr<'b>> {
    let last = args[0].shape().len().checked_sub(1).filter(|&last| last >= 3)?;
    let permutation = |x: &Expr| match x.definition()? {
        (Op::Permute(axes), _) if axes[last] != last => Some(axes),
        _ => None,
    };
    let axes = args.iter().find_map(permutation)?;
    let repeats = |x: &Expr| x.constant().is_some() || unbroadcast(*x).is_some();
    if !args.iter().all(|x| repeats(x) || permutation(x).as_ref() == Some(&axes)) {
        return None;
    }
    let args: SmallVec<Expr, 3> = args.iter().map(|x| x.unpermute(&axes)).collect();
    Some(builder.emit(op.clone(), &args).permute(axes))
}

/// A few rows of a converted table are those rows converted, which keeps its gradient sparse.
fn before_cast<'b>(gather: &Op, x: Expr<'b>, indices: Expr<'b>) -> Option<Expr<'b>> {
    let converted = match x.definition()? {
        (Op::Reshape(_), inner) => inner[0],
        _ => x,
    };
    let (cast @ Op::Cast(_), table) = converted.definition()? else { return None };
    // The gradient would be summed in the table's type.
    let wide = table[0].dtype().is_float() && !table[0].dtype().is_half();
    let fewer = result_type(gather, &[x, indices])?.shape.elements() < x.shape().elements();
    (wide && fewer).then(|| {
        x.builder.emit(gather.clone(), &[table[0].reshape(x.shape()), indices]).apply(cast)
    })
}

fn view<'b>(op: &Op, x: Expr<'b>) -> Option<Expr<'b>> {
    let (from, to) = (x.shape(), result_type(op, &[x])?);
    match op {
        Op::Permute(axes) if axes.iter().filter(|&&axis| from[axis] != 1).is_sorted() => {
            return Some(x.reshape(to.shape));
        }
        Op::Flip(axis) if from[*axis] <= 1 => return Some(x),
        Op::Reshape(_) | Op::Broadcast(_) | Op::Slice { .. } if from == to.shape => return Some(x),
        _ => {}
    }
    let (inner, args) = x.definition()?;
    match (op, inner) {
        (_, Op::Full(value, _)) => Some(x.builder.full(value, to)),
        (Op::Reshape(_), Op::Reshape(_)) | (Op::Broadcast(_), Op::Broadcast(_)) => {
            Some(args[0].apply(op.clone()))
        }
        (_, Op::Broadcast(_)) if args[0].shape().elements() == 1 => {
            Some(args[0].reshape(to.shape.iter().map(|_| 1).collect::<Shape>()).broadcast(to.shape))
        }
        (Op::Permute(outer), Op::Permute(inner)) => {
            Some(args[0].permute(outer.iter().map(|&axis| inner[axis])))
        }
        (Op::Permute(axes), Op::Broadcast(_)) => {
            Some(args[0].permute(axes.clone()).broadcast(to.shape))
        }
        (Op::Flip(outer), Op::Flip(inner)) if *outer == inner => Some(args[0]),
        (&Op::Slice { axis, start, len }, Op::Slice { axis: inner, start: skipped, .. })
            if axis == inner =>
        {
            Some(args[0].slice(axis, skipped + start, len))
        }
        _ => None,
    }
}

fn reduce<'b>(reduction: Reduction, axes: &Axes, x: Expr<'b>) -> Option<Expr<'b>> {
    let shape = x.shape();
    let real: Axes = axes.iter().copied().filter(|&axis| shape[axis] != 1).collect();
    if real.len() < axes.len() || real.is_empty() {
        return Some(if real.is_empty() { x } else { x.apply(Op::Reduce(reduction, real)) });
    }
    match x.definition()? {
        (Op::Matmul(product), args) if reduction == Reduction::Sum && axes[0] + 2 < shape.len() => {
            Some(contraction(product, args[0], args[1], axes[0]).sum(axes[1..].iter().copied()))
        }
        _ => None,
    }
}

/// The sum of `a × b` over one batch axis, as a single product with a longer inner axis. The
/// products that would have been summed are never stored.
fn contraction<'b>(product: Product, a: Expr<'b>, b: Expr<'b>, axis: usize) -> Expr<'b> {
    let merge = |x: Expr<'b>| {
        let (shape, inner) = (x.shape(), x.shape().len() - 2);
        let merged = shape.with(inner, shape[axis] * shape[inner]).with(axis, 1);
        x.move_axis(axis, inner - 1).reshape(merged)
    };
    let shape =
        a.shape().with(axis, 1).with(a.shape().len() - 1, *b.shape().last().expect("a matrix"));
    let (a, b) = (merge(a.t()), merge(b));
    // Without its leading ones the product is in the form that other rules and passes look for.
    let lean = |x: Expr<'b>| x.reshape(x.shape().removed(axis));
    lean(a).t().matmul(product, lean(b)).reshape(shape)
}

/// The one matrix that a batch repeats.
fn common_matrix(x: Expr) -> Option<Expr> {
    let batch = x.shape().len().checked_sub(2).filter(|&axes| axes > 0)?;
    let single = |x: &Expr| x.shape()[..batch].iter().all(|&extent| extent == 1);
    let inner = Some(x).filter(single).or_else(|| unbroadcast(x).filter(single))?;
    Some(inner.reshape(&inner.shape()[batch..]).broadcast(&x.shape()[batch..]))
}

/// A batch of products with one matrix in common is one taller product.
fn shared_matrix<'b>(product: Product, a: Expr<'b>, b: Expr<'b>) -> Option<Expr<'b>> {
    /// With more columns than this, each product of the batch is efficient as it stands.
    const NARROW: usize = 16;
    let batch = a.shape().len() - 2;
    let tall = |rows: Expr<'b>, matrix: Expr<'b>| {
        let shape = rows.shape();
        let flat = rows.reshape([shape[..=batch].iter().product(), shape[batch + 1]]);
        flat.matmul(product, matrix).reshape(shape.with(batch + 1, matrix.shape()[1]))
    };
    match common_matrix(b) {
        Some(b) => Some(tall(a, b)),
        None if b.shape()[batch + 1] <= NARROW => common_matrix(a).map(|a| tall(b.t(), a.t()).t()),
        None => None,
    }
}
