//! Edits. Each works on a draft, which is checked and put in order as it becomes a new graph.

use std::collections::{BTreeSet, HashSet};

use tracewright_graph::{self as ir, Draft, Error, ErrorKind, Value};

use super::record::stand_in;
use super::{Batch, Graph, Node, Port, Source};
use crate::{Tensor, Tree, catch, trace};

pub(super) struct Edit {
    pub draft: Draft,
    pub inputs: Vec<(Value, Port, Source)>,
    /// Each with the input that it updates, unless it is a result.
    pub outputs: Vec<(Value, Option<Value>)>,
}

impl Graph {
    /// The graph in which whatever read `node` reads `f(weights, operands)`. The operands may include
    /// `node` itself. The graph gains the `weights`, for which `&()` will do.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let x = Tensor::from([-1.0, 2.0]);
    /// let graph = Graph::trace(&(), &x, |(), x| x.relu() * 10.0);
    /// let relu = graph.nodes().into_iter().find(|node| node.op() == "relu").unwrap();
    /// let edited = graph.substitute(relu, &relu.operands(), &(), |(), x| x[0].abs())?;
    /// assert_eq!(edited.call(&x)[0].to_vec::<f64>(), [10.0, 20.0]);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[track_caller]
    pub fn substitute<W: Tree>(
        &self,
        node: Node,
        operands: &[Node],
        weights: &W,
        f: impl Fn(&W, &[Tensor]) -> Tensor,
    ) -> Result<Self, Error> {
        self.edited(|edit, graph| {
            let (old, operands) = (self.own([node])?[0], self.own(operands)?);
            if operands.iter().any(|&operand| graph.ty(operand).is_tape()) {
                return Err(Error::new(ErrorKind::Trace, "a tape cannot be an operand"));
            }
            let stand_ins =
                Vec::from_iter(operands.iter().map(|&operand| stand_in(graph.ty(operand).clone())));
            let part = catch(|| {
                Self::trace(weights, &stand_ins, |weights, operands| f(weights, operands))
            })?;
            let new = edit.splice(&part, operands)?;
            edit.replace(old, new, graph)
        })
    }

    /// The graph that takes the value of `node` as one more input, called `name`.
    #[track_caller]
    pub fn replace_with_input(&self, node: Node, name: &str) -> Result<Self, Error> {
        self.edited(|edit, graph| edit.cut(self.own([node])?[0], name.into(), graph).map(drop))
    }

    /// The graph in which just these `consumers` read `new` where they read `old`.
    #[track_caller]
    pub fn reroute(&self, old: Node, new: Node, consumers: &[Node]) -> Result<Self, Error> {
        self.edited(|edit, graph| {
            if let Some(other) =
                consumers.iter().find(|consumer| !consumer.operands().contains(&old))
            {
                return Err(Error::new(
                    ErrorKind::Trace,
                    format!("({other}) does not read ({old})"),
                ));
            }
            let chosen: HashSet<_> =
                self.own(consumers)?.into_iter().map(|value| graph.position(value)).collect();
            let ends = self.own([old, new])?;
            edit.draft.redirect(ends[0], ends[1], |position| chosen.contains(&Some(position)))
        })
    }

    /// The graph that also returns `node`, after its other results.
    #[track_caller]
    pub fn expose(&self, node: Node) -> Result<Self, Error> {
        self.edited(|edit, _| self.own([node]).map(|values| edit.outputs.push((values[0], None))))
    }

    /// The part of the graph that computes `outputs` from `inputs`, with the weights that it needs.
    #[track_caller]
    pub fn extract(&self, inputs: &[Node], outputs: &[Node]) -> Result<Self, Error> {
        self.edited(|edit, graph| {
            let updates =
                std::mem::take(&mut edit.outputs).into_iter().filter(|(_, state)| state.is_some());
            edit.outputs =
                self.own(outputs)?.into_iter().map(|value| (value, None)).chain(updates).collect();
            let mut former = Vec::from_iter(
                edit.inputs.extract_if(.., |(.., source)| matches!(source, Source::Input)),
            );
            let mut taken = BTreeSet::new();
            if BTreeSet::from_iter(inputs).len() < inputs.len() {
                return Err(Error::new(ErrorKind::Trace, "a node is among the inputs twice"));
            }
            for (index, (old, node)) in self.own(inputs)?.into_iter().zip(inputs).enumerate() {
                let name = node.name().map_or_else(|| format!("cut.{index}"), String::from);
                edit.inputs.retain(|(value, ..)| *value != old);
                taken.insert(edit.cut(old, name, graph)?);
            }
            let results =
                Vec::from_iter(edit.outputs.iter().take(outputs.len()).map(|output| output.0));
            taken.extend(edit.draft.sources(&results));
            if let Some((_, port, _)) = former.iter().find(|(value, ..)| taken.contains(value)) {
                let message = format!(
                    "these outputs depend on {:?} other than through these inputs",
                    port.name
                );
                return Err(Error::new(ErrorKind::Trace, message));
            }
            // A state is updated only if that needs no input or weight of the part that was left.
            former.extend(
                edit.inputs
                    .iter()
                    .filter(|(.., source)| matches!(source, Source::Weight(_)))
                    .cloned(),
            );
            let left = BTreeSet::from_iter(
                former.iter().map(|input| input.0).filter(|value| !taken.contains(value)),
            );
            let Edit { draft, inputs, outputs } = edit;
            outputs.retain(|&(value, state)| {
                state.is_none_or(|state| inputs.iter().any(|input| input.0 == state))
                    && !draft.sources(&[value]).iter().any(|source| left.contains(source))
            });
            Ok(())
        })
    }

