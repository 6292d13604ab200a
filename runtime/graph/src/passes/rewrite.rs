//! Two passes that replace nodes one by one, in bodies too. Both inline calls.

use super::Processor;
use super::expand::{expand, is_expanded};
use crate::build::{Expr, Replay, function};
use crate::{Builder, DType, Graph, Node, Op, Roles, Type};

/// A node's result, if it is one that the pass replaces.
type Replace<'a> = &'a dyn for<'b> Fn(&'b Builder, &Op, &[Expr<'b>]) -> Option<Expr<'b>>;

/// Replaces each call by its body, now that no more derivatives will be taken.
///
/// ```text
/// checkpoint { yield exp(x) }   →   exp(x)
/// ```
pub(super) fn inline_calls(graph: &Graph) -> Option<Graph> {
    apply_if(graph, &|_, node| matches!(node.op, Op::Call(_)), &|_, _, _| None)
}

/// Replaces what `processor` cannot run, or gives `None` if there is nothing of the kind.
///
/// Arithmetic on f16 and bf16 is done in f32, but for a GPU's matrix products, which widen their
/// own operands. A GPU has no calls, and no routines for whole lines and matrices.
///
/// ```text
/// sum(x)   →   cast(sum(cast(x)))
/// ```
pub fn legalise(graph: &Graph, processor: Processor) -> Option<Graph> {
    let is_gpu = processor == Processor::Gpu;
    let narrow = |op: &Op, first: &Type| {
        op.narrow_arithmetic(first).filter(|_| !(is_gpu && matches!(op, Op::Matmul(_))))
    };
    let expands = |op: &Op| is_gpu && is_expanded(op);
    let is_illegal = |graph: &Graph, node: &Node| {
        let half = node.args.first().and_then(|&x| narrow(&node.op, graph.ty(x)));
        half.is_some() || expands(&node.op) || is_gpu && matches!(node.op, Op::Call(_))
    };
    apply_if(graph, &is_illegal, &|builder, op, args| {
        let half = narrow(op, &args.first()?.ty());
        let wide: Vec<_> = args.iter().map(|&x| convert(x, half, Some(DType::F32))).collect();
        let result = match expands(op) {
            true => expand(builder, op, &wide),
            false => half.map(|_| builder.emit(op.clone(), &wide))?,
        };
        Some(convert(result, Some(DType::F32), half))
    })
}

fn convert(x: Expr, from: Option<DType>, to: Option<DType>) -> Expr {
    to.filter(|_| Some(x.dtype()) == from).map_or(x, |to| x.apply(Op::Cast(to)))
}

fn apply_if(
    graph: &Graph,
    is_wanted: &dyn Fn(&Graph, &Node) -> bool,
    replace: Replace,
) -> Option<Graph> {
    let rewritten = || {
        function(graph.types(graph.inputs()), |builder, args| {
            rewrite(builder, graph, args, replace)
        })
    };
    graph.any_node(is_wanted).then(rewritten)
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
        let replaced = replace(builder, &node.op, &args).map(|result| vec![result]);
        let results = replaced.unwrap_or_else(|| match &node.op {
            Op::Call(call) => rewrite(builder, &call.body, &args, replace),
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
