//! Two passes that replace nodes one by one, in bodies too.

use crate::build::{Expr, Replay, function};
use crate::{Builder, DType, Graph, Node, Op, Roles};

/// A node's results, if it is one that the pass replaces.
type Replace = for<'b> fn(&'b Builder, &Op, &[Expr<'b>]) -> Option<Vec<Expr<'b>>>;

/// Replaces each call by its body, now that no more derivatives will be taken.
///
/// ```text
/// checkpoint { yield exp(x) }   →   exp(x)
/// ```
pub(super) fn inline_calls(graph: &Graph) -> Option<Graph> {
    fn inline<'b>(builder: &'b Builder, op: &Op, args: &[Expr<'b>]) -> Option<Vec<Expr<'b>>> {
        let Op::Call(call) = op else { return None };
        Some(rewrite(builder, &call.body, args, inline))
    }
    apply_if(graph, |_, node| matches!(node.op, Op::Call(_)), inline)
}

/// Does all arithmetic on f16 and bf16 in f32, or gives `None` if there is none.
///
/// ```text
/// sum(x)   →   cast(sum(cast(x)))
/// ```
pub fn widen_halves(graph: &Graph) -> Option<Graph> {
    fn widen<'b>(builder: &'b Builder, op: &Op, args: &[Expr<'b>]) -> Option<Vec<Expr<'b>>> {
        if let Op::Call(call) = op {
            return Some(rewrite(builder, &call.body, args, widen));
        }
        let half = op.narrow_arithmetic(&args.first()?.ty())?;
        let convert =
            |x: Expr<'b>, from, to| if x.dtype() == from { x.apply(Op::Cast(to)) } else { x };
        let wide: Vec<_> = args.iter().map(|&x| convert(x, half, DType::F32)).collect();
        Some(vec![convert(builder.emit(op.clone(), &wide), DType::F32, half)])
    }
    let is_narrow = |graph: &Graph, node: &Node| {
        node.args.first().and_then(|&x| node.op.narrow_arithmetic(graph.ty(x))).is_some()
    };
    apply_if(graph, is_narrow, widen)
}

fn apply_if(
    graph: &Graph,
    is_wanted: fn(&Graph, &Node) -> bool,
    replace: Replace,
) -> Option<Graph> {
    let rewritten = || {
        function(graph.types(graph.inputs()), |builder, args| {
            rewrite(builder, graph, args, replace)
        })
    };
    graph.any_node(&is_wanted).then(rewritten)
}

fn rewrite<'b>(
    builder: &'b Builder,
    graph: &Graph,
    args: &[Expr<'b>],
    replace: Replace,
) -> Vec<Expr<'b>> {
    let mut replay = Replay::of(builder, graph, args);
    for node in graph.nodes() {
        let args = replay.all(&node.args);
        builder.set_origin(node.origin.clone());
        let results = replace(builder, &node.op, &args).unwrap_or_else(|| match &node.op {
            Op::Branch(branch) => builder.branch(args[0], |taken| {
                rewrite(builder, &branch.arms[taken], &args[1..], replace)
            }),
            Op::Loop(repeat) => {
                let mut args = repeat.ins(args);
                let constants = std::mem::take(&mut args.constants);
                let step = |step| {
                    repeat.outs(rewrite(
                        builder,
                        &repeat.body,
                        &Roles { constants, ..step }.into_vec(),
                        replace,
                    ))
                };
                builder.repeat(repeat.span, args, step).into_vec()
            }
            op => builder.emit_all(op.clone(), &args).into_vec(),
        });
        replay.bind(&node.results().collect::<Vec<_>>(), &results);
    }
    replay.all(graph.outputs())
}
