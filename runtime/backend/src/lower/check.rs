//! The checks that run before anything that could fail.

use tracewright_graph::{Error, Node, Origin, Shape};

use super::{View, collapse};

/// A condition on every element of a view of integers or bools.
pub(crate) struct Check {
    pub view: View,
    pub condition: Condition,
    origin: Origin,
}

pub(crate) enum Condition {
    /// Zero, or `false`, is this error.
    NonZero(Error),
    Indexes {
        op: &'static str,
        axis: usize,
        shape: Shape,
    },
}

impl Check {
    pub fn non_zero(node: &Node, view: &View, error: Error) -> Self {
        Self::new(node, view, Condition::NonZero(error))
    }

    pub fn indices(node: &Node, indices: &View, axis: usize, shape: &Shape) -> Self {
        Self::new(
            node,
            indices,
            Condition::Indexes { op: node.op.name(), axis, shape: shape.clone() },
        )
    }

    fn new(node: &Node, view: &View, condition: Condition) -> Self {
        let [view] = collapse([view.clone()]);
        Self { view, condition, origin: node.origin.clone() }
    }

    /// What to report when the condition does not hold for `element`.
    pub fn error(&self, element: i64) -> Error {
        let error = match &self.condition {
            Condition::NonZero(error) => error.clone(),
            Condition::Indexes { op, axis, shape } => {
                Error::index_out_of_range(op, element, *axis, shape)
            }
        };
        error.at(&self.origin)
    }
}
