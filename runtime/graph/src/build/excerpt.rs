//! Taking out of a graph under construction the part that computes one value.

use rustc_hash::FxHashMap;

use super::{Builder, Var};
use crate::Graph;

/// Some nodes of an open region, as a graph of their own.
pub struct Excerpt {
    /// It returns each tensor that it computes.
    pub graph: Graph,
    /// What its inputs stand for.
    pub inputs: Vec<Var>,
    /// What its outputs stand for.
    pub outputs: Vec<Var>,
}

impl Builder {
    /// The nodes that compute `var` from what is `known`, and from what its region takes or
    /// captures. `None` if the region is closed, or takes `var` itself.
    pub fn excerpt(&self, var: Var, known: &dyn Fn(Var) -> bool) -> Option<Excerpt> {
        self.try_ty(var).ok()?;
        self.inspect(var, |region| {
            let whole = &region.graph;
            whole.position(var.value)?;
            let (mut graph, mut copies) = (Graph::default(), FxHashMap::default());
            let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
            for node in whole.needed(&[var.value], |value| known(region.var(value))) {
                let copy = |&arg: &crate::Value| {
                    *copies.entry(arg).or_insert_with(|| {
                        let input = graph.parameter(whole.ty(arg).clone());
                        inputs.push(region.var(arg));
                        *graph.inputs.push_mut(input)
                    })
                };
                let args = node.args.iter().map(copy).collect();
                let types = node.results().map(|result| whole.ty(result).clone());
                let results =
                    graph.push(node.op.clone(), args, types, node.origin.clone()).results();
                for (result, copy) in node.results().zip(results) {
                    copies.insert(result, copy);
                    if !whole.ty(result).is_tape() {
                        graph.outputs.push(copy);
                        outputs.push(region.var(result));
                    }
                }
            }
            Some(Excerpt { graph, inputs, outputs })
        })
    }
}
