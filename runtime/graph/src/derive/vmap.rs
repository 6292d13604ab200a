//! `vmap`: a whole graph on many lanes at once, with loops and branches that differ between lanes.
//!
//! A loop runs until its last lane is done, and both arms of a branch run. The lanes for which a
//! body should not run are *inactive*. Their results are discarded by `select`, which also keeps
//! their NaNs out of gradients. Their indices, divisors and checks are made harmless, and the loops
//! inside take no steps for them, so they can neither fail nor run for ever. Their scatters change
//! nothing, so a table that is only updated in place needs no `select` over all of it.

use std::sync::Arc;

use super::batch::{self, Lanes, on_entries};
use crate::build::{Expr, function};
use crate::{Binary, Branch, Builder, Call, Compare, DType, Direction, ErrorKind, Graph, Loop, Op};
use crate::{Reduction, Roles, Rule, Shape, Span, Type, Unary, Update, Value};

/// The graph that computes `graph` for each of `lanes` lanes. The inputs marked in `batched`, and
/// all outputs, have a new axis 0 of that extent.
pub fn vmap(graph: &Graph, batched: &[bool], lanes: usize) -> Graph {
    masked_vmap(graph, batched, lanes, false)
}

/// With `masked`, the graph first takes a bool for each lane that says whether it is active.
fn masked_vmap(graph: &Graph, batched: &[bool], lanes: usize, masked: bool) -> Graph {
    let ty = |(ty, &batched): (&Type, &bool)| match batched {
        true => Type { shape: ty.shape.inserted(0, lanes), ..*ty },
        false => ty.clone(),
    };
    let mask = masked.then(|| Type::new(DType::Bool, [lanes]));
    let types: Vec<Type> =
        mask.into_iter().chain(graph.types(graph.inputs()).zip(batched).map(ty)).collect();
    function(&types, |builder, args| {
        let (mask, args) = args.split_at(usize::from(masked));
        let mapper = Mapper { builder, lanes, active: mask.first().copied() };
        mapper.stack(&mapper.run(graph, &Lanes::zip(args, batched)))
    })
}

/// Whether a result differs between lanes when an operand does.
fn varies(op: &Op, _: &Type) -> bool {
    *op != Op::Length
}

#[derive(Clone, Copy)]
struct Mapper<'b> {
    builder: &'b Builder,
    lanes: usize,
    /// Which lanes are active, unless all are. At least one is, so what they share runs as usual.
    active: Option<Expr<'b>>,
}

