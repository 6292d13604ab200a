//! A traced model, its compiled form, and how that is run on the caller's trees.

use std::cell::RefCell;

use smallvec::SmallVec;
use tracewright_backend::{Access, Array, Call, Plan, Strategy, evaluate, evaluate_without_nans};
use tracewright_graph::{Error, ErrorKind, Graph, Processor, Scalar, optimise};

use super::arguments::{Slot, cells};
use super::{Lowering, Settings};
use crate::device::Place;
use crate::error::{OrRaise, refuse};
use crate::tensor::value::Value;
use crate::trace::{Capture, Cell, Recording, Region, Suspension};
use crate::tree::walk::{self, Reach, Walk};
use crate::tree::{AnyTree, entries};
use crate::{Report, Tensor, random};

thread_local! {
    pub(super) static SURVEYED: RefCell<Vec<(Graph, Vec<Access>)>> = const { RefCell::new(Vec::new()) };
}

/// What a model does to one tensor of its arguments.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Keeps,
    /// Gives it new values of the same type, in place.
    Updates,
    /// Swaps it for another tensor.
    Replaces {
        weak: bool,
    },
}

/// How a model's graph is tied to its arguments and its result.
struct Binding {
    /// One for each tensor of the arguments. These are the graph's first inputs.
    effects: Vec<Effect>,
    /// Whether it updates each state of the arguments. These are the graph's next inputs.
    states: Vec<bool>,
    /// Whether the result holds states.
    returns_states: bool,
    /// The graph's other inputs.
    captures: Vec<Capture>,
    /// The result, with a number in place of each tensor that is weak if the tensor is.
    result: Box<dyn AnyTree>,
}

/// A model as traced. Its graph gives the result's tensors and states, the new values of the
/// arguments' states, the replacements, and last the updates.
pub(crate) struct Traced {
    graph: Graph,
    binding: Binding,
}

impl Traced {
    /// Ends `region`, in which the tensors `before` became `after`. Each of `states` is a cell of
    /// the arguments, with the input that stands for it.
    #[track_caller]
    pub(super) fn new(
        region: Region,
        before: &[Tensor],
        after: &[Tensor],
        states: &[(Cell, Tensor)],
        result: Box<dyn AnyTree>,
    ) -> Self {
        let mut outputs = walk::tensors(&*result, Reach::All);
        let (writes, returned) = (region.take_writes(), cells_of(&*result));
        let is_known = |cell| returned.contains(cell) || states.iter().any(|(own, _)| own == cell);
        if !writes.cells.iter().all(is_known) {
            refuse("a model can only update a `State` that is among its arguments; pass it in");
        }
        outputs.extend(returned.iter().map(|cell| writes.after(cell)));
        let output_if_changed = |(cell, old): &(Cell, Tensor)| {
            let new = Some(writes.after(cell)).filter(|new| !new.is(old));
            new.map(|new| outputs.push(new)).is_some()
        };
        let states = states.iter().map(output_if_changed).collect();
        let (mut effects, mut updates) = (Vec::new(), Vec::new());
        for (old, new) in before.iter().zip(after) {
            effects.push(if new.is(old) {
                Effect::Keeps
            } else if old.ty() == new.ty() && !old.is_weak() && !new.is_weak() {
                updates.push(new.clone());
                Effect::Updates
            } else {
                outputs.push(new.clone());
                Effect::Replaces { weak: new.is_weak() }
            });
        }
        outputs.extend(updates);
        let Recording { graph, captures } = region.finish(&outputs);
        // Outside a trace, a duplicate shares nothing with the arguments.
        let _untraced = Suspension::start();
        let (mut result, returns_states) = (result.duplicate_boxed(), !returned.is_empty());
        result.walk_mut(Reach::All, &mut |tensor| {
            *tensor = Tensor::from_weak(Scalar::Int(0)).with_weak(tensor.is_weak());
        });
        Self { graph, binding: Binding { effects, states, returns_states, captures, result } }
    }

