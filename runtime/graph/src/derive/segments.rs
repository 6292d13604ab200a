//! Choosing what a backward pass computes again, so that it needs less memory.

use std::ops::Range;

use super::checkpoint;
use crate::passes::simplify;
use crate::{Body, Builder, Error, Graph, Node, Op, RegionKind, Renaming, Roles, Var};

/// The same function, cut into at most `counts[0]` runs of nodes, each of which but the last is a
/// checkpoint, and is cut by the other counts in turn. Its loops keep only a few of their steps.
///
/// ```text
/// h(g(f(x)))   →   h(checkpoint { g(checkpoint { f(x) }) })
/// ```
pub fn in_segments(graph: &Graph, counts: &[usize]) -> Graph {
    let graph = &simplify(graph);
    let mut copy = Copy { builder: Builder::default(), vars: Renaming::new(graph) };
    copy.graph(graph, counts).expect("a copy of a graph that is well formed")
}

/// For each value, the position of the last node that reads it, or the end if it is an output.
fn last_reads(graph: &Graph) -> Vec<usize> {
    let mut last = vec![0; graph.value_count()];
    let reads = graph.nodes().iter().map(|node| &node.args[..]).chain([graph.outputs()]);
    for (position, values) in reads.enumerate() {
        values.iter().for_each(|value| last[value.index()] = position);
    }
    last
}

fn is_constant(node: &Node) -> bool {
    matches!(node.op, Op::Full(..))
}

/// At most `count` runs of nodes that make about as many bytes each, and end where the fewest are in use.
pub fn segments(graph: &Graph, count: usize) -> Vec<Range<usize>> {
    let (nodes, last_reads) = (graph.nodes(), last_reads(graph));
    // The bytes made before each position, and those of them that are read from there on.
    let (mut made, mut live, mut dying) = (vec![0_u128], vec![0_u128], vec![0; nodes.len() + 1]);
    for (position, node) in nodes.iter().enumerate() {
        let mut bytes = 0;
        for value in node.results().filter(|_| !is_constant(node)) {
            let own = graph.ty(value).bytes() as u128;
            dying[last_reads[value.index()].max(position)] += own;
            bytes += own;
        }
        made.push(made[position] + if node.op.is_view() { 0 } else { bytes });
        live.push(live[position] + bytes - dying[position]);
    }
    let share = made[nodes.len()] / count as u128;
    let position = |bytes: u128| made.partition_point(|&before| before < bytes);
    let cuts = (1..count as u128).filter_map(|cut| {
        let near = position(cut * share - share / 2)..position(cut * share + share / 2);
        near.min_by_key(|&at| (live[at], made[at].abs_diff(cut * share)))
    });
    let ends: Vec<_> = [0].into_iter().chain(cuts).chain([nodes.len()]).collect();
    ends.windows(2).map(|ends| ends[0]..ends[1]).collect()
}

struct Copy {
    builder: Builder,
    vars: Renaming<Var>,
}

impl Copy {
    fn graph(&mut self, graph: &Graph, counts: &[usize]) -> Result<Graph, Error> {
        self.builder.open(RegionKind::Plain);
        for &input in graph.inputs() {
            self.vars.bind([input], [self.builder.input(graph.ty(input).clone())]);
        }
        let Some((&count, inner)) = counts.split_first() else {
            graph.nodes().iter().try_for_each(|node| self.with_checkpoints(node))?;
            return Ok(self.builder.close(&self.vars.all(graph.outputs()))?.graph);
        };
        graph
            .nodes()
            .iter()
            .filter(|node| is_constant(node))
            .try_for_each(|node| self.node(node))?;
        let last_reads = last_reads(graph);
        for segment in segments(graph, count) {
            let mut nodes = graph.nodes()[segment.clone()].iter().filter(|node| !is_constant(node));
            let kept = nodes.clone().flat_map(|node| node.results());
            let kept =
                Vec::from_iter(kept.filter(|value| last_reads[value.index()] >= segment.end));
            self.builder.open(RegionKind::Plain);
            nodes.try_for_each(|node| self.node(node))?;
            let Body { graph: body, captures } = self.builder.close(&self.vars.all(&kept))?;
            let body = in_segments(&body, inner);
            // The backward pass starts with the last segment, whose values are still there.
            let is_last = segment.end == graph.nodes().len() || kept.is_empty();
            let results =
                self.builder.inline(&if is_last { body } else { checkpoint(&body) }, &captures)?;
            self.vars.bind(kept, results);
        }
        Ok(self.builder.close(&self.vars.all(graph.outputs()))?.graph)
    }

    fn node(&mut self, node: &Node) -> Result<(), Error> {
        self.builder.set_origin(node.origin.clone());
        let results = self.builder.apply(node.op.clone(), &self.vars.all(&node.args))?;
        self.vars.bind(node.results(), results);
        Ok(())
    }

    fn with_checkpoints(&mut self, node: &Node) -> Result<(), Error> {
        let Op::Loop(repeat) = &node.op else { return self.node(node) };
        self.builder.set_origin(node.origin.clone());
        let args = repeat.ins(self.vars.all(&node.args));
        let body = Body { graph: repeat.body.clone(), captures: args.constants };
        let args = Roles::new(args.control, args.carries, args.sequences);
        let results = self.builder.apply_checkpointed_loop(repeat.span, args, body)?;
        self.vars.bind(node.results(), results.into_vec());
        Ok(())
    }
}
