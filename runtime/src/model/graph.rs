//! A model's graph, for reading.

use std::fmt;

use tracewright_graph::{self as ir, gradient, optimise};

use crate::error::OrRaise;
use crate::transform::check_loss;

/// The operations that a model records, as `NAME::graph` returns them. `Display` prints them.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[model]
/// fn energy(x: &Tensor) -> Tensor {
///     (x * x).sum()
/// }
///
/// let graph = energy::graph(&Tensor::ones([3]));
/// println!("{}", graph.gradient().optimised());
/// assert_eq!(graph.size(), energy::graph(&Tensor::ones([3000])).size());
/// ```
#[derive(Clone)]
pub struct Graph {
    graph: ir::Graph,
    /// Which inputs the gradient is for.
    wrt: Vec<bool>,
}

impl Graph {
    pub(super) fn new(graph: ir::Graph, mut wrt: Vec<bool>) -> Self {
        wrt.resize(graph.inputs().len(), false);
        Self { graph, wrt }
    }

    /// The number of operations. Those in a loop's body count once.
    pub fn size(&self) -> usize {
        self.graph.size()
    }

    /// The graph that also returns the gradient, as `NAME::value_and_grad` does.
    #[must_use]
    #[track_caller]
    pub fn gradient(&self) -> Self {
        check_loss(&self.graph).or_raise();
        Self { graph: gradient(&self.graph, &self.wrt), wrt: self.wrt.clone() }
    }

    /// The graph as it is after the optimisations that precede compilation.
    #[must_use]
    pub fn optimised(&self) -> Self {
        Self {
            graph: optimise(&self.graph, crate::device::current().processor()),
            wrt: self.wrt.clone(),
        }
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph.fmt(f)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
