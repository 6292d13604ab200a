//! Fusion: groups a graph's nodes into units that each run as one kernel, and orders the units.
//!
//! Each node gets a level: the number of kernels that must follow it. Elementwise nodes that touch
//! and share a level form a group, so no path can leave a group and come back to it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tracewright_graph::{Binary, Graph, Node, Op, Product, Value};

/// Groups over at most this many elements are merged even if they do not touch, since starting a
/// kernel costs more than running them.
const TINY: usize = 64;

/// One step of the schedule.
pub(crate) struct Unit<'g> {
    pub work: Work<'g>,
    /// Each operand that comes from outside the unit, once for each use.
    pub reads: SmallVec<Value, 3>,
}

pub(crate) enum Work<'g> {
    /// Elementwise nodes over one shape, and reductions of them.
    Map(Vec<&'g Node>),
    /// `sum` is the product plus `addend`, with perhaps a reshape in between.
    MatmulAdd { product: &'g Node, addend: Value, sum: Value },
    /// Any other node. A scatter reads its values straight from the operands of a gather that only
    /// it uses, which then has no unit.
    Single(&'g Node),
    /// Delivers the output with this index.
    Output(usize),
}

impl Unit<'_> {
    /// The values that it defines for others.
    pub fn results(&self) -> SmallVec<Value, 2> {
        match &self.work {
            Work::Map(nodes) => nodes.iter().map(|node| node.result()).collect(),
            Work::MatmulAdd { sum, .. } => [*sum].into_iter().collect(),
            Work::Single(node) => node.results().collect(),
            Work::Output(_) => SmallVec::new(),
        }
    }
}

/// Whether the result is in the memory of the first operand.
pub(crate) fn is_alias(op: &Op) -> bool {
    op.is_view() || *op == Op::After
}

/// For each value, the one that it comes from `through` such operations alone.
pub(crate) fn roots(graph: &Graph, through: fn(&Op) -> bool) -> Vec<Value> {
    let mut roots: Vec<_> = graph.values().collect();
    for node in graph.nodes().iter().filter(|node| through(&node.op)) {
        roots[node.result().index()] = roots[node.args[0].index()];
    }
    roots
}

/// The units in an order in which they can run. Those that make an output marked in `in_place`
/// come as late as they can, so that what they overwrite has been read by then.
pub(crate) fn schedule<'g>(graph: &'g Graph, in_place: &[bool]) -> Vec<Unit<'g>> {
    let mut units = Vec::new();
    let mut fused = vec![false; graph.nodes().len()];
    let uses = graph.use_counts();
    for (position, node) in graph.nodes().iter().enumerate() {
        if let Some((product, addend, absorbed)) = matmul_add(graph, &uses, node) {
            absorbed.into_iter().chain([position]).for_each(|position| fused[position] = true);
            let reads = product.args.iter().copied().chain([addend]).collect();
            units.push(Unit {
                work: Work::MatmulAdd { product, addend, sum: node.result() },
                reads,
            });
        }
    }
    for (position, node) in graph.nodes().iter().enumerate() {
        if let Some(gather) = relayed(graph, &uses, node) {
            (fused[position], fused[gather]) = (true, true);
            let reads = node.args[..2].iter().chain(&graph.nodes()[gather].args).copied().collect();
            units.push(Unit { work: Work::Single(node), reads });
        }
    }
    for group in Groups::new(graph, &fused).finish() {
        let inside =
            |arg: &Value| graph.position(*arg).is_some_and(|p| group.binary_search(&p).is_ok());
        let nodes: Vec<_> = group.iter().map(|&position| &graph.nodes()[position]).collect();
        let reads =
            nodes.iter().flat_map(|node| &node.args).copied().filter(|arg| !inside(arg)).collect();
        let work = if is_map(graph, nodes[0]) { Work::Map(nodes) } else { Work::Single(nodes[0]) };
        units.push(Unit { work, reads });
    }
    let outputs = graph.outputs().iter().enumerate();
    units.extend(outputs.map(|(index, &value)| Unit {
        work: Work::Output(index),
        reads: [value].into_iter().collect(),
    }));
    order(graph, units, in_place)
}

fn is_map(graph: &Graph, node: &Node) -> bool {
    (node.op.is_elementwise() || matches!(node.op, Op::Reduce(..)))
        && !graph.ty(node.result()).is_tape()
}

/// The product and addend of a sum that can be one matrix kernel, and the nodes that it absorbs.
fn matmul_add<'g>(
    graph: &'g Graph,
    uses: &[usize],
    sum: &Node,
) -> Option<(&'g Node, Value, Vec<usize>)> {
    let (Op::Binary(Binary::Add), &[a, b]) = (&sum.op, &sum.args[..]) else { return None };
    [(b, a), (a, b)].into_iter().find_map(|(mut value, addend)| {
        let mut absorbed = Vec::new();
        loop {
            absorbed.push(graph.position(value).filter(|_| uses[value.index()] == 1)?);
            let node = graph.producer(value)?;
            match node.op {
                Op::Reshape(_) => value = node.args[0],
                Op::Matmul(Product::Ieee) if graph.ty(value).dtype.is_float() => {
                    return Some((node, addend, absorbed));
                }
                _ => return None,
            }
        }
    })
}

/// The position of the gather whose rows a scatter, and nothing else, goes on to write.
fn relayed(graph: &Graph, uses: &[usize], scatter: &Node) -> Option<usize> {
    let (&Op::Scatter(axis, _), &[_, _, values]) = (&scatter.op, &scatter.args[..]) else {
        return None;
    };
    graph
        .position(values)
        .filter(|&gather| uses[values.index()] == 1 && graph.nodes()[gather].op == Op::Gather(axis))
}

