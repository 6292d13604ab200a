//! Turns the units of a schedule into steps over views.

mod arena;
mod control;
mod formula;
mod map;
mod matmul;
mod place;

use rustc_hash::FxHashMap;
use tracewright_graph::{Binary, DType, Error, Graph, Node, Op, Scalar, Type, Value};

use self::formula::Formula;
use self::place::Placement;
use super::Strategy;
use super::kernel::{Batch, Block, Check, Indexed, Step, Transfer};
use super::view::{Buffer, View, stored};
use crate::Element;
use crate::array::with_element;
use crate::dense::Dense;
use crate::fuse::{Unit, Work, schedule};

/// The buffer that holds one copy of each constant.
pub(super) const CONSTANTS: Buffer = Buffer(0);

/// A lowered graph.
pub(super) struct Program {
    pub block: Block,
    pub buffers: usize,
    pub constants: Vec<u64>,
    /// How many functions of machine code it has.
    pub functions: usize,
}

impl Program {
    /// The buffer of an input, or of a result when counting on from the inputs.
    pub fn argument(index: usize) -> Buffer {
        Buffer(1 + index)
    }
}

/// A word whose first bytes are `value` as a `dtype`.
pub(super) fn encode(value: Scalar, dtype: DType) -> u64 {
    let mut bytes = [0; 8];
    with_element!(dtype, T => {
        bytes[..dtype.size()].copy_from_slice(bytemuck::bytes_of(&T::from_scalar(value)));
    });
    u64::from_ne_bytes(bytes)
}

/// Lowers a graph whose last outputs replace the inputs listed in `updated`.
pub(super) fn lower(graph: &Graph, updated: &[usize], strategy: Strategy) -> Program {
    let results = &graph.outputs()[..graph.outputs().len() - updated.len()];
    let arguments = graph.inputs().iter().chain(results).enumerate();
    let views: Vec<_> =
        arguments.map(|(i, &v)| View::dense(Program::argument(i), graph.ty(v))).collect();
    let (inputs, results) = views.split_at(graph.inputs().len());
    let outputs = results.iter().chain(updated.iter().map(|&input| &inputs[input]));
    let outputs: Vec<_> = outputs.cloned().collect();

    let mut lowerer = Lowerer { buffers: 1 + views.len(), strategy, ..Lowerer::default() };
    let block = lowerer.function(graph, inputs, outputs);
    let mut constants = vec![0; lowerer.constants.len()];
    lowerer.constants.into_iter().for_each(|(word, index)| constants[index] = word);
    Program { block, buffers: lowerer.buffers, constants, functions: lowerer.functions }
}

#[derive(Default)]
struct Lowerer {
    #[cfg_attr(not(feature = "cranelift"), allow(dead_code))]
    strategy: Strategy,
    functions: usize,
    buffers: usize,
    constants: FxHashMap<u64, usize>,
    /// The blocks being written, outermost first.
    open: Vec<Draft>,
}

/// A block before its memory is laid out.
#[derive(Default)]
struct Draft {
    steps: Vec<Step>,
    sizes: FxHashMap<Buffer, usize>,
    /// In a loop's body, the inputs that are the same at every step.
    invariant: Vec<Value>,
    /// The right-hand sides that were packed ahead of this loop, by layout and panel width.
    packed: FxHashMap<(View, usize), View>,
}

/// The views of one graph's values.
struct Scope<'g> {
    graph: &'g Graph,
    place: Placement,
    views: Vec<Option<View>>,
    /// Whether anything outside the unit that makes a value reads it.
    escapes: Vec<bool>,
}

impl Scope<'_> {
    fn view(&self, value: Value) -> &View {
        self.views[value.index()].as_ref().expect("scheduled after what it reads")
    }
}

impl Lowerer {
    fn function(&mut self, graph: &Graph, inputs: &[View], outputs: Vec<View>) -> Block {
        #[cfg(feature = "cranelift")]
        if self.strategy == Strategy::Fastest
            && let Some(native) = super::unroll::function(graph, inputs, &outputs)
        {
            self.functions += 1;
            return Block {
                steps: vec![Step::Native(Box::new(native))],
                temporaries: Vec::new(),
                bytes: 0,
            };
        }
        self.block(graph, inputs, &Vec::from_iter(outputs.into_iter().map(Some)), Vec::new())
    }

    /// The steps that write `graph`'s outputs to `outputs`, which may be the views of inputs.
    fn block(
        &mut self,
        graph: &Graph,
        inputs: &[View],
        outputs: &[Option<View>],
        invariant: Vec<Value>,
    ) -> Block {
        self.open.push(Draft { invariant, ..Draft::default() });
        let owners: FxHashMap<&View, Value> =
            inputs.iter().zip(graph.inputs().iter().copied()).collect();
        let replaced: Vec<_> =
            outputs.iter().map(|view| owners.get(view.as_ref()?).copied()).collect();
        let units = schedule(graph, &replaced.iter().map(Option::is_some).collect::<Vec<_>>());
        let atomic = self.open.len() == 1;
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
                this.push(Step::Check(Check::indices(
                    node,
                    scope.view(node.args[1]),
                    axis,
                    &graph.ty(node.args[0]).shape,
                )));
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
        let Draft { steps, sizes, .. } = self.open.pop().expect("pushed above");
        arena::lay_out(steps, &sizes)
    }

