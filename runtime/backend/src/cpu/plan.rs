//! A compiled graph, and one call of it.

use std::cell::Cell;

use smallvec::SmallVec;
use tracewright_graph::{Error, Graph, Processor, Scalar, Type, legalise};

use super::arguments::{Blank, Copies};
use super::kernel::{Addresses, Block, Memory, Tapes};
use super::lower::{CONSTANTS, Program, encode, lower};
use crate::plan::Signature;
use crate::{Access, Array, Element};

/// How a plan runs loops and functions over scalars and tiny matrices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// As machine code, if the `cranelift` feature is on.
    #[default]
    Fastest,
    /// As kernels, like everything else.
    Kernels,
    /// As [`Fastest`](Self::Fastest) does, with a look at the clock of [`timed`](crate::timed) before each kernel.
    Timed,
}

/// A graph compiled for the CPU. It never changes, so any number of threads may call it at once.
pub(crate) struct Plan {
    signature: Signature,
    /// Buffer 0 is the constants; the inputs and then the results follow.
    buffers: usize,
    constants: Vec<u64>,
    block: Block,
    pub bytes: usize,
}

impl Plan {
    pub fn new(graph: &Graph, access: &[Access], strategy: Strategy) -> Result<Self, Error> {
        let signature = Signature::new(graph, access)?;
        let legal = legalise(graph, Processor::Cpu);
        let Program { block, buffers, constants, functions } =
            lower(legal.as_ref().unwrap_or(graph), &signature.updated, strategy);
        // Machine code takes mappings of its own, of which a process may have only so many.
        let bytes = signature.bytes(graph) + functions * (64 << 10);
        Ok(Self { signature, buffers, constants, block, bytes })
    }

    pub fn arena_bytes(&self) -> usize {
        self.block.bytes
    }

    pub fn kernels(&self) -> usize {
        self.block.kernels()
    }

    /// Starts a call, which borrows this thread's workspace.
    pub fn call(&self) -> Call<'_> {
        let mut workspace = WORKSPACE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        workspace.addresses.resize(self.buffers);
        workspace.addresses.set(CONSTANTS, self.constants.as_ptr().cast_mut().cast());
        workspace.scalars.resize(self.signature.inputs.len(), 0);
        Call { plan: self, workspace: Some(workspace), bound: 0, failure: None }
    }
}

/// What calls on one thread reuse, so that a warm call allocates only its results.
#[derive(Default)]
struct Workspace {
    addresses: Addresses,
    arena: Memory,
    tapes: Tapes,
    /// A slot for each input, for those that are given as numbers.
    scalars: Vec<u64>,
    copies: Copies,
}

thread_local! {
    static WORKSPACE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

pub(crate) struct Call<'a> {
    plan: &'a Plan,
    workspace: Option<Box<Workspace>>,
    bound: usize,
    /// Why an input could not be bound.
    failure: Option<Error>,
}

impl<'a> Call<'a> {
    pub fn read(&mut self, array: &'a Array) {
        let address = array.dense_bytes().map(<[u8]>::as_ptr).unwrap_or_else(|| {
            let copy = self.workspace().copies.add(array);
            copy.map_err(|error| self.failure = Some(error)).unwrap_or_default()
        });
        self.bind(array.ty(), Access::Read, address.cast_mut());
    }

    pub fn update(&mut self, array: &'a mut Array) {
        let address = array.bytes_mut().as_mut_ptr();
        self.bind(array.ty(), Access::Update, address);
    }

    pub fn read_slice<T: Element>(&mut self, values: &'a [T]) {
        let ty = Type::new(T::DTYPE, [values.len()]);
        self.bind(&ty, Access::Read, values.as_ptr().cast_mut().cast());
    }

    pub fn update_slice<T: Element>(&mut self, values: &'a mut [T]) {
        let ty = Type::new(T::DTYPE, [values.len()]);
        self.bind(&ty, Access::Update, values.as_mut_ptr().cast());
    }

    pub fn scalar(&mut self, value: Scalar) {
        let (index, dtype) = (self.bound, self.plan.signature.inputs[self.bound].0.dtype);
        let slot = self.workspace().scalars.as_mut_ptr().wrapping_add(index);
        // SAFETY: there is a slot for each input. Indexing would invalidate the earlier addresses.
        unsafe { slot.write(encode(value, dtype)) };
        self.bind(&Type::scalar(dtype), Access::Read, slot.cast());
    }

    pub fn run(mut self) -> Result<SmallVec<Array, 2>, Error> {
        let plan = self.plan;
        assert_eq!(self.bound, plan.signature.inputs.len(), "every input is bound");
        self.failure.take().map_or(Ok(()), Err)?;
        let Workspace { addresses, arena, tapes, .. } = self.workspace();
        let mut results = SmallVec::<Blank, 2>::new();
        for (index, ty) in (plan.signature.inputs.len()..).zip(&plan.signature.results) {
            let result = Blank::new(ty)?;
            addresses.set(Program::argument(index), result.start);
            results.push(result);
        }
        tapes.truncate(0);
        // SAFETY: each input and result has the address of dense storage of its type, which is
        // borrowed until this returns, exclusively if it is written. The arena is large enough.
        let outcome = unsafe { plan.block.run(arena.reserve(plan.block.bytes)?, addresses, tapes) };
        // A loop that never ended has filled its tapes, and the next call has no use for so much.
        outcome.inspect_err(|_| *tapes = Tapes::default())?;
        // SAFETY: a plan that runs to its end writes all of each result.
        Ok(results.into_iter().map(|result| unsafe { result.finish() }).collect())
    }

    fn bind(&mut self, ty: &Type, access: Access, address: *mut u8) {
        let index = self.bound;
        self.plan.signature.check(index, ty, access);
        self.workspace().addresses.set(Program::argument(index), address);
        self.bound += 1;
    }

    fn workspace(&mut self) -> &mut Workspace {
        self.workspace.as_mut().expect("held until the call is dropped")
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.workspace().copies.clear();
        // While the thread is ending there is nowhere to keep it, and no call to keep it for.
        let _ = WORKSPACE.try_with(|slot| slot.set(self.workspace.take()));
    }
}
