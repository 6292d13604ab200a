//! Finds the batch of a graph, and the nodes that can take a block of it at a time.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::row_forms::{Form, by_rows};
use crate::{Graph, Node, Op, Reduction, Value};

/// How a node works on one block.
pub(super) struct Rule {
    pub result: Form,
    pub operands: SmallVec<Form, 3>,
}

#[derive(Default)]
pub(super) struct Batch {
    /// Its extent. An axis that has the batch may be a multiple of this, with the batch outermost.
    pub rows: usize,
    /// By the node's position.
    pub rules: FxHashMap<usize, Rule>,
    /// The bytes that those nodes store.
    bytes: usize,
}

impl Batch {
    /// Nothing says which input is data, so this takes the one whose axis 0 reaches the most of what is `stored`.
    pub fn find(graph: &Graph, stored: &[usize]) -> Self {
        let mut readers = vec![Vec::new(); graph.value_count()];
        for (position, node) in graph.nodes().iter().enumerate() {
            node.args.iter().for_each(|arg| readers[arg.index()].push(position));
        }
        let (mut best, mut is_cut) = (Self::default(), vec![false; graph.value_count()]);
        for &input in graph.inputs() {
            let ty = graph.ty(input);
            if is_cut[input.index()]
                || ty.is_tape()
                || ty.shape.first().is_none_or(|&rows| rows < 2)
            {
                continue;
            }
            let batch = Self::from_input(graph, &readers, stored, input);
            for (&position, rule) in &batch.rules {
                let operands = graph.nodes()[position].args.iter().zip(&rule.operands);
                operands.for_each(|(arg, &form)| is_cut[arg.index()] |= form == Form::Rows(0));
            }
            best = std::cmp::max_by_key(batch, best, |batch| batch.bytes);
        }
        best
    }

    fn from_input(graph: &Graph, readers: &[Vec<usize>], stored: &[usize], input: Value) -> Self {
        let mut this = Self { rows: graph.ty(input).shape[0], ..Self::default() };
        let mut axes = FxHashMap::from_iter([(input, 0)]);
        let mut pending = BTreeSet::from_iter(&readers[input.index()]);
        while let Some(&position) = pending.pop_first() {
            let node = &graph.nodes()[position];
            let known: SmallVec<_, 3> =
                node.args.iter().map(|arg| axes.get(arg).copied()).collect();
            let rule = rule(graph, node, &known, this.rows);
            let axis = match &rule {
                Some(Rule { result: Form::Rows(axis), .. }) => Some(*axis),
                // It waits for the whole of its other operand, and what follows can be cut again.
                _ => known[0].filter(|_| node.op == Op::After),
            };
            if let Some(axis) = axis {
                axes.insert(node.result(), axis);
                pending.extend(&readers[node.result().index()]);
                this.bytes = this.bytes.saturating_add(stored[node.result().index()]);
            }
            this.rules.extend(rule.map(|rule| (position, rule)));
        }
        this
    }
}

/// The rule for a node whose operands have the batch on these axes, if they have it.
fn rule(graph: &Graph, node: &Node, known: &[Option<usize>], rows: usize) -> Option<Rule> {
    if node.op.is_control() || graph.ty(node.result()).is_tape() {
        return None;
    }
    let shape = &graph.ty(node.result()).shape;
    let axes = (0..shape.len()).filter(|&axis| shape[axis] > 0 && shape[axis].is_multiple_of(rows));
    let apart = axes.filter_map(|axis| {
        Some(Rule { result: Form::Rows(axis), operands: by_rows(graph, node, axis, rows)? })
    });
    let summed: Option<SmallVec<Form, 3>> = match (&node.op, known) {
        (Op::Reduce(Reduction::Sum, axes), &[Some(axis)]) if axes.contains(&axis) => {
            Some([Form::Rows(axis)].into())
        }
        (Op::Matmul(_), _) => Some([1, 2].map(|back| Form::Rows(shape.len() - back)).into()),
        _ => None,
    };
    let fits = |rule: &Rule| {
        known
            .iter()
            .zip(&rule.operands)
            .all(|(axis, &form)| axis.is_none_or(|axis| form == Form::Rows(axis)))
    };
    apart.chain(summed.map(|operands| Rule { result: Form::Partial, operands })).find(fits)
}