/// A union-find over the positions of nodes.
struct Groups<'g, 'a> {
    graph: &'g Graph,
    fused: &'a [bool],
    roots: Vec<Value>,
    levels: Vec<usize>,
    parents: Vec<usize>,
}

impl<'g, 'a> Groups<'g, 'a> {
    fn new(graph: &'g Graph, fused: &'a [bool]) -> Self {
        let count = graph.nodes().len();
        Self {
            graph,
            fused,
            roots: roots(graph, Op::is_view),
            levels: vec![0; count],
            parents: (0..count).collect(),
        }
    }

    fn is_map(&self, position: usize) -> bool {
        !self.fused[position] && is_map(self.graph, &self.graph.nodes()[position])
    }

    /// The nodes whose results the one at `position` reads, and whether one kernel can do both.
    fn edges(&self, position: usize) -> SmallVec<(usize, bool), 3> {
        let (graph, node) = (self.graph, &self.graph.nodes()[position]);
        let edge = |(index, &arg): (usize, &Value)| {
            let source = graph.position(self.roots[arg.index()])?;
            let from = &graph.nodes()[source];
            // An integer divisor is checked before the kernel runs, so it has to be in memory.
            let checked = || index == 1 && node.op.can_fail(graph.ty(node.result()).dtype);
            let direct = from.result() == arg && from.op.is_elementwise();
            let fusible = direct && self.is_map(source) && self.is_map(position) && !checked();
            (!matches!(from.op, Op::Full(..))).then_some((source, fusible))
        };
        node.args.iter().enumerate().filter_map(edge).collect()
    }

    fn find(&mut self, mut position: usize) -> usize {
        while self.parents[position] != position {
            self.parents[position] = self.parents[self.parents[position]];
            position = self.parents[position];
        }
        position
    }

    /// Puts the group of `member` into that of `host`, whose level it takes.
    fn join(&mut self, member: usize, host: usize) {
        let (member, host) = (self.find(member), self.find(host));
        self.parents[member] = host;
    }

    fn level(&mut self, position: usize) -> usize {
        let group = self.find(position);
        self.levels[group]
    }

    fn members(&mut self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.parents.len()];
        for position in (0..self.parents.len()).filter(|&position| !self.fused[position]) {
            members[self.find(position)].push(position);
        }
        members.retain(|group| !group.is_empty());
        members
    }

    fn finish(mut self) -> Vec<Vec<usize>> {
        let kernels = |&position: &usize| !self.graph.nodes()[position].op.is_view();
        let kernels: Vec<usize> = (0..self.levels.len()).filter(kernels).collect();
        // As late as possible, so that a value is made in the kernel that first needs it.
        for &position in kernels.iter().rev() {
            for (source, fusible) in self.edges(position) {
                self.levels[source] =
                    self.levels[source].max(self.levels[position] + usize::from(!fusible));
            }
        }
        for &position in &kernels {
            for (source, fusible) in self.edges(position) {
                if fusible && self.levels[source] == self.levels[position] {
                    self.join(position, source);
                }
            }
        }
        let mut groups = self.members();
        groups.retain(|group| self.is_map(group[0]));
        groups.sort_by_key(|group| Reverse(self.levels[group[0]]));
        groups.iter().for_each(|group| self.pull(group));

        let mut tiny = FxHashMap::default();
        for group in &groups {
            let shape = &self.graph.ty(self.graph.nodes()[group[0]].args[0]).shape;
            if shape.elements() <= TINY {
                let host = *tiny.entry((self.level(group[0]), shape)).or_insert(group[0]);
                self.join(group[0], host);
            }
        }
        self.members()
    }

    /// Moves a group up into the kernels that feed it, if all that it reads is ready by then.
    fn pull(&mut self, group: &[usize]) {
        let mut edges: Vec<_> = group.iter().flat_map(|&position| self.edges(position)).collect();
        edges.retain(|(source, _)| group.binary_search(source).is_err());
        let ready =
            edges.iter().map(|&(source, fusible)| self.level(source) - usize::from(!fusible)).min();
        for (source, fusible) in edges {
            if fusible && Some(self.level(source)) == ready {
                self.join(group[0], source);
            }
        }
    }
}

/// Sorts the units topologically, otherwise keeping the order in which their nodes were written.
fn order<'g>(graph: &Graph, units: Vec<Unit<'g>>, in_place: &[bool]) -> Vec<Unit<'g>> {
    let mut makers = vec![None; graph.value_count()];
    for (index, unit) in units.iter().enumerate() {
        unit.results().into_iter().for_each(|value| makers[value.index()] = Some(index));
    }
    let mut late = vec![false; units.len()];
    let mut readers = vec![Vec::new(); units.len()];
    let mut waiting = vec![0; units.len()];
    for (index, unit) in units.iter().enumerate() {
        let overwrites = matches!(unit.work, Work::Output(output) if in_place[output]);
        late[index] |= overwrites;
        for maker in unit.reads.iter().filter_map(|value| makers[value.index()]) {
            readers[maker].push(index);
            waiting[index] += 1;
            late[maker] |= overwrites;
        }
    }
    let key = |index: usize| {
        let written =
            units[index].results().into_iter().filter_map(|value| graph.position(value)).max();
        Reverse((late[index], written, index))
    };
    let mut ready: BinaryHeap<_> =
        (0..units.len()).filter(|&index| waiting[index] == 0).map(key).collect();
    let mut ranks = vec![0; units.len()];
    for rank in 0..units.len() {
        let Reverse((.., index)) = ready.pop().expect("the units have no cycle");
        ranks[index] = rank;
        for &reader in &readers[index] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then(|| key(reader)));
        }
    }
    let mut ranked: Vec<_> = ranks.into_iter().zip(units).collect();
    ranked.sort_unstable_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, unit)| unit).collect()
}
