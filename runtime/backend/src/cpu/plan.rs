//! A compiled graph, and one call of it.

use std::cell::Cell;

use smallvec::SmallVec;
use tracewright_graph::{Error, Graph, Scalar, Type, widen_halves};

use super::kernel::{Addresses, Block, Memory, Tapes};
use super::lower::{CONSTANTS, Program, encode, lower};
use crate::{Array, Element};

/// What a plan does with an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only reads it.
    Read,
    /// Replaces it by an output, in place.
    Update,
}

/// How a plan runs loops and functions over scalars and tiny matrices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// As machine code, if the `cranelift` feature is on.
    #[default]
    Fastest,
    /// As kernels, like everything else.
    Kernels,
}

/// A graph compiled for the CPU. It never changes, so any number of threads may call it at once.
pub struct Plan {
    inputs: Vec<(Type, Access)>,
    results: Vec<Type>,
    /// Buffer 0 is the constants; the inputs and then the results follow.
    buffers: usize,
    constants: Vec<u64>,
    block: Block,
    bytes: usize,
}

impl Plan {
    /// Compiles `graph` as it stands. Its last outputs are the new values of the inputs marked
    /// [`Access::Update`], in order; the others are the results of a call.
    ///
    /// # Panics
    /// If those outputs do not have the types of those inputs, or an input or output is a tape.
    pub fn new(graph: &Graph, access: &[Access]) -> Result<Self, Error> {
        Self::with_strategy(graph, access, Strategy::Fastest)
    }

    /// [`Self::new`], for comparing one strategy with the other.
    pub fn with_strategy(
        graph: &Graph,
        access: &[Access],
        strategy: Strategy,
    ) -> Result<Self, Error> {
        graph.verify()?;
        assert_eq!(access.len(), graph.inputs().len(), "an access for each input");
        let types = |values: &[_]| values.iter().map(|&v| graph.ty(v).clone()).collect::<Vec<_>>();
        let inputs: Vec<_> =
            types(graph.inputs()).into_iter().zip(access.iter().copied()).collect();
        let updated: Vec<usize> =
            (0..inputs.len()).filter(|&i| access[i] == Access::Update).collect();
        let mut results = types(graph.outputs());
        let updates = results.split_off(results.len() - updated.len());
        assert!(updated.iter().map(|&i| &inputs[i].0).eq(&updates), "an update keeps its type");
        assert!(!inputs.iter().map(|input| &input.0).chain(&results).any(Type::is_tape));

        let Program { block, buffers, constants, functions } =
            lower(widen_halves(graph).as_ref().unwrap_or(graph), &updated, strategy);
        // Steps take about this much for each node, and their size does not grow with the tensors.
        let bytes = 512 * (graph.size() + inputs.len() + results.len());
        // Machine code takes mappings of its own, of which a process may have only so many.
        let bytes = bytes + functions * (64 << 10);
        Ok(Self { inputs, results, buffers, constants, block, bytes })
    }

    /// About how much memory the plan holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The memory that a call borrows for its temporaries, not counting tapes.
    pub fn arena_bytes(&self) -> usize {
        self.block.bytes
    }

    /// Starts a call, which borrows this thread's workspace.
    pub fn call(&self) -> Call<'_> {
        let mut workspace = WORKSPACE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        workspace.addresses.resize(self.buffers);
        workspace.addresses.set(CONSTANTS, self.constants.as_ptr().cast_mut().cast());
        workspace.scalars.resize(self.inputs.len(), 0);
        Call { plan: self, workspace: Some(workspace), bound: 0 }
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
    /// Row-major copies of inputs that were stored another way.
    copies: Vec<Array>,
}

thread_local! {
    static WORKSPACE: Cell<Option<Box<Workspace>>> = const { Cell::new(None) };
}

/// One call of a [`Plan`]: bind each input in order, then [`run`](Self::run).
///
/// Binding an input of another type or access than the plan's panics.
pub struct Call<'a> {
    plan: &'a Plan,
    workspace: Option<Box<Workspace>>,
    bound: usize,
}

impl<'a> Call<'a> {
    /// Binds an input that is only read.
    pub fn read(&mut self, array: &'a Array) {
        let address = array.dense_bytes().map(<[u8]>::as_ptr).unwrap_or_else(|| {
            let copy = self.workspace().copies.push_mut(array.to_dense());
            copy.dense_bytes().map_or(std::ptr::dangling(), <[u8]>::as_ptr)
        });
        self.bind(array.ty(), Access::Read, address.cast_mut());
    }

    /// Binds an input that is replaced. It is copied first only if its storage is shared.
    pub fn update(&mut self, array: &'a mut Array) {
        let address = array.bytes_mut().as_mut_ptr();
        self.bind(array.ty(), Access::Update, address);
    }

    /// Binds an input of rank 1 that is only read.
    pub fn read_slice<T: Element>(&mut self, values: &'a [T]) {
        let ty = Type::new(T::DTYPE, [values.len()]);
        self.bind(&ty, Access::Read, values.as_ptr().cast_mut().cast());
    }

    /// Binds an input of rank 1 that is replaced.
    pub fn update_slice<T: Element>(&mut self, values: &'a mut [T]) {
        let ty = Type::new(T::DTYPE, [values.len()]);
        self.bind(&ty, Access::Update, values.as_mut_ptr().cast());
    }

    /// Binds an input of rank 0 that is only read.
    pub fn scalar(&mut self, value: Scalar) {
        let (index, dtype) = (self.bound, self.plan.inputs[self.bound].0.dtype);
        let slot = self.workspace().scalars.as_mut_ptr().wrapping_add(index);
        // SAFETY: there is a slot for each input. Indexing would invalidate the earlier addresses.
        unsafe { slot.write(encode(value, dtype)) };
        self.bind(&Type::scalar(dtype), Access::Read, slot.cast());
    }

    /// Runs the plan and returns its results. After an error no input has changed.
    pub fn run(mut self) -> Result<SmallVec<[Array; 2]>, Error> {
        let plan = self.plan;
        assert_eq!(self.bound, plan.inputs.len(), "every input is bound");
        let Workspace { addresses, arena, tapes, .. } = self.workspace();
        let mut results = SmallVec::<[Array; 2]>::new();
        for (index, ty) in plan.results.iter().enumerate() {
            let mut result = Array::full(Scalar::Int(0), ty)?;
            addresses
                .set(Program::argument(plan.inputs.len() + index), result.bytes_mut().as_mut_ptr());
            results.push(result);
        }
        tapes.truncate(0);
        // SAFETY: each input and result has the address of dense storage of its type, which is
        // borrowed until this returns, exclusively if it is written. The arena is large enough.
        let outcome = unsafe { plan.block.run(arena.reserve(plan.block.bytes)?, addresses, tapes) };
        // A loop that never ended has filled its tapes, and the next call has no use for so much.
        outcome.map(|()| results).inspect_err(|_| *tapes = Tapes::default())
    }

    fn bind(&mut self, ty: &Type, access: Access, address: *mut u8) {
        let (index, expected) = (self.bound, &self.plan.inputs[self.bound]);
        assert!((ty, access) == (&expected.0, expected.1), "input {index} does not fit the plan");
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
