//! A graph that a GPU runs without the host's help, and one call of it.

use std::borrow::Cow;

use burn_backend::Bytes;
use tracewright_graph::{DType, Error, Graph, Scalar, Type};

use super::Gpu;
use super::array::fresh_identity;
use super::context::{Retired, Shared};
use super::limits::Kind;
use super::lower::{Memory, Pages, lower};
use super::replay::Argument;
use super::schedule::{Address, Schedule};
use crate::{Array, Device, Precision};

pub(super) struct Program {
    pub gpu: &'static Gpu,
    pub identity: u64,
    pub schedule: Schedule,
    /// The type of each input and then of each result, and whether the program writes it.
    pub arguments: Vec<(Type, bool)>,
    pub inputs: usize,
    /// Whether its calls may be recorded and replayed.
    pub may_record: bool,
}

impl Program {
    /// Compiles a graph whose last outputs replace the inputs listed in `updated`.
    pub fn new(
        graph: &Graph,
        updated: &[usize],
        gpu: &'static Gpu,
        may_record: bool,
    ) -> Result<Self, Error> {
        let schedule = Schedule::new(lower(graph, updated, gpu.limits, Precision::current())?)?;
        let results = &graph.outputs()[..graph.outputs().len() - updated.len()];
        let inputs = graph.inputs().iter().map(|&input| (graph.ty(input).clone(), false));
        let mut arguments: Vec<_> =
            inputs.chain(results.iter().map(|&result| (graph.ty(result).clone(), true))).collect();
        updated.iter().for_each(|&input| arguments[input].1 = true);
        Ok(Self {
            gpu,
            identity: fresh_identity(),
            schedule,
            arguments,
            inputs: graph.inputs().len(),
            may_record,
        })
    }

    /// Each page of its temporaries, and the bytes that it uses of that.
    pub fn pages(&self) -> impl Iterator<Item = (Memory, usize)> {
        let bytes = |dtype| self.gpu.limits.storage(dtype).size();
        self.schedule
            .pages
            .sizes()
            .map(move |(page, dtype, elements)| (page, elements * bytes(dtype)))
    }

    /// Runs it, and returns results in memory of their own. The inputs that it updates must be
    /// row-major, on its GPU, and shared with nothing.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = &'a Array>,
    ) -> Result<Vec<Array>, Error> {
        let inputs =
            inputs.into_iter().map(|input| self.readable(input)).collect::<Result<Vec<_>, _>>()?;
        let results = self.arguments[inputs.len()..].iter().map(|(ty, _)| self.gpu.empty(ty));
        let results = results.collect::<Result<Vec<_>, _>>()?;
        let arguments: Vec<_> =
            inputs.iter().map(|input| &**input).chain(&results).map(argument).collect();
        self.gpu
            .turn(|shared| {
                // A launch that fails leaves its error on what it would have written, for good.
                let fault = self.send(shared, &arguments).and_then(|()| self.fault(shared));
                fault.inspect_err(|_| *shared = Shared::default())
            })?
            .map_or(Ok(results), Err)
    }

    /// `input` as a scalar on the host, or in row-major order on the GPU.
    fn readable<'a>(&self, input: &'a Array) -> Result<Cow<'a, Array>, Error> {
        Ok(match input.stored() {
            None if input.ty().shape.is_empty() => Cow::Borrowed(input),
            Some(stored) if input.device() == self.gpu.device => {
                stored.repacked(input.ty()).map_or(Cow::Borrowed(input), Cow::Owned)
            }
            _ => Cow::Owned(input.to(self.gpu.device)?),
        })
    }

    /// Makes sure that `shared` has `pages`, and a record for each of the program's faults.
    pub fn provide(&self, shared: &mut Shared, pages: &Pages) -> Result<(), Error> {
        let faults = (Memory::Faults, DType::I64, 1 + self.schedule.table.faults.len());
        for (memory, dtype, elements) in pages.sizes().chain([faults]) {
            let old = shared.pages.get(&memory).map_or(0, |page| page.1);
            if old >= elements {
                continue;
            }
            if shared.pages.remove(&memory).is_some() {
                shared.histories.values_mut().for_each(|history| history.forget_recording());
            }
            let elements =
                elements.max(old + old / 4).max(256).min(self.gpu.limits.capacity(dtype));
            let handle = match memory {
                Memory::Faults => self.gpu.client.create(Bytes::from_elems(vec![0_i64; elements])),
                _ => self.gpu.allocate(dtype, elements)?,
            };
            shared.pages.insert(memory, (handle, elements));
        }
        Ok(())
    }

    /// The fault that a check has reported, if any. This is the one wait of a call that can fail.
    fn fault(&self, shared: &Shared) -> Result<Option<Error>, Error> {
        let faults = &self.schedule.table.faults;
        if faults.is_empty() {
            return Ok(None);
        }
        let handle = &shared.pages[&Memory::Faults].0;
        let bytes = self.gpu.read(handle.clone())?;
        let word = |index: usize| bytemuck::pod_read_unaligned::<i64>(&bytes[8 * index..][..8]);
        let record = word(0) as usize;
        Ok((record > 0).then(|| {
            self.gpu.client.write(handle, Bytes::from_elems(vec![0_i64; bytes.len() / 8]));
            faults[record - 1](word(record))
        }))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.gpu.retire(Retired::Program(self.identity));
    }
}

fn argument(array: &Array) -> Argument<'_> {
    if let Some(stored) = array.stored() {
        return Argument {
            address: Address::At(stored.tensor.handle.clone(), 0),
            identity: Some(&stored.identity),
        };
    }
    debug_assert_eq!(array.device(), Device::Cpu);
    let bits = match (array.first().expect("a scalar"), Kind::register(array.ty().dtype)) {
        (Scalar::Float(x), Kind::F32) => (x as f32).to_bits().into(),
        (Scalar::Float(x), _) => x.to_bits(),
        (other, _) => other.to_i64() as u64,
    };
    Argument { address: Address::Number(bits), identity: None }
}
