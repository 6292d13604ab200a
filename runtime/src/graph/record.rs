//! From a function to a graph.

use tracewright_graph::{Draft, Error, ErrorKind, Scaling, Type};

use super::{Batch, Graph, Port, Source};
use crate::device::Here;
use crate::error::OrRaise;
use crate::model::{self, Shared, Signature, Traced};
use crate::tensor::fail;
use crate::trace::{Capture, Region};
use crate::tree::entries::{self, Role};
use crate::tree::is_float;
use crate::tree::walk::{self, Reach, Walk};
use crate::{Param, State, Tensor, Tree, catch};

/// Which tensors of an argument a graph keeps, beside its states. The others are its inputs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holding {
    All,
    Params,
    Nothing,
}

impl Graph {
    /// The graph of `f`, for inputs of just these shapes.
    ///
    /// It holds a copy of `weights` under their paths, and whatever `f` captures as constants. Frozen
    /// parameters become constants too. It keeps the mode in which it is traced: under
    /// [`training`](crate::training), its dropout always drops and its statistics always move.
    #[track_caller]
    pub fn trace<W: Tree, X: Tree, Y: Tree>(
        weights: &W,
        inputs: &X,
        f: impl Fn(&W, &X) -> Y,
    ) -> Self {
        let signature =
            Signature { owner: Some("Graph"), name: "trace", parameters: &["weights", "input"] };
        let (mut arguments, body) =
            ((Shared(weights), Shared(inputs)), |(w, x): &mut (W, X)| f(w, x));
        let traced = model::trace_without_values(&signature, &mut arguments, &body);
        Self::from_trace(
            traced,
            &[("", weights, Holding::All), ("input", inputs, Holding::Nothing)],
            None,
        )
    }

    /// [`trace`](Self::trace), for any batch size up to 2²⁰: the extent of axis 0 of every input
    /// that has one.
    ///
    /// `f` is traced at about ten sizes, and it is an error if the graphs differ in anything but
    /// numbers that grow in step with the size. A special case for one size may go unnoticed.
    #[track_caller]
    pub fn trace_batched<W: Tree, X: Tree, Y: Tree>(
        weights: &W,
        inputs: &X,
        f: impl Fn(&W, &X) -> Y,
    ) -> Self {
        let tensors = walk::tensors(inputs, Reach::All);
        let mut sizes = Vec::from_iter(tensors.iter().filter_map(|x| x.shape().first().copied()));
        sizes.dedup();
        let [size] = sizes[..] else {
            let message = format!(
                "`trace_batched` needs inputs with one extent on axis 0, but got {sizes:?}"
            );
            fail(ErrorKind::Shape, message)
        };
        let (shown, _here) = (Self::trace(weights, inputs, &f), Here::of(inputs));
        let at = |size| {
            let mut inputs = inputs.duplicate();
            inputs.walk_mut(Reach::All, &mut |x| {
                if x.rank() > 0 {
                    *x = stand_in(Type::new(x.dtype(), x.ty().shape.with(0, size)));
                }
            });
            catch(|| Self::trace(weights, &inputs, &f))
        };
        shown.over_batches(size, at).or_raise()
    }

    /// This graph, which is for batches of `size`, joined with those that `at` gives for others.
    pub(super) fn over_batches(
        &self,
        size: usize,
        at: impl Fn(usize) -> Result<Self, Error>,
    ) -> Result<Self, Error> {
        let scaling = Scaling::fit(size, |other| {
            let graph =
                at(other).map_err(|error| error.within(&format!("with a batch of {other}")))?;
            let is_same = |pair: (&Source, &Source)| match pair {
                (Source::Constant(a), Source::Constant(b)) => {
                    let bytes = |x: &Tensor| x.to_host("trace_batched").to_bytes();
                    a.is(b) || a.ty() == b.ty() && bytes(a) == bytes(b)
                }
                (a, b) => a.kind() == b.kind(),
            };
            if graph.sources.len() == self.sources.len()
                && graph.sources.iter().zip(&self.sources).all(is_same)
            {
                return Ok(graph.form.graph.clone());
            }
            let message = "this function makes a tensor on the host that depends on the batch size; \
                           compute it from `arange`, `zeros` or `full`";
            Err(Error::new(ErrorKind::Trace, message))
        })?;
        let ([small, large], _) = scaling.parts();
        if small != large
            && scaling.size_for(small.inputs().iter().map(|&input| small.ty(input))).is_none()
        {
            return Err(Error::new(
                ErrorKind::Trace,
                "this graph would depend on the batch size, which none of its inputs shows",
            ));
        }
        Ok(self.with(scaling.at(size)?, Some(Batch { scaling, size })))
    }

    /// The graph of a model with these arguments. The gradient is for the inputs that are `marked`,
    /// or else for the weights.
    pub(crate) fn from_trace(
        traced: Traced,
        arguments: &[(&str, &dyn Walk, Holding)],
        marked: Option<&[bool]>,
    ) -> Self {
        let (mut inputs, mut states) = (Vec::new(), Vec::new());
        for &(prefix, tree, holding) in arguments {
            let leaves = entries::entries(tree);
            let mut leaves = leaves.iter().map(|leaf| &leaf.path).peekable();
            for entry in entries::within(tree, Reach::All) {
                let is_leaf = leaves.next_if_eq(&&entry.path).is_some();
                let Some(value) = entry.value().map(|value| value.with_weak(false)) else {
                    continue;
                };
                let name = match (prefix, &entry.path[..]) {
                    ("", "") => "weight".into(),
                    (name, "") | ("", name) => name.into(),
                    (prefix, path) => format!("{prefix}.{path}"),
                };
                let is_held =
                    holding == Holding::All || holding == Holding::Params && entry.is_param();
                let source = match entry.role() {
                    Role::State => {
                        states.push((
                            Port { name, is_marked: false },
                            Source::State(State::from(value)),
                        ));
                        continue;
                    }
                    _ if !is_held => Source::Input,
                    Role::Trained if is_leaf && is_float(&value) => {
                        Source::Weight(Param::from(value))
                    }
                    _ => Source::Constant(value),
                };
                let is_marked =
                    marked.map_or(matches!(source, Source::Weight(_)), |all| all[inputs.len()]);
                inputs.push((Port { name, is_marked }, source));
            }
        }
        let (graph, captures, updates) = traced.into_parts();
        let graph = Draft::new(&graph)
            .finish(graph.inputs(), graph.outputs())
            .expect("a trace has no cycle");
        let captures = captures.into_iter().map(|capture| match capture {
            Capture::Tensor(tensor) => (Port::default(), Source::Constant(tensor)),
            Capture::Key => (Port::default(), Source::Key),
            Capture::StepLimit => (Port::default(), Source::StepLimit),
        });
        Self::new(graph, None, inputs.into_iter().chain(states).chain(captures), updates)
    }
}

/// A tensor that has a type and no values, which is all that tracing asks of an argument.
pub(super) fn stand_in(ty: Type) -> Tensor {
    Region::isolated().input(ty)
}
