//! The operations with bodies: the loop, the branch, and the call that has its own derivative.

use super::{Graph, Op, Scalar};
use crate::{Error, ErrorKind};

/// The order in which a loop visits its positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From 0 up to `count - 1`.
    Forward,
    /// From `count - 1` down to 0. Such a loop never exits early.
    Reverse,
}

impl Direction {
    /// The other direction.
    #[must_use]
    pub fn reversed(self) -> Self {
        match self {
            Self::Forward => Self::Reverse,
            Self::Reverse => Self::Forward,
        }
    }

    /// The position of step number `step` out of `count`.
    #[inline]
    pub fn position(self, step: usize, count: usize) -> usize {
        match self {
            Self::Forward => step,
            Self::Reverse => count - 1 - step,
        }
    }
}

/// The positions that a loop can visit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The extent of axis 0 of every sequence, in and out. With `None` the sequences are tapes.
    pub length: Option<usize>,
    /// The order of the visits.
    pub direction: Direction,
}

impl Span {
    /// Checks a loop's count, which is only known when it runs.
    pub fn steps(self, count: i64) -> Result<usize, Error> {
        match (usize::try_from(count), self.length) {
            (Ok(count), length) if length.is_none_or(|length| count <= length) => Ok(count),
            (_, Some(length)) => Err(Error::new(
                ErrorKind::Index,
                format!("`scan` cannot take {count} steps of a sequence of length {length}"),
            )),
            (_, None) => {
                Err(Error::new(ErrorKind::Index, format!("`scan` cannot take {count} steps")))
            }
        }
    }
}

/// The one loop, which serves `scan`, `while` and `break`.
///
/// Its operands, its results and its body's inputs and outputs all come in the order of [`Roles`].
/// Positions of an output sequence that no step visited are zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    /// The positions that it can visit.
    pub span: Span,
    /// How many values pass from each step to the next.
    pub carries: usize,
    /// How many operands are read one entry a step.
    pub sequences: usize,
    /// One step.
    pub body: Graph,
}

/// Whatever goes with each operand or result of a [`Loop`], or each input or output of its body.
#[derive(Clone, Debug)]
pub struct Roles<T> {
    /// Of the loop, the i64 count going in and the i64 steps taken coming out. Of the body, the i64
    /// position going in and a bool coming out that says whether to go on.
    pub control: T,
    /// The values that pass from step to step.
    pub carries: Vec<T>,
    /// Of the loop, whole sequences. Of the body, their entries at the position.
    pub sequences: Vec<T>,
    /// The values that every step reads. There are none among results and outputs.
    pub constants: Vec<T>,
}

impl<T> Roles<T> {
    /// Roles with no constants.
    pub fn new(control: T, carries: Vec<T>, sequences: Vec<T>) -> Self {
        Self { control, carries, sequences, constants: Vec::new() }
    }

    /// The flat list.
    pub fn into_vec(self) -> Vec<T> {
        let Self { control, carries, sequences, constants } = self;
        std::iter::once(control).chain(carries).chain(sequences).chain(constants).collect()
    }

    fn split(flat: impl IntoIterator<Item = T>, carries: usize, sequences: usize) -> Self {
        let mut flat = flat.into_iter();
        Self {
            control: flat.next().expect("a loop has a control value"),
            carries: flat.by_ref().take(carries).collect(),
            sequences: flat.by_ref().take(sequences).collect(),
            constants: flat.collect(),
        }
    }
}

impl Loop {
    /// Sorts a list that goes with the operands, or with the body's inputs.
    pub fn ins<T>(&self, flat: impl IntoIterator<Item = T>) -> Roles<T> {
        Roles::split(flat, self.carries, self.sequences)
    }

    /// Sorts a list that goes with the results, or with the body's outputs.
    pub fn outs<T>(&self, flat: impl IntoIterator<Item = T>) -> Roles<T> {
        Roles::split(flat, self.carries, usize::MAX)
    }

    /// Where the carries are in all four flat lists.
    pub fn carried(&self) -> std::ops::Range<usize> {
        1..1 + self.carries
    }

    /// Whether a step reads or returns a tape.
    pub fn has_tapes(&self) -> bool {
        let mut values = self.body.inputs().iter().chain(self.body.outputs());
        values.any(|&value| self.body.ty(value).is_tape())
    }

    /// Whether the body may stop the loop before its count.
    pub fn exits_early(&self) -> bool {
        let more = self.body.producer(self.body.outputs()[0]);
        !matches!(more.map(|node| &node.op), Some(Op::Full(Scalar::Bool(true), _)))
    }
}

/// Two bodies with equal input and output types, of which a scalar bool picks one to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    /// The body for `true`, then the body for `false`.
    pub arms: [Graph; 2],
}

/// A body that stays whole until derivatives have been taken, because it has its own rule for them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// What it computes.
    pub body: Graph,
    /// How it is differentiated.
    pub rule: Rule,
}

/// How a [`Call`] is differentiated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// As its body is, but the backward pass runs the body again and saves nothing from it.
    Recompute,
    /// By the user's rule: see [`with_vjp`](crate::with_vjp).
    Custom {
        /// The inputs that the rule gives gradients for.
        wrt: Vec<bool>,
        /// The rule.
        backward: Graph,
    },
    /// The tangent of a call with a custom rule.
    Linear {
        /// How many operands come before the tangents.
        fixed: usize,
        /// Its transpose: from those operands and the results' cotangents, to the tangents'.
        backward: Graph,
    },
}

impl Call {
    /// The graph that is just this call.
    pub(crate) fn into_graph(self) -> Graph {
        let types: Vec<_> = self.body.types(self.body.inputs()).cloned().collect();
        crate::build::function(&types, |builder, args| {
            builder.emit_all(Op::Call(self.into()), args).into_vec()
        })
    }
}