    /// The graph, its last inputs, and for each output the state among the inputs that it updates.
    pub fn into_parts(self) -> (Graph, Vec<Capture>, Vec<Option<usize>>) {
        let Binding { effects, states, captures, .. } = self.binding;
        let updated = (effects.len()..).zip(states).filter(|(_, updated)| *updated);
        let written = effects.iter().filter(|&&effect| effect != Effect::Keeps).map(|_| None);
        let last: Vec<_> = updated.map(|(input, _)| Some(input)).chain(written).collect();
        let updates = [vec![None; self.graph.outputs().len() - last.len()], last].concat();
        (self.graph, captures, updates)
    }
}

fn cells_of(tree: &dyn Walk) -> Vec<Cell> {
    let mut cells = Vec::new();
    entries::cells(tree, &mut cells);
    cells
}

enum Program {
    Tuned(Box<Plan>, Option<Box<Report>>),
    Plain(Graph, Place, Evaluate),
}

type Evaluate = fn(&Graph, &[Array], Place) -> Arrays;
type Arrays = Result<Vec<Array>, Error>;

/// A model that is ready to run.
pub(super) struct Compiled {
    program: Program,
    binding: Binding,
    /// About how much memory it keeps alive.
    pub bytes: usize,
}

impl Compiled {
    pub fn new(
        Traced { graph, mut binding }: Traced,
        lowering: Lowering,
        place: Place,
    ) -> Result<Self, Error> {
        // The key or the result may hold a graph like this one.
        const NODE_BYTES: usize = 256;
        let mut bytes = graph.size() * NODE_BYTES;
        bytes += Capture::move_all(&mut binding.captures, place);
        let program = match lowering {
            Lowering::Plain => Program::Plain(graph, place, evaluate),
            Lowering::Watched => Program::Plain(graph, place, evaluate_without_nans),
            Lowering::Tuned | Lowering::Timed | Lowering::Reported | Lowering::Surveyed => {
                let access = |input| match binding.effects.get(input) {
                    Some(Effect::Updates) => Access::Update,
                    _ => Access::Read,
                };
                let access: Vec<_> = (0..graph.inputs().len()).map(access).collect();
                let optimised = optimise(&graph, place.processor());
                let plan = match (lowering, place) {
                    (Lowering::Timed, Place::Cpu) => {
                        Plan::with_strategy(&optimised, &access, Strategy::Timed)?
                    }
                    (Lowering::Timed, _) => {
                        let message = format!(
                            "`profile` times the CPU, and this runs on {place}; use its maker's profiler"
                        );
                        return Err(Error::new(ErrorKind::Device, message));
                    }
                    _ => Plan::in_stages(&optimised, &access, place, Settings::current().stages)?,
                };
                let report =
                    (lowering == Lowering::Reported).then(|| Report::new(&optimised, &plan).into());
                if let Lowering::Surveyed = lowering {
                    SURVEYED.with_borrow_mut(|all| {
                        all.push((optimise(&graph, Processor::Gpu), access))
                    });
                }
                bytes += plan.bytes();
                Program::Tuned(plan.into(), report)
            }
        };
        Ok(Self { program, binding, bytes })
    }

    /// The memory for its temporaries. Nothing is planned for one that runs an operation at a time.
    pub fn peak_bytes(&self) -> usize {
        if let Program::Tuned(plan, _) = &self.program { plan.arena_bytes() } else { 0 }
    }

    /// What to duplicate for [`run`](Self::run) to fill in.
    #[inline]
    pub fn result(&self) -> &dyn AnyTree {
        &*self.binding.result
    }

