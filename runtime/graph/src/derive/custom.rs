//! Functions whose reverse-mode derivative the user gives.

use std::sync::Arc;

use super::reverse::pullback;
use super::split::linear_values;
use crate::build::{Expr, Replay, function};
use crate::flow::pick;
use crate::{Binary, Builder, Call, Compare, Graph, Op, Product, Rule, Type};

/// The same function, whose gradient for the float inputs marked in `wrt` is what `rule` says.
///
/// `rule` takes the inputs, the outputs, and a cotangent for each float output. It returns a
/// gradient for each marked input. The other inputs are differentiated as usual.
///
/// # Panics
/// If `rule` has other types than those.
pub fn with_vjp(graph: &Graph, wrt: &[bool], rule: &Graph) -> Graph {
    let (inputs, outputs) = (|| graph.types(graph.inputs()), || graph.types(graph.outputs()));
    let cotangents = outputs().filter(|ty| ty.dtype.is_float());
    assert!(rule.types(rule.inputs()).eq(inputs().chain(outputs()).chain(cotangents)));
    assert!(rule.types(rule.outputs()).eq(pick(inputs(), wrt)));
    Call { body: graph.clone(), rule: Rule::Custom { wrt: wrt.to_vec(), backward: rule.clone() } }
        .into_graph()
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
    let mut replay = Replay::of(builder, backward, &[fixed, cotangents].concat());
    let carries = linear_values(
        backward,
        &[vec![false; fixed.len()], vec![masked; cotangents.len()]].concat(),
    );
    for node in backward.nodes().iter().filter(|node| carries.any(node.results())) {
        let (args, is_float) =
            (replay.all(&node.args), backward.ty(node.result()).dtype.is_float());
        builder.set_origin(node.origin.clone());
        let result = match (&node.op, &args[..]) {
            (Op::Binary(Binary::Mul), &[a, b]) if is_float => a.binary(Binary::MulAbsorbing, b),
            (Op::Binary(Binary::Div), &[a, b]) if is_float => {
                (a / b).binary(Binary::MulAbsorbing, a.indicator(Compare::Ne, a.like(0.0)))
            }
            (Op::Matmul(_), &[a, b]) if is_float => a.matmul(Product::Absorbing, b),
            _ => continue,
        };
        replay.bind(&[node.result()], &[result]);
    }
    replay.all(backward.outputs())
}
