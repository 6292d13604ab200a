//! What depends on what. Each of these takes one or two passes over the nodes.

use std::borrow::Borrow;
use std::collections::HashMap;

use tracewright_graph::{Error, ErrorKind, Value};

use super::{Graph, Node};
use crate::error::OrRaise;

/// A choice of nodes by the paths that they lie on, which [`Graph::walk`] starts.
///
/// ```
/// use tracewright::prelude::*;
///
/// let graph = Graph::trace(&(), &Tensor::ones([2]), |(), x| (x.exp().sin(), x.cos()));
/// let between = graph.walk().from(graph.inputs()).to([graph.outputs()[0]]).without_starts();
/// assert_eq!(between.nodes().iter().map(|node| node.op()).collect::<Vec<_>>(), ["exp", "sin"]);
/// ```
#[derive(Clone)]
#[must_use = "a walk does nothing until `nodes` is called"]
pub struct Walk<'g> {
    graph: &'g Graph,
    /// For each value, whether it is one of these.
    starts: Option<Vec<bool>>,
    ends: Option<Vec<bool>>,
    allowed: Vec<bool>,
    has_starts: bool,
    has_ends: bool,
}

impl Graph {
    /// A walk over every node, for its methods to narrow.
    pub fn walk(&self) -> Walk<'_> {
        let allowed = vec![true; self.form.graph.value_count()];
        Walk { graph: self, starts: None, ends: None, allowed, has_starts: true, has_ends: true }
    }

    /// For each node, those that read it. [`Node::operands`] goes the other way.
    pub fn consumers(&self) -> HashMap<Node<'_>, Vec<Node<'_>>> {
        let mut consumers = vec![Vec::new(); self.form.graph.value_count()];
        for node in self.nodes() {
            for operand in node.operands() {
                let known = &mut consumers[operand.value.index()];
                known.extend(Some(node).filter(|node| known.last() != Some(node)));
            }
        }
        self.nodes().into_iter().zip(consumers).collect()
    }

    /// The nodes by the length of the longest path to them. Those of one level do not depend on each other.
    pub fn levels(&self) -> Vec<Vec<Node<'_>>> {
        let (graph, mut levels) = (&self.form.graph, Vec::<Vec<_>>::new());
        let mut depths = vec![0; graph.value_count()];
        for node in graph.nodes() {
            let depth = node.args.iter().map(|arg| depths[arg.index()] + 1).max().unwrap_or(0);
            node.results().for_each(|result| depths[result.index()] = depth);
        }
        for (node, depth) in self.nodes().into_iter().zip(depths) {
            levels.resize_with(levels.len().max(depth + 1), Vec::new);
            levels[depth].push(node);
        }
        levels
    }

    /// The values of `nodes`, which must be this graph's.
    pub(super) fn own<'g>(
        &self,
        nodes: impl IntoIterator<Item: Borrow<Node<'g>>>,
    ) -> Result<Vec<Value>, Error> {
        let value = |node: Node| match node.form.identity == self.form.identity {
            true => Ok(node.value),
            false => {
                let message = format!(
                    "this node ({node}) is of another graph; an edit makes a new one, with new nodes"
                );
                Err(Error::new(ErrorKind::Trace, message))
            }
        };
        nodes.into_iter().map(|node| value(*node.borrow())).collect()
    }
}

impl<'g> Walk<'g> {
    /// Keeps `starts`, and what depends on them.
    #[track_caller]
    pub fn from(self, starts: impl IntoIterator<Item: Borrow<Node<'g>>>) -> Self {
        Self { starts: Some(self.marks(starts)), ..self }
    }

    /// Keeps `ends`, and what they depend on.
    #[track_caller]
    pub fn to(self, ends: impl IntoIterator<Item: Borrow<Node<'g>>>) -> Self {
        Self { ends: Some(self.marks(ends)), ..self }
    }

    /// Leaves the starts out of the result.
    pub fn without_starts(self) -> Self {
        Self { has_starts: false, ..self }
    }

    /// Leaves the ends out of the result.
    pub fn without_ends(self) -> Self {
        Self { has_ends: false, ..self }
    }

    /// Follows only paths that stay among `nodes`.
    #[track_caller]
    pub fn within(self, nodes: impl IntoIterator<Item: Borrow<Node<'g>>>) -> Self {
        let marks = self.marks(nodes);
        self.filter(|node| marks[node.value.index()])
    }

    /// Follows only paths whose nodes all satisfy `allows`.
    pub fn filter(mut self, mut allows: impl FnMut(Node<'g>) -> bool) -> Self {
        for (allowed, node) in self.allowed.iter_mut().zip(self.graph.nodes()) {
            *allowed = *allowed && allows(node);
        }
        self
    }

    /// The nodes, in order.
    pub fn nodes(&self) -> Vec<Node<'g>> {
        let (graph, allowed) = (&self.graph.form.graph, &self.allowed);
        let seeds = |marks: &Option<Vec<bool>>| match marks {
            Some(marks) => {
                marks.iter().zip(allowed).map(|(marked, allowed)| marked & allowed).collect()
            }
            None => allowed.clone(),
        };
        let (mut after, mut before): (Vec<bool>, Vec<bool>) =
            (seeds(&self.starts), seeds(&self.ends));
        for node in graph.nodes() {
            if node.args.iter().any(|arg| after[arg.index()]) {
                node.results().for_each(|result| after[result.index()] = allowed[result.index()]);
            }
        }
        for node in graph.nodes().iter().rev() {
            if node.results().any(|result| before[result.index()]) {
                node.args.iter().for_each(|arg| before[arg.index()] = allowed[arg.index()]);
            }
        }
        let is = |marks: &Option<Vec<bool>>, index: usize| {
            marks.as_ref().is_some_and(|marks| marks[index])
        };
        let is_kept = |index: usize| {
            let is_left_out = !self.has_starts && is(&self.starts, index)
                || !self.has_ends && is(&self.ends, index);
            after[index] && before[index] && !is_left_out
        };
        self.graph.nodes().into_iter().filter(|node| is_kept(node.value.index())).collect()
    }

    #[track_caller]
    fn marks(&self, nodes: impl IntoIterator<Item: Borrow<Node<'g>>>) -> Vec<bool> {
        let mut marks = vec![false; self.allowed.len()];
        self.graph.own(nodes).or_raise().into_iter().for_each(|value| marks[value.index()] = true);
        marks
    }
}
