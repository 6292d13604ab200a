//! A graph compiled for a GPU, and one call of it.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tracewright_graph::{Error, Graph, Op, Processor, Scalar, Type, legalise};

use super::Gpu;
use super::handover::Handover;
use super::limits::Limits;
use super::lower::Way;
use super::outline::outline;
use super::program::Program;
use crate::burn::Interpreter;
use crate::plan::Signature;
use crate::{Access, Array, Device, Element, single};

pub(crate) struct Plan {
    gpu: &'static Gpu,
    signature: Signature,
    parts: Parts<Program>,
    handover: Handover,
    pub bytes: usize,
}

/// What a graph is divided into.
pub(super) enum Parts<P> {
    Whole(P),
    /// An outlined graph, and a part for each of its calls, by its address.
    Hosted(Graph, FxHashMap<usize, P>),
}

impl<P> Parts<P> {
    /// `make` takes a graph, and which of its inputs its last outputs replace.
    pub fn new(
        graph: &Graph,
        updated: &[usize],
        limits: &Limits,
        make: impl Fn(&Graph, &[usize]) -> Result<P, Error>,
    ) -> Result<Self, Error> {
        let legal = legalise(graph, Processor::Gpu);
        let graph = legal.as_ref().unwrap_or(graph);
        let is_held = graph.values().all(|value| limits.holds(graph.ty(value).dtype));
        if is_held && graph.nodes().iter().all(|node| Way::of(graph, node, limits) != Way::Hosted) {
            return make(graph, updated).map(Self::Whole);
        }
        Self::hosted(graph, limits, 1, make)
    }

    /// The parts of a legal graph that is cut into `stages`, none of which writes to an input.
    fn hosted(
        graph: &Graph,
        limits: &Limits,
        stages: usize,
        make: impl Fn(&Graph, &[usize]) -> Result<P, Error>,
    ) -> Result<Self, Error> {
        let outlined = outline(graph, limits, stages)?;
        let mut parts = FxHashMap::default();
        let mut pending = vec![&outlined];
        while let Some(graph) = pending.pop() {
            for node in graph.nodes() {
                match &node.op {
                    Op::Call(call) => {
                        _ = parts.insert(Arc::as_ptr(call).addr(), make(&call.body, &[])?)
                    }
                    op => pending.extend(op.bodies()),
                }
            }
        }
        Ok(Self::Hosted(outlined, parts))
    }

    pub fn all(&self) -> Vec<&P> {
        match self {
            Self::Whole(part) => vec![part],
            Self::Hosted(_, parts) => parts.values().collect(),
        }
    }
}

impl Plan {
    /// With more than one of `stages`, what is not read again soon waits on the host.
    pub fn new(
        graph: &Graph,
        access: &[Access],
        gpu: &'static Gpu,
        stages: usize,
    ) -> Result<Self, Error> {
        let (signature, is_staged) = (Signature::new(graph, access)?, stages > 1);
        // A recording would keep its own copy of all that is fetched.
        let make = |graph: &Graph, updated: &[usize]| Program::new(graph, updated, gpu, !is_staged);
        let hosted = || {
            let legal = legalise(graph, Processor::Gpu);
            Parts::hosted(legal.as_ref().unwrap_or(graph), &gpu.limits, stages, make)
        };
        let parts = match is_staged {
            true => hosted()?,
            false => match Parts::new(graph, &signature.updated, &gpu.limits, make)? {
                // A kernel that is stopped would leave an argument half written.
                Parts::Whole(whole)
                    if whole.schedule.table.may_be_cut && !signature.updated.is_empty() =>
                {
                    hosted()?
                }
                parts => parts,
            },
        };
        let handover = match &parts {
            Parts::Whole(_) => Handover::default(),
            Parts::Hosted(outlined, _) => {
                Handover::new(outlined, signature.results.len(), is_staged)
            }
        };
        Ok(Self { gpu, parts, handover, bytes: signature.bytes(graph), signature })
    }

    pub fn arena_bytes(&self) -> usize {
        // The parts share each page, which is as large as any of them needs.
        let mut pages = FxHashMap::default();
        for (page, bytes) in self.parts.all().into_iter().flat_map(Program::pages) {
            pages.entry(page).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
        }
        pages.values().sum::<usize>() + self.handover.peak_bytes
    }

    pub fn offloaded_bytes(&self) -> usize {
        self.handover.parked_bytes
    }

    pub fn kernels(&self) -> usize {
        self.parts.all().into_iter().map(|program| program.schedule.launches()).sum()
    }