    /// Makes the same change at every batch size. It gets the graph at that size, whose values are
    /// numbered alike at all.
    #[track_caller]
    pub(super) fn edited(
        &self,
        change: impl Fn(&mut Edit, &ir::Graph) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let edited = |graph: &ir::Graph| {
            let mut edit =
                Edit { draft: Draft::new(graph), inputs: Vec::new(), outputs: Vec::new() };
            edit.add(self, graph.inputs(), graph.outputs());
            change(&mut edit, graph).and_then(|()| edit.finish())
        };
        let shown = self.check_unspent().and_then(|()| edited(&self.form.graph));
        let all = shown.and_then(|shown| match &self.form.batch {
            Some(Batch { scaling, size }) => {
                shown.over_batches(*size, |size| edited(&scaling.at(size)?))
            }
            None => Ok(shown),
        });
        let origin = trace::origin();
        all.map_err(|error| error.at(&origin))
    }
}

impl Edit {
    /// Takes on the ports and updates of `graph`, whose inputs and outputs are these values.
    fn add(&mut self, graph: &Graph, inputs: &[Value], outputs: &[Value]) {
        let ports = inputs.iter().zip(&graph.form.ports).zip(&graph.sources);
        self.inputs
            .extend(ports.map(|((&value, port), source)| (value, port.clone(), source.clone())));
        let updates = graph.form.updates.iter().map(|&state| Some(inputs[state?]));
        self.outputs.extend(outputs.iter().copied().zip(updates));
    }

    /// Adds `part`, which has one result, applied to `operands`.
    fn splice(&mut self, part: &Graph, operands: Vec<Value>) -> Result<Value, Error> {
        let (graph, mut operands) = (&part.form.graph, operands.into_iter());
        let arg = |(&input, source): (&Value, &Source)| match source {
            Source::Input => operands.next().expect("an operand for each input"),
            _ => self.draft.input(graph.ty(input).clone()),
        };
        let args: Vec<_> = graph.inputs().iter().zip(&part.sources).map(arg).collect();
        let (outputs, inputs, first) =
            (self.draft.splice(graph, &args)?, self.inputs.len(), self.outputs.len());
        self.add(part, &args, &outputs);
        self.inputs
            .extract_if(inputs.., |(.., source)| matches!(source, Source::Input))
            .for_each(drop);
        Ok(self.outputs.remove(first).0)
    }

    /// Has the outputs, and the nodes that were in `graph`, read `new` in place of `old`.
    fn replace(&mut self, old: Value, new: Value, graph: &ir::Graph) -> Result<(), Error> {
        self.outputs.iter_mut().filter(|output| output.0 == old).for_each(|output| output.0 = new);
        self.draft.redirect(old, new, |position| position < graph.nodes().len())
    }

    /// Replaces `old` with a new input.
    fn cut(&mut self, old: Value, name: String, graph: &ir::Graph) -> Result<Value, Error> {
        let new = self.draft.input(graph.ty(old).clone());
        self.inputs.push((new, Port { name, is_marked: false }, Source::Input));
        self.replace(old, new, graph).map(|()| new)
    }

    fn finish(mut self) -> Result<Graph, Error> {
        let (outputs, states): (Vec<_>, Vec<_>) = self.outputs.into_iter().unzip();
        let used = BTreeSet::from_iter(
            self.draft.sources(&outputs).into_iter().chain(states.iter().flatten().copied()),
        );
        self.inputs
            .retain(|(value, _, source)| matches!(source, Source::Input) || used.contains(value));
        check_names(
            self.inputs
                .iter()
                .map(|(_, port, source)| (&port.name, matches!(source, Source::Input))),
        )?;
        let values = Vec::from_iter(self.inputs.iter().map(|input| input.0));
        let updates = states
            .iter()
            .map(|&state| values.iter().position(|&value| Some(value) == state))
            .collect();
        let inputs = self.inputs.into_iter().map(|(_, port, source)| (port, source));
        Ok(Graph::new(self.draft.finish(&values, &outputs)?, None, inputs, updates))
    }
}

/// Refuses two inputs of one name, or two held tensors. Each name comes with whether it is an input's.
pub(super) fn check_names<'a>(
    mut names: impl Iterator<Item = (&'a String, bool)>,
) -> Result<(), Error> {
    let mut seen = HashSet::new();
    match names.find(|&key| !key.0.is_empty() && !seen.insert(key)) {
        Some((name, _)) => {
            let message = format!(
                "the graph would have two tensors called {name:?}; a map or a struct gives new weights their names"
            );
            Err(Error::new(ErrorKind::Trace, message))
        }
        None => Ok(()),
    }
}
