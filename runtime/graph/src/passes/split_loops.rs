//! Takes out of a loop whatever does not have to wait for the step before.
//!
//! ```text
//! loop { carry h, total; read x            us = matmul(xs, w)       one product for all steps
//!   u = matmul(x, w)                       loop { carry h; read u
//!   y = tanh(u + matmul(h, r))        →      y = tanh(u + matmul(h, r))
//!   next (y, total + matmul(xᵀ, y)) }        next (y) push (y) }
//!                                          total + matmul(xsᵀ, ys)  one contraction over time
//! ```
//!
//! That costs memory for each step, so a long loop is split one block of steps at a time.

use super::loop_roles::{Accumulator, Stages, Term};
use super::split_rows::{blocks_for_cubes, blocks_for_threads, split_rows};
use crate::build::{Expr, Replay, function};
use crate::derive::batch::{self, Lanes};
use crate::{Builder, Direction, Graph, Loop, Op, Roles, Scalar, Span, Value};

/// How one run of the pass divides loops.
pub(super) struct Splits {
    /// Into how many blocks to cut a loop with this many rows first, if any.
    rows: fn(&Loop, usize) -> Option<usize>,
    /// The memory that one block of steps may add.
    block_bytes: usize,
}

impl Splits {
    /// Each thread keeps its rows, and a block of their steps, in cache.
    pub const CPU: Self = Self { rows: blocks_for_threads, block_bytes: 8 << 20 };

    /// What leaves the loop is done for all rows at once, and only what stays is cut.
    pub const GPU: [Self; 2] = [
        Self { rows: |_, _| None, block_bytes: 1 << 30 },
        Self { rows: blocks_for_cubes, block_bytes: 0 },
    ];
}

/// With fewer steps than this in a block, there is little to gain.
const MIN_STEPS: usize = 4;

pub(super) fn split_loops(graph: &Graph, splits: &Splits) -> Graph {
    function(graph.types(graph.inputs()), |builder, args| {
        let mut replay = Replay::of(builder, graph, args);
        for node in graph.nodes() {
            let args = replay.all(&node.args);
            builder.set_origin(node.origin.clone());
            let results = match &node.op {
                Op::Loop(repeat) => {
                    let repeat = Loop {
                        body: super::simplify(&split_loops(&repeat.body, splits)),
                        ..**repeat
                    };
                    let emit = |repeat: Loop, args: &[_]| {
                        split(builder, &repeat, args, splits.block_bytes).unwrap_or_else(|| {
                            builder.emit_all(Op::Loop(repeat.into()), args).into_vec()
                        })
                    };
                    split_rows(builder, &repeat, &args, splits.rows, emit)
                        .unwrap_or_else(|| emit(repeat, &args))
                }
                Op::Branch(branch) => builder.branch(args[0], |taken| {
                    let arm = split_loops(&branch.arms[taken], splits);
                    Replay::of(builder, &arm, &args[1..]).all(arm.outputs())
                }),
                op => vec![builder.emit(op.clone(), &args)],
            };
            replay.bind(&node.results().collect::<Vec<_>>(), &results);
        }
        replay.all(graph.outputs())
    })
}

fn split<'b>(
    builder: &'b Builder,
    repeat: &Loop,
    args: &[Expr<'b>],
    block_bytes: usize,
) -> Option<Vec<Expr<'b>>> {
    let length = repeat.span.length.filter(|_| block_bytes > 0)?;
    let every_position = args[0].constant()? == Scalar::Int(length as i64) && !repeat.exits_early();

    let stages = Stages::of(repeat).filter(|_| every_position && !repeat.has_tapes())?;
    let most = (block_bytes / stages.bytes_per_step.max(1)).min(length);
    if most < MIN_STEPS {
        return None;
    }
    let args = repeat.ins(args.iter().copied());
    let splitter = Splitter { builder, repeat, stages, constants: args.constants };
    let (carries, sequences) = match most == length {
        true => splitter.block(builder.count(0), length, args.carries, args.sequences),
        false => splitter.in_blocks(most, args.carries, &args.sequences),
    };
    Some(Roles::new(args.control, carries, sequences).into_vec())
}

struct Splitter<'g, 'b> {
    builder: &'b Builder,
    repeat: &'g Loop,
    stages: Stages,
    constants: Vec<Expr<'b>>,
}

/// The final carries and the output sequences.
type Results<'b> = (Vec<Expr<'b>>, Vec<Expr<'b>>);

