//! Batching: one operation on many lanes at once, which lie along a new axis 0.

use crate::build::Expr;
use crate::{Binary, Builder, Direction, Op, Roles, Span, Type};

/// One value for each lane.
#[derive(Clone, Copy)]
pub(crate) enum Lanes<'b> {
    /// The same for all.
    Shared(Expr<'b>),
    /// Stacked along axis 0.
    Each(Expr<'b>),
}

impl<'b> Lanes<'b> {
    /// The values of `count` lanes, stacked.
    pub fn stacked(self, count: usize) -> Expr<'b> {
        match self {
            Self::Shared(x) => match x.constant() {
                Some(value) => {
                    x.builder.full(value, Type { shape: x.shape().inserted(0, count), ..x.ty() })
                }
                None => on_entries(&[x], &|entry| entry[0].repeated(count)),
            },
            Self::Each(xs) => xs,
        }
    }

    /// Each of `exprs`, which is stacked if it is marked.
    pub fn zip(exprs: &[Expr<'b>], marks: &[bool]) -> Vec<Self> {
        exprs
            .iter()
            .zip(marks)
            .map(|(&x, &marked)| if marked { Self::Each(x) } else { Self::Shared(x) })
            .collect()
    }

    pub fn marks(values: &[Self]) -> Vec<bool> {
        values.iter().map(|value| value.shared().is_none()).collect()
    }

    pub fn shared(&self) -> Option<Expr<'b>> {
        match *self {
            Self::Shared(x) => Some(x),
            Self::Each(_) => None,
        }
    }
}

/// The primitive `op` on each of `count` lanes.
///
/// Shared operands are simply repeated. That copies nothing, and folding turns a product with a
/// repeated matrix back into a single one.
pub(crate) fn primitive<'b>(
    builder: &'b Builder,
    op: &Op,
    args: &[Lanes<'b>],
    count: usize,
) -> Lanes<'b> {
    if let Some(shared) = args.iter().map(Lanes::shared).collect::<Option<Vec<_>>>() {
        return Lanes::Shared(builder.emit(op.clone(), &shared));
    }
    match (op, args) {
        (Op::Length, &[Lanes::Each(tape)]) => return Lanes::Shared(tape.apply(Op::Length)),
        (Op::After, &[Lanes::Shared(x), earlier]) => {
            return Lanes::Shared(builder.emit(Op::After, &[x, earlier.stacked(count)]));
        }
        _ => {}
    }
    let mut stacked: Vec<_> = args.iter().map(|arg| arg.stacked(count)).collect();
    if let (Op::Gather(_) | Op::Scatter(..), Some(&Lanes::Shared(indices))) = (op, args.get(1)) {
        stacked[1] = indices.repeated(1);
    }
    let op = match (op.clone(), args) {
        (Op::Gather(axis), &[Lanes::Shared(table), Lanes::Each(indices)]) => {
            return Lanes::Each(shared_table(axis, table, indices, count));
        }
        (Op::Broadcast(shape), _) => Op::Broadcast(shape.inserted(0, count)),
        (Op::Reshape(shape), _) => Op::Reshape(shape.inserted(0, count)),
        (Op::Permute(axes), _) => {
            Op::Permute([0].into_iter().chain(axes.iter().map(|i| i + 1)).collect())
        }
        (Op::Flip(axis), _) => Op::Flip(axis + 1),
        (Op::Slice { axis, start, len }, _) => Op::Slice { axis: axis + 1, start, len },
        (Op::Windows(axis, sliding), _) => Op::Windows(axis + 1, sliding),
        (Op::Overlap(axis, sliding, extent), _) => Op::Overlap(axis + 1, sliding, extent),
        (Op::Concat(axis), _) => Op::Concat(axis + 1),
        (Op::Reduce(reduction, axes), _) => {
            Op::Reduce(reduction, axes.iter().map(|i| i + 1).collect())
        }
        (Op::Cumsum(axis), _) => Op::Cumsum(axis + 1),
        (Op::Recurrence(axis, product), _) => Op::Recurrence(axis + 1, product),
        (Op::Gather(axis), _) => Op::Gather(axis + 1),
        (Op::Scatter(axis, update), _) => Op::Scatter(axis + 1, update),
        (
            op @ (Op::Unary(_)
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::Select
            | Op::Cast(_)
            | Op::Detach
            | Op::Check(..)
            | Op::After
            | Op::Matmul(_)
            | Op::Cholesky
            | Op::Lu
            | Op::Solve(..)
            | Op::Argsort(..)),
            _,
        ) => op,
        (
            Op::Full(..) | Op::Iota(_) | Op::Length | Op::Loop(_) | Op::Branch(_) | Op::Call(_),
            _,
        ) => {
            unreachable!("not a primitive with operands")
        }
        (Op::Host(_), _) => unreachable!("code on the host takes one lane at a time"),
    };
    Lanes::Each(builder.emit(op, &stacked))
}

/// `f` of some tensors, or the tape of `f` of each entry of some tapes. `f` of zeros must be zero.
pub(crate) fn on_entries<'b>(args: &[Expr<'b>], f: &dyn Fn(&[Expr<'b>]) -> Expr<'b>) -> Expr<'b> {
    let builder = args[0].builder;
    if !args[0].ty().is_tape() {
        return f(args);
    }
    let count = args
        .iter()
        .fold(builder.count(0), |most, tape| most.binary(Binary::Max, tape.apply(Op::Length)));
    let (span, start) = (
        Span { length: None, direction: Direction::Forward },
        Roles::new(count, Vec::new(), args.to_vec()),
    );
    builder
        .repeat(span, start, |step| {
            Roles::new(builder.truth(), Vec::new(), vec![on_entries(&step.sequences, f)])
        })
        .sequences[0]
}

/// All lanes read one table in one longer gather, so that its gradient is not a table a lane.
fn shared_table<'b>(axis: usize, table: Expr<'b>, indices: Expr<'b>, count: usize) -> Expr<'b> {
    let lane = indices.shape().removed(0);
    let joined = indices.move_axis(0, axis).reshape(lane.with(axis, count * lane[axis]));
    let rows = table.builder.emit(Op::Gather(axis), &[table, joined]);
    rows.reshape(table.shape().with(axis, lane[axis]).inserted(axis, count)).move_axis(axis, 0)
}