    pub fn call(&self) -> Call<'_> {
        Call { plan: self, inputs: Vec::with_capacity(self.signature.inputs.len()) }
    }
}

pub(crate) struct Call<'a> {
    plan: &'a Plan,
    inputs: Vec<Input<'a>>,
}

enum Input<'a> {
    Read(Cow<'a, Array>),
    Update(&'a mut Array),
    /// A copy of a slice, and what writes it back.
    Copied(Array, Box<dyn FnOnce(&Array) + 'a>),
}

impl Input<'_> {
    fn array(&self) -> &Array {
        match self {
            Self::Read(array) => array,
            Self::Update(array) => array,
            Self::Copied(array, _) => array,
        }
    }

    fn updated(&mut self) -> Option<&mut Array> {
        match self {
            Self::Read(_) => None,
            Self::Update(array) => Some(array),
            Self::Copied(array, _) => Some(array),
        }
    }
}

impl<'a> Call<'a> {
    pub fn read(&mut self, array: &'a Array) {
        self.bind(Input::Read(Cow::Borrowed(array)), Access::Read);
    }

    pub fn update(&mut self, array: &'a mut Array) {
        self.bind(Input::Update(array), Access::Update);
    }

    pub fn read_slice<T: Element>(&mut self, values: &'a [T]) {
        self.bind(
            Input::Read(Cow::Owned(Array::from_vec(values.to_vec(), &[values.len()]))),
            Access::Read,
        );
    }

    pub fn update_slice<T: Element>(&mut self, values: &'a mut [T]) {
        let copy = Array::from_vec(values.to_vec(), &[values.len()]);
        self.bind(
            Input::Copied(copy, Box::new(|new| values.copy_from_slice(&new.to_vec()))),
            Access::Update,
        );
    }

    pub fn scalar(&mut self, value: Scalar) {
        let ty = Type::scalar(self.plan.signature.inputs[self.inputs.len()].0.dtype);
        self.bind(
            Input::Read(Cow::Owned(Array::full(value, &ty).expect("room for a scalar"))),
            Access::Read,
        );
    }

    fn bind(&mut self, input: Input<'a>, access: Access) {
        self.plan.signature.check(self.inputs.len(), input.array().ty(), access);
        self.inputs.push(input);
    }

    pub fn run(mut self) -> Result<SmallVec<Array, 2>, Error> {
        let Plan { gpu, signature, parts, handover, .. } = self.plan;
        assert_eq!(self.inputs.len(), signature.inputs.len(), "every input is bound");
        let results = match parts {
            Parts::Whole(program) => {
                self.inputs
                    .iter_mut()
                    .filter_map(Input::updated)
                    .try_for_each(|array| own(array, gpu))?;
                program.run(self.inputs.iter().map(Input::array))?
            }
            Parts::Hosted(graph, programs) => {
                let moved = |x: &Array| {
                    if x.ty().shape.is_empty() { Ok(x.clone()) } else { x.to(gpu.device) }
                };
                let inputs =
                    self.inputs.iter().map(Input::array).map(moved).collect::<Result<_, _>>()?;
                let call = |call: &Arc<tracewright_graph::Call>, args: &[Array]| {
                    handover.park(call, programs[&Arc::as_ptr(call).addr()].run(args)?)
                };
                let mut outputs =
                    Interpreter { device: gpu.device, call: Some(&call), watch: None }
                        .evaluate(graph, inputs)?;
                let updates = outputs.split_off(signature.results.len());
                self.inputs
                    .iter_mut()
                    .filter_map(Input::updated)
                    .zip(updates)
                    .for_each(|(old, new)| *old = new);
                outputs.iter().map(|output| output.to(gpu.device)).collect::<Result<_, _>>()?
            }
        };
        for input in self.inputs {
            if let Input::Copied(array, write_back) = input {
                write_back(&array.to(Device::Cpu)?);
            }
        }
        Ok(results.into())
    }
}

/// Gives `array` row-major memory on `gpu` that nothing else has.
fn own(array: &mut Array, gpu: &'static Gpu) -> Result<(), Error> {
    let Some(stored) = array.stored().filter(|_| array.device() == gpu.device) else {
        return array.to(gpu.device).map(|moved| *array = moved);
    };
    if let Some(dense) = stored.repacked(array.ty()) {
        *array = dense;
    } else if !stored.tensor.handle.can_mut() {
        *array = single::run(&Op::Detach, [&*array], gpu.device)?;
    }
    Ok(())
}
