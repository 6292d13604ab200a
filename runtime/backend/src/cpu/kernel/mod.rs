//! The steps of a plan, and the code that runs them.
//!
//! # Safety
//! Everything `unsafe` here has one contract, which lowering and [`Call`](super::Call) meet between
//! them: each buffer that a step's views name has a valid, aligned address in [`Addresses`]; the
//! views lie inside their buffers; what a step reads was written before; and what it writes
//! overlaps what it reads only element for element, where the step allows that.

mod arithmetic;
mod batch;
mod clock;
mod control;
mod copy;
mod elementwise;
mod host;
mod indexed;
mod map;
mod math;
mod matmul;
mod memory;
#[cfg(feature = "cranelift")]
mod native;
mod pool;
mod reduce;
mod tapes;
mod tile;

use tracewright_graph::{Error, Type};

pub(super) use self::batch::Batch;
pub(super) use self::clock::Mark;
pub use self::clock::timed;
pub(super) use self::control::{Choice, Repeat, Sequence, Source};
pub(super) use self::copy::copy;
pub(super) use self::elementwise::{elementwise, weight};
pub(super) use self::host::HostCall;
pub(super) use self::indexed::{Indexed, Transfer};
pub(super) use self::map::{Access, Instruction, Map, Operand, Tiling};
pub(super) use self::matmul::{Matmul, Method, lanes, panel_width};
pub(super) use self::memory::{Addresses, Memory};
#[cfg(feature = "cranelift")]
pub(super) use self::native::{Helper, Native, Tables, ZEROS};
pub(super) use self::pool::{PARALLEL_COST, threads_for};
pub(super) use self::reduce::reduction;
pub(super) use self::tapes::Tapes;
pub(super) use self::tile::Routine;
use crate::lower::{Buffer, Check, View};

/// Steps, and where in one piece of scratch memory their temporaries lie.
pub(super) struct Block {
    pub steps: Vec<Step>,
    pub temporaries: Vec<(Buffer, usize)>,
    pub bytes: usize,
}

pub(super) enum Step {
    Map(Box<Map>),
    Matmul(Box<Matmul>),
    Batch(Box<Batch>),
    Check(Box<Check>),
    Indexed(Box<Indexed>),
    Iota(View),
    Host(Box<HostCall>),
    Mark(Mark),
    /// The two operands, then the sum.
    AddTapes {
        ty: Type,
        views: Box<[View; 3]>,
    },
    /// The tape, whose entries have this size, then its length.
    Length {
        entry: usize,
        views: Box<[View; 2]>,
    },
    Repeat(Box<Repeat>),
    Choice(Box<Choice>),
    #[cfg(feature = "cranelift")]
    Native(Box<Native>),
}

impl Block {
    /// About how many nanoseconds the steps take.
    pub fn cost(&self) -> usize {
        self.steps.iter().map(Step::cost).fold(0, usize::saturating_add)
    }

    /// How many steps compute something, those in bodies included.
    pub fn kernels(&self) -> usize {
        let kernels = |step: &Step| match step {
            Step::Repeat(repeat) => repeat.body.kernels(),
            Step::Choice(choice) => choice.arms.iter().map(Self::kernels).sum(),
            Step::Mark(_) => 0,
            _ => 1,
        };
        self.steps.iter().map(kernels).sum()
    }

    /// Gives each temporary its address in `scratch`.
    fn enter(&self, scratch: *mut u8, addresses: &mut Addresses) {
        self.temporaries
            .iter()
            .for_each(|&(buffer, offset)| addresses.set(buffer, scratch.wrapping_add(offset)));
    }

    /// # Safety
    /// The module's contract holds, and `scratch` has the block's `bytes`.
    pub unsafe fn run(
        &self,
        scratch: *mut u8,
        addresses: &mut Addresses,
        tapes: &mut Tapes,
    ) -> Result<(), Error> {
        self.enter(scratch, addresses);
        // SAFETY: the temporaries now have addresses too.
        self.steps.iter().try_for_each(|step| unsafe { step.run(addresses, tapes) })
    }
}

