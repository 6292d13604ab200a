//! Runs loops and branches.

use std::cell::Cell;

use smallvec::SmallVec;
use tracewright_graph::{Error, Origin, Span};

use super::{Addresses, Block, Tapes, pool};
use crate::cpu::view::{Buffer, View};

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
    pub blocks: Option<RowBlocks>,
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

/// The body's work falls into `rows` independent blocks, so each of `threads` threads runs the
/// whole loop on some of them.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct RowBlocks {
    pub rows: usize,
    pub threads: usize,
}

impl Sequence {
    #[inline]
    fn tensor_entry(&self, addresses: &Addresses, position: usize) -> *mut u8 {
        addresses.of(&self.whole).wrapping_offset(position as isize * self.whole.strides[0])
    }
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
            let steps = self.span.steps(count).and_then(|count| match self.blocks {
                Some(blocks) => {
                    pool::run(blocks.threads, |thread| {
                        self.run_rows(addresses, count, blocks, thread)
                    });
                    Ok(count)
                }
                None => self.run_whole(addresses, tapes, count),
            });
            let steps = steps.map_err(|error| error.at(&self.origin))?;
            addresses.of(&self.steps).cast::<i64>().write(steps as i64);
        }
        Ok(())
    }

    /// # Safety
    /// The module's contract holds, and `count` is within the span.
    unsafe fn run_whole(
        &self,
        addresses: &mut Addresses,
        tapes: &mut Tapes,
        count: usize,
    ) -> Result<usize, Error> {
        let (position, more) = (Cell::new(0_i64), Cell::new(true));
        addresses.set(self.position, position.as_ptr().cast());
        self.more.iter().for_each(|&buffer| addresses.set(buffer, more.as_ptr().cast()));
        self.body.enter(addresses.get(self.scratch), addresses);

        let mut handles = SmallVec::<[i64; 32]>::new();
        for Sequence { whole, source, .. } in
            self.sequences.iter().filter(|s| s.source != Source::Tensor)
        {
            let slot = addresses.of(whole).cast::<i64>();
            // SAFETY: a tape is stored as an i64, which is read going in and written going out.
            handles.push(unsafe {
                match source {
                    Source::NewTape(_) => {
                        slot.write(tapes.create());
                        slot.read()
                    }
                    _ if slot.read() == 0 => tapes.create(),
                    _ => slot.read(),
                }
            });
        }
        let kept = tapes.len();
        for step in 0..count {
            let at = self.span.direction.position(step, count);
            position.set(at as i64);
            let mut handles = handles.iter();
            for sequence in &self.sequences {
                let entry = match sequence.source {
                    Source::Tensor => sequence.tensor_entry(addresses, at),
                    Source::Tape(bytes) | Source::NewTape(bytes) => {
                        tapes.entry(*handles.next().expect("one for each tape"), at, bytes)?
                    }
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
    /// As for [`Self::run_whole`], and each thread is given its own number.
    unsafe fn run_rows(&self, shared: &Addresses, count: usize, blocks: RowBlocks, thread: usize) {
        thread_local! {
            static OWN: Cell<Addresses> = Cell::default();
        }
        let mut addresses = OWN.try_with(Cell::take).unwrap_or_default();
        addresses.copy_from(shared);
        let position = Cell::new(0_i64);
        addresses.set(self.position, position.as_ptr().cast());
        self.body
            .enter(shared.get(self.scratch).wrapping_add(thread * self.body.bytes), &mut addresses);
        let rows = pool::share(blocks.rows, thread, blocks.threads);
        for step in 0..count {
            let at = self.span.direction.position(step, count);
            position.set(at as i64);
            self.sequences.iter().for_each(|s| addresses.set(s.cursor, s.tensor_entry(shared, at)));
            for step in &self.body.steps {
                // SAFETY: lowering proved that different blocks touch different memory.
                unsafe { step.run_rows(&addresses, rows.clone(), blocks.rows) };
            }
        }
        let _ = OWN.try_with(|slot| slot.set(addresses));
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
