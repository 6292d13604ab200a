//! Functions whose reverse-mode derivative the user gives.

use std::sync::Arc;

use super::reverse::pullback;
use super::split::{always, linear_values};
use crate::build::{Expr, Replay, function};
use crate::{Binary, Branch, Builder, Call, Graph, Loop, Op, Product, Rule, Type};

/// The same function, whose gradient for the float inputs marked in `wrt` is what `rule` says.
///
/// `rule` takes the inputs, the outputs, and a cotangent for each float output. It returns a
/// gradient for each marked input. The other inputs are differentiated as usual.
///
/// # Panics
/// If `rule` has other types than those.
pub fn with_vjp(graph: &Graph, wrt: &[bool], rule: &Graph) -> Graph {
    let rule = Rule::Custom { wrt: wrt.to_vec(), backward: rule.clone() };
    let call = Call { body: graph.clone(), rule };
    assert!(call.has_fitting_rule(), "a rule has the types of its function");
    call.into_graph()
}

/// The tangents of the float outputs, as a call whose transpose is `backward` applied to `fixed`.
///
/// The rule need not be linear in the cotangents: it may clip them. So reverse mode runs it just as
/// it is, and only forward mode runs the call's body, which is the rule's transpose at zero.
pub(super) fn tangents<'b>(
    builder: &'b Builder,
    backward: &Graph,
    fixed: &[Expr<'b>],
    tangents: &[Expr<'b>],
) -> Vec<Expr<'b>> {
    let (given, cotangents) = backward.inputs().split_at(fixed.len());
    let wrt = [vec![false; given.len()], vec![true; cotangents.len()]].concat();
    let transposed = pullback(backward, &wrt, tangents.len());
    let types: Vec<&Type> =
        backward.types(given).chain(backward.types(backward.outputs())).collect();
    let body = function(types, |builder, args| {
        let zeros: Vec<_> = backward.types(cotangents).map(|ty| builder.zeros(ty)).collect();
        let args = [&args[..given.len()], &zeros, &args[given.len()..]].concat();
        Replay::of(builder, &transposed, &args).all(&transposed.outputs()[tangents.len()..])
    });
    let call = Call { body, rule: Rule::Linear { fixed: fixed.len(), backward: backward.clone() } };
    builder.emit_all(Op::Call(Arc::new(call)), &[fixed, tangents].concat()).into_vec()
}

/// What a rule gives. If the cotangents are `masked`, their zeros absorb what they multiply.
pub(super) fn apply_rule<'b>(
    builder: &'b Builder,
    backward: &Graph,
    fixed: &[Expr<'b>],
    cotangents: &[Expr<'b>],
    masked: bool,
) -> Vec<Expr<'b>> {
    let marks = [vec![false; fixed.len()], vec![masked; cotangents.len()]].concat();
    absorbing(builder, backward, &[fixed, cotangents].concat(), &marks)
}

/// `graph` applied to `args`, where each product with a value that the marked ones reach absorbs.
fn absorbing<'b>(
    builder: &'b Builder,
    graph: &Graph,
    args: &[Expr<'b>],
    marks: &[bool],
) -> Vec<Expr<'b>> {
    let (mut replay, reached) = (Replay::of(builder, graph, args), linear_values(graph, marks));
    let nested = |body: &Graph, marks: &[bool]| {
        function(body.types(body.inputs()), |builder, args| absorbing(builder, body, args, marks))
    };
    for node in graph.nodes().iter().filter(|node| reached.any(node.results())) {
        let (args, marks) = (replay.all(&node.args), reached.of(&node.args));
        builder.set_origin(node.origin.clone());
        let op = match &node.op {
            Op::Loop(repeat) => {
                let [marks, _] = repeat.downstream(&marks, always);
                Op::Loop(Arc::new(Loop { body: nested(&repeat.body, &marks), ..**repeat }))
            }
            Op::Branch(branch) => Op::Branch(Arc::new(Branch {
                arms: branch.arms.each_ref().map(|arm| nested(arm, &marks[1..])),
            })),
            Op::Call(call) => Op::Call(Arc::new(Call {
                body: nested(&call.body, &marks),
                rule: call.rule.clone(),
            })),
            _ if !graph.ty(node.result()).dtype.is_float() => continue,
            Op::Binary(Binary::Mul) => Op::Binary(Binary::MulAbsorbing),
            Op::Binary(Binary::Div) if marks[0] => {
                replay
                    .bind(&[node.result()], &[args[0].binary(Binary::MulAbsorbing, 1.0 / args[1])]);
                continue;
            }
            Op::Matmul(_) => Op::Matmul(Product::Absorbing),
            Op::Solve(triangle, _) => Op::Solve(*triangle, Product::Absorbing),
            Op::Recurrence(axis, _) => Op::Recurrence(*axis, Product::Absorbing),
            _ => continue,
        };
        replay.bind(&node.results().collect::<Vec<_>>(), &builder.emit_all(op, &args));
    }
    replay.all(graph.outputs())
}