impl Step {
    /// # Safety
    /// The module's contract holds.
    #[inline]
    unsafe fn run(&self, addresses: &mut Addresses, tapes: &mut Tapes) -> Result<(), Error> {
        // SAFETY: each kind of step needs just the module's contract.
        unsafe {
            match self {
                Self::Map(map) => map.run(addresses),
                Self::Matmul(matmul) => matmul.run(addresses),
                Self::Batch(batch) => batch.run(addresses),
                Self::Check(check) => check.run(addresses)?,
                Self::Indexed(indexed) => indexed.run(addresses),
                Self::Host(call) => call.run(addresses)?,
                Self::Mark(mark) => clock::pass(mark),
                Self::Iota(view) => (0..view.shape[0] as isize).for_each(|i| {
                    addresses.of(view).offset(i * view.strides[0]).cast::<i64>().write(i as i64);
                }),
                Self::AddTapes { ty, views } => {
                    let [a, b, sum] = views.each_ref().map(|view| addresses.of(view).cast::<i64>());
                    sum.write(tapes.add(a.read(), b.read(), ty)?);
                }
                Self::Length { entry, views } => {
                    let [tape, length] =
                        views.each_ref().map(|view| addresses.of(view).cast::<i64>());
                    length.write(tapes.entries(tape.read(), *entry).1 as i64);
                }
                Self::Repeat(repeat) => repeat.run(addresses, tapes)?,
                Self::Choice(choice) => choice.run(addresses, tapes)?,
                #[cfg(feature = "cranelift")]
                Self::Native(native) => native.run(addresses, tapes)?,
            }
        }
        Ok(())
    }

    /// About how many nanoseconds the step takes.
    fn cost(&self) -> usize {
        const START: usize = 30;
        START.saturating_add(match self {
            Self::Map(map) => map.cost,
            Self::Matmul(matmul) => matmul.cost,
            Self::Batch(batch) => batch.routine.cost(),
            Self::Repeat(repeat) => repeat.cost,
            #[cfg(feature = "cranelift")]
            Self::Native(native) => native.cost,
            Self::Choice(choice) => choice.arms[0].cost().min(choice.arms[1].cost()),
            _ => 0,
        })
    }

    /// Visits each buffer that the step uses, inside bodies too.
    pub fn buffers(&self, visit: &mut dyn FnMut(Buffer)) {
        let mut views = |views: &[View]| views.iter().for_each(|view| visit(view.buffer));
        match self {
            Self::Map(map) => map.views().for_each(|view| visit(view.buffer)),
            Self::Matmul(matmul) => matmul.views().for_each(|view| visit(view.buffer)),
            Self::Batch(batch) => views(&batch.views),
            Self::Check(check) => visit(check.view.buffer),
            Self::Indexed(indexed) => views(&indexed.views),
            Self::Host(call) => views(&call.views),
            Self::Mark(_) => {}
            Self::Iota(view) => visit(view.buffer),
            #[cfg(feature = "cranelift")]
            Self::Native(native) => native.buffers.iter().copied().for_each(visit),
            Self::AddTapes { views: all, .. } => views(&all[..]),
            Self::Length { views: all, .. } => views(&all[..]),
            Self::Repeat(repeat) => {
                let wholes = repeat.sequences.iter().map(|sequence| sequence.whole.buffer);
                wholes
                    .chain([repeat.count.buffer, repeat.steps.buffer, repeat.scratch])
                    .for_each(&mut *visit);
                repeat.body.steps.iter().for_each(|step| step.buffers(visit));
            }
            Self::Choice(choice) => {
                [choice.condition.buffer, choice.scratch].into_iter().for_each(&mut *visit);
                choice.arms.iter().flat_map(|arm| &arm.steps).for_each(|step| step.buffers(visit));
            }
        }
    }
}
