//! Decides which values are made straight in the memory that they are headed for.
//!
//! An output, a part of a concatenation, or the operand that a scatter or a loop goes on to change
//! would otherwise be made in one place and copied to another. A wish says where to make it instead.
//! A value with no wish gets a temporary, and whoever wanted it elsewhere copies it.

use rustc_hash::FxHashMap;
use tracewright_graph::{Branch, Graph, Node, Op, Type, Value};

use super::View;
use crate::fuse::{Unit, Work, is_alias, roots};

#[derive(Clone)]
struct Wish {
    view: View,
    /// The input that is still in this memory until its last read.
    replaces: Option<Value>,
    /// The position of the unit that will change this memory.
    changed_at: Option<usize>,
}

pub(crate) struct Placement {
    roots: Vec<Value>,
    /// For each value that is no view, the positions of the unit that makes it, and of the last
    /// unit that reads it or a view of it.
    made: Vec<Option<usize>>,
    last_read: Vec<Option<usize>>,
    /// No input may be overwritten before this position, because an earlier unit can still fail.
    barrier: usize,
    wishes: FxHashMap<Value, Wish>,
}

impl Placement {
    /// `replaced` names the input, if any, that each of `outputs` is the memory of. An `atomic`
    /// block changes no input unless it succeeds.
    pub fn new(
        graph: &Graph,
        units: &[Unit],
        outputs: &[Option<View>],
        replaced: &[Option<Value>],
        atomic: bool,
        mut temporary: impl FnMut(&Type) -> View,
    ) -> Self {
        let (roots, unset) = (roots(graph, is_alias), vec![None; graph.value_count()]);
        let mut this = Self {
            roots,
            made: unset.clone(),
            last_read: unset,
            barrier: 0,
            wishes: FxHashMap::default(),
        };
        for (position, unit) in units.iter().enumerate() {
            unit.results().into_iter().for_each(|value| this.made[value.index()] = Some(position));
            unit.reads.iter().for_each(|value| {
                this.last_read[this.roots[value.index()].index()] = Some(position)
            });
            let fails = |node: &Node| node.op.can_fail(graph.ty(node.result()).dtype);
            match &unit.work {
                _ if !atomic => {}
                Work::Single(node) if node.op.is_control() || matches!(node.op, Op::Host(_)) => {
                    this.barrier = position + 1
                }
                Work::Single(node) if matches!(node.op, Op::Gather(_) | Op::Scatter(..)) => {
                    let indices = unit.reads.iter().skip(1).step_by(2);
                    let checked = indices.filter_map(|indices| this.made[indices.index()]).max();
                    this.barrier = this.barrier.max(checked.map_or(0, |made| made + 1));
                }
                // These check their operands before they write.
                Work::Single(node) if fails(node) => this.barrier = position,
                Work::Map(nodes) if nodes.iter().any(|node| fails(node)) => this.barrier = position,
                _ => {}
            }
        }

        let mut targets: Vec<_> = graph.outputs().iter().zip(outputs).zip(replaced).collect();
        // A carry that is also pushed is best made in place: the push is a plain copy of it.
        targets.sort_by_key(|(_, replaces)| replaces.is_none());
        for ((&value, view), &replaces) in targets {
            if let Some(view) = view.clone() {
                this.offer(graph, units, value, Wish { view, replaces, changed_at: None });
            }
        }
        for (position, unit) in units.iter().enumerate().rev() {
            let Work::Single(node) = unit.work else { continue };
            for result in node.results() {
                let changed = changed_operand(node, result);
                if changed.is_none() && !matches!(node.op, Op::Concat(_)) {
                    continue;
                }
                let fresh =
                    || Wish { view: temporary(graph.ty(result)), replaces: None, changed_at: None };
                let wish = this.wishes.entry(result).or_insert_with(fresh).clone();
                if let Op::Concat(axis) = node.op {
                    node.args.iter().fold(0, |start, &part| {
                        let len = graph.ty(part).shape[axis];
                        // Whatever changes the whole later does not know that it holds this part.
                        let changed_at = wish.changed_at.map(|at| at - 1);
                        let view = wish.view.slice(axis, start, len);
                        this.offer(graph, units, part, Wish { view, changed_at, ..wish });
                        start + len
                    });
                } else if let Some(operand) =
                    changed.filter(|&operand| this.reads(unit, operand) == 1)
                {
                    this.offer(graph, units, operand, Wish { changed_at: Some(position), ..wish });
                }
            }
        }
        this
    }

