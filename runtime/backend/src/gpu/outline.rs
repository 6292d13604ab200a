//! Gathers the nodes that a GPU can run without the host into as few calls as can be.
//!
//! ```text
//! a = f(x)                         a, c = call { f(x), h(x) }
//! b = while_with_tape(a)     →     b = while_with_tape(a), with its body outlined too
//! c = h(x)                         d = call { g(b, c) }
//! d = g(b, c)
//! ```
//!
//! The plain lowering then runs the graph, and hands each call to a program.

use std::sync::Arc;

use tracewright_graph::{
    Branch, Builder, Call, Error, Graph, Loop, Node, Op, RegionKind, Renaming, Rule, Value, Var,
    segments,
};

use super::limits::Limits;
use super::lower::Way;
use crate::fuse::roots;

/// Cuts `graph` into about `stages` runs first, and has no call reach from one into the next.
pub(super) fn outline(graph: &Graph, limits: &Limits, stages: usize) -> Result<Graph, Error> {
    // Even phases run on the GPU, and odd ones on the host. Each node is in the first that it can be.
    let (roots, mut phases) = (roots(graph, Op::is_view), vec![0; graph.value_count()]);
    let mut members: Vec<Vec<&Node>> = Vec::new();
    let mut is_wanted_later = vec![false; graph.value_count()];
    let (starts, mut first) = (segments(graph, stages), 0);
    for (position, node) in graph.nodes().iter().enumerate() {
        if starts.binary_search_by_key(&position, |stage| stage.start).is_ok() {
            first = members.len();
        }
        if is_free(&node.op) {
            continue;
        }
        let sources = || node.args.iter().map(|arg| roots[arg.index()].index());
        let ready = sources().map(|source| phases[source]).fold(first, usize::max);
        let phase = if Way::of(graph, node, limits) == Way::Hosted {
            ready | 1
        } else {
            ready.next_multiple_of(2)
        };
        sources().for_each(|source| is_wanted_later[source] |= phases[source] < phase);
        node.results().for_each(|result| phases[result.index()] = phase);
        members.resize(members.len().max(phase + 1), Vec::new());
        members[phase].push(node);
    }
    graph.outputs().iter().for_each(|output| is_wanted_later[roots[output.index()].index()] = true);

    let mut copy = Copy { graph, builder: Builder::default(), vars: Renaming::new(graph) };
    copy.builder.open(RegionKind::Plain);
    for &input in graph.inputs() {
        copy.vars.bind([input], [copy.builder.input(graph.ty(input).clone())]);
    }
    for (phase, nodes) in members.iter().enumerate().filter(|(_, nodes)| !nodes.is_empty()) {
        if phase % 2 == 1 {
            nodes
                .iter()
                .try_for_each(|node| copy.node(node, with_outlined_bodies(&node.op, limits)?))?;
            continue;
        }
        copy.builder.open(RegionKind::Plain);
        nodes.iter().try_for_each(|node| copy.node(node, node.op.clone()))?;
        let made: Vec<_> = nodes
            .iter()
            .flat_map(|node| node.results())
            .filter(|value| is_wanted_later[value.index()])
            .collect();
        let outputs = copy.all(&made)?;
        let body = copy.builder.close(&outputs)?;
        copy.builder.set_origin(Default::default());
        let call = Op::Call(Arc::new(Call { body: body.graph, rule: Rule::Recompute }));
        let results = copy.builder.apply(call, &body.captures)?;
        copy.vars.bind(made, results);
    }
    let outputs = copy.all(graph.outputs())?;
    Ok(copy.builder.close(&outputs)?.graph)
}

/// Whether a node takes no memory, and so is made again wherever it is read.
fn is_free(op: &Op) -> bool {
    op.is_view() || matches!(op, Op::Full(..) | Op::Iota(_))
}

fn with_outlined_bodies(op: &Op, limits: &Limits) -> Result<Op, Error> {
    Ok(match op {
        Op::Loop(repeat) => {
            Op::Loop(Arc::new(Loop { body: outline(&repeat.body, limits, 1)?, ..**repeat }))
        }
        Op::Branch(branch) => {
            let [then, otherwise] = branch.arms.each_ref().map(|arm| outline(arm, limits, 1));
            Op::Branch(Arc::new(Branch { arms: [then?, otherwise?] }))
        }
        op => op.clone(),
    })
}

struct Copy<'g> {
    graph: &'g Graph,
    builder: Builder,
    vars: Renaming<Var>,
}

impl Copy<'_> {
    fn node(&mut self, node: &Node, op: Op) -> Result<(), Error> {
        let args = self.all(&node.args)?;
        self.builder.set_origin(node.origin.clone());
        let results = self.builder.apply(op, &args)?;
        self.vars.bind(node.results(), results);
        Ok(())
    }

    fn all(&self, values: &[Value]) -> Result<Vec<Var>, Error> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn get(&self, value: Value) -> Result<Var, Error> {
        let free = |value: Value| self.graph.producer(value).filter(|node| is_free(&node.op));
        let chain: Vec<_> =
            std::iter::successors(free(value), |node| free(*node.args.first()?)).collect();
        let root = chain.last().map_or(Some(value), |node| node.args.first().copied());
        let mut var = root.map(|root| self.vars.get(root));
        for node in chain.iter().rev() {
            var = Some(self.builder.apply(node.op.clone(), var.as_slice())?[0]);
        }
        Ok(var.expect("it has a root, or starts with a constant"))
    }
}
