//! Turns the units of a schedule into a GPU's steps.

mod control;
mod indexed;
mod layout;
mod map;
mod matmul;
mod rows;
mod waves;

use rustc_hash::{FxHashMap, FxHashSet};
use tracewright_graph::{DType, Error, ErrorKind, Graph, Node, Op, Scalar, Type, Value};

pub(super) use self::control::Way;
pub(super) use self::layout::Pages;
use self::waves::Waves;
use super::limits::Limits;
use super::step::{Access, Block, Step};
use super::task::{Crew, Job, THREADS, Task};
use crate::Precision;
use crate::lower::{Buffer, Check, Condition, Formula, Lower, Scope, View, arguments};

/// What one launch binds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Memory {
    /// An input, or a result when counting on from the inputs.
    Argument(usize),
    /// One of the pages of temporaries of this type, which all programs share.
    Page(DType, usize),
    /// A flag, which is zero or the position of a record, and then a record for each fault.
    Faults,
}

/// Where a buffer is.
#[derive(Clone, Copy)]
pub(super) enum Home {
    /// At this offset, which for an argument counts from wherever a call has put that.
    Stored(Memory, usize),
    /// In a cube's shared memory, or not yet laid out.
    Pending,
    Constant(Scalar),
    Counter,
    /// The scalar that a call gives for this argument.
    Number(usize),
    /// At an entry of this other buffer, moved on by the host.
    HostCursor(Buffer),
    /// The same, moved on by a kernel.
    Cursor(Buffer),
}

/// A buffer's place, and the elements that it has.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub home: Home,
    pub dtype: DType,
    pub elements: usize,
}

/// The error for the element in a fault's record.
pub(super) type Fault = Box<dyn Fn(i64) -> Error + Send + Sync>;

/// The buffers and faults of one program.
pub(super) struct Table {
    pub limits: Limits,
    pub entries: Vec<Entry>,
    pub faults: Vec<Fault>,
    /// Whether the driver may stop one of its kernels part of the way through.
    pub may_be_cut: bool,
}

impl Table {
    const FLAG: Buffer = Buffer(0);

    fn add(&mut self, home: Home, ty: &Type) -> View {
        self.entries.push(Entry { home, dtype: ty.dtype, elements: ty.shape.elements() });
        View::dense(Buffer(self.entries.len() - 1), ty)
    }

    /// The home of the buffer that this one is, or is a cursor into.
    pub fn root(&self, buffer: Buffer) -> Home {
        match self.entries[buffer.0].home {
            Home::HostCursor(whole) | Home::Cursor(whole) => self.root(whole),
            home => home,
        }
    }

    /// All of a buffer, as a vector.
    fn whole(&self, buffer: Buffer) -> View {
        let Entry { dtype, elements, .. } = self.entries[buffer.0];
        View::dense(buffer, &Type::new(dtype, [elements]))
    }

    fn flag() -> View {
        View::dense(Self::FLAG, &Type::scalar(DType::I64))
    }

    /// The flag, and the record for a new fault.
    pub fn fault(&mut self, error: Fault) -> [View; 2] {
        self.faults.push(error);
        [
            Self::flag(),
            self.add(Home::Stored(Memory::Faults, self.faults.len()), &Type::scalar(DType::I64)),
        ]
    }
}

/// Steps whose temporaries have all been laid out.
pub(super) struct Lowered {
    pub block: Block,
    pub table: Table,
    pub pages: Pages,
}

