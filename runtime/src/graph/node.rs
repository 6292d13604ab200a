//! The values of a graph, and what is known of each.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::Location;

use tracewright_graph::{self as ir, Attribute, Value};

use super::{Form, Graph, Port, Source};
use crate::DType;

/// One value of a [`Graph`]: an input, a weight, or a result of an operation.
///
/// Nodes are ordered so that each comes after those that it reads. A loop or a branch is a node for
/// each of its results, and its [`bodies`](Self::bodies) are graphs of their own.
#[derive(Clone, Copy)]
pub struct Node<'g> {
    pub(super) form: &'g Form,
    pub(super) value: Value,
}

impl Graph {
    /// Every node, in order.
    pub fn nodes(&self) -> Vec<Node<'_>> {
        self.form.graph.values().map(|value| self.node(value)).collect()
    }

    /// What [`call`](Self::call) takes.
    pub fn inputs(&self) -> Vec<Node<'_>> {
        let all = self.form.graph.inputs().iter().zip(&self.sources);
        all.filter(|(_, source)| matches!(source, Source::Input))
            .map(|(&value, _)| self.node(value))
            .collect()
    }

    /// What [`call`](Self::call) returns.
    pub fn outputs(&self) -> Vec<Node<'_>> {
        let all = self.form.graph.outputs().iter().zip(&self.form.updates);
        all.filter(|(_, update)| update.is_none()).map(|(&value, _)| self.node(value)).collect()
    }

    /// The nodes made inside the model or [`scope`](crate::scope) called `name`, in order. A name
    /// such as `encoder/attention` picks one scope that lies directly in another. A scope inside a
    /// loop, a branch or a checkpoint is found in that node's [`bodies`](Node::bodies).
    pub fn scope(&self, name: &str) -> Vec<Node<'_>> {
        self.nodes().into_iter().filter(|node| is_within(node.scope(), name)).collect()
    }

    pub(super) fn node(&self, value: Value) -> Node<'_> {
        Node { form: &self.form, value }
    }
}

/// Whether the scope `path` has the part `name`.
pub(super) fn is_within(path: &str, name: &str) -> bool {
    format!("/{path}/").contains(&format!("/{name}/"))
}

impl<'g> Node<'g> {
    /// Its operation as printed graphs name it, or one of `input`, `weight`, `state`, `constant`,
    /// `key` (for random numbers) and `step_limit`.
    pub fn op(self) -> &'static str {
        match (self.producer(), self.port()) {
            (Some(node), _) => node.op.name(),
            (_, port) => self.form.kinds[port.expect("an input")],
        }
    }

    /// The settings of its operation, as [`Tensor::op`](crate::Tensor::op) takes them.
    pub fn attributes(self) -> Vec<(&'static str, Attribute)> {
        self.producer().map_or(Vec::new(), |node| node.op.attributes())
    }

    /// The path of an input, a weight or a state.
    pub fn name(self) -> Option<&'g str> {
        Some(&self.form.ports[self.port()?].name[..]).filter(|name| !name.is_empty())
    }

    /// Its shape, at the batch size that the graph was traced with.
    pub fn shape(self) -> &'g [usize] {
        &self.ty().shape
    }

    /// Its element type.
    pub fn dtype(self) -> DType {
        self.ty().dtype
    }

    /// The models and scopes that it was made in, outermost first, joined by `/`.
    pub fn scope(self) -> &'g str {
        self.producer().and_then(|node| node.origin.scope.as_deref()).unwrap_or("")
    }

    /// Where its operation was written. A graph from a file has no lines.
    pub fn location(self) -> Option<&'static Location<'static>> {
        self.producer()?.origin.location
    }

    /// The nodes that its operation reads.
    pub fn operands(self) -> Vec<Self> {
        self.producer()
            .into_iter()
            .flat_map(|node| &node.args)
            .map(|&arg| Self { value: arg, ..self })
            .collect()
    }

    /// The body of a loop or a checkpoint, or the two arms of a branch.
    pub fn bodies(self) -> Vec<Graph> {
        let graph = |body: &ir::Graph| {
            let port = |index: usize| {
                (Port { name: format!("input.{index}"), is_marked: false }, Source::Input)
            };
            Graph::new(
                body.clone(),
                None,
                (0..body.inputs().len()).map(port),
                vec![None; body.outputs().len()],
            )
        };
        let bodies = self.producer().into_iter().flat_map(|node| node.op.bodies()).map(graph);
        bodies.map(|body| if self.form.is_spent { body.spent() } else { body }).collect()
    }

    pub(super) fn ty(self) -> &'g ir::Type {
        self.form.graph.ty(self.value)
    }

    fn producer(self) -> Option<&'g ir::Node> {
        self.form.graph.producer(self.value)
    }

    fn port(self) -> Option<usize> {
        self.form.port_of[self.value.index()]
    }

    fn key(&self) -> (u64, Value) {
        (self.form.identity, self.value)
    }
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Node<'_> {}

impl Ord for Node<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Node<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Node<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// Its name or its operation, its type, and where it was made.
impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name().unwrap_or(self.op()), self.ty())?;
        if !self.scope().is_empty() {
            write!(f, " in {}", self.scope())?;
        }
        self.location().map_or(Ok(()), |location| write!(f, " at {location}"))
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