    /// Runs the model called `name`. If it fails, no argument has changed.
    #[track_caller]
    pub fn run(&self, name: &str, slots: &mut [Slot], result: &mut dyn Walk) {
        let cells = if self.binding.states.is_empty() { Vec::new() } else { cells(slots) };
        let states: Vec<_> = cells.iter().map(Cell::read).collect();
        let outputs = match &self.program {
            Program::Tuned(plan, report) => {
                report.iter().for_each(|report| report.note(name));
                self.binding.call(plan.call(), name, slots, &states)
            }
            Program::Plain(graph, place, evaluate) => self.binding.evaluate(
                &|inputs| evaluate(graph, inputs, *place),
                name,
                slots,
                &states,
            ),
        };
        let mut outputs = outputs.or_raise().into_iter();
        let output = |outputs: &mut smallvec::IntoIter<_, _>, weak| {
            Tensor::from_array(outputs.next().expect("an output for each tensor")).with_weak(weak)
        };
        result.walk_mut(Reach::All, &mut |tensor| *tensor = output(&mut outputs, tensor.is_weak()));
        if outputs.len() > 0 {
            let returned = if self.binding.returns_states { cells_of(result) } else { Vec::new() };
            let updated = cells.iter().zip(&self.binding.states).filter(|(_, updated)| **updated);
            for cell in returned.iter().chain(updated.map(|(cell, _)| cell)) {
                cell.store(output(&mut outputs, false));
            }
            self.binding.for_each_written(slots, &mut |effect, tensor| {
                if let Effect::Replaces { weak } = effect {
                    *tensor = output(&mut outputs, weak);
                }
            });
        }
    }
}

type Outputs = Result<SmallVec<Array, 2>, Error>;

#[inline]
fn read<'a>(call: &mut Call<'a>, tensor: &'a Tensor) {
    match tensor.value() {
        Value::Array(array) => call.read(array),
        &Value::Number(number) => call.scalar(number),
        Value::Traced(_) => unreachable!("the caller refuses traced arguments"),
    }
}

/// Binds the last inputs of a call: those that its trace found for itself.
pub(crate) fn bind_captures<'a>(call: &mut Call<'a>, captures: &'a [Capture]) {
    for capture in captures {
        match capture {
            Capture::Tensor(tensor) => read(call, tensor),
            Capture::Key => call.scalar(random::draw()),
            Capture::StepLimit => call.scalar(crate::control::step_limit()),
        }
    }
}

impl Binding {
    fn call<'a>(
        &'a self,
        mut call: Call<'a>,
        name: &str,
        slots: &'a mut [Slot],
        states: &'a [Tensor],
    ) -> Outputs {
        let mut effects = self.effects.iter();
        for slot in slots {
            match slot {
                Slot::Read(tree) => walk::for_each(*tree, Reach::All, |tensor| {
                    effects.next();
                    read(&mut call, tensor);
                }),
                Slot::Write(tree) => {
                    tree.walk_mut(Reach::All, &mut |tensor| match effects.next() {
                        Some(Effect::Updates) => call.update(tensor.array_mut(name)),
                        _ => read(&mut call, tensor),
                    })
                }
            }
        }
        states.iter().for_each(|state| read(&mut call, state));
        bind_captures(&mut call, &self.captures);
        call.run()
    }

    #[track_caller]
    fn evaluate(
        &self,
        evaluate: &dyn Fn(&[Array]) -> Arrays,
        name: &str,
        slots: &mut [Slot],
        states: &[Tensor],
    ) -> Outputs {
        let tensors = slots.iter().flat_map(|slot| walk::tensors(slot.tree(), Reach::All));
        let tensors =
            tensors.chain(states.iter().cloned()).chain(self.captures.iter().map(Capture::supply));
        let inputs: Vec<_> = tensors.map(|tensor| tensor.to_array(name)).collect();
        let mut outputs = evaluate(&inputs)?;
        let updates = self.effects.iter().filter(|&&effect| effect == Effect::Updates).count();
        let mut updates = outputs.split_off(outputs.len() - updates).into_iter();
        self.for_each_written(slots, &mut |effect, tensor| {
            if effect == Effect::Updates {
                *tensor = Tensor::from_array(updates.next().expect("an output for each update"));
            }
        });
        Ok(outputs.into())
    }

    fn for_each_written(&self, slots: &mut [Slot], f: &mut dyn FnMut(Effect, &mut Tensor)) {
        let mut effects = self.effects.iter();
        let mut next = || *effects.next().expect("an effect for each tensor");
        for slot in slots {
            match slot {
                Slot::Read(tree) => walk::for_each(*tree, Reach::All, |_| _ = next()),
                Slot::Write(tree) => tree.walk_mut(Reach::All, &mut |tensor| f(next(), tensor)),
            }
        }
    }
}