    /// Where `value` has to be made, if it matters.
    pub fn wish(&self, value: Value) -> Option<&View> {
        self.wishes.get(&value).map(|wish| &wish.view)
    }

    pub fn root(&self, value: Value) -> Value {
        self.roots[value.index()]
    }

    /// Whether the unit at `position` may write anything to the memory of `input`.
    pub fn is_free(&self, input: Value, position: usize) -> bool {
        position >= self.barrier && self.last_read[input.index()] < Some(position)
    }

    /// How many of a unit's operands share the memory of `value`.
    fn reads(&self, unit: &Unit, value: Value) -> usize {
        unit.reads.iter().filter(|&&read| self.root(read) == self.root(value)).count()
    }

    /// Gives `value` the wish, if that is safe.
    fn offer(&mut self, graph: &Graph, units: &[Unit], mut value: Value, mut wish: Wish) {
        while let Some(node) = graph.producer(value).filter(|node| is_alias(&node.op)) {
            let source = &graph.ty(node.args[0]).shape;
            let (Op::Reshape(_), Some(view)) = (&node.op, wish.view.reshape(source)) else {
                return;
            };
            (value, wish.view) = (node.args[0], view);
        }
        let Some(position) = self.made[value.index()] else { return };
        let dead_in_time =
            wish.changed_at.is_none_or(|at| self.last_read[value.index()] <= Some(at));
        let overwrites_safely = wish.replaces.is_none_or(|input| {
            let last = position >= self.barrier && self.last_read[input.index()] == Some(position);
            self.is_free(input, position)
                || last && self.in_step(graph, &units[position], input, value)
        });
        if dead_in_time && overwrites_safely {
            self.wishes.entry(value).or_insert(wish);
        }
    }

    /// Whether a unit reads each element of `input` only to make the same element of `result`.
    fn in_step(&self, graph: &Graph, unit: &Unit, input: Value, result: Value) -> bool {
        let is_input = |mut value: Value| {
            while let Some(node) =
                graph.producer(value).filter(|node| matches!(node.op, Op::Reshape(_)))
            {
                value = node.args[0];
            }
            value == input
        };
        let direct = unit.reads.iter().filter(|&&read| is_input(read)).count();
        graph.ty(input).shape.elements() == graph.ty(result).shape.elements()
            && direct == self.reads(unit, input)
            && match unit.work {
                Work::Map(_) => graph.producer(result).is_some_and(|node| node.op.is_elementwise()),
                Work::MatmulAdd { addend, .. } => direct == 1 && is_input(addend),
                Work::Single(node) => {
                    direct == 1 && changed_operand(node, result).is_some_and(is_input)
                }
                Work::Output(_) => false,
            }
    }
}

/// The operand that a node turns into `result` by changing it in place.
fn changed_operand(node: &Node, result: Value) -> Option<Value> {
    let index = result.index() - node.result().index();
    match &node.op {
        Op::Scatter(..) => Some(node.args[0]),
        Op::Loop(repeat) => repeat.carried().contains(&index).then(|| node.args[index]),
        Op::Branch(branch) => changed_by_arm(branch, index).map(|input| node.args[1 + input]),
        _ => None,
    }
}

/// The input that some arm returns as output `index`, as it is or changed in place.
fn changed_by_arm(branch: &Branch, index: usize) -> Option<usize> {
    let source = |arm: &Graph, index: usize| {
        let mut value = arm.outputs()[index];
        while let Some(node) = arm.producer(value) {
            value = if let Op::Reshape(_) = node.op {
                node.args[0]
            } else {
                changed_operand(node, value)?
            };
        }
        arm.inputs()
            .iter()
            .position(|&input| input == value && arm.ty(input) == arm.ty(arm.outputs()[index]))
    };
    let sources = |index| branch.arms.iter().find_map(|arm| source(arm, index));
    // Only one result can take over an operand's memory.
    sources(index).filter(|&input| (0..index).all(|earlier| sources(earlier) != Some(input)))
}
