//! Reverse mode: forward mode, split, transpose.

use super::jvp::jvp;
use super::split::split;
use super::transpose::Transposer;
use crate::build::{Replay, function};
use crate::flow::{Marks, pick};
use crate::passes::simplify;
use crate::{Graph, Op, Type, Value};

/// The graph that returns the outputs, and then the gradient of the first, a float scalar, with
/// respect to each float input marked in `wrt`.
pub fn gradient(graph: &Graph, wrt: &[bool]) -> Graph {
    let both = pullback(graph, wrt, 1);
    simplify(&function(graph.types(graph.inputs()), |builder, args| {
        let one = builder.zeros(graph.ty(graph.outputs()[0])).like(1.0);
        Replay::of(builder, &both, &[args, &[one]].concat()).all(both.outputs())
    }))
}

/// What may pass from the forward half of a [`Vjp`] to the backward half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residuals {
    /// Tensors and tapes. Nothing is computed twice.
    Any,
    /// Only tensors, so that each half can run alone. The backward half records its tapes again.
    Tensors,
}

/// A function and its pullback.
#[derive(Clone, Debug)]
pub struct Vjp {
    /// From the inputs to the outputs, followed by the residuals.
    pub forward: Graph,
    /// From the residuals, followed by a cotangent for each float output, to the cotangent of
    /// each marked input.
    pub backward: Graph,
}

/// Reverse mode with respect to the float inputs marked in `wrt`, for cotangents given later.
pub fn vjp(graph: &Graph, wrt: &[bool], residuals: Residuals) -> Vjp {
    let floats = graph.types(graph.outputs()).filter(|ty| ty.dtype.is_float()).count();
    let both = &pullback(graph, wrt, floats);
    let (inputs, seeds) = both.inputs().split_at(wrt.len());
    let (outputs, gradients) = both.outputs().split_at(graph.outputs().len());

    // The forward half runs what the outputs need, and the backward half reads any of that.
    let mut available = Marks::none(both);
    let computed = both.needed(outputs, |_| false).into_iter();
    let computed = computed.filter(|node| !matches!(node.op, Op::Full(..)) && !node.op.is_view());
    for value in computed.flat_map(|node| node.results()).chain(inputs.iter().copied()) {
        if residuals == Residuals::Any || !both.ty(value).is_tape() {
            available.set(value);
        }
    }
    let reads = both.needed(gradients, |value| available.has(value)).into_iter();
    let reads = reads.flat_map(|node| &node.args).chain(gradients).copied();
    let mut saved: Vec<Value> = reads.filter(|&value| available.has(value)).collect();
    saved.sort_unstable();
    saved.dedup();

    let half = |inputs: &[Value], outputs: &[Value]| {
        function(both.types(inputs), |builder, args| {
            let mut replay = Replay::new(builder, both);
            replay.bind(inputs, args);
            replay.all(outputs)
        })
    };
    Vjp {
        forward: half(inputs, &[outputs, &saved].concat()),
        backward: half(&[&saved, seeds].concat(), gradients),
    }
}

/// From the inputs and a cotangent for each of the first `seeded` float outputs, to the outputs
/// and the cotangents of the marked inputs.
pub(super) fn pullback(graph: &Graph, wrt: &[bool], seeded: usize) -> Graph {
    let (inputs, outputs) = (wrt.len(), graph.outputs().len());
    let mut tangents = jvp(&simplify(graph), wrt);
    // Tangents that no seed reaches would be saved for, and could turn a zero into NaN.
    tangents.outputs.truncate(outputs + seeded);
    let linear = [vec![false; inputs], pick(wrt.iter().copied(), wrt)].concat();
    let parts = &split(&simplify(&tangents), &linear);
    let (primal_inputs, linear_inputs) = parts.inputs().split_at(inputs);
    let (primal_outputs, linear_outputs) = parts.outputs().split_at(outputs);

    let types: Vec<&Type> = parts.types(primal_inputs).chain(parts.types(linear_outputs)).collect();
    simplify(&function(types, |builder, args| {
        let mut transposer = Transposer::new(builder, parts, &linear);
        transposer.primal.bind(primal_inputs, args);
        let values = transposer.primal.all(primal_outputs);
        transposer.seed(linear_outputs, &args[inputs..], false);
        transposer.run();
        [values, transposer.totals(linear_inputs)].concat()
    }))
}
