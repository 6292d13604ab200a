//! Finding where a graph's NaNs come from.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use tracewright_graph::{Error, ErrorKind, Graph, Node, Op, Origin, Value};

use super::evaluate::Interpreter;
use crate::{Array, Device};

/// The node that made a NaN, or `None` if that came with an input.
type Blame = Option<(&'static str, Origin)>;

/// [`evaluate`](super::evaluate), which fails if an output has a NaN. The error names the operation
/// that made it from operands with none. NaNs that reach no output are no error.
pub fn evaluate_without_nans(
    graph: &Graph,
    inputs: &[Array],
    device: Device,
) -> Result<Vec<Array>, Error> {
    // A NaN that enters or leaves a body is taken for the last that was seen.
    let (blames, last) = (RefCell::new(FxHashMap::default()), RefCell::new(Blame::None));
    let key = |graph: &Graph, value: Value| (std::ptr::from_ref(graph), value);
    let blame = |within: &Graph, value: Value| match blames.borrow().get(&key(within, value)) {
        Some(blame) => Blame::clone(blame),
        None if std::ptr::eq(within, graph) && graph.position(value).is_none() => None,
        None => last.borrow().clone(),
    };
    let watch = |graph: &Graph, node: &Node, args: &[Array], result: &Array| {
        // A constant NaN is only made into a fault by what lets it through.
        let is_constant = |node: &Node| matches!(node.op, Op::Full(..));
        if is_constant(node) || !has_nan(result) {
            return;
        }
        let mut operands = node
            .args
            .iter()
            .zip(args)
            .filter(|(arg, _)| !graph.producer(**arg).is_some_and(is_constant));
        let source = operands.find(|(_, array)| has_nan(array));
        let found = source
            .map_or(Some((node.op.name(), node.origin.clone())), |(&arg, _)| blame(graph, arg));
        last.replace(found.clone());
        blames.borrow_mut().insert(key(graph, node.result()), found);
    };
    let outputs =
        Interpreter { device, call: None, watch: Some(&watch) }.evaluate(graph, inputs.to_vec())?;
    let Some(index) = outputs.iter().position(has_nan) else { return Ok(outputs) };
    Err(match blame(graph, graph.outputs()[index]) {
        Some((op, origin)) => {
            Error::new(ErrorKind::Arithmetic, format!("a result has a NaN, which `{op}` made"))
                .at(&origin)
        }
        None => Error::new(
            ErrorKind::Arithmetic,
            "a result has a NaN that no operation made, so an argument or a constant has one",
        ),
    })
}

fn has_nan(array: &Array) -> bool {
    array.ty().dtype.is_float() && array.to_vec::<f64>().iter().any(|x| x.is_nan())
}