impl<'b> Mapper<'b> {
    fn run(self, graph: &Graph, inputs: &[Lanes<'b>]) -> Vec<Lanes<'b>> {
        let mut known = vec![None; graph.value_count()];
        let read = |known: &[Option<Lanes<'b>>], values: &[Value]| -> Vec<Lanes<'b>> {
            values.iter().map(|value| known[value.index()].expect("defined before use")).collect()
        };
        graph.inputs().iter().zip(inputs).for_each(|(value, &x)| known[value.index()] = Some(x));
        for node in graph.nodes() {
            self.builder.set_origin(node.origin.clone());
            let args = read(&known, &node.args);
            let results =
                match (&node.op, args.iter().map(Lanes::shared).collect::<Option<Vec<_>>>()) {
                    (op, Some(shared)) => self
                        .builder
                        .emit_all(op.clone(), &shared)
                        .into_iter()
                        .map(Lanes::Shared)
                        .collect(),
                    (Op::Loop(repeat), _) => self.repeat(repeat, &args),
                    (Op::Branch(branch), _) => self.branch(branch, &args),
                    (Op::Call(call), _) => self.call(call, &args),
                    (op @ Op::Host(_), _) => {
                        vec![self.lane_by_lane(op, &args, graph.ty(node.result()))]
                    }
                    (op, _) => vec![batch::primitive(
                        self.builder,
                        op,
                        &self.harmless(op, args),
                        self.lanes,
                    )],
                };
            node.results().zip(results).for_each(|(value, x)| known[value.index()] = Some(x));
        }
        read(&known, graph.outputs())
    }

    fn stack(self, values: &[Lanes<'b>]) -> Vec<Expr<'b>> {
        values.iter().map(|value| value.stacked(self.lanes)).collect()
    }

    /// Each value stacked if it is marked, and otherwise as the lanes share it.
    fn conform(self, values: &[Lanes<'b>], marks: &[bool]) -> Vec<Expr<'b>> {
        let one = |(value, &marked): (&Lanes<'b>, &bool)| {
            value.shared().filter(|_| !marked).unwrap_or_else(|| value.stacked(self.lanes))
        };
        values.iter().zip(marks).map(one).collect()
    }

    /// A loop that runs `op`, whose result is of type `ty`, for each active lane.
    fn lane_by_lane(self, op: &Op, args: &[Lanes<'b>], ty: &Type) -> Lanes<'b> {
        let builder = self.builder;
        let span = Span { length: Some(self.lanes), direction: Direction::Forward };
        let stacked = self.stack(args).into_iter().chain(self.active).collect();
        let results =
            builder.repeat(span, Roles::new(builder.count(self.lanes), vec![], stacked), |lane| {
                let (operands, active) = lane.sequences.split_at(args.len());
                let run = || vec![builder.emit(op.clone(), operands)];
                let arm = |skipped| if skipped == 0 { run() } else { vec![builder.zeros(ty)] };
                let result = active.first().map_or_else(run, |&active| builder.branch(active, arm));
                Roles::new(builder.truth(), Vec::new(), result)
            });
        Lanes::Each(results.sequences[0])
    }

    /// The lanes that are active and for which `condition` holds.
    fn narrowed(self, condition: Expr<'b>) -> Expr<'b> {
        self.active.map_or(condition, |active| active.binary(Binary::And, condition))
    }

    /// The operands of a primitive, such that no inactive lane makes it fail.
    fn harmless(self, op: &Op, mut args: Vec<Lanes<'b>>) -> Vec<Lanes<'b>> {
        if let (Some(active), Some(Lanes::Each(operand))) = (self.active, args.get_mut(1))
            && op.can_fail(operand.dtype())
        {
            let safe = if matches!(op, Op::Gather(_) | Op::Scatter(..)) { 0.0 } else { 1.0 };
            *operand = choose(active, *operand, operand.like(safe));
        }
        if let (Some(active), &Op::Scatter(axis, update)) = (self.active, op) {
            let values = args[2].stacked(self.lanes);
            let idle = match update {
                Update::Add => values.like(0.0),
                _ => batch::primitive(self.builder, &Op::Gather(axis), &args[..2], self.lanes)
                    .stacked(self.lanes),
            };
            args[2] = Lanes::Each(choose(active, values, idle));
        }
        args
    }

    fn branch(self, branch: &Branch, args: &[Lanes<'b>]) -> Vec<Lanes<'b>> {
        let (builder, inputs) = (self.builder, &args[1..]);
        let condition = match args[0] {
            Lanes::Each(condition) => condition,
            Lanes::Shared(condition) => {
                let marks = branch.downstream(&Lanes::marks(inputs), varies);
                let arm =
                    |taken: usize| self.conform(&self.run(&branch.arms[taken], inputs), &marks);
                return Lanes::zip(&builder.branch(condition, arm), &marks);
            }
        };
        // An arm leaves the other's lanes alone, so the second can go on from a table that the first
        // has updated. Only one result can do that with each operand.
        let mut taken = vec![false; inputs.len()];
        let updated = |index| {
            updated_operand(branch, index)
                .filter(|&input| !std::mem::replace(&mut taken[input], true))
        };
        let updated: Vec<_> = (0..branch.arms[0].outputs().len()).map(updated).collect();
        let mut inputs = inputs.to_vec();
        updated
            .iter()
            .flatten()
            .for_each(|&input| inputs[input] = Lanes::Each(inputs[input].stacked(self.lanes)));
        let arms = [(0, condition), (1, condition.unary(Unary::Not))];
        let [then, otherwise] = arms.map(|(taken, holds)| {
            let (arm, active) = (&branch.arms[taken], self.narrowed(holds));
            let run = || self.stack(&Self { active: Some(active), ..self }.run(arm, &inputs));
            let idle = |(ty, updated): (&Type, &Option<usize>)| {
                updated.map_or_else(|| Lanes::Shared(builder.zeros(ty)), |input| inputs[input])
            };
            let skip = || {
                self.stack(&arm.types(arm.outputs()).zip(&updated).map(idle).collect::<Vec<_>>())
            };
            let results = match arm.can_fail() {
                true => {
                    builder.branch(any(active), |skipped| if skipped == 0 { run() } else { skip() })
                }
                false => run(),
            };
            for (&result, updated) in results.iter().zip(&updated) {
                updated.iter().for_each(|&input| inputs[input] = Lanes::Each(result));
            }
            results
        });
        let merge = |((a, b), updated): ((_, _), &Option<usize>)| {
            if updated.is_some() { b } else { choose(condition, a, b) }
        };
        then.into_iter().zip(otherwise).zip(&updated).map(merge).map(Lanes::Each).collect()
    }

    fn repeat(self, repeat: &Loop, args: &[Lanes<'b>]) -> Vec<Lanes<'b>> {
        let [ins, outs] = repeat.downstream(&Lanes::marks(args), varies);
        let (ins, outs, args) =
            (repeat.ins(ins), repeat.outs(outs), repeat.ins(args.iter().copied()));
        // In a loop the axis of time comes first.
        let swap = |(&xs, &marked): (&Expr<'b>, &bool)| {
            if marked && !xs.ty().is_tape() { xs.move_axis(0, 1) } else { xs }
        };
        let sequences = self
            .conform(&args.sequences, &ins.sequences)
            .iter()
            .zip(&ins.sequences)
            .map(swap)
            .collect();
        let carries = self.conform(&args.carries, &ins.carries);
        let body =
            |mapper: Self, step: &Roles<Expr<'b>>| {
                let (carries, items) = (
                    Lanes::zip(&step.carries, &ins.carries),
                    Lanes::zip(&step.sequences, &ins.sequences),
                );
                let inputs = Roles {
                    constants: args.constants.clone(),
                    ..Roles::new(Lanes::Shared(step.control), carries, items)
                };
                repeat.outs(self.conform(
                    &mapper.run(&repeat.body, &inputs.into_vec()),
                    &outs.clone().into_vec(),
                ))
            };
        let mut results = match args.control {
            Lanes::Shared(count) if !outs.control => {
                self.builder.repeat(repeat.span, Roles::new(count, carries, sequences), |step| {
                    body(self, &step)
                })
            }
            count => self.ragged(repeat, count, carries, sequences, body),
        };
        results.sequences = results.sequences.iter().zip(&outs.sequences).map(swap).collect();
        Lanes::zip(&results.into_vec(), &outs.into_vec())
    }

    /// A loop whose lanes take different numbers of steps. All its results differ between lanes.
    fn ragged(
        self,
        repeat: &Loop,
        count: Lanes<'b>,
        mut carries: Vec<Expr<'b>>,
        sequences: Vec<Expr<'b>>,
        body: impl Fn(Self, &Roles<Expr<'b>>) -> Roles<Expr<'b>>,
    ) -> Roles<Expr<'b>> {
        let builder = self.builder;
        let (counts, none) = (count.stacked(self.lanes), builder.count(0).repeated(self.lanes));
        let running = self.narrowed(builder.truth().repeated(self.lanes));
        let most = count.shared().unwrap_or_else(|| {
            let counts = choose(running, counts, none);
            let negative =
                Op::Check(ErrorKind::Index, "`scan` cannot take a negative number of steps".into());
            let counts = builder.emit(negative, &[counts, none.compare(Compare::Le, counts)]);
            maximum(counts).binary(Binary::Max, builder.count(0))
        });
        carries.extend([running, none]);
        let mut results =
            builder.repeat(repeat.span, Roles::new(most, carries, sequences), |step| {
                let (running, steps) =
                    (step.carries[repeat.carries], step.carries[repeat.carries + 1]);
                let within =
                    |position: Expr<'b>| position.repeated(self.lanes).compare(Compare::Lt, counts);
                let active = if count.shared().is_some() {
                    running
                } else {
                    running.binary(Binary::And, within(step.control))
                };
                let outputs = body(Self { active: Some(active), ..self }, &step);
                let (running, more) = match repeat.exits_early() {
                    true => {
                        let running = active.binary(Binary::And, outputs.control);
                        (running, any(running.binary(Binary::And, within(step.control + 1.0))))
                    }
                    false => (running, builder.truth()),
                };
                let carry = |(index, (new, &old))| match updated_input(&repeat.body, index)
                    == Some(index)
                {
                    true => new,
                    false => choose(active, new, old),
                };
                let carries = (1..).zip(outputs.carries.into_iter().zip(&step.carries)).map(carry);
                let steps = steps + active.apply(Op::Cast(DType::I64));
                let pushes = outputs
                    .sequences
                    .into_iter()
                    .map(|entry| choose(active, entry, entry.like(0.0)));
                Roles::new(more, carries.chain([running, steps]).collect(), pushes.collect())
            });
        results.control = results.carries.split_off(repeat.carries)[1];
        results
    }

    fn call(self, call: &Call, args: &[Lanes<'b>]) -> Vec<Lanes<'b>> {
        // A rule gives each lane its own gradient, so each lane gets its own operands.
        let marks =
            if call.rule == Rule::Recompute { Lanes::marks(args) } else { vec![true; args.len()] };
        let masked = self.active.is_some();
        let whole = |graph: &Graph| {
            masked_vmap(graph, &vec![true; graph.inputs().len()], self.lanes, masked)
        };
        let rule = match &call.rule {
            Rule::Recompute => Rule::Recompute,
            Rule::Custom { wrt, backward } => Rule::Custom {
                wrt: masked.then_some(false).iter().chain(wrt).copied().collect(),
                backward: whole(backward),
            },
            Rule::Linear { fixed, backward } => {
                Rule::Linear { fixed: fixed + usize::from(masked), backward: whole(backward) }
            }
        };
        let call = Call { body: masked_vmap(&call.body, &marks, self.lanes, masked), rule };
        let args: Vec<_> = self.active.into_iter().chain(self.conform(args, &marks)).collect();
        self.builder
            .emit_all(Op::Call(Arc::new(call)), &args)
            .into_iter()
            .map(Lanes::Each)
            .collect()
    }
}

/// The input that output `index` is, but for what scatters have changed in it.
fn updated_input(graph: &Graph, index: usize) -> Option<usize> {
    let output = graph.outputs()[index];
    let mut value = output;
    while let Some(node) = graph.producer(value) {
        let result = value.index() - node.result().index();
        value = match &node.op {
            Op::Scatter(..) | Op::Reshape(_) => node.args[0],
            Op::Loop(repeat)
                if repeat.carried().contains(&result)
                    && updated_input(&repeat.body, result) == Some(result) =>
            {
                node.args[result]
            }
            Op::Branch(branch) => node.args[1 + updated_operand(branch, result)?],
            _ => return None,
        };
    }
    graph.inputs().iter().position(|&input| input == value && graph.ty(input) == graph.ty(output))
}

fn updated_operand(branch: &Branch, index: usize) -> Option<usize> {
    updated_input(&branch.arms[0], index)
        .filter(|&input| updated_input(&branch.arms[1], index) == Some(input))
}

/// `a` in the lanes where `mask` holds, and `b` in the others.
fn choose<'b>(mask: Expr<'b>, a: Expr<'b>, b: Expr<'b>) -> Expr<'b> {
    on_entries(&[a, b], &|pair| {
        let shape = pair[0].shape();
        let column = shape.iter().map(|_| 1).collect::<Shape>().with(0, shape[0]);
        mask.reshape(column).broadcast(shape).select(pair[0], pair[1])
    })
}

fn maximum(lanes: Expr) -> Expr {
    lanes.apply(Op::Reduce(Reduction::Max, [0].into_iter().collect())).reshape([])
}

fn any(mask: Expr) -> Expr {
    maximum(mask)
}
