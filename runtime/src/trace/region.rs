//! One function or loop body under construction.

use std::marker::PhantomData;

use tracewright_graph::{Body, DType, Error, Graph, RegionKind, Roles, Span, Type};

use super::{TRACE, Trace, Writes, with};
use crate::device::Place;
use crate::error::refuse;
use crate::{Tensor, control, random};

/// An input that a recording found for itself.
pub(crate) enum Capture {
    /// A tensor from outside it.
    Tensor(Tensor),
    /// The random key, which every run draws afresh.
    Key,
    /// The bound on loops that have none, which every run reads afresh.
    StepLimit,
}

impl Capture {
    /// Moves the tensors among `captures` to where their plan runs, and returns their bytes.
    #[track_caller]
    pub fn move_all(captures: &mut [Self], place: Place) -> usize {
        let mut bytes = 0;
        for capture in captures {
            if let Self::Tensor(tensor) = capture {
                *tensor = tensor.moved(place);
                bytes += tensor.ty().bytes();
            }
        }
        bytes
    }

    /// What [`supply`](Self::supply) will give next.
    pub(super) fn foresee(&self) -> Tensor {
        if let Self::Key = self { Tensor::from_weak(random::next()) } else { self.supply() }
    }

    /// The value for one run.
    pub fn supply(&self) -> Tensor {
        match self {
            Self::Tensor(tensor) => tensor.clone(),
            Self::Key => Tensor::from_weak(random::draw()),
            Self::StepLimit => Tensor::from_weak(control::step_limit()),
        }
    }
}

/// What a loop keeps for its backward pass.
#[derive(Clone, Copy)]
pub(crate) enum Memory {
    EveryStep,
    /// The carries at a few steps, from which the others are computed again.
    Checkpoints,
}

/// A traced function.
pub(crate) struct Recording {
    /// Takes the declared inputs, then the captures.
    pub graph: Graph,
    pub captures: Vec<Capture>,
}

/// An open region of this thread's trace. Dropping it, as a panic does, discards what it recorded.
pub(crate) struct Region {
    /// How many regions, and how many loops, are open around it.
    depth: usize,
    loops: usize,
    /// How many writes had been logged when it opened.
    writes: usize,
    /// The trace to go back to when this one ends.
    suspended: Option<Box<Trace>>,
    this_thread: PhantomData<*const ()>,
}

impl Region {
    /// Opens a function inside the active trace, or starts a trace with it.
    pub fn function() -> Self {
        Self::open(RegionKind::Plain)
    }

    /// Starts a trace of its own, setting aside the active one.
    pub fn isolated() -> Self {
        let suspended = TRACE.take().map(Box::new);
        let mut region = Self::function();
        region.suspended = suspended;
        region
    }

    /// Opens the body of a loop inside the active trace. Also returns the loop's position.
    pub fn loop_body() -> (Self, Tensor) {
        Self::numbered(RegionKind::Loop)
    }

    /// Opens a function for one lane of a batch. Also returns the lane's number.
    pub fn lane() -> (Self, Tensor) {
        Self::numbered(RegionKind::Plain)
    }

    /// Opens a region that runs many times. Its first input tells those runs' random draws apart.
    fn numbered(kind: RegionKind) -> (Self, Tensor) {
        let region = Self::open(kind);
        let position = region.input(Type::scalar(DType::I64));
        with(|trace| {
            trace.positions.push(position.clone());
            Ok((region, position))
        })
    }

    fn open(kind: RegionKind) -> Self {
        TRACE.with_borrow_mut(|trace| {
            let trace = trace.get_or_insert_default();
            let (depth, loops) = (trace.builder.depth(), trace.positions.len());
            trace.builder.open(kind);
            Self {
                depth,
                loops,
                writes: trace.log.len(),
                suspended: None,
                this_thread: PhantomData,
            }
        })
    }

    /// Declares an input. All are declared before any operation is recorded.
    pub fn input(&self, ty: Type) -> Tensor {
        with(|trace| Ok(trace.tensor(trace.builder.input_at(self.depth, ty))))
    }

    /// Declares an input that will have just the value of `tensor`.
    pub fn stand_in(&self, tensor: &Tensor) -> Tensor {
        let input = self.input_like(tensor);
        with(|trace| {
            let var = input.traced_var().expect("an input is traced");
            trace.attach(var, || tensor.clone());
            Ok(input)
        })
    }

    /// Declares an input of the type of `tensor`.
    pub fn input_like(&self, tensor: &Tensor) -> Tensor {
        self.input(tensor.ty().clone()).with_weak(tensor.is_weak())
    }

    /// Takes over what the region has written to cells, which then have their old values again.
    pub fn take_writes(&self) -> Writes {
        with(|trace| Ok(trace.log.take_after(self.writes)))
    }

    /// Ends the region. It is an error if it has writes that were not taken.
    #[track_caller]
    pub fn finish(self, outputs: &[Tensor]) -> Recording {
        if !self.take_writes().cells.is_empty() {
            refuse("this function cannot update a `State`; freeze it, or use `evaluation(|| ..)`");
        }
        with(|trace| {
            let outputs = trace.vars(outputs)?;
            let body = trace.builder.close(&outputs)?;
            let captures = match self.depth {
                0 => std::mem::take(&mut trace.hidden),
                _ => trace.tensors(body.captures).into_iter().map(Capture::Tensor).collect(),
            };
            Ok(Recording { graph: body.graph, captures })
        })
    }
}

impl Recording {
    /// This as the body of a node in `trace`.
    pub(super) fn into_body(self, trace: &mut Trace) -> Result<Body, Error> {
        let captures: Vec<_> = self.captures.iter().map(Capture::supply).collect();
        Ok(Body { graph: self.graph, captures: trace.vars(&captures)?.into_vec() })
    }

    /// Records the loop over `args` whose body this is.
    #[track_caller]
    pub fn repeat(self, span: Span, args: Roles<Tensor>, memory: Memory) -> Roles<Tensor> {
        with(|trace| {
            let body = self.into_body(trace)?;
            let args = Roles::new(
                trace.var(&args.control)?,
                trace.vars(&args.carries)?.into_vec(),
                trace.vars(&args.sequences)?.into_vec(),
            );
            let Roles { control, carries, sequences, .. } = match memory {
                Memory::EveryStep => trace.builder.apply_loop(span, args, body)?,
                Memory::Checkpoints => trace.builder.apply_checkpointed_loop(span, args, body)?,
            };
            Ok(Roles::new(trace.tensor(control), trace.tensors(carries), trace.tensors(sequences)))
        })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        TRACE.with_borrow_mut(|trace| match trace {
            Some(trace) if self.depth > 0 => {
                trace.builder.abandon(self.depth);
                trace.positions.truncate(self.loops);
                trace.log.take_after(self.writes);
            }
            _ => *trace = self.suspended.take().map(|trace| *trace),
        });
    }
}