/// Lowers a graph whose last outputs replace the inputs listed in `updated`. Each of its nodes
/// must have a [`Way`] to run without the host.
pub(super) fn lower(
    graph: &Graph,
    updated: &[usize],
    limits: Limits,
    precision: Precision,
) -> Result<Lowered, Error> {
    let is_vast = |graph: &Graph, node: &Node| {
        node.results().any(|value| graph.ty(value).shape.elements() > Limits::ELEMENTS)
    };
    if graph.any_node(&is_vast) {
        let message = format!("a tensor on a GPU may have at most {} elements", Limits::ELEMENTS);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let mut lowerer = Lowerer::new(limits, precision);
    let values: Vec<_> = graph.inputs().iter().chain(graph.outputs()).collect();
    let argument = |index: usize| lowerer.argument(index, graph.ty(*values[index])).buffer;
    let (inputs, outputs) = arguments(graph, updated, argument);
    lowerer.updated = updated.iter().map(|&input| inputs[input].buffer).collect();
    lowerer.graph(graph, &inputs, &Vec::from_iter(outputs.into_iter().map(Some)), true);
    lowerer.finish()
}

/// Steps that copy each even argument to the next. A source is a number if its type says so.
pub(super) fn copies(sources: &[(Type, bool)], limits: Limits) -> Result<Lowered, Error> {
    let mut lowerer = Lowerer::new(limits, Precision::Full);
    for (index, (ty, is_number)) in sources.iter().enumerate() {
        let source = match is_number {
            true => lowerer.table.add(Home::Number(2 * index), ty),
            false => lowerer.argument(2 * index, ty),
        };
        let target = lowerer.argument(2 * index + 1, ty);
        lowerer.copy(&source, &target);
    }
    lowerer.finish()
}

struct Lowerer {
    table: Table,
    precision: Precision,
    /// The inputs that are overwritten.
    updated: FxHashSet<Buffer>,
    constants: FxHashMap<(Scalar, DType), Buffer>,
    /// The blocks being written, outermost first.
    open: Vec<Draft>,
}

#[derive(Default)]
struct Draft {
    waves: Waves,
    owned: Vec<Buffer>,
    is_in_team: bool,
    /// The order of each tensor of indices that a scatter has sorted, by the axis.
    sorted: FxHashMap<(Value, usize), View>,
}

impl Lowerer {
    fn new(limits: Limits, precision: Precision) -> Self {
        let mut table =
            Table { limits, entries: Vec::new(), faults: Vec::new(), may_be_cut: false };
        table.add(Home::Stored(Memory::Faults, 0), &Type::scalar(DType::I64));
        let (updated, constants) = Default::default();
        Self { table, precision, updated, constants, open: vec![Draft::default()] }
    }

    fn finish(mut self) -> Result<Lowered, Error> {
        let mut block = self.close();
        let pages = layout::in_pages(&mut block, &mut self.table)?;
        Ok(Lowered { block, table: self.table, pages })
    }

    fn argument(&mut self, index: usize, ty: &Type) -> View {
        self.table.add(Home::Stored(Memory::Argument(index), 0), ty)
    }

    fn draft(&mut self) -> &mut Draft {
        self.open.last_mut().expect("a block is open")
    }

    fn crew(&mut self) -> Crew {
        if self.draft().is_in_team { Crew::Cube(THREADS) } else { Crew::Grid }
    }

    /// The block of the steps that `write` pushes.
    fn nested(&mut self, is_in_team: bool, write: impl FnOnce(&mut Self)) -> Block {
        self.open.push(Draft { is_in_team, ..Draft::default() });
        write(self);
        self.close()
    }

    fn close(&mut self) -> Block {
        let Draft { waves, owned, .. } = self.open.pop().expect("a block is open");
        Block { waves: waves.finish(&mut self.table), owned }
    }

    fn task(&mut self, task: Task) {
        if task.points().elements() > 0 {
            self.push(Step::Task(task));
        }
    }

    fn push(&mut self, mut step: Step) {
        let is_launched = !self.draft().is_in_team;
        let spilled = if is_launched && !matches!(step, Step::Loop(_)) {
            self.spill(&mut step)
        } else {
            Vec::new()
        };
        if let Step::Task(task) = &mut step
            && !self.table.faults.is_empty()
            && task.writes.iter().any(|view| self.updated.contains(&view.buffer))
        {
            task.guard = Some(Table::flag());
        }
        let most = self.most_arguments();
        let waves = &mut self.open.last_mut().expect("a block is open").waves;
        waves.push(step, is_launched.then_some((&self.table, most)));
        spilled.iter().for_each(|(stand_in, argument)| self.copy(stand_in, argument));
    }

    /// The arguments that one step may bind, beside the faults and a page of each type.
    fn most_arguments(&self) -> usize {
        self.table.limits.bindings.saturating_sub(10).max(4)
    }

    /// Gives `step` copies of the arguments that it could not bind. Returns those to copy back.
    fn spill(&mut self, step: &mut Step) -> Vec<(View, View)> {
        let mut all = arguments_of(step, &self.table);
        all.sort_by_key(|&buffer| std::cmp::Reverse(self.table.entries[buffer.0].elements));
        let (mut stand_ins, mut written) = (FxHashMap::default(), Vec::new());
        for buffer in all.into_iter().skip(self.most_arguments()) {
            stand_ins.insert(buffer, self.copied(&self.table.whole(buffer)));
        }
        step.visit(&mut |view, access| {
            if let Some(stand_in) = stand_ins.get(&view.buffer) {
                let pair = (stand_in.clone(), self.table.whole(view.buffer));
                written
                    .extend((access == Access::Write && !written.contains(&pair)).then_some(pair));
                view.buffer = stand_in.buffer;
            }
        });
        written
    }

    /// Fails the call with `error` of an element of `view` that is not below `bound`, or is zero.
    fn require(&mut self, view: &View, bound: Option<u64>, error: Fault) {
        let fault = self.table.fault(error);
        self.task(Task::new(Job::Check(bound), [view.distinct()], fault));
    }
}

/// The arguments that `step` names.
fn arguments_of(step: &mut Step, table: &Table) -> Vec<Buffer> {
    let (mut all, mut seen) = (Vec::new(), FxHashSet::default());
    step.visit(&mut |view, _| {
        if let Home::Stored(Memory::Argument(_), _) = table.entries[view.buffer.0].home
            && seen.insert(view.buffer)
        {
            all.push(view.buffer);
        }
    });
    all
}

impl Lower for Lowerer {
    fn temporary(&mut self, ty: &Type) -> View {
        let view = self.table.add(Home::Pending, ty);
        self.draft().owned.push(view.buffer);
        view
    }

    fn constant(&mut self, value: Scalar, ty: &Type) -> View {
        let (value, scalar) = (value.cast(ty.dtype), Type::scalar(ty.dtype));
        let add = || self.table.add(Home::Constant(value), &scalar).buffer;
        let mut view =
            View::dense(*self.constants.entry((value, ty.dtype)).or_insert_with(add), ty);
        view.strides.fill(0);
        view
    }

    fn counter(&mut self, length: usize) -> Option<View> {
        Some(self.table.add(Home::Counter, &Type::new(DType::I64, [length])))
    }

    fn map(&mut self, formula: Formula) {
        self.fuse(formula, None);
    }

    fn check(&mut self, check: Check) {
        let bound = match &check.condition {
            Condition::NonZero(_) => None,
            Condition::Indexes { axis, shape, .. } => Some(shape[*axis] as u64),
        };
        self.require(&check.view.clone(), bound, Box::new(move |element| check.error(element)));
    }

    fn matmul(&mut self, scope: &Scope, node: &Node, addend: Option<&View>, target: &View) {
        let Op::Matmul(product) = node.op else { unreachable!("a matrix product") };
        let factors = [0, 1].map(|side| scope.view(node.args[side]).clone());
        self.product(product, factors, addend, target, scope.graph.ty(node.result()));
    }

    fn operation(&mut self, graph: &Graph, node: &Node, args: &[View], targets: &[View]) {
        match (&node.op, args, targets) {
            (Op::Loop(repeat), ..) => self.repeat(graph, node, repeat, args, targets),
            (Op::Branch(branch), ..) => self.branch(branch, args, targets),
            (&Op::Overlap(axis, sliding, _), [parts], [target]) => {
                self.task(Task::new(
                    Job::Overlap(axis, sliding),
                    [parts.clone()],
                    [target.clone()],
                ));
            }
            (&Op::Gather(axis), [table, indices], [target]) => {
                self.gather(axis, table, indices, target)
            }
            (&Op::Scatter(axis, update), [_, indices, values @ ..], [target]) => {
                self.scatter((axis, update), (node.args[1], indices), values, target);
            }
            (&Op::Argsort(order, count), [keys], [target]) => {
                let sorted = self.sort(keys, order);
                self.convert(&sorted.slice(keys.shape.len() - 1, 0, count), target);
            }
            (op, ..) => unreachable!("`{}` is fused, expanded or left to the host", op.name()),
        }
    }
}
