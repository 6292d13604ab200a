//! A traced function as a value: to look at, walk, edit, save and call.

mod call;
mod dot;
mod edit;
mod file;
mod node;
mod record;
mod unshare;
mod walk;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracewright_graph::{self as ir, Error, ErrorKind, Scaling, gradient, optimise};

pub use node::Node;
pub(crate) use record::Holding;
pub use walk::Walk;

use crate::error::OrRaise;
use crate::transform::check_loss;
use crate::tree::walk::{self as tree, Host, Reach, Step, Visitor};
use crate::{Param, State, Tensor, Tree};

/// A function's operations, together with its weights. `Display` prints the operations.
///
/// [`trace`](Self::trace) makes one, and so does `NAME::graph` for a model. It is a [`Tree`] whose
/// leaves are the weights, so it can be trained, frozen, moved and passed to a model like any layer.
/// The weights are copies, and edits give a new graph: nothing changes what it was made from.
///
/// ```
/// use tracewright::prelude::*;
///
/// let (layer, x) = (Linear::new(2), Tensor::randn([5, 3]));
/// let mut graph = Graph::trace_batched(&layer, &x, |layer, x| layer.forward(x).tanh());
/// println!("{graph}");
/// assert_eq!(graph.call(&Tensor::randn([70, 3]))[0].shape(), [70, 2]);
/// Adam::new(0.1).minimize(&mut graph, |graph| graph.call(&x)[0].square().mean());
/// ```
#[derive(Clone)]
pub struct Graph {
    form: Arc<Form>,
    /// What each of the graph's inputs is.
    sources: Vec<Source>,
}

/// What clones of a graph share.
struct Form {
    /// Stands for it in a model's key.
    identity: u64,
    graph: ir::Graph,
    batch: Option<Batch>,
    /// One for each input of the graph.
    ports: Vec<Port>,
    /// What `Source::kind` gives for each.
    kinds: Vec<&'static str>,
    /// For each value, its place among those.
    port_of: Vec<Option<usize>>,
    /// For each output of the graph, the state that it updates, unless it is a result.
    updates: Vec<Option<usize>>,
    /// Whether it has been optimised, after which its derivatives may be wrong.
    is_spent: bool,
}

/// How the graph depends on the batch size, and the size at which it is shown.
struct Batch {
    scaling: Scaling,
    size: usize,
}

#[derive(Clone, Default)]
struct Port {
    /// Empty for what the function captured.
    name: String,
    /// Whether [`Graph::gradient`] is for it.
    is_marked: bool,
}

#[derive(Clone)]
enum Source {
    /// What a call gives.
    Input,
    Weight(Param),
    State(State),
    Constant(Tensor),
    /// The key for random numbers, which each call draws afresh.
    Key,
    StepLimit,
}

impl Graph {
    fn new(
        graph: ir::Graph,
        batch: Option<Batch>,
        inputs: impl IntoIterator<Item = (Port, Source)>,
        updates: Vec<Option<usize>>,
    ) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let (ports, sources): (_, Vec<Source>) = inputs.into_iter().unzip();
        let (identity, kinds) =
            (NEXT.fetch_add(1, Relaxed), sources.iter().map(Source::kind).collect());
        let mut port_of = vec![None; graph.value_count()];
        graph
            .inputs()
            .iter()
            .enumerate()
            .for_each(|(port, input)| port_of[input.index()] = Some(port));
        Self {
            form: Arc::new(Form {
                identity,
                graph,
                batch,
                ports,
                kinds,
                port_of,
                updates,
                is_spent: false,
            }),
            sources,
        }
    }

    /// Another `graph` with the same inputs, whose outputs start with these.
    fn with(&self, graph: ir::Graph, batch: Option<Batch>) -> Self {
        let mut updates = self.form.updates.clone();
        updates.resize(graph.outputs().len(), None);
        Self::new(graph, batch, self.form.ports.iter().cloned().zip(self.sources.clone()), updates)
    }

    /// The number of operations. Those in a loop's body count once.
    pub fn size(&self) -> usize {
        self.form.graph.size()
    }

    /// The graph, at the batch size shown, that also returns the gradient of its first result: for
    /// the weights, or for what `NAME::grad` differentiates.
    #[must_use]
    #[track_caller]
    pub fn gradient(&self) -> Self {
        let Form { graph, ports, .. } = &*self.form;
        self.check_unspent().and_then(|()| check_loss(graph)).or_raise();
        self.with(gradient(graph, &Vec::from_iter(ports.iter().map(|port| port.is_marked))), None)
    }

    /// The graph, at the batch size shown, as it is just before it is compiled. It is for reading:
    /// it has lost its checkpoints and its custom derivatives, and so cannot be called, edited or saved.
    #[must_use]
    pub fn optimised(&self) -> Self {
        let graph = optimise(&self.form.graph, crate::device::current().processor());
        self.with(graph, None).spent()
    }

    /// This new graph, marked as optimised.
    fn spent(mut self) -> Self {
        Arc::get_mut(&mut self.form).expect("nothing shares it yet").is_spent = true;
        self
    }

    /// Refuses an optimised graph.
    fn check_unspent(&self) -> Result<(), Error> {
        let message = "an optimised graph is only for reading; use the graph that it came from";
        if self.form.is_spent { Err(Error::new(ErrorKind::Trace, message)) } else { Ok(()) }
    }
}

impl Source {
    /// Its name for users, and in files.
    fn kind(&self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Weight(_) => "weight",
            Self::State(_) => "state",
            Self::Constant(_) => "constant",
            Self::Key => "key",
            Self::StepLimit => "step_limit",
        }
    }

    fn duplicate(&self) -> Self {
        match self {
            Self::State(state) => Self::State(state.duplicate()),
            other => other.clone(),
        }
    }
}

impl tree::Walk for Graph {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        visitor.host(Host::Bits(self.form.identity, &"one graph"));
        for (Port { name, .. }, source) in self.form.ports.iter().zip(&self.sources) {
            match source {
                Source::Weight(weight) => visitor.child(Step::Key(name), weight),
                Source::State(state) => visitor.child(Step::Key(name), state),
                Source::Constant(constant) => visitor.child(Step::Skipped("constant"), constant),
                Source::Input | Source::Key | Source::StepLimit => {}
            }
        }
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        for source in &mut self.sources {
            match source {
                Source::Weight(weight) => weight.walk_mut(reach, f),
                Source::Constant(constant) if reach == Reach::All => f(constant),
                _ => {}
            }
        }
    }
}

impl Tree for Graph {
    fn duplicate(&self) -> Self {
        Self {
            form: self.form.clone(),
            sources: self.sources.iter().map(Source::duplicate).collect(),
        }
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.form.graph.fmt(f)
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
