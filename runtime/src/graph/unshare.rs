//! Giving some of a graph's results their own copy of a scope.

use std::collections::HashMap;

use tracewright_graph::{self as ir, Error, ErrorKind, Origin, Value};

use super::edit::Edit;
use super::node::is_within;
use super::{Graph, Port, Source};

impl Graph {
    /// The graph in which the results at the positions `outputs` come from their own copy of `scope`,
    /// called `name`. The weights and states that the scope reads, as they are or through what is made of
    /// them alone, are copied to `{name}.{path}`.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let heads = |layer: &Linear, x: &Tensor| {
    ///     let shared = scope("trunk", || layer.forward(x));
    ///     (shared.tanh(), shared.exp())
    /// };
    /// let graph = Graph::trace(&Linear::new(4).no_bias(), &Tensor::ones([1, 3]), heads);
    /// let apart = graph.unshare("trunk", &[1], "second")?;
    /// assert_eq!(apart.leaves()[1].0, "second.weight");
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[track_caller]
    pub fn unshare(&self, scope: &str, outputs: &[usize], name: &str) -> Result<Self, Error> {
        self.edited(|edit, graph| {
            let fail = |message| Err(Error::new(ErrorKind::Trace, message));
            let is_inside =
                |node: &ir::Node| is_within(node.origin.scope.as_deref().unwrap_or(""), scope);
            let results =
                Vec::from_iter((0..edit.outputs.len()).filter(|&at| edit.outputs[at].1.is_none()));
            if let Some(output) = outputs.iter().find(|&&output| output >= results.len()) {
                return fail(format!(
                    "there is no result {output} among this graph's {}",
                    results.len()
                ));
            }
            let chosen = Vec::from_iter(outputs.iter().map(|&output| results[output]));
            let mut wanted = Vec::from_iter(chosen.iter().map(|&at| edit.outputs[at].0));
            let needed = edit.draft.needed(&wanted);
            let hides = |node: &&&ir::Node| node.op.bodies().iter().any(|body| body.any_node(&|_, node| is_inside(node)));
            if let Some(outer) = needed.iter().filter(|node| !is_inside(node)).find(hides) {
                let op = outer.op.name();
                return fail(format!("the scope {scope:?} lies inside a `{op}`, where no edit reaches; put a scope around that"));
            }
            if !needed.into_iter().any(is_inside) {
                return fail(format!("these results depend on no scope called {scope:?}"));
            }
            let is_updated_inside = |&&(value, state): &&(Value, Option<Value>)| {
                state.is_some() && graph.producer(value).is_some_and(is_inside)
            };
            let updates = Vec::from_iter(edit.outputs.iter().filter(is_updated_inside).copied());
            wanted.extend(updates.iter().map(|update| update.0));

            let mut copier = Copier::new(name, edit, graph);
            for node in Vec::from_iter(edit.draft.needed(&wanted).into_iter().cloned()) {
                if is_inside(&node) {
                    let args = node.args.iter().map(|&arg| copier.read_inside(edit, arg));
                    let args = args.collect::<Result<Vec<_>, _>>()?;
                    let path = format!("/{}/", node.origin.scope.as_deref().unwrap_or(""));
                    let path = path.replacen(&format!("/{scope}/"), &format!("/{name}/"), 1);
                    let origin =
                        Origin { scope: Some(path.trim_matches('/').into()), ..node.origin };
                    copier.copies.extend(node.results().zip(edit.draft.add(&node, &args, origin)?));
                } else if node.args.iter().any(|arg| copier.copies.contains_key(arg)) {
                    let args = Vec::from_iter(node.args.iter().map(|&arg| copier.read(arg)));
                    copier.copies.extend(node.results().zip(edit.draft.add(
                        &node,
                        &args,
                        node.origin.clone(),
                    )?));
                }
            }
            chosen.into_iter().for_each(|at| edit.outputs[at].0 = copier.read(edit.outputs[at].0));
            for (value, state) in updates {
                let state = state.map(|state| copier.read_inside(edit, state)).transpose()?;
                edit.outputs.push((copier.read(value), state));
            }
            Ok(())
        })
    }
}

struct Copier<'a> {
    name: &'a str,
    /// For each value, whether it is made without the graph's inputs or random numbers.
    is_fixed: Vec<bool>,
    /// Of the scope's values, and of those that follow from them.
    copies: HashMap<Value, Value>,
    /// Of weights, states and what is made of them alone, for the scope's own nodes to read.
    twins: HashMap<Value, Value>,
}

impl<'a> Copier<'a> {
    fn new(name: &'a str, edit: &Edit, graph: &ir::Graph) -> Self {
        let mut is_fixed = vec![false; graph.value_count()];
        for (value, _, source) in &edit.inputs {
            is_fixed[value.index()] = !matches!(source, Source::Input | Source::Key);
        }
        for node in graph.nodes() {
            let all = node.args.iter().all(|arg| is_fixed[arg.index()]);
            node.results().for_each(|result| is_fixed[result.index()] = all);
        }
        Self { name, is_fixed, copies: HashMap::new(), twins: HashMap::new() }
    }

    fn read(&self, value: Value) -> Value {
        self.copies.get(&value).copied().unwrap_or(value)
    }

    fn read_inside(&mut self, edit: &mut Edit, value: Value) -> Result<Value, Error> {
        if !self.is_fixed[value.index()] || self.copies.contains_key(&value) {
            return Ok(self.read(value));
        }
        for source in edit.draft.sources(&[value]) {
            let input = edit.inputs.iter().find(|input| input.0 == source).cloned();
            if let Some((_, port, held @ (Source::Weight(_) | Source::State(_)))) = input
                && !self.twins.contains_key(&source)
            {
                let twin = edit.draft.input(edit.draft.ty(source).clone());
                edit.inputs.push((
                    twin,
                    Port { name: format!("{}.{}", self.name, port.name), ..port },
                    held,
                ));
                self.twins.insert(source, twin);
            }
        }
        for node in Vec::from_iter(edit.draft.needed(&[value]).into_iter().cloned()) {
            if !self.twins.contains_key(&node.result()) {
                let args =
                    Vec::from_iter(node.args.iter().map(|arg| *self.twins.get(arg).unwrap_or(arg)));
                self.twins.extend(node.results().zip(edit.draft.add(
                    &node,
                    &args,
                    node.origin.clone(),
                )?));
            }
        }
        Ok(*self.twins.get(&value).unwrap_or(&value))
    }
}
