//! Splits each loop and branch that computes both primals and tangents into two.
//!
//! ```text
//! loop { carry h, dh               loop { carry h;  y = tanh(h);  next (y) push (y) }
//!   y = tanh(h)               →    loop { carry dh; read y;       next (dh * (1 - y * y)) }
//!   next (y, dh * (1 - y * y)) }
//! ```
//!
//! Afterwards every node is either primal or linear. What does not change from step to step is not
//! saved: the linear loop computes it again, and the builder moves that out of the loop.

use super::residuals::{read_by_linear, to_save};
use crate::build::{Expr, Replay, function};
use crate::flow::{Marks, not, pick, spread};
use crate::{Branch, Builder, Graph, Loop, Op, Roles, Type, Value};

/// The values that depend on the marked inputs, of a graph that is linear in those.
pub(super) fn linear_values(graph: &Graph, inputs: &[bool]) -> Marks {
    graph.downstream(inputs, always)
}

pub(super) fn always(_: &Op, _: &Type) -> bool {
    true
}

/// An equal graph, in which no node gives both a primal value and one that is linear in `inputs`.
pub(super) fn split(graph: &Graph, inputs: &[bool]) -> Graph {
    let linear = linear_values(graph, inputs);
    function(graph.types(graph.inputs()), |builder, args| {
        let mut replay = Replay::of(builder, graph, args);
        for node in
            graph.nodes().iter().filter(|node| matches!(node.op, Op::Loop(_) | Op::Branch(_)))
        {
            let marks = linear.of(&node.args);
            if !marks.contains(&true) {
                continue;
            }
            let args = replay.all(&node.args);
            builder.set_origin(node.origin.clone());
            let results = match &node.op {
                Op::Loop(repeat) => split_loop(builder, repeat, &args, &marks),
                Op::Branch(branch) => split_branch(builder, branch, &args, &marks[1..]),
                _ => unreachable!("a call is all primal or all linear"),
            };
            replay.bind(&node.results().collect::<Vec<_>>(), &results);
        }
        replay.all(graph.outputs())
    })
}

