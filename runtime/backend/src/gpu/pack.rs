//! Packs waves of steps into as few launches as a GPU's limits allow.
//!
//! The tasks of one wave share a launch, each on its own cubes, so an optimiser updates all its
//! parameters at once. Waves with so little work that a launch would take longer run on one cube.

use rustc_hash::{FxHashMap, FxHashSet};
use tracewright_graph::{Error, ErrorKind};

use super::kernel::{Description, Kernel, Slot};
use super::limits::Limits;
use super::lower::{Home, Memory, Table};
use super::schedule::{Command, Launch, Number};
use super::step::{Access, Block, Repeat, Step, Team};
use super::task::{Crew, Job, THREADS};
use crate::lower::{Buffer, View};

/// The most steps in one kernel that a packing makes, which bounds the time to compile it.
const MOST_STEPS: usize = 64;

/// The turns of its threads that one cube takes in about the time of a launch.
const LIGHT: usize = 48;

pub(super) fn pack(block: Block, table: &mut Table) -> Result<Vec<Command>, Error> {
    let mut commands = Vec::new();
    for wave in serialised(block.waves, table) {
        let mut shared = Vec::new();
        for step in wave {
            match step {
                Step::Loop(repeat) => {
                    let Repeat { count, direction, sequences, body, .. } = *repeat;
                    commands.push(Command::Repeat {
                        count: count.most(),
                        direction,
                        sequences,
                        body: pack(body, table)?,
                    });
                }
                Step::Product(views) => commands.push(Command::Product(views)),
                // These need many registers, or much shared memory, which all cubes would then reserve.
                Step::Team(_) => commands.push(launch(vec![step], table)?),
                Step::Task(ref task) if matches!(task.job, Job::Tiles(_)) => {
                    commands.push(launch(vec![step], table)?)
                }
                _ => shared.push(vec![step]),
            }
        }
        for group in grouped(shared, table) {
            commands.push(launch(group.into_iter().flatten().collect(), table)?);
        }
    }
    Ok(commands)
}

/// Makes each run of light waves into one wave with one team.
fn serialised(waves: Vec<Vec<Step>>, table: &Table) -> Vec<Vec<Step>> {
    let (mut all, mut waves) = (Vec::new(), waves.into_iter().peekable());
    while waves.peek().is_some() {
        let light = std::iter::from_fn(|| {
            waves.next_if(|wave| {
                is_light(wave) && fits(&mut wave.clone(), &mut Demand::default(), table)
            })
        });
        for group in grouped(light.collect(), table) {
            match group.len() {
                1 => all.extend(group),
                _ => {
                    let waves =
                        group.into_iter().map(|wave| wave.into_iter().map(in_one_cube).collect());
                    all.push(vec![Team::plain(Repeat::over(
                        1,
                        Vec::new(),
                        Block::of(waves.collect()),
                    ))]);
                }
            }
        }
        all.extend(waves.next());
    }
    all
}

fn is_light(wave: &[Step]) -> bool {
    let turns = |step: &Step| match step {
        Step::Task(task) if !matches!(task.job, Job::Tiles(_)) => {
            Some(step.turns(Crew::Cube(THREADS)))
        }
        Step::Team(team) if team.shared.is_empty() && team.own.is_empty() => {
            team.cubes.checked_mul(step.turns(Crew::Grid))
        }
        _ => None,
    };
    wave.iter()
        .try_fold(0_usize, |sum, step| sum.checked_add(turns(step)?))
        .is_some_and(|sum| sum <= LIGHT)
}

fn in_one_cube(step: Step) -> Step {
    if let Step::Team(team) = step { Step::Loop(Box::new(team.repeat)) } else { step }
}

/// What some steps would take of one launch.
#[derive(Default)]
struct Demand {
    steps: usize,
    buffers: FxHashSet<Buffer>,
    bindings: FxHashSet<Memory>,
}

/// Adds `steps` to `demand`, and says whether one launch can still meet it, and report a fault.
fn fits(steps: &mut [Step], demand: &mut Demand, table: &Table) -> bool {
    demand.steps += steps.len();
    for step in steps {
        step.visit(&mut |view, _| {
            demand.buffers.insert(view.buffer);
            if let Home::Stored(memory, _) = table.root(view.buffer) {
                demand.bindings.insert(memory);
            }
        });
    }
    let numbers = demand.buffers.len() + 2 * demand.steps;
    demand.steps <= MOST_STEPS
        && demand.bindings.len() < table.limits.bindings
        && numbers <= Limits::NUMBERS
}

