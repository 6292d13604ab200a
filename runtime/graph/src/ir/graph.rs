//! The graph: values, and the nodes that define them, in an order in which they can run.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use smallvec::SmallVec;

use super::{Op, Type};
use crate::Origin;

/// A value of one [`Graph`]: an input, or a result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    /// The value's number, below [`Graph::value_count`], for indexing side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One operation applied to values.
#[derive(Clone, Debug)]
pub struct Node {
    /// The operation.
    pub op: Op,
    /// Its operands.
    pub args: SmallVec<Value, 3>,
    /// Where the user wrote it, or the operation that it derives from.
    pub origin: Origin,
    results: Range<u32>,
}

impl Node {
    /// The values that this defines. Only loops and branches have other than one.
    pub fn results(&self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        self.results.clone().map(Value)
    }

    /// The first result.
    pub fn result(&self) -> Value {
        Value(self.results.start)
    }
}

// Where a node was written does not change what it computes.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        (&self.op, &self.args, &self.results) == (&other.op, &other.args, &other.results)
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.op, &self.args).hash(state);
    }
}

/// A pure function from tensors to tensors. Equal graphs compute the same function.
///
/// `Display` prints it as text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Graph {
    values: Vec<Definition>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<Value>,
    pub(crate) outputs: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Definition {
    ty: Type,
    node: Option<u32>,
}

impl Graph {
    /// The arguments.
    pub fn inputs(&self) -> &[Value] {
        &self.inputs
    }

    /// The values returned.
    pub fn outputs(&self) -> &[Value] {
        &self.outputs
    }

    /// The nodes, each after those that it reads. Those inside bodies are not listed.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The number of nodes, those inside bodies included.
    pub fn size(&self) -> usize {
        self.nodes
            .iter()
            .map(|node| 1 + node.op.bodies().iter().map(Self::size).sum::<usize>())
            .sum()
    }

    /// Whether `holds` for some node, with the graph or body that it is in.
    pub fn any_node(&self, holds: &dyn Fn(&Self, &Node) -> bool) -> bool {
        self.nodes.iter().any(|node| {
            holds(self, node) || node.op.bodies().iter().any(|body| body.any_node(holds))
        })
    }

    /// Whether some inputs make it fail, or run for ever.
    pub fn can_fail(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| node.op.is_control() || node.op.can_fail(self.ty(node.result()).dtype))
    }

    /// The number of values.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    /// Every value, in the order of their numbers.
    pub fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> &Type {
        &self.values[value.index()].ty
    }

    /// Where in [`nodes`](Self::nodes) a value is defined, or `None` for an input.
    pub fn position(&self, value: Value) -> Option<usize> {
        self.values[value.index()].node.map(|node| node as usize)
    }

    /// The node that defines a value, or `None` for an input.
    pub fn producer(&self, value: Value) -> Option<&Node> {
        self.position(value).map(|node| &self.nodes[node])
    }

    /// For each value, how many operands and outputs name it.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.value_count()];
        for value in self.nodes.iter().flat_map(|node| &node.args).chain(&self.outputs) {
            counts[value.index()] += 1;
        }
        counts
    }

    pub(crate) fn types_mut(&mut self) -> impl Iterator<Item = &mut Type> {
        self.values.iter_mut().map(|definition| &mut definition.ty)
    }

    /// A new value that no node defines, for the caller to list among the inputs.
    pub(crate) fn parameter(&mut self, ty: Type) -> Value {
        self.values.push(Definition { ty, node: None });
        Value(self.values.len() as u32 - 1)
    }

    pub(crate) fn push(
        &mut self,
        op: Op,
        args: SmallVec<Value, 3>,
        types: impl IntoIterator<Item = Type>,
        origin: Origin,
    ) -> &Node {
        let (first, node) = (self.values.len() as u32, self.nodes.len());
        self.values.extend(types.into_iter().map(|ty| Definition { ty, node: Some(node as u32) }));
        self.nodes.push(Node { op, args, origin, results: first..self.values.len() as u32 });
        &self.nodes[node]
    }
}
