//! A graph compiled for a device, and one call of it.

use smallvec::SmallVec;
use tracewright_graph::{Error, Graph, Scalar, Type};

#[cfg(feature = "gpu")]
use crate::gpu;
use crate::{Array, Device, Element, Strategy, cpu};

/// What a plan does with an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only reads it.
    Read,
    /// Replaces it by an output, in place.
    Update,
}

/// The types that a plan takes and gives.
pub(crate) struct Signature {
    pub inputs: Vec<(Type, Access)>,
    pub results: Vec<Type>,
    /// The inputs that are replaced.
    pub updated: Vec<usize>,
}

impl Signature {
    pub fn new(graph: &Graph, access: &[Access]) -> Result<Self, Error> {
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
        Ok(Self { inputs, results, updated })
    }

    #[inline]
    pub fn check(&self, index: usize, ty: &Type, access: Access) {
        let expected = &self.inputs[index];
        assert!((ty, access) == (&expected.0, expected.1), "input {index} does not fit the plan");
    }

    /// About how much of the host's memory a plan's steps take, which does not grow with the tensors.
    pub fn bytes(&self, graph: &Graph) -> usize {
        512 * (graph.size() + self.inputs.len() + self.results.len())
    }
}

enum On<C, #[cfg(feature = "gpu")] G> {
    Cpu(C),
    #[cfg(feature = "gpu")]
    Gpu(G),
}

/// Evaluates an expression on whichever device's plan or call this is.
macro_rules! either {
    ($on:expr, $it:pat => $body:expr) => {
        match $on {
            On::Cpu($it) => $body,
            #[cfg(feature = "gpu")]
            On::Gpu($it) => $body,
        }
    };
}

/// A compiled graph. Any number of threads may call it at once.
pub struct Plan(
    #[cfg(feature = "gpu")] On<cpu::Plan, gpu::Plan>,
    #[cfg(not(feature = "gpu"))] On<cpu::Plan>,
);

impl Plan {
    /// Compiles `graph` as it stands. Its last outputs are the new values of the inputs marked
    /// [`Access::Update`], in order; the others are the results of a call.
    ///
    /// # Panics
    /// If those outputs do not have the types of those inputs, or an input or output is a tape.
    pub fn new(graph: &Graph, access: &[Access], device: Device) -> Result<Self, Error> {
        Self::in_stages(graph, access, device, 1)
    }

    /// [`Self::new`], which on a GPU runs in about this many `stages`, one after another. What one
    /// leaves for a stage after the next waits on the host.
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables, reason = "the CPU has no stages"))]
    pub fn in_stages(
        graph: &Graph,
        access: &[Access],
        device: Device,
        stages: usize,
    ) -> Result<Self, Error> {
        match device {
            Device::Cpu => Self::with_strategy(graph, access, Strategy::Fastest),
            #[cfg(feature = "gpu")]
            _ => Ok(Self(On::Gpu(gpu::Plan::new(graph, access, gpu::Gpu::open(device)?, stages)?))),
            #[cfg(not(feature = "gpu"))]
            _ => Err(device.not_built()),
        }
    }

    /// [`Self::new`] for the CPU, with a choice of strategy.
    pub fn with_strategy(
        graph: &Graph,
        access: &[Access],
        strategy: Strategy,
    ) -> Result<Self, Error> {
        Ok(Self(On::Cpu(cpu::Plan::new(graph, access, strategy)?)))
    }

    /// About how much of the host's memory the plan holds.
    pub fn bytes(&self) -> usize {
        either!(&self.0, plan => plan.bytes)
    }

    /// The device's memory that a call borrows for its temporaries, not counting tapes.
    pub fn arena_bytes(&self) -> usize {
        either!(&self.0, plan => plan.arena_bytes())
    }

    /// The bytes that a call moves from a GPU to the host, to fetch them back later.
    pub fn offloaded_bytes(&self) -> usize {
        match &self.0 {
            On::Cpu(_) => 0,
            #[cfg(feature = "gpu")]
            On::Gpu(plan) => plan.offloaded_bytes(),
        }
    }

    /// How many kernels it has. On the CPU, those in a loop's body count once.
    pub fn kernels(&self) -> usize {
        either!(&self.0, plan => plan.kernels())
    }

    /// Starts a call.
    #[inline]
    pub fn call(&self) -> Call<'_> {
        Call(match &self.0 {
            On::Cpu(plan) => On::Cpu(plan.call()),
            #[cfg(feature = "gpu")]
            On::Gpu(plan) => On::Gpu(plan.call()),
        })
    }
}

/// One call of a [`Plan`]: bind each input in order, then [`run`](Self::run). An input that is on
/// another device is moved.
///
/// Binding an input of another type or access than the plan's panics.
pub struct Call<'a>(
    #[cfg(feature = "gpu")] On<cpu::Call<'a>, gpu::Call<'a>>,
    #[cfg(not(feature = "gpu"))] On<cpu::Call<'a>>,
);

impl<'a> Call<'a> {
    /// Binds an input that is only read.
    #[inline]
    pub fn read(&mut self, array: &'a Array) {
        either!(&mut self.0, call => call.read(array));
    }

    /// Binds an input that is replaced. It is copied first only if its storage is shared.
    #[inline]
    pub fn update(&mut self, array: &'a mut Array) {
        either!(&mut self.0, call => call.update(array));
    }

    /// Binds an input of rank 1 that is only read.
    pub fn read_slice<T: Element>(&mut self, values: &'a [T]) {
        either!(&mut self.0, call => call.read_slice(values));
    }

    /// Binds an input of rank 1 that is replaced.
    pub fn update_slice<T: Element>(&mut self, values: &'a mut [T]) {
        either!(&mut self.0, call => call.update_slice(values));
    }

    /// Binds an input of rank 0 that is only read.
    #[inline]
    pub fn scalar(&mut self, value: Scalar) {
        either!(&mut self.0, call => call.scalar(value));
    }

    /// Runs the plan and returns its results. After an error no input has changed.
    #[inline]
    pub fn run(self) -> Result<SmallVec<Array, 2>, Error> {
        either!(self.0, call => call.run())
    }
}
