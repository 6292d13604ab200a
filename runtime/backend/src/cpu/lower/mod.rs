//! Turns the units of a schedule into the CPU's steps.

mod arena;
mod control;
mod formula;
mod map;
mod matmul;

use rustc_hash::FxHashMap;
use tracewright_graph::{Binary, DType, Graph, Node, Op, Scalar, Type, Value};

pub(super) use self::formula::copy;
use super::Strategy;
use super::kernel::{Batch, Block, HostCall, Indexed, Mark, Step, Transfer};
use crate::Element;
use crate::array::with_element;
use crate::dense::Dense;
use crate::lower::{Buffer, Check, Formula, Lower, Scope, View, arguments, stored};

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
    let (inputs, outputs) = arguments(graph, updated, Program::argument);
    let buffers = 1 + inputs.len() + outputs.len() - updated.len();
    let mut lowerer = Lowerer { buffers, strategy, ..Lowerer::default() };
    let mut block = lowerer.function(graph, &inputs, outputs);
    if strategy == Strategy::Timed {
        // A function that is all one piece of machine code has no other mark.
        block.steps.insert(0, Step::Mark(mark(graph.nodes())));
        block.steps.push(Step::Mark(mark([])));
    }
    let mut constants = vec![0; lowerer.constants.len()];
    lowerer.constants.into_iter().for_each(|(word, index)| constants[index] = word);
    Program { block, buffers: lowerer.buffers, constants, functions: lowerer.functions }
}

fn mark<'g>(nodes: impl IntoIterator<Item = &'g Node>) -> Mark {
    let computes = |node: &&Node| !node.op.is_view() && !matches!(node.op, Op::Full(..));
    nodes.into_iter().filter(computes).map(|node| node.origin.clone()).collect()
}

#[derive(Default)]
struct Lowerer {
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

impl Lowerer {
    fn function(&mut self, graph: &Graph, inputs: &[View], outputs: Vec<View>) -> Block {
        #[cfg(feature = "cranelift")]
        if self.strategy != Strategy::Kernels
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
        self.graph(graph, inputs, outputs, self.open.len() == 1);
        let Draft { steps, sizes, .. } = self.open.pop().expect("pushed above");
        arena::lay_out(steps, &sizes)
    }

    /// An operation on whole lines or matrices, whose routine takes only row-major memory.
    fn batch(&mut self, op: &Op, args: &[View], target: &View) {
        if target.is_empty() {
            return;
        }
        self.row_major(args, target, |args, result| {
            let (first, last) = (args[0].clone(), args[args.len() - 1].clone());
            Step::Batch(Batch::new(Dense::new(op, &last.ty()), [first, last, result]))
        });
    }

    /// Adds the `step` for row-major stand-ins of `args` and of `target`.
    fn row_major(
        &mut self,
        args: &[View],
        target: &View,
        step: impl FnOnce(Vec<View>, View) -> Step,
    ) {
        let row_major =
            |arg: &View| if arg.is_row_major() { arg.clone() } else { self.copied(arg) };
        let args: Vec<View> = args.iter().map(row_major).collect();
        let result =
            if target.is_row_major() { target.clone() } else { self.temporary(&target.ty()) };
        self.push(step(args, result.clone()));
        self.copy(&result, target);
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
}

impl Lower for Lowerer {
    fn temporary(&mut self, ty: &Type) -> View {
        View::dense(self.allocate(stored(ty).bytes()), ty)
    }

    fn constant(&mut self, value: Scalar, ty: &Type) -> View {
        let (mut view, next) = (View::dense(CONSTANTS, ty), self.constants.len());
        view.offset = 8 * *self.constants.entry(encode(value, view.dtype)).or_insert(next) as isize;
        view.strides.fill(0);
        view
    }

    fn begin(&mut self, nodes: &[&Node]) {
        if self.strategy == Strategy::Timed {
            let mark = Some(mark(nodes.iter().copied())).filter(|mark| !mark.is_empty());
            self.draft().steps.extend(mark.map(Step::Mark));
        }
    }

    fn map(&mut self, formula: Formula) {
        self.kernel(formula);
    }

    fn check(&mut self, check: Check) {
        self.push(Step::Check(Box::new(check)));
    }

    fn matmul(&mut self, scope: &Scope, node: &Node, addend: Option<&View>, target: &View) {
        self.product(scope, node, addend, target);
    }

    fn operation(&mut self, graph: &Graph, node: &Node, args: &[View], targets: &[View]) {
        match (&node.op, args, targets) {
            (Op::Loop(repeat), ..) => self.repeat(graph, node, repeat, args, targets),
            (Op::Branch(branch), ..) => {
                self.branch(&args[0], branch.arms.each_ref(), &args[1..], targets)
            }
            (Op::Call(call), ..) => {
                let always = self.constant(Scalar::Bool(true), &Type::scalar(DType::Bool));
                self.branch(&always, [&call.body, &Graph::default()], args, targets);
            }
            (Op::Length, [tape], [length]) => {
                let entry = stored(&graph.ty(node.args[0]).item()).bytes();
                self.push(Step::Length { entry, views: Box::new([tape.clone(), length.clone()]) });
            }
            (Op::Host(host), _, [target]) => self.row_major(args, target, |mut views, result| {
                views.push(result);
                Step::Host(Box::new(HostCall {
                    host: host.clone(),
                    views,
                    origin: node.origin.clone(),
                }))
            }),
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
            (&Op::Gather(axis), [table, indices], [target]) => {
                self.push(Step::Indexed(Indexed::new(
                    Transfer::Write,
                    axis,
                    [(target, None), (table, Some(indices))],
                )));
            }
            (&Op::Scatter(axis, update), [_, indices, values, sources @ ..], [target]) => {
                let transfer = update.binary().map_or(Transfer::Write, Transfer::Combine);
                self.push(Step::Indexed(Indexed::new(
                    transfer,
                    axis,
                    [(target, Some(indices)), (values, sources.first())],
                )));
            }
            (Op::Binary(_), [a, b], [sum]) => {
                let ty = graph.ty(node.result()).clone();
                self.push(Step::AddTapes {
                    ty,
                    views: Box::new([a.clone(), b.clone(), sum.clone()]),
                });
            }
            (op, _, [target]) if op.batch_axes(target.shape.len()).is_some() => {
                self.batch(op, args, target);
            }
            (op, ..) => unreachable!("`{}` is a view or belongs to a fused unit", op.name()),
        }
    }
}
