//! What lowering has in common on every device: where each value lives, and which formulas and
//! checks the units of a schedule become. A device implements [`Lower`] to make steps of those.

mod check;
mod formula;
mod free_list;
mod place;
mod view;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tracewright_graph::{Error, Graph, Loop, Node, Op, Roles, Scalar, Type, Value};

pub(crate) use self::check::{Check, Condition};
pub(crate) use self::formula::{Definition, Formula, Term};
pub(crate) use self::free_list::FreeList;
use self::place::Placement;
pub(crate) use self::view::{Buffer, View, collapse, stored};
use crate::fuse::{Unit, Work, schedule};

/// The views of one graph's values.
pub(crate) struct Scope<'g> {
    pub graph: &'g Graph,
    pub place: Placement,
    views: Vec<Option<View>>,
    /// Whether anything outside the unit that makes a value reads it.
    escapes: Vec<bool>,
}

impl Scope<'_> {
    pub fn view(&self, value: Value) -> &View {
        self.views[value.index()].as_ref().expect("scheduled after what it reads")
    }
}

/// The views of the inputs and outputs of a graph whose last outputs replace the inputs listed in
/// `updated`. `buffer` gives that of an input, or of a result when counting on from the inputs.
pub(crate) fn arguments(
    graph: &Graph,
    updated: &[usize],
    mut buffer: impl FnMut(usize) -> Buffer,
) -> (Vec<View>, Vec<View>) {
    let results = &graph.outputs()[..graph.outputs().len() - updated.len()];
    let all = graph.inputs().iter().chain(results).enumerate();
    let mut inputs: Vec<_> = all.map(|(i, &v)| View::dense(buffer(i), graph.ty(v))).collect();
    let mut outputs = inputs.split_off(graph.inputs().len());
    outputs.extend(updated.iter().map(|&input| inputs[input].clone()));
    (inputs, outputs)
}

/// The count of a loop, if that is known before it runs.
pub(crate) fn constant_count(graph: &Graph, node: &Node) -> Option<usize> {
    match graph.producer(node.args[0])?.op {
        Op::Full(Scalar::Int(count), _) => usize::try_from(count).ok(),
        _ => None,
    }
}

/// Writes the steps of a block, in an order in which they can run.
pub(crate) trait Lower {
    fn temporary(&mut self, ty: &Type) -> View;

    fn constant(&mut self, value: Scalar, ty: &Type) -> View;

    /// `0, 1, ..`, if the device can read that without storing it.
    fn counter(&mut self, _length: usize) -> Option<View> {
        None
    }

    /// Says that the steps which follow compute `nodes`.
    fn begin(&mut self, _nodes: &[&Node]) {}

    fn map(&mut self, formula: Formula);

    fn check(&mut self, check: Check);

    /// Writes `node`'s product, plus `addend`, to `target`. Those two may have another shape with
    /// the same elements, and may be the same memory.
    fn matmul(&mut self, scope: &Scope, node: &Node, addend: Option<&View>, target: &View);

    /// Any operation that [`single`](Self::single) leaves. A scatter's target holds its base.
    fn operation(&mut self, graph: &Graph, node: &Node, args: &[View], targets: &[View]);

    /// Writes `graph`'s outputs to `outputs`, which may be the views of inputs. An `atomic` block
    /// writes to no input before its last check.
    fn graph(&mut self, graph: &Graph, inputs: &[View], outputs: &[Option<View>], atomic: bool) {
        let owners: FxHashMap<&View, Value> =
            inputs.iter().zip(graph.inputs().iter().copied()).collect();
        let replaced: Vec<_> =
            outputs.iter().map(|view| owners.get(view.as_ref()?).copied()).collect();
        let units = schedule(graph, &replaced.iter().map(Option::is_some).collect::<Vec<_>>());
        let place =
            Placement::new(graph, &units, outputs, &replaced, atomic, |ty| self.temporary(ty));

        let count = graph.value_count();
        let mut scope =
            Scope { graph, place, views: vec![None; count], escapes: vec![false; count] };
        graph
            .inputs()
            .iter()
            .zip(inputs)
            .for_each(|(v, view)| scope.views[v.index()] = Some(view.clone()));
        units
            .iter()
            .flat_map(|unit| &unit.reads)
            .for_each(|value| scope.escapes[value.index()] = true);
        // Indices are checked as soon as they exist, so that several tables can then change in place.
        let mut unchecked: FxHashMap<Value, Vec<&Node>> = FxHashMap::default();
        for node in
            graph.nodes().iter().filter(|node| matches!(node.op, Op::Gather(_) | Op::Scatter(..)))
        {
            unchecked.entry(node.args[1]).or_default().push(node);
        }
        let mut check = |this: &mut Self, scope: &Scope, values: &[Value]| {
            for node in values.iter().filter_map(|value| unchecked.remove(value)).flatten() {
                let (Op::Gather(axis) | Op::Scatter(axis, _)) = node.op else { continue };
                this.check(Check::indices(
                    node,
                    scope.view(node.args[1]),
                    axis,
                    &graph.ty(node.args[0]).shape,
                ));
            }
        };
        check(self, &scope, graph.inputs());
        let mut postponed = Vec::new();
        for (position, unit) in units.iter().enumerate() {
            let Work::Output(index) = unit.work else {
                self.unit(&mut scope, unit);
                check(self, &scope, &unit.results());
                continue;
            };
            let source = scope.view(unit.reads[0]);
            match (&outputs[index], replaced[index]) {
                (Some(target), Some(input))
                    if source != target && !scope.place.is_free(input, position) =>
                {
                    postponed.push((self.copied(source), target));
                }
                (Some(target), _) => self.copy(source, target),
                (None, _) => {}
            }
        }
        postponed.into_iter().for_each(|(source, target)| self.copy(&source, target));
    }

