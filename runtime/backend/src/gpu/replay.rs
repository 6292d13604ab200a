//! Records a program's launches as one graph, and replays that.
//!
//! A graph has fixed addresses. An input that stays where it is from call to call, as parameters and
//! an optimiser's state do, is *bound* in it. Every other argument is *staged*: it has a fixed place
//! on a page, and one launch before the replay and one after copy it there and back. So a seed or a
//! learning rate is an input like any other, and no replay can touch a result of an earlier call.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cubecl::client::Graph;
use tracewright_graph::Error;

use super::array::Identity;
use super::context::{Counts, Shared};
use super::lower::{Memory, Pages, copies};
use super::program::Program;
use super::schedule::{Address, Schedule};

/// With fewer launches, staging costs as many as it saves. With more, a graph takes too much memory.
const LAUNCHES: std::ops::Range<usize> = 4..50_000;

/// A GPU copies about this much in the time that the host takes for a launch.
const BYTES_A_LAUNCH: usize = 4 << 20;

/// After this many replays, a recording has paid for itself.
const WORTHWHILE: usize = 8;

pub(super) struct Argument<'a> {
    pub address: Address,
    /// That of its memory, unless it is a number.
    pub identity: Option<&'a Identity>,
}

fn identities(arguments: &[Argument]) -> Vec<Option<u64>> {
    arguments.iter().map(|argument| Some(argument.identity?.number)).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Bound,
    Copied,
    Number,
}

/// What is known of one program's calls.
#[derive(Default)]
pub(super) struct History {
    /// The identity of each argument in the last call.
    last: Vec<Option<u64>>,
    /// For calls that are launched one by one, in which only numbers are staged.
    direct: Option<Arc<Staging>>,
    recording: Option<Recording>,
    /// How many calls to launch one by one before the next recording, and how many that was last time.
    wait: usize,
    patience: usize,
}

struct Recording {
    graph: Graph,
    staging: Arc<Staging>,
    identities: Vec<Option<u64>>,
    replays: usize,
}

impl History {
    /// Forgets the recording if it binds the array that had `identity`.
    pub fn release(&mut self, identity: u64) {
        let binds = |Recording { staging, identities, .. }: &Recording| {
            let mut all = staging.treatments.iter().zip(identities);
            all.any(|argument| argument == (&Treatment::Bound, &Some(identity)))
        };
        if self.recording.as_ref().is_some_and(binds) {
            self.forget_recording();
        }
    }

    pub fn forget_recording(&mut self) {
        if let Some(Recording { replays, .. }) = self.recording.take() {
            Counts::note(|counts| counts.forgotten += 1);
            // Arguments that keep moving would otherwise be recorded at every other call.
            self.patience = if replays >= WORTHWHILE { 0 } else { 2 * self.patience + 1 };
            self.wait = self.patience;
        }
    }
}

impl Recording {
    fn suits(&self, identities: &[Option<u64>]) -> bool {
        let mut all = self.staging.treatments.iter().zip(&self.identities).zip(identities);
        all.all(
            |((treatment, then), now)| {
                if *treatment == Treatment::Copied { now.is_some() } else { then == now }
            },
        )
    }
}

/// Where the staged arguments are kept, and the copies to and from there.
struct Staging {
    treatments: Vec<Treatment>,
    places: Vec<Option<(Memory, usize)>>,
    pages: Pages,
    /// Each has the arguments that it copies.
    before: (Schedule, Vec<usize>),
    after: (Schedule, Vec<usize>),
}

impl Staging {
    fn new(program: &Program, treatments: Vec<Treatment>) -> Result<Arc<Self>, Error> {
        let (limits, mut pages) = (program.gpu.limits, program.schedule.pages.clone());
        let mut places = vec![None; treatments.len()];
        let staged =
            || (0..treatments.len()).filter(|&index| treatments[index] != Treatment::Bound);
        for index in staged() {
            let ty = &program.arguments[index].0;
            places[index] = Some(pages.take(ty.dtype, ty.shape.elements(), &limits)?);
        }
        let copy = |wanted: &dyn Fn(&usize) -> bool| {
            let indices: Vec<usize> = staged().filter(wanted).collect();
            let source = |&index: &usize| {
                (program.arguments[index].0.clone(), treatments[index] == Treatment::Number)
            };
            Schedule::new(copies(&Vec::from_iter(indices.iter().map(source)), limits)?)
                .map(|schedule| (schedule, indices))
        };
        let (before, after) =
            (copy(&|&index| index < program.inputs)?, copy(&|&index| program.arguments[index].1)?);
        Ok(Arc::new(Self { treatments, places, pages, before, after }))
    }