impl<'b> Splitter<'_, 'b> {
    /// An outer loop over blocks of at most `most` steps, and one shorter block for what is left.
    fn in_blocks(
        &self,
        most: usize,
        carries: Vec<Expr<'b>>,
        sequences: &[Expr<'b>],
    ) -> Results<'b> {
        let (builder, span) = (self.builder, self.repeat.span);
        let length = span.length.expect("a loop over every position");
        let steps = (most / 2..=most).rev().find(|&n| length.is_multiple_of(n)).unwrap_or(most);
        let (blocks, rest) = (length / steps, length % steps);
        let cut = |start, len| sequences.iter().map(move |xs| xs.slice(0, start, len));
        let whole = |carries| {
            let grouped = |xs: Expr<'b>| xs.reshape(xs.shape().with(0, steps).inserted(0, blocks));
            let start = Roles::new(
                builder.count(blocks),
                carries,
                cut(0, length - rest).map(grouped).collect(),
            );
            let results = builder.repeat(Span { length: Some(blocks), ..span }, start, |block| {
                let first = block.control * builder.count(steps);
                let (carries, sequences) = self.block(first, steps, block.carries, block.sequences);
                Roles::new(builder.truth(), carries, sequences)
            });
            let flat = |ys: &Expr<'b>| ys.reshape(ys.shape().removed(0).with(0, length - rest));
            (results.carries, results.sequences.iter().map(flat).collect::<Vec<_>>())
        };
        let tail = |carries| {
            self.block(
                builder.count(length - rest),
                rest,
                carries,
                cut(length - rest, rest).collect(),
            )
        };
        let (carries, front, back) = match span.direction {
            _ if rest == 0 => return whole(carries),
            Direction::Forward => {
                let (carries, front) = whole(carries);
                let (carries, back) = tail(carries);
                (carries, front, back)
            }
            Direction::Reverse => {
                let (carries, back) = tail(carries);
                let (carries, front) = whole(carries);
                (carries, front, back)
            }
        };
        let join = |(front, back)| builder.emit(Op::Concat(0), &[front, back]);
        (carries, front.into_iter().zip(back).map(join).collect())
    }

    /// The split loop over `steps` positions from `first`.
    fn block(
        &self,
        first: Expr<'b>,
        steps: usize,
        carries: Vec<Expr<'b>>,
        sequences: Vec<Expr<'b>>,
    ) -> Results<'b> {
        let Self { builder, repeat, stages, .. } = self;
        let body = &repeat.body;
        let ins = repeat.ins(body.inputs().iter().copied());
        let outs = repeat.outs(body.outputs().iter().copied());

        let mut all = AllSteps { builder, body, steps, known: vec![None; body.value_count()] };
        all.bind(
            &[ins.control],
            &[builder.emit(Op::Iota(steps), &[]) + first.repeated(steps)],
            Lanes::Each,
        );
        all.bind(&ins.sequences, &sequences, Lanes::Each);
        all.bind(&ins.constants, &self.constants, Lanes::Shared);
        // The loop is offered every early value; dead-code removal keeps those that it reads.
        let early = body.nodes().iter().filter(|node| !matches!(node.op, Op::Full(..)));
        let early: Vec<Value> =
            early.flat_map(|node| node.results()).filter(|&v| stages.early.has(v)).collect();
        let sequences = [sequences, all.stacked(&early)].concat();

        let pushed: Vec<Value> = outs
            .sequences
            .iter()
            .filter(|&&push| !stages.late.has(push))
            .chain(&stages.saved)
            .copied()
            .collect();
        let span = Span { length: Some(steps), ..repeat.span };
        let results = builder.repeat(
            span,
            Roles::new(builder.count(steps), carries.clone(), sequences),
            |step| {
                let mut replay = Replay::new(builder, body);
                replay.bind(&[ins.control], &[step.control + first]);
                replay.bind(&ins.carries, &step.carries);
                replay.bind(&[&ins.sequences[..], &early].concat(), &step.sequences);
                replay.bind(&ins.constants, &self.constants);
                let next = |((sum, &carry), &next): ((&Option<_>, _), _)| match sum {
                    Some(Accumulator { inside, .. }) => inside
                        .iter()
                        .fold(carry, |sum, term| add(sum, term, replay.get(term.value))),
                    None => replay.get(next),
                };
                let carries = stages
                    .accumulators
                    .iter()
                    .zip(&step.carries)
                    .zip(&outs.carries)
                    .map(next)
                    .collect();
                Roles::new(builder.truth(), carries, replay.all(&pushed))
            },
        );

        all.bind(&pushed, &results.sequences, Lanes::Each);
        let mut carries = carries;
        for ((carry, last), sum) in
            carries.iter_mut().zip(results.carries).zip(&stages.accumulators)
        {
            if sum.as_ref().is_none_or(|sum| !sum.inside.is_empty()) {
                *carry = last;
            }
            for term in sum.iter().flat_map(|sum| &sum.after) {
                *carry = add(
                    *carry,
                    term,
                    all.stacked(&[term.value])[0].sum([0]).reshape(carry.shape()),
                );
            }
        }
        (carries, all.stacked(&outs.sequences))
    }
}

fn add<'b>(sum: Expr<'b>, term: &Term, value: Expr<'b>) -> Expr<'b> {
    if term.subtracted { sum - value } else { sum.plus(value) }
}

/// The values of a body at every step of a block, computed on demand.
struct AllSteps<'g, 'b> {
    builder: &'b Builder,
    body: &'g Graph,
    steps: usize,
    known: Vec<Option<Lanes<'b>>>,
}

impl<'b> AllSteps<'_, 'b> {
    fn bind(&mut self, values: &[Value], exprs: &[Expr<'b>], lanes: fn(Expr<'b>) -> Lanes<'b>) {
        for (value, &expr) in values.iter().zip(exprs) {
            self.known[value.index()].get_or_insert(lanes(expr));
        }
    }

    fn stacked(&mut self, values: &[Value]) -> Vec<Expr<'b>> {
        let origin = self.builder.origin();
        for node in self.body.needed(values, |value| self.known[value.index()].is_some()) {
            self.builder.set_origin(node.origin.clone());
            let args: Vec<_> = node.args.iter().map(|&arg| self.get(arg)).collect();
            let lanes = batch::primitive(self.builder, &node.op, &args, self.steps);
            self.known[node.result().index()] = Some(lanes);
        }
        self.builder.set_origin(origin);
        values.iter().map(|&value| self.get(value).stacked(self.steps)).collect()
    }

    fn get(&self, value: Value) -> Lanes<'b> {
        self.known[value.index()].expect("what depends on a carry is saved")
    }
}
