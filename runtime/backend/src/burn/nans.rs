//! Finding where a graph's NaNs come from.

use std::cell::RefCell;

use tracewright_graph::{Error, ErrorKind, Graph, Node, Op};

use super::evaluate::Interpreter;
use crate::{Array, Device};

/// How many of the lines that make a NaN an error lists.
const LISTED: usize = 4;

/// [`evaluate`](super::evaluate), which fails if an output has a NaN. The error names the first
/// operation that made one from operands with none. NaNs that reach no output are no error.
pub fn evaluate_without_nans(
    graph: &Graph,
    inputs: &[Array],
    device: Device,
) -> Result<Vec<Array>, Error> {
    let makers = RefCell::new(Vec::<Node>::new());
    let watch = |graph: &Graph, node: &Node, args: &[Array], result: &Array| {
        // A constant NaN is only made into a fault by what lets it through.
        let is_constant = |node: &Node| matches!(node.op, Op::Full(..));
        let mut operands = node.args.iter().zip(args);
        let is_passed_on = operands
            .any(|(&arg, array)| !graph.producer(arg).is_some_and(is_constant) && has_nan(array));
        let mut makers = makers.borrow_mut();
        let is_new = makers.iter().all(|known| known.origin.location != node.origin.location);
        if is_new && makers.len() < LISTED && !is_passed_on && !is_constant(node) && has_nan(result)
        {
            makers.push(node.clone());
        }
    };
    let interpreter = Interpreter { device, call: None, watch: Some(&watch) };
    let outputs = interpreter.evaluate(graph, inputs.to_vec())?;
    if !outputs.iter().any(has_nan) {
        return Ok(outputs);
    }
    let makers = makers.take();
    let Some((first, later)) = makers.split_first() else {
        let message =
            "a result has a NaN that no operation made, so an argument or a constant has one";
        return Err(Error::new(ErrorKind::Arithmetic, message));
    };
    let mut message =
        format!("a result has a NaN, and `{}` is the first to make one", first.op.name());
    for node in later {
        let place = node.origin.location.map_or(String::new(), |place| format!(" at {place}"));
        message += &format!("; so does `{}`{place}", node.op.name());
    }
    Err(Error::new(ErrorKind::Arithmetic, message).at(&first.origin))
}

fn has_nan(array: &Array) -> bool {
    array.ty().dtype.is_float() && array.to_vec::<f64>().iter().any(|x| x.is_nan())
}
