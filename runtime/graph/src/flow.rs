//! What depends on what: marks that spread along a graph's edges, through loops and branches.

use rustc_hash::FxHashSet;

use crate::{Branch, Graph, Loop, Node, Op, Type, Value};

/// A set of the values of one graph.
pub(crate) struct Marks(Vec<bool>);

impl Marks {
    pub fn none(graph: &Graph) -> Self {
        Self(vec![false; graph.value_count()])
    }

    pub fn has(&self, value: Value) -> bool {
        self.0[value.index()]
    }

    pub fn any(&self, values: impl IntoIterator<Item = Value>) -> bool {
        values.into_iter().any(|value| self.has(value))
    }

    /// Whether each of `values` is marked.
    pub fn of<'v>(&self, values: impl IntoIterator<Item = &'v Value>) -> Vec<bool> {
        values.into_iter().map(|&value| self.has(value)).collect()
    }

    pub fn results(&self, node: &Node) -> Vec<bool> {
        node.results().map(|value| self.has(value)).collect()
    }

    pub fn set(&mut self, value: Value) {
        self.0[value.index()] = true;
    }

    fn extend(&mut self, values: impl IntoIterator<Item = Value>, marks: &[bool]) {
        pick(values, marks).into_iter().for_each(|value| self.set(value));
    }
}

/// The items whose mark is set.
pub(crate) fn pick<T>(items: impl IntoIterator<Item = T>, marks: &[bool]) -> Vec<T> {
    items.into_iter().zip(marks).filter(|(_, marked)| **marked).map(|(item, _)| item).collect()
}

pub(crate) fn not(marks: &[bool]) -> Vec<bool> {
    marks.iter().map(|marked| !marked).collect()
}

/// The inverse of [`pick`]: the next item for each mark that is set, and `None` for the others.
pub(crate) fn spread<T>(items: &mut impl Iterator<Item = T>, marks: &[bool]) -> Vec<Option<T>> {
    marks.iter().map(|&marked| if marked { items.next() } else { None }).collect()
}

/// The carry fixpoint. `across` turns marks on one side of the body, inputs or outputs, into marks
/// on the other side, and a carry that is marked there is marked here at the next step. Returns
/// the marks on both sides once they stop changing.
fn settle(
    repeat: &Loop,
    mut here: Vec<bool>,
    across: impl Fn(&[bool]) -> Vec<bool>,
) -> [Vec<bool>; 2] {
    loop {
        let mut there = across(&here);
        if repeat.carried().all(|carry| here[carry] || !there[carry]) {
            there[repeat.carried()].copy_from_slice(&here[repeat.carried()]);
            return [here, there];
        }
        repeat.carried().for_each(|carry| here[carry] |= there[carry]);
    }
}

/// Whether the mark on some operand of a primitive or a call passes to a result of this type.
pub(crate) type Passes = fn(&Op, &Type) -> bool;

impl Loop {
    /// The marks on the body's inputs and on its outputs, given those on the operands.
    pub(crate) fn downstream(&self, args: &[bool], passes: Passes) -> [Vec<bool>; 2] {
        settle(self, args.to_vec(), |ins| {
            // The position does not depend on the count, but all else depends on the steps taken.
            let inputs = [&[false], &ins[1..]].concat();
            let outs = self.body.downstream(&inputs, passes).of(self.body.outputs());
            if ins[0] || outs[0] { vec![true; outs.len()] } else { outs }
        })
    }

    /// The body's outputs and its inputs that the marked results need.
    pub(crate) fn upstream(&self, results: &[bool]) -> [Vec<bool>; 2] {
        let mut outs = results.to_vec();
        outs[0] = true;
        let [outs, mut ins] =
            settle(self, outs, |outs| self.body.upstream(outs).of(self.body.inputs()));
        ins[0] = true;
        [outs, ins]
    }
}

impl Branch {
    /// The results that the marked arguments reach in either arm.
    pub(crate) fn downstream(&self, args: &[bool], passes: Passes) -> Vec<bool> {
        let [a, b] = self.arms.each_ref().map(|arm| arm.downstream(args, passes).of(arm.outputs()));
        a.into_iter().zip(b).map(|(a, b)| a || b).collect()
    }
}

impl Graph {
    /// The values that the marked inputs reach.
    pub(crate) fn downstream(&self, inputs: &[bool], passes: Passes) -> Marks {
        let mut marks = Marks::none(self);
        marks.extend(self.inputs().iter().copied(), inputs);
        for node in self.nodes() {
            match &node.op {
                _ if !marks.any(node.args.iter().copied()) => {}
                Op::Loop(repeat) => {
                    let [_, outs] = repeat.downstream(&marks.of(&node.args), passes);
                    marks.extend(node.results(), &outs);
                }
                Op::Branch(_) if marks.has(node.args[0]) => {
                    node.results().for_each(|result| marks.set(result))
                }
                Op::Branch(branch) => {
                    let results = branch.downstream(&marks.of(&node.args[1..]), passes);
                    marks.extend(node.results(), &results);
                }
                op => node
                    .results()
                    .filter(|&v| passes(op, self.ty(v)))
                    .for_each(|result| marks.set(result)),
            }
        }
        marks
    }

    /// The values that the marked outputs need.
    pub(crate) fn upstream(&self, outputs: &[bool]) -> Marks {
        let mut marks = Marks::none(self);
        marks.extend(self.outputs().iter().copied(), outputs);
        for node in self.nodes().iter().rev() {
            let args = node.args.iter().copied();
            match &node.op {
                _ if !marks.any(node.results()) => {}
                Op::Loop(repeat) => {
                    let [_, ins] = repeat.upstream(&marks.results(node));
                    marks.extend(args, &ins);
                }
                Op::Branch(branch) => {
                    marks.set(node.args[0]);
                    for arm in &branch.arms {
                        let inner = arm.upstream(&marks.results(node));
                        marks.extend(args.clone().skip(1), &inner.of(arm.inputs()));
                    }
                }
                _ => args.for_each(|arg| marks.set(arg)),
            }
        }
        marks
    }

    /// The nodes, in order, that compute `wanted` from inputs and from values that are `known`.
    /// Takes time in proportion to its answer, not to the graph.
    pub(crate) fn needed(&self, wanted: &[Value], known: impl Fn(Value) -> bool) -> Vec<&Node> {
        let (mut pending, mut found) = (wanted.to_vec(), FxHashSet::default());
        while let Some(value) = pending.pop() {
            if let Some(position) = self.position(value)
                && !known(value)
                && found.insert(position)
            {
                pending.extend(&self.nodes()[position].args);
            }
        }
        let mut positions: Vec<_> = found.into_iter().collect();
        positions.sort_unstable();
        positions.into_iter().map(|position| &self.nodes()[position]).collect()
    }

    pub(crate) fn types<'g>(&'g self, values: &'g [Value]) -> impl Iterator<Item = &'g Type> {
        values.iter().map(|&value| self.ty(value))
    }
}