    fn unit(&mut self, scope: &mut Scope, unit: &Unit) {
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

    fn single(&mut self, scope: &mut Scope, node: &Node, reads: &[Value]) {
        let args: Vec<View> = reads.iter().map(|&arg| scope.view(arg).clone()).collect();
        let alias = match &node.op {
            Op::Full(value, ty) => Some(self.constant(*value, ty)),
            Op::After => Some(args[0].clone()),
            op if op.is_view() => args[0].apply(op).or_else(|| self.copied(&args[0]).apply(op)),
            _ => None,
        };
        if alias.is_some() {
            scope.views[node.result().index()] = alias;
            return;
        }
        let targets: Vec<View> = node.results().map(|result| self.home(scope, result)).collect();
        match (&node.op, &args[..], &targets[..]) {
            (Op::Loop(repeat), ..) => self.repeat(scope.graph, node, repeat, &args, &targets),
            (Op::Branch(branch), ..) => {
                self.branch(&args[0], branch.arms.each_ref(), &args[1..], &targets)
            }
            (Op::Call(call), ..) => {
                let always = self.constant(Scalar::Bool(true), &Type::scalar(DType::Bool));
                self.branch(&always, [&call.body, &Graph::default()], &args, &targets);
            }
            (Op::Length, [tape], [length]) => {
                let entry = stored(&scope.graph.ty(node.args[0]).item()).bytes();
                self.push(Step::Length { entry, views: Box::new([tape.clone(), length.clone()]) });
            }
            (Op::Matmul(_), _, [target]) => self.matmul(scope, node, None, target),
            (Op::Check(kind, message), [x, holds], [target]) => {
                self.push(Step::Check(Check::non_zero(node, holds, Error::new(*kind, &**message))));
                self.copy(x, target);
            }
            (Op::Iota(_), _, [target]) => self.push(Step::Iota(target.clone())),
            (&Op::Overlap(axis, sliding, _), [parts], [target]) => {
                self.fill(Scalar::Int(0), target);
                // Neither one entry of all windows nor all entries of one window overlap themselves.
                let windows = target.apply(&Op::Windows(axis, sliding)).expect("a view");
                let axis = if parts.shape[axis] < sliding.size { axis } else { axis + 1 };
                for index in 0..parts.shape[axis] {
                    let [total, part] = [&windows, parts].map(|view| view.slice(axis, index, 1));
                    let mut formula = Formula::new(total.shape.clone());
                    let terms = [formula.read(&total), formula.read(&part)];
                    let sum = formula.apply(Op::Binary(Binary::Add), &terms, total.dtype);
                    formula.write(sum, &total);
                    self.map(formula);
                }
            }
            (&Op::Concat(axis), parts, [target]) => {
                parts.iter().fold(0, |start, part| {
                    self.copy(part, &target.slice(axis, start, part.shape[axis]));
                    start + part.shape[axis]
                });
            }
            (&Op::Gather(axis), [table, indices], [target]) => {
                self.push(Step::Indexed(Indexed::new(
                    Transfer::Write,
                    axis,
                    [(target, None), (table, Some(indices))],
                )));
            }
            (&Op::Scatter(axis, update), [base, indices, values, sources @ ..], [target]) => {
                let transfer = update.binary().map_or(Transfer::Write, Transfer::Combine);
                self.copy(base, target);
                self.push(Step::Indexed(Indexed::new(
                    transfer,
                    axis,
                    [(target, Some(indices)), (values, sources.first())],
                )));
            }
            (Op::Binary(_), [a, b], [sum]) => {
                let ty = scope.graph.ty(node.result()).clone();
                self.push(Step::AddTapes {
                    ty,
                    views: Box::new([a.clone(), b.clone(), sum.clone()]),
                });
            }
            (op, _, [target]) if op.batch_axes(target.shape.len()).is_some() => {
                self.batch(op, &args, target);
            }
            (op, ..) => unreachable!("`{}` is a view or belongs to a fused unit", op.name()),
        }
    }

    /// An operation on whole lines or matrices, whose routine takes only row-major memory.
    fn batch(&mut self, op: &Op, args: &[View], target: &View) {
        if target.is_empty() {
            return;
        }
        let row_major =
            |arg: &View| if arg.is_row_major() { arg.clone() } else { self.copied(arg) };
        let args: Vec<View> = args.iter().map(row_major).collect();
        let (first, last) = (args[0].clone(), args[args.len() - 1].clone());
        let result =
            if target.is_row_major() { target.clone() } else { self.temporary(&target.ty()) };
        self.push(Step::Batch(Batch::new(
            Dense::new(op, &last.ty()),
            [first, last, result.clone()],
        )));
        self.copy(&result, target);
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

    fn push(&mut self, step: Step) {
        self.draft().steps.push(step);
    }

    fn draft(&mut self) -> &mut Draft {
        self.open.last_mut().expect("a block is open")
    }

    /// A buffer whose address some step sets.
    fn cursor(&mut self) -> Buffer {
        self.buffers += 1;
        Buffer(self.buffers - 1)
    }

    /// A buffer in the current block's arena.
    fn allocate(&mut self, bytes: usize) -> Buffer {
        let buffer = self.cursor();
        self.draft().sizes.insert(buffer, bytes);
        buffer
    }

    fn temporary(&mut self, ty: &Type) -> View {
        View::dense(self.allocate(stored(ty).bytes()), ty)
    }

    fn constant(&mut self, value: Scalar, ty: &Type) -> View {
        let (mut view, next) = (View::dense(CONSTANTS, ty), self.constants.len());
        view.offset = 8 * *self.constants.entry(encode(value, view.dtype)).or_insert(next) as isize;
        view.strides.fill(0);
        view
    }

    fn copy(&mut self, source: &View, target: &View) {
        if source != target {
            let mut formula = Formula::new(target.shape.clone());
            let value = formula.read(source);
            formula.write(value, target);
            self.map(formula);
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