    /// Runs `work` on the arguments as the program sees them, between the two copies.
    fn around<R>(
        &self,
        program: &Program,
        shared: &Shared,
        arguments: &[Argument],
        work: impl FnOnce(&[Address]) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let address = |(place, argument): (&Option<(Memory, usize)>, &Argument)| match place {
            Some((page, offset)) => Address::At(shared.pages[page].0.clone(), *offset),
            None => argument.address.clone(),
        };
        let inner: Vec<_> = self.places.iter().zip(arguments).map(address).collect();
        let pair = |&index: &usize| [arguments[index].address.clone(), inner[index].clone()];
        self.before.0.send(
            program.gpu,
            shared,
            &Vec::from_iter(self.before.1.iter().flat_map(pair)),
        )?;
        let outcome = work(&inner)?;
        let back = self.after.1.iter().flat_map(|index| pair(index).into_iter().rev());
        self.after.0.send(program.gpu, shared, &Vec::from_iter(back))?;
        Ok(outcome)
    }
}

impl Program {
    /// Sends one call to the GPU: as a replay if it can, and otherwise launch by launch.
    pub(super) fn send(&self, shared: &mut Shared, arguments: &[Argument]) -> Result<(), Error> {
        let identities = identities(arguments);
        let mut history = shared.histories.remove(&self.identity).unwrap_or_default();
        match &mut history.recording {
            Some(recording) if recording.suits(&identities) => {
                recording.replays += 1;
                Counts::note(|counts| counts.replays += 1);
                let replay = |_: &[Address]| {
                    // SAFETY: the bound arguments and the pages are in the memory that was recorded,
                    // or the recording would be gone. It is this thread's turn on the one stream.
                    unsafe { recording.graph.replay() }.map_err(|error| self.gpu.failure(error))
                };
                recording.staging.around(self, shared, arguments, replay)?;
            }
            _ => {
                history.forget_recording();
                match self.treatments(&history, &identities) {
                    Some(treatments) => self.record(shared, &mut history, arguments, treatments)?,
                    None => self.launch(shared, &mut history, arguments)?,
                }
            }
        }
        history.last = identities;
        shared.histories.insert(self.identity, history);
        Ok(())
    }

    /// How to treat each argument in a recording, if it is time to make one.
    fn treatments(&self, history: &History, identities: &[Option<u64>]) -> Option<Vec<Treatment>> {
        let launches = self.schedule.launches();
        let is_early = history.wait > 0 || history.last.is_empty();
        if is_early || !self.may_record || !LAUNCHES.contains(&launches) {
            return None;
        }
        let treatment = |(now, last): (&Option<u64>, _)| match now {
            None => Treatment::Number,
            _ if now == last => Treatment::Bound,
            _ => Treatment::Copied,
        };
        let treatments: Vec<_> = identities.iter().zip(&history.last).map(treatment).collect();
        let copied = self
            .arguments
            .iter()
            .zip(&treatments)
            .filter(|(_, treatment)| **treatment == Treatment::Copied);
        (copied.map(|((ty, _), _)| ty.bytes()).sum::<usize>() <= launches * BYTES_A_LAUNCH)
            .then_some(treatments)
    }

    fn launch(
        &self,
        shared: &mut Shared,
        history: &mut History,
        arguments: &[Argument],
    ) -> Result<(), Error> {
        let treatment =
            |argument: &Argument| argument.identity.map_or(Treatment::Number, |_| Treatment::Bound);
        let treatments: Vec<_> = arguments.iter().map(treatment).collect();
        let known = history.direct.take().filter(|staging| staging.treatments == treatments);
        let is_first = known.is_none();
        let staging =
            history.direct.insert(known.map_or_else(|| Staging::new(self, treatments), Ok)?);
        history.wait = history.wait.saturating_sub(1);
        self.provide(shared, &staging.pages)?;
        staging
            .around(self, shared, arguments, |inner| self.schedule.send(self.gpu, shared, inner))?;
        if !is_first {
            return Ok(());
        }
        // A kernel that does not compile, or memory that has run out, would only show at a later read.
        let handles = arguments.iter().filter_map(|argument| match &argument.address {
            Address::At(handle, _) => Some(handle),
            Address::Number(_) => None,
        });
        let pages = shared.pages.values().map(|(handle, _)| handle);
        self.gpu.client.check(handles.chain(pages)).map_err(|error| self.gpu.failure(error))
    }

    /// Launches the call, which is the rehearsal that CubeCL needs, and then records it.
    fn record(
        &self,
        shared: &mut Shared,
        history: &mut History,
        arguments: &[Argument],
        treatments: Vec<Treatment>,
    ) -> Result<(), Error> {
        let (client, staging) = (&self.gpu.client, Staging::new(self, treatments)?);
        self.provide(shared, &staging.pages)?;
        let graph = staging.around(self, shared, arguments, |inner| {
            let send = || self.schedule.send(self.gpu, shared, inner);
            client.graph_prepare().map_err(|error| self.gpu.failure(error))?;
            let recorded = send()
                .and_then(|()| client.start_capture().map_err(|error| self.gpu.failure(error)))
                .and_then(|()| send());
            let graph = client.stop_capture().map_err(|error| self.gpu.failure(error));
            recorded.and(graph)
        })?;
        for (argument, &treatment) in arguments.iter().zip(&staging.treatments) {
            if let (Some(identity), Treatment::Bound) = (argument.identity, treatment) {
                identity.is_recorded.store(true, Relaxed);
            }
        }
        let identities = identities(arguments);
        history.recording = Some(Recording { graph, staging, identities, replays: 0 });
        Ok(())
    }
}
