//! The one generator of kernels, for CUDA and wgpu alike.
//!
//! A [`Kernel`] describes some steps, and nothing of where their buffers are: those come with each
//! launch, so equal layers of a network share their code. Kernels run without bounds checks. Lowering
//! keeps every view inside its buffer, and every index that comes from data is clamped.

mod arithmetic;
mod code;
mod control;
mod frame;
mod gamma;
mod indexed;
mod map;
mod math;
mod matmul;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use cubecl::ir::settings::{Dim3, ExecutionMode, KernelSettings};
use cubecl::ir::{AddressType, ElemType};
use cubecl::prelude::{
    CubeDim, CubeKernel, KernelBuilder, KernelDefinition, KernelId, KernelMetadata,
};
use tracewright_graph::{DType, Scalar};

use self::code::Code;
pub(super) use self::code::UNROLLED;
use self::frame::{Frame, Place};
use super::limits::{Kind, Limits};
use super::step::Step;
use super::task::{Crew, Job};
use crate::lower::{Buffer, View};

/// What one of a kernel's buffers is.
#[derive(Clone, Copy, Hash)]
pub(super) enum Slot {
    /// In this binding, at an offset that is one of the launch's numbers.
    Stored(usize),
    /// A count from one of the launch's numbers.
    Counter,
    Constant(Scalar, DType),
    /// A scalar whose bits are two of the launch's numbers.
    Number(DType),
    /// Set by the kernel itself.
    Inner,
}

/// Steps that do not depend on each other, and so each take their own range of one launch's cubes.
///
/// The launch's numbers are those of the slots, and then for each step the end of its range,
/// followed by its length if it [has an open one](super::task::Task::has_open_length).
#[derive(Hash)]
pub(super) struct Description {
    pub limits: Limits,
    pub threads: usize,
    pub bindings: Vec<DType>,
    /// Buffers are numbered by their place here.
    pub slots: Vec<Slot>,
    pub numbers: usize,
    pub steps: Vec<Step>,
    /// Where to report that the driver has cut a loop short, if it might.
    pub probe: Option<[View; 2]>,
}

#[derive(Clone)]
pub(super) struct Kernel {
    pub description: Arc<Description>,
    /// CubeCL finds the compiled code by this, on every launch.
    pub fingerprint: [u64; 2],
}

impl Kernel {
    pub fn new(description: Description) -> Self {
        let mut hasher = DefaultHasher::new();
        let fingerprint = [(); 2].map(|()| {
            (env!("CARGO_PKG_VERSION"), &description).hash(&mut hasher);
            hasher.finish()
        });
        Self { description: Arc::new(description), fingerprint }
    }

    pub fn settings(&self) -> KernelSettings {
        let threads = Dim3::new_1d(self.description.threads as u32);
        KernelSettings::new(threads, ExecutionMode::Unchecked, AddressType::U32)
    }
}

impl KernelMetadata for Kernel {
    fn id(&self) -> KernelId {
        let id =
            KernelId::new::<Self>().address_type(AddressType::U32).mode(ExecutionMode::Unchecked);
        id.cube_dim(CubeDim::new_1d(self.description.threads as u32).into()).info(self.fingerprint)
    }

    fn address_type(&self) -> ElemType {
        Kind::U32.element()
    }
}

impl CubeKernel for Kernel {
    fn define(&self) -> KernelDefinition {
        let (description, mut builder) = (
            &*self.description,
            KernelBuilder::new(self.settings().kernel_name(self.description.name())),
        );
        for &dtype in &description.bindings {
            let element = description.limits.storage(dtype).element().to_type(builder.ctx_mut());
            builder.buffer(element);
        }
        (0..description.numbers).for_each(|_| _ = builder.scalar(Kind::U32.element()));
        description.write(&Code::new(&builder.scope, description.limits));
        builder.build()
    }
}

impl Description {
    /// What a profiler calls the kernel: the kinds of step in it, and the shape of its largest view.
    fn name(&self) -> String {
        let kind = |step: &Step| match step {
            Step::Task(task) => match &task.job {
                Job::Map(map) if map.totals.is_empty() => "map",
                Job::Map(_) => "reduce",
                Job::Tiles(_) | Job::Finish(_) => "matmul",
                Job::Gather(_) => "gather",
                Job::Scatter(..) | Job::SortedScatter(..) => "scatter",
                Job::Merge(_) => "sort",
                Job::Overlap(..) => "overlap",
                Job::Check(_) => "check",
            },
            _ => "team",
        };
        let kinds: BTreeSet<_> = self.steps.iter().map(kind).collect();
        let mut shapes = Vec::new();
        for step in &self.steps {
            step.clone().visit(&mut |view, _| shapes.push(view.shape.clone()));
        }
        let largest = shapes.iter().max_by_key(|shape| shape.elements()).into_iter();
        let extents = largest.flat_map(|shape| shape.iter().map(usize::to_string));
        let words = kinds.into_iter().map(String::from).chain(extents);
        words.fold("tracewright".into(), |name, word| name + "_" + &word)
    }

    fn write<'c>(&self, code: &'c Code<'c>) {
        let (frame, mut numbers) = (Frame::new(code, self.threads), 0..self.numbers);
        let mut number = || code.number(numbers.next().expect("as many as the launch has"));
        let binding = |index: usize| code.binding(index, self.limits.storage(self.bindings[index]));
        for (index, slot) in self.slots.iter().enumerate() {
            let place = match *slot {
                Slot::Stored(index) => Place::Stored(binding(index), number()),
                Slot::Counter => Place::Counter(number()),
                Slot::Constant(value, dtype) => Place::Uniform(code.scalar(value, dtype)),
                Slot::Number(dtype) => {
                    let (kind, bits) = (Kind::register(dtype), number().cast(Kind::U64));
                    let bits = (bits | number().cast(Kind::U64) << 32).cast(kind.unsigned());
                    Place::Uniform(if kind.is_float() {
                        bits.reinterpret(kind)
                    } else {
                        bits.cast(kind)
                    })
                }
                Slot::Inner => continue,
            };
            frame.put(Buffer(index), place);
        }

        let (cube, mut start) = (code.cube(), code.index(0));
        for step in &self.steps {
            let end = number();
            code.when(!cube.lt(start) & cube.lt(end), || match step {
                Step::Task(task) => {
                    frame.task(
                        task,
                        Crew::Grid,
                        cube - start,
                        task.has_open_length().then(&mut number),
                    );
                }
                Step::Team(team) => {
                    if self.limits.is_cuda {
                        self.written(step).into_iter().for_each(|index| binding(index).publish());
                    }
                    frame.team(team, cube - start);
                }
                _ => unreachable!("a kernel is made of tasks and teams"),
            });
            start = end;
        }

        if let Some(fault) = &self.probe {
            // Once the driver's count has run out, every loop ends after its first step.
            let steps = code.variable(code.index(0));
            code.range(code.index(0), code.zero() + 2, 1, |_| steps.set(steps.get() + 1));
            code.when(steps.get().lt(2), || frame.report(fault, code.int(0, Kind::I64)));
        }
    }

    /// The bindings that `step` writes to.
    fn written(&self, step: &Step) -> BTreeSet<usize> {
        let mut written = BTreeSet::new();
        step.clone().visit(&mut |view, access| {
            if let (Slot::Stored(binding), true) = (self.slots[view.buffer.0], access.writes()) {
                written.insert(binding);
            }
        });
        written
    }
}
