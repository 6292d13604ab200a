//! What the parts of an outlined graph hand to one another, and where that waits.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracewright_graph::{Call, Error, Graph, Node, Op, Value};

use crate::fuse::roots;
use crate::{Array, Device};

#[derive(Default)]
pub(super) struct Handover {
    /// For a call's address, which of its results wait on the host. Whatever reads one fetches it.
    parked: FxHashMap<usize, Vec<usize>>,
    /// The bytes of all of those.
    pub parked_bytes: usize,
    /// The most bytes that are on the GPU at once, not counting the graph's inputs and results.
    pub peak_bytes: usize,
}

/// How a value is read, itself or through views.
#[derive(Clone, Copy, Default)]
struct Reads {
    /// The position of the last node that does.
    last: usize,
    by_host: bool,
    as_result: bool,
}

impl Handover {
    /// The outputs after the first `results` replace inputs, and until the end are held beside them.
    /// If it `may_park`, a call's result goes to the host when a call past the next node reads it.
    pub fn new(graph: &Graph, results: usize, may_park: bool) -> Self {
        let (reads, nodes) = (reads(graph, results), graph.nodes());
        let bytes = |value: Value| graph.ty(value).bytes();
        let (mut this, mut is_parked) = (Self::default(), vec![false; graph.value_count()]);
        let (mut live, mut dying) = (0, vec![0; nodes.len() + 1]);
        for (position, node) in nodes.iter().enumerate().filter(|(_, node)| !node.op.is_view()) {
            let fetched = node.args.iter().filter(|arg| is_parked[arg.index()]);
            let mut passing: usize = fetched.map(|&arg| bytes(arg)).sum();
            for (index, result) in node.results().enumerate() {
                let Reads { last, by_host, as_result } = reads[result.index()];
                if as_result || graph.ty(result).is_tape() {
                    continue;
                }
                let may_wait = may_park && !by_host && !graph.ty(result).shape.is_empty();
                match &node.op {
                    Op::Call(call) if may_wait && last > position + 1 => {
                        this.parked.entry(Arc::as_ptr(call).addr()).or_default().push(index);
                        is_parked[result.index()] = true;
                        this.parked_bytes += bytes(result);
                        passing += bytes(result);
                    }
                    _ => {
                        live += bytes(result);
                        dying[last.max(position)] += bytes(result);
                    }
                }
            }
            let bodies = node.op.bodies().iter().filter(|_| !is_call(node));
            let inner = bodies
                .map(|body| Self::new(body, body.outputs().len(), false).peak_bytes)
                .max()
                .unwrap_or(0);
            this.peak_bytes = this.peak_bytes.max(live + passing + inner);
            live -= dying[position];
        }
        this
    }

    /// Moves those of a call's `results` to the host that are to wait there.
    pub fn park(&self, call: &Arc<Call>, mut results: Vec<Array>) -> Result<Vec<Array>, Error> {
        for &index in self.parked.get(&Arc::as_ptr(call).addr()).into_iter().flatten() {
            results[index] = results[index].to(Device::Cpu)?;
        }
        Ok(results)
    }
}

fn is_call(node: &Node) -> bool {
    matches!(node.op, Op::Call(_))
}

fn reads(graph: &Graph, results: usize) -> Vec<Reads> {
    let (roots, mut all) = (roots(graph, Op::is_view), vec![Reads::default(); graph.value_count()]);
    for (position, node) in graph.nodes().iter().enumerate() {
        for arg in &node.args {
            let reads = &mut all[roots[arg.index()].index()];
            reads.by_host |= !is_call(node);
            if !node.op.is_view() {
                reads.last = position;
            }
        }
    }
    for (index, output) in graph.outputs().iter().enumerate() {
        all[roots[output.index()].index()] =
            Reads { last: graph.nodes().len(), by_host: true, as_result: index < results };
    }
    all
}
