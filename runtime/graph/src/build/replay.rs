//! Rebuilding chosen values of an existing graph.

use super::{Builder, Expr};
use crate::{Graph, Value};

/// An expression for each value of a graph. Those that were not bound are computed on demand,
/// from the nearest ones that were.
pub(crate) struct Replay<'g, 'b> {
    builder: &'b Builder,
    graph: &'g Graph,
    known: Vec<Option<Expr<'b>>>,
}

impl<'g, 'b> Replay<'g, 'b> {
    pub fn new(builder: &'b Builder, graph: &'g Graph) -> Self {
        Self { builder, graph, known: vec![None; graph.value_count()] }
    }

    /// A replay in which the graph's inputs are `args`.
    pub fn of(builder: &'b Builder, graph: &'g Graph, args: &[Expr<'b>]) -> Self {
        let mut replay = Self::new(builder, graph);
        replay.bind(graph.inputs(), args);
        replay
    }

    pub fn bind(&mut self, values: &[Value], exprs: &[Expr<'b>]) {
        for (value, &expr) in values.iter().zip(exprs) {
            self.known[value.index()] = Some(expr);
        }
    }

    pub fn get(&mut self, value: Value) -> Expr<'b> {
        self.known[value.index()].unwrap_or_else(|| self.all(&[value])[0])
    }

    pub fn all(&mut self, values: &[Value]) -> Vec<Expr<'b>> {
        let origin = self.builder.origin();
        for node in self.graph.needed(values, |value| self.known[value.index()].is_some()) {
            self.builder.set_origin(node.origin.clone());
            let results = self.builder.emit_all(node.op.clone(), &self.read(&node.args));
            for (value, result) in node.results().zip(results) {
                self.known[value.index()].get_or_insert(result);
            }
        }
        self.builder.set_origin(origin);
        self.read(values)
    }

    fn read(&self, values: &[Value]) -> Vec<Expr<'b>> {
        values
            .iter()
            .map(|value| self.known[value.index()].expect("its inputs are bound"))
            .collect()
    }
}