    fn unit(&mut self, scope: &mut Scope, unit: &Unit) {
        self.begin(match &unit.work {
            Work::Map(nodes) => nodes,
            Work::MatmulAdd { product: node, .. } | Work::Single(node) => {
                std::slice::from_ref(node)
            }
            Work::Output(_) => &[],
        });
        match unit.work {
            Work::Map(ref nodes) => self.fused(scope, nodes),
            Work::MatmulAdd { product, addend, sum } => {
                let (target, addend) = (self.home(scope, sum), scope.view(addend).clone());
                self.matmul(scope, product, Some(&addend), &target);
            }
            Work::Single(node) => self.single(scope, node, &unit.reads),
            Work::Output(_) => unreachable!("the block delivers its outputs"),
        }
    }

    fn fused(&mut self, scope: &mut Scope, nodes: &[&Node]) {
        let graph = scope.graph;
        let mut formula = Formula::new(graph.ty(nodes[0].args[0]).shape.clone());
        let mut terms = FxHashMap::default();
        for node in nodes {
            let (result, dtype) = (node.result(), graph.ty(node.result()).dtype);
            let arg =
                |arg| terms.get(arg).copied().unwrap_or_else(|| formula.read(scope.view(*arg)));
            let args: SmallVec<Term, 3> = node.args.iter().map(arg).collect();
            if node.op.can_fail(dtype) {
                self.check(Check::non_zero(
                    node,
                    scope.view(node.args[1]),
                    Error::division_by_zero(),
                ));
            }
            let target = scope.escapes[result.index()].then(|| self.home(scope, result));
            match (&node.op, target) {
                (Op::Reduce(reduction, _), Some(target)) => {
                    formula.reduce(*reduction, args[0], &target)
                }
                (Op::Reduce(..), None) => {}
                (op, target) => {
                    let term = formula.apply(op.clone(), &args, dtype);
                    terms.insert(result, term);
                    target.iter().for_each(|target| formula.write(term, target));
                }
            }
        }
        self.map(formula);
    }

    fn single(&mut self, scope: &mut Scope, node: &Node, reads: &[Value]) {
        let args: Vec<View> = reads.iter().map(|&arg| scope.view(arg).clone()).collect();
        let alias = match &node.op {
            Op::Full(value, ty) => Some(self.constant(*value, ty)),
            Op::Iota(length) => self.counter(*length),
            Op::After => Some(args[0].clone()),
            // Windows that overlap read each element several times, so it is put in order once.
            Op::Windows(_, sliding) if sliding.size > sliding.stride && args[0].is_spread() => {
                self.copied(&args[0]).apply(&node.op)
            }
            op if op.is_view() => args[0].apply(op).or_else(|| self.copied(&args[0]).apply(op)),
            _ => None,
        };
        if alias.is_some() {
            scope.views[node.result().index()] = alias;
            return;
        }
        let targets: Vec<View> = node.results().map(|result| self.home(scope, result)).collect();
        match (&node.op, &args[..], &targets[..]) {
            (Op::Matmul(_), _, [target]) => self.matmul(scope, node, None, target),
            (Op::Check(kind, message), [x, holds], [target]) => {
                self.check(Check::non_zero(node, holds, Error::new(*kind, &**message)));
                self.copy(x, target);
            }
            (&Op::Concat(axis), parts, [target]) => {
                parts.iter().fold(0, |start, part| {
                    self.copy(part, &target.slice(axis, start, part.shape[axis]));
                    start + part.shape[axis]
                });
            }
            (Op::Scatter(..), [base, ..], [target]) => {
                self.copy(base, target);
                self.operation(scope.graph, node, &args, &targets);
            }
            _ => self.operation(scope.graph, node, &args, &targets),
        }
    }

    /// Puts a loop's first carries in `targets`, and zeros wherever it may not push.
    fn start_loop(
        &mut self,
        graph: &Graph,
        node: &Node,
        repeat: &Loop,
        args: &Roles<View>,
        targets: &Roles<View>,
    ) {
        args.carries
            .iter()
            .zip(&targets.carries)
            .for_each(|(start, carry)| self.copy(start, carry));
        let length = repeat.span.length;
        if length.is_some() && (constant_count(graph, node) != length || repeat.exits_early()) {
            let pushed = targets.sequences.iter().zip(repeat.outs(node.results()).sequences);
            let tensors = pushed.filter(|(_, whole)| !graph.ty(*whole).is_tape());
            tensors.for_each(|(sequence, _)| self.fill(Scalar::Int(0), sequence));
        }
    }

    /// Where the unit that makes `value` has to write it.
    fn home(&mut self, scope: &mut Scope, value: Value) -> View {
        let view = scope
            .place
            .wish(value)
            .cloned()
            .unwrap_or_else(|| self.temporary(scope.graph.ty(value)));
        scope.views[value.index()].insert(view).clone()
    }

    fn copy(&mut self, source: &View, target: &View) {
        if source != target {
            self.map(Formula::copy(source, target));
        }
    }

    /// A row-major copy.
    fn copied(&mut self, source: &View) -> View {
        let copy = self.temporary(&source.ty());
        self.copy(source, &copy);
        copy
    }

    fn fill(&mut self, value: Scalar, target: &View) {
        let source = self.constant(value, &target.ty());
        self.copy(&source, target);
    }
}