/// Takes from `linear` where a mark is set, and from `primal` elsewhere.
fn merge<'b>(primal: &[Expr<'b>], linear: &[Expr<'b>], marks: &[bool]) -> Vec<Expr<'b>> {
    let mut primal = primal.iter();
    let merged = spread(&mut linear.iter(), marks).into_iter().map(|x| x.or_else(|| primal.next()));
    merged.map(|expr| *expr.expect("one value for each mark")).collect()
}

/// The values of `body` that follow from `given` inputs alone without any step that could fail.
fn derived_from(body: &Graph, given: &[Value]) -> Marks {
    let mut marks = Marks::none(body);
    given.iter().for_each(|&value| marks.set(value));
    for node in body.nodes().iter().filter(|node| !node.op.is_control()) {
        let safe = !node.op.can_fail(body.ty(node.result()).dtype);
        if safe && node.args.iter().all(|&arg| marks.has(arg)) {
            marks.set(node.result());
        }
    }
    marks
}

fn split_loop<'b>(
    builder: &'b Builder,
    repeat: &Loop,
    args: &[Expr<'b>],
    marks: &[bool],
) -> Vec<Expr<'b>> {
    let [in_marks, out_marks] = repeat.downstream(marks, always);
    let body = &split(&repeat.body, &in_marks);
    let args = repeat.ins(args.iter().copied());
    let ins = repeat.ins(body.inputs().iter().copied());
    let outs = repeat.outs(body.outputs().iter().copied());

    let linear_outputs = pick(body.outputs().iter().copied(), &out_marks);
    let wanted = read_by_linear(body, &linear_values(body, &in_marks), &linear_outputs);
    let mut free = derived_from(body, &ins.constants);
    ins.sequences.iter().chain([&ins.control]).for_each(|&value| free.set(value));
    let saved = to_save(body, &wanted, free);

    let (carried, pushed) = (&in_marks[repeat.carried()], &out_marks[repeat.carried().end..]);
    // Both loops are offered every sequence; dead-code removal takes away those that they ignore.
    let step = |step: Roles<Expr<'b>>, carried: &[bool]| {
        let mut replay = Replay::new(builder, body);
        replay.bind(&[ins.control], &[step.control]);
        replay.bind(&pick(ins.carries.clone(), carried), &step.carries);
        replay.bind(&ins.constants, &args.constants);
        (replay, step.sequences)
    };

    let unmarked = not(&in_marks[repeat.carried().end..][..repeat.sequences]);
    let start = pick(args.carries.clone(), &not(carried));
    let start = Roles::new(args.control, start, pick(args.sequences.clone(), &unmarked));
    let mut primal = builder.repeat(repeat.span, start, |inputs| {
        let (mut replay, items) = step(inputs, &not(carried));
        replay.bind(&pick(ins.sequences.clone(), &unmarked), &items);
        let pushes = [pick(outs.sequences.clone(), &not(pushed)), saved.clone()].concat();
        let carries = replay.all(&pick(outs.carries.clone(), &not(carried)));
        Roles::new(replay.get(outs.control), carries, replay.all(&pushes))
    });

    let residuals = primal.sequences.split_off(primal.sequences.len() - saved.len());
    let count = if repeat.exits_early() { primal.control } else { args.control };
    let sequences = [args.sequences.clone(), residuals].concat();
    let start = Roles::new(count, pick(args.carries.clone(), carried), sequences);
    let linear = builder.repeat(repeat.span, start, |inputs| {
        let (mut replay, items) = step(inputs, carried);
        replay.bind(&[ins.sequences.clone(), saved.clone()].concat(), &items);
        let carries = replay.all(&pick(outs.carries.clone(), carried));
        Roles::new(builder.truth(), carries, replay.all(&pick(outs.sequences.clone(), pushed)))
    });

    let carries = merge(&primal.carries, &linear.carries, carried);
    Roles::new(primal.control, carries, merge(&primal.sequences, &linear.sequences, pushed))
        .into_vec()
}

/// The primal branch returns what both arms save, with zeros for the arm that did not run.
fn split_branch<'b>(
    builder: &'b Builder,
    branch: &Branch,
    args: &[Expr<'b>],
    marks: &[bool],
) -> Vec<Expr<'b>> {
    let (condition, args) = (args[0], &args[1..]);
    let out_marks = branch.downstream(marks, always);
    let arms = branch.arms.each_ref().map(|arm| split(arm, marks));
    let outputs = |arm: &Graph, marks: &[bool]| pick(arm.outputs().iter().copied(), marks);
    let saved = arms.each_ref().map(|arm| {
        let wanted = read_by_linear(arm, &linear_values(arm, marks), &outputs(arm, &out_marks));
        // An input is passed on rather than saved here, but a loop around this may have to save it.
        let mut saved = to_save(arm, &wanted, Marks::none(arm));
        saved.retain(|&value| arm.producer(value).is_some());
        saved
    });

    let mut primal = builder.branch(condition, |taken| {
        let mut replay = Replay::of(builder, &arms[taken], args);
        let mut results = replay.all(&outputs(&arms[taken], &not(&out_marks)));
        for (index, (arm, saved)) in arms.iter().zip(&saved).enumerate() {
            let zeros = || arm.types(saved).map(|ty| builder.zeros(ty)).collect();
            results.extend(if index == taken { replay.all(saved) } else { zeros() });
        }
        results
    });

    let residuals = primal.split_off(primal.len() - saved[0].len() - saved[1].len());
    let linear = builder.branch(condition, |taken| {
        let mut replay = Replay::of(builder, &arms[taken], args);
        replay.bind(&saved[taken], &residuals[taken * saved[0].len()..]);
        replay.all(&outputs(&arms[taken], &out_marks))
    });
    merge(&primal, &linear, &out_marks)
}
