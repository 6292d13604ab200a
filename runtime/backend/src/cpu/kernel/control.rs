//! Runs loops and branches.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;

use smallvec::SmallVec;
use tracewright_graph::{Error, Origin, Span};

use super::{Addresses, Block, Tapes, pool};
use crate::lower::{Buffer, View};

pub(in crate::cpu) struct Repeat {
    pub span: Span,
    pub count: View,
    pub steps: View,
    /// Where the body finds its position, and leaves its word on whether to go on.
    pub position: Buffer,
    pub more: Option<Buffer>,
    pub sequences: Vec<Sequence>,
    /// Whether a tape that one step makes can outlive it.
    pub keeps_tapes: bool,
    pub body: Block,
    /// The body's temporaries, once for each thread.
    pub scratch: Buffer,
    /// More than one only if the loop carries nothing, so that its steps are independent.
    pub threads: usize,
    pub cost: usize,
    pub origin: Origin,
}

/// A sequence that the loop reads or writes. The body finds the current entry at `cursor`.
pub(in crate::cpu) struct Sequence {
    pub whole: View,
    pub cursor: Buffer,
    pub source: Source,
}

/// Where a sequence's entries are. Tapes come with the size of an entry.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cpu) enum Source {
    Tensor,
    Tape(usize),
    NewTape(usize),
}

impl Repeat {
    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(
        &self,
        addresses: &mut Addresses,
        tapes: &mut Tapes,
    ) -> Result<(), Error> {
        // SAFETY: the count and the steps are i64 scalars; the rest is the caller's.
        unsafe {
            let count = addresses.of(&self.count).cast::<i64>().read();
            let steps = self.span.steps(count).and_then(|count| match self.threads {
                1 => self.run_steps(addresses, tapes, addresses.get(self.scratch), 0..count, count),
                _ => self.run_shared(addresses, count),
            });
            let steps = steps.map_err(|error| error.at(&self.origin))?;
            addresses.of(&self.steps).cast::<i64>().write(steps as i64);
        }
        Ok(())
    }

    /// Runs some `steps` out of `count`. Returns the steps taken, had the others run too.
    ///
    /// # Safety
    /// The module's contract holds, `count` is within the span, and `scratch` fits the body.
    unsafe fn run_steps(
        &self,
        addresses: &mut Addresses,
        tapes: &mut Tapes,
        scratch: *mut u8,
        steps: Range<usize>,
        count: usize,
    ) -> Result<usize, Error> {
        let (position, more) = (Cell::new(0_i64), Cell::new(true));
        addresses.set(self.position, position.as_ptr().cast());
        self.more.iter().for_each(|&buffer| addresses.set(buffer, more.as_ptr().cast()));
        self.body.enter(scratch, addresses);

        // For a tape that is written, its handle. For one that is read, its entries and their number.
        let mut open = SmallVec::<(i64, *mut u8, usize), 32>::new();
        let mut widest = 0;
        for Sequence { whole, source, .. } in &self.sequences {
            let slot = addresses.of(whole).cast::<i64>();
            // SAFETY: a tape is stored as an i64, which is read going in and written going out.
            unsafe {
                match *source {
                    Source::Tensor => {}
                    Source::Tape(bytes) => {
                        let (start, len) = tapes.entries(slot.read(), bytes);
                        open.push((0, start, len));
                        widest = widest.max(if len < count { bytes.max(1) } else { 0 });
                    }
                    Source::NewTape(_) => {
                        slot.write(tapes.create());
                        open.push((slot.read(), std::ptr::null_mut(), 0));
                    }
                }
            }
        }
        let mut zeros = std::ptr::null_mut();
        if widest > 0 {
            let handle = tapes.create();
            zeros = tapes.extend(handle, widest)?;
        }
        let kept = tapes.len();
        for step in steps {
            let at = self.span.direction.position(step, count);
            position.set(at as i64);
            let mut open = open.iter().copied();
            let mut tape = || open.next().expect("one for each tape");
            for sequence in &self.sequences {
                let entry = match sequence.source {
                    Source::Tensor => addresses.at(&sequence.whole, &[at]),
                    Source::Tape(bytes) => {
                        let (_, start, len) = tape();
                        if at < len { start.wrapping_add(at * bytes) } else { zeros }
                    }
                    Source::NewTape(bytes) => tapes
                        .extend(tape().0, (at + 1).saturating_mul(bytes))?
                        .wrapping_add(at * bytes),
                };
                addresses.set(sequence.cursor, entry);
            }
            // SAFETY: the body's temporaries, position and cursors now have addresses.
            self.body.steps.iter().try_for_each(|step| unsafe { step.run(addresses, tapes) })?;
            if !self.keeps_tapes {
                tapes.truncate(kept);
            }
            if !more.get() {
                return Ok(step + 1);
            }
        }
        Ok(count)
    }

    /// # Safety
    /// The module's contract holds, `count` is within the span, and the steps are independent.
    unsafe fn run_shared(&self, shared: &Addresses, count: usize) -> Result<usize, Error> {
        thread_local! {
            static OWN: Cell<(Addresses, Tapes)> = Cell::default();
        }
        // The error of the earliest steps, which is the one that a single thread would meet.
        let failure = Mutex::new(None::<(usize, Error)>);
        pool::run(self.threads, |thread| {
            let (mut addresses, mut tapes) = OWN.try_with(Cell::take).unwrap_or_default();
            addresses.copy_from(shared);
            let scratch = shared.get(self.scratch).wrapping_add(thread * self.body.bytes);
            let steps = pool::share(count, thread, self.threads);
            // SAFETY: each thread has its own scratch memory, and its own entries of the outputs.
            let outcome =
                unsafe { self.run_steps(&mut addresses, &mut tapes, scratch, steps, count) };
            if let (Err(error), Ok(mut first)) = (outcome, failure.lock())
                && first.as_ref().is_none_or(|(earlier, _)| thread < *earlier)
            {
                *first = Some((thread, error));
            }
            tapes.truncate(0);
            let _ = OWN.try_with(|slot| slot.set((addresses, tapes)));
        });
        failure.into_inner().ok().flatten().map_or(Ok(count), |(_, error)| Err(error))
    }
}

pub(in crate::cpu) struct Choice {
    pub condition: View,
    pub arms: [Block; 2],
    pub scratch: Buffer,
}

impl Choice {
    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(
        &self,
        addresses: &mut Addresses,
        tapes: &mut Tapes,
    ) -> Result<(), Error> {
        // SAFETY: the condition is a bool, and the scratch buffer fits either arm.
        unsafe {
            let holds = addresses.of(&self.condition).cast::<bool>().read();
            self.arms[usize::from(!holds)].run(addresses.get(self.scratch), addresses, tapes)
        }
    }
}
