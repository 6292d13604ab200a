//! Replaces each call by its body, now that no more derivatives will be taken.
//!
//! ```text
//! checkpoint { yield exp(x) }   →   exp(x)
//! ```

use crate::build::{Expr, Replay, function};
use crate::{Builder, Graph, Op, Roles};

pub(super) fn inline_calls(graph: &Graph) -> Graph {
    function(graph.types(graph.inputs()), |builder, args| inline(builder, graph, args))
}

pub(super) fn has_calls(graph: &Graph) -> bool {
    graph
        .nodes()
        .iter()
        .any(|node| matches!(node.op, Op::Call(_)) || node.op.bodies().iter().any(has_calls))
}

fn inline<'b>(builder: &'b Builder, graph: &Graph, args: &[Expr<'b>]) -> Vec<Expr<'b>> {
    let mut replay = Replay::of(builder, graph, args);
    for node in graph.nodes() {
        let args = replay.all(&node.args);
        builder.set_origin(node.origin.clone());
        let results = match &node.op {
            Op::Call(call) => inline(builder, &call.body, &args),
            Op::Branch(branch) => {
                builder.branch(args[0], |taken| inline(builder, &branch.arms[taken], &args[1..]))
            }
            Op::Loop(repeat) => {
                let mut args = repeat.ins(args);
                let constants = std::mem::take(&mut args.constants);
                let step = |step| {
                    repeat.outs(inline(
                        builder,
                        &repeat.body,
                        &Roles { constants, ..step }.into_vec(),
                    ))
                };
                builder.repeat(repeat.span, args, step).into_vec()
            }
            op => vec![builder.emit(op.clone(), &args)],
        };
        replay.bind(&node.results().collect::<Vec<_>>(), &results);
    }
    replay.all(graph.outputs())
}