/// Divides `items` into runs that each fit in one launch.
fn grouped(items: Vec<Vec<Step>>, table: &Table) -> Vec<Vec<Vec<Step>>> {
    let (mut groups, mut demand) = (Vec::<Vec<_>>::new(), Demand::default());
    for mut item in items {
        match groups.last_mut() {
            Some(group) if fits(&mut item, &mut demand, table) => group.push(item),
            _ => {
                demand = Demand::default();
                fits(&mut item, &mut demand, table);
                groups.push(vec![item]);
            }
        }
    }
    groups
}

fn launch(mut steps: Vec<Step>, table: &mut Table) -> Result<Command, Error> {
    let limits = table.limits;
    let may_be_cut = |most: &usize| steps.iter().any(|step| step.turns(Crew::Grid) > *most);
    let mut probe = limits.loop_steps.filter(may_be_cut).map(|most| {
        let message = format!("a software driver stops a kernel after about {most} steps of its loops, and this one needs more; use a GPU, or the CPU");
        table.fault(Box::new(move |_| Error::new(ErrorKind::Device, &*message)))
    });
    table.may_be_cut |= probe.is_some();
    let mut names = Names::default();
    steps.iter_mut().for_each(|step| step.visit(&mut |view, _| names.rename(view, table)));
    probe.iter_mut().flatten().for_each(|view| names.rename(view, table));
    let Names { slots, bindings, mut numbers, .. } = names;
    if bindings.len() > limits.bindings {
        let message = format!(
            "a kernel needs {} buffers, and this GPU allows {}",
            bindings.len(),
            limits.bindings
        );
        return Err(Error::new(ErrorKind::Limit, message));
    }

    let (mut cubes, mut threads) = (0, THREADS);
    for step in &mut steps {
        cubes += if let Step::Task(task) = step { task.blocks(Crew::Grid) } else { 0 };
        if let Step::Team(team) = step {
            (cubes, threads) = (team.cubes, step.threads());
        }
        numbers.push(Number::Fixed(cubes as u32));
        if matches!(step, Step::Task(task) if task.has_open_length()) {
            let mut length = 0;
            step.visit(&mut |view, access| {
                if access != Access::Await {
                    length = std::mem::take(&mut view.shape[0]);
                }
            });
            numbers.push(Number::Fixed(length as u32));
        }
    }
    let (bindings, dtypes) = bindings.into_iter().unzip();
    let description = Description {
        limits,
        threads,
        bindings: dtypes,
        slots,
        numbers: numbers.len(),
        steps,
        probe,
    };
    Ok(Command::Launch(Launch { kernel: Kernel::new(description), cubes, bindings, numbers }))
}

/// Numbers a kernel's buffers in the order in which they appear.
#[derive(Default)]
struct Names {
    known: FxHashMap<Buffer, Buffer>,
    slots: Vec<Slot>,
    bindings: Vec<(Memory, tracewright_graph::DType)>,
    numbers: Vec<Number>,
}

impl Names {
    fn rename(&mut self, view: &mut View, table: &Table) {
        if !self.known.contains_key(&view.buffer) {
            let slot = self.slot(view, table);
            self.known.insert(view.buffer, Buffer(self.slots.len()));
            self.slots.push(slot);
        }
        view.buffer = self.known[&view.buffer];
    }

    fn slot(&mut self, view: &View, table: &Table) -> Slot {
        let is_inner = matches!(table.entries[view.buffer.0].home, Home::Pending | Home::Cursor(_));
        let slot = match table.root(view.buffer) {
            _ if is_inner => return Slot::Inner,
            Home::Constant(value) => return Slot::Constant(value, view.dtype),
            Home::Number(argument) => {
                self.numbers.extend([0, 32].map(|shift| Number::Bits { argument, shift }));
                return Slot::Number(view.dtype);
            }
            Home::Stored(memory, _) => {
                let binding = (memory, view.dtype);
                Slot::Stored(
                    self.bindings.iter().position(|known| *known == binding).unwrap_or_else(|| {
                        self.bindings.push(binding);
                        self.bindings.len() - 1
                    }),
                )
            }
            _ => Slot::Counter,
        };
        self.numbers.push(Number::Offset(view.buffer));
        slot
    }
}
