//! Giving some of a graph's results their own copy of a scope.

use std::collections::HashMap;

use tracewright_graph::{self as ir, Error, ErrorKind, Origin, Value};

use super::edit::Edit;
use super::node::is_within;
use super::{Graph, Port, Source};

impl Graph {
    /// The graph in which the results at the positions `outputs` come from their own copy of `scope`,
    /// called `name`. The weights and states that the scope reads are copied to `{name}.{path}`.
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
            if !edit.draft.needed(&wanted).into_iter().any(is_inside) {
                return fail(format!("these results depend on no scope called {scope:?}"));
            }
            let is_updated_inside = |&&(value, state): &&(Value, Option<Value>)| {
                state.is_some() && graph.producer(value).is_some_and(is_inside)
            };
            let updates = Vec::from_iter(edit.outputs.iter().filter(is_updated_inside).copied());
            wanted.extend(updates.iter().map(|update| update.0));

            let mut copier = Copier { name, copies: HashMap::new(), twins: HashMap::new() };
            for node in Vec::from_iter(edit.draft.needed(&wanted).into_iter().cloned()) {
                if is_inside(&node) {
                    let args =
                        Vec::from_iter(node.args.iter().map(|&arg| copier.read_inside(edit, arg)));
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
                let state = state.map(|state| copier.read_inside(edit, state));
                edit.outputs.push((copier.read(value), state));
            }
            Ok(())
        })
    }
}

struct Copier<'a> {
    name: &'a str,
    /// Of the results of nodes.
    copies: HashMap<Value, Value>,
    /// Of weights and states, which only the scope's own nodes read.
    twins: HashMap<Value, Value>,
}

impl Copier<'_> {
    fn read(&self, value: Value) -> Value {
        self.copies.get(&value).copied().unwrap_or(value)
    }

    fn read_inside(&mut self, edit: &mut Edit, value: Value) -> Value {
        let input = edit.inputs.iter().find(|input| input.0 == value);
        let Some((_, port, source @ (Source::Weight(_) | Source::State(_)))) = input.cloned()
        else {
            return self.read(value);
        };
        *self.twins.entry(value).or_insert_with(|| {
            let twin = edit.draft.input(edit.draft.ty(value).clone());
            edit.inputs.push((
                twin,
                Port { name: format!("{}.{}", self.name, port.name), ..port },
                source,
            ));
            twin
        })
    }
}
