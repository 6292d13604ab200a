//! A closure as a graph, and running such a graph.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHasher;
use tracewright_graph::Graph;

use crate::device::Here;
use crate::model::{Shared, Signature, call_on_owned};
use crate::nn::Mode;
use crate::trace::{self, Capture, Cell, Recording, Region, Writes};
use crate::tree::is_float;
use crate::tree::walk::{self, Host, Reach, Visitor, Walk};
use crate::{Tensor, Tree};

/// A graph as a host value, so that it can be part of a cache's key.
#[derive(Clone)]
pub(crate) struct Program {
    /// Also covers the nodes' source lines, so that an error is never blamed on an equal graph.
    fingerprint: u64,
    pub graph: Arc<Graph>,
}

impl Program {
    pub fn new(graph: Graph) -> Self {
        let mut hasher = FxHasher::default();
        graph.hash(&mut hasher);
        hash_lines(&graph, &mut hasher);
        Self { fingerprint: hasher.finish(), graph: Arc::new(graph) }
    }

    /// Applies the graph to `args`. `name` is for warnings.
    #[track_caller]
    pub fn apply(&self, name: &'static str, args: &[Tensor]) -> Vec<Tensor> {
        let signature = Signature { owner: None, name, parameters: &["body", "inputs"] };
        call_on_owned(&signature, (Shared(self), Shared(args)), |(program, args)| {
            trace::inline(&program.graph, args)
        })
    }
}

impl Walk for Program {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        visitor.host(Host::Bits(self.fingerprint, self));
        visitor.host(Host::Skipped("graph", &self.graph));
    }

    fn walk_mut<'a>(&'a mut self, _: Reach, _: &mut dyn FnMut(&'a mut Tensor)) {}
}

impl Tree for Program {
    fn duplicate(&self) -> Self {
        self.clone()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one graph")
    }
}

fn hash_lines(graph: &Graph, hasher: &mut FxHasher) {
    for node in graph.nodes() {
        node.origin.location.map(std::ptr::from_ref).hash(hasher);
        node.op.bodies().iter().for_each(|body| hash_lines(body, hasher));
    }
}

/// A closure, recorded at one argument.
pub(super) struct Recorded {
    pub program: Program,
    /// The argument's leaves, then the captures.
    pub args: Vec<Tensor>,
    /// Which of the graph's inputs the transform is for.
    pub marked: Vec<bool>,
    /// The states that it updates. Their new values follow the result among the graph's outputs.
    pub cells: Vec<Cell>,
    /// What stood for the argument's leaves, if the closure was given to [`new`](Self::new).
    pub stand_ins: Vec<Tensor>,
}

impl Recorded {
    /// Marks the float leaves of `x`. Also returns the closure's result, whose tensors are only good
    /// for their types.
    #[track_caller]
    pub fn new<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X) -> (Self, Y) {
        let _here = Here::of(x);
        loop {
            let region = Region::function();
            let argument = x.map(|leaf| region.stand_in(leaf));
            let stand_ins = walk::tensors(&argument, Reach::Leaves);
            let y = f(&argument);
            // A leaf that `f` has just created is no input of this recording.
            if walk::tensors(x, Reach::Leaves).len() == stand_ins.len() {
                return (Self { stand_ins, ..Self::finish(region, x, &y, is_float) }, y);
            }
        }
    }

    /// [`new`](Self::new), for a closure that will be differentiated.
    #[track_caller]
    pub fn for_derivative<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X) -> (Self, Y) {
        Self::new(|x| Mode::Ambiguous.by_default(|| f(x)), x)
    }

    /// Ends `region`, in which inputs for the leaves of `x` gave `y`.
    #[track_caller]
    pub fn finish(region: Region, x: &dyn Walk, y: &dyn Walk, mark: fn(&Tensor) -> bool) -> Self {
        let Writes { cells, values } = region.take_writes();
        let Recording { graph, captures } =
            region.finish(&[walk::tensors(y, Reach::All), values].concat());
        let mut args = walk::tensors(x, Reach::Leaves);
        let mut marked: Vec<bool> = args.iter().map(mark).collect();
        args.extend(captures.iter().map(Capture::supply));
        marked.resize(args.len(), false);
        Self { program: Program::new(graph), args, marked, cells, stand_ins: Vec::new() }
    }

    /// Takes the graph's own outputs from `outputs`: the result `y`, and the updates of states.
    pub fn deliver(&self, y: &mut dyn Walk, outputs: &mut dyn Iterator<Item = Tensor>) {
        fill_result(y, outputs);
        trace::write_each(&self.cells, outputs);
    }

    /// Refuses a closure that updates a state, which `place` cannot do.
    #[track_caller]
    pub fn refuse_updates(&self, place: &str) {
        if !self.cells.is_empty() {
            crate::error::refuse(format!(
                "a `State` cannot be updated inside {place}; update it outside, or keep a layer \
                 such as batch norm from doing so with `freeze` or `evaluation(|| ..)`"
            ));
        }
    }

    /// Runs what `transform` records from the graph, the marks and the arguments. It must capture
    /// nothing: its type is its identity in the cache. `name` is for warnings.
    #[track_caller]
    pub fn run(
        &self,
        name: &'static str,
        transform: impl Fn(&Graph, &[bool], &[Tensor]) -> Vec<Tensor>,
    ) -> std::vec::IntoIter<Tensor> {
        let parameters = &["closure", "inputs", "argument"];
        let arguments = (Shared(&self.program), (Shared(&self.args), Shared(&self.marked)));
        let signature = Signature { owner: None, name, parameters };
        let outputs = call_on_owned(&signature, arguments, |(program, (args, marked))| {
            transform(&program.graph, marked, args)
        });
        outputs.into_iter()
    }
}

/// Gives each tensor of `tree` its value from `values`, weak if it was.
pub(super) fn fill_result(tree: &mut dyn Walk, values: &mut dyn Iterator<Item = Tensor>) {
    tree.walk_mut(Reach::All, &mut |tensor| {
        *tensor = values.next().expect("a value for each tensor").with_weak(tensor.is_weak());
    });
}

/// For each tensor of `all`, whether it is a float leaf of `marked`.
pub(crate) fn differentiable_among(all: &dyn Walk, marked: &dyn Walk) -> Vec<bool> {
    let mut marked = walk::tensors(marked, Reach::Leaves).into_iter().peekable();
    let is_marked = |tensor: &Tensor| {
        marked.next_if(|leaf| leaf.is(tensor)).is_some_and(|leaf| is_float(&leaf))
    };
    walk::tensors(all, Reach::All).iter().map(is_marked).collect()
}
