//! Lays out temporaries by liveness: in pages of a GPU's memory, or in a cube's shared memory.

use rustc_hash::FxHashMap;
use tracewright_graph::{DType, Error};

use super::{Home, Memory, Table};
use crate::gpu::limits::Limits;
use crate::gpu::step::{Block, Pool};
use crate::lower::{Buffer, FreeList};

/// Buffers start at multiples of this many elements, as a binding of Burn's has to.
const ALIGNMENT: usize = 128;

/// The shared memory that is left for reductions.
const SCRATCH_BYTES: usize = 8 << 10;

/// The pages of temporaries that a program needs, in elements.
#[derive(Clone, Default)]
pub(in crate::gpu) struct Pages(Vec<(DType, FreeList)>);

impl Pages {
    /// Finds room on the first page that has it.
    pub fn take(
        &mut self,
        dtype: DType,
        elements: usize,
        limits: &Limits,
    ) -> Result<(Memory, usize), Error> {
        let (size, capacity) = (padded(elements), limits.capacity(dtype));
        limits.check(dtype, size)?;
        loop {
            let mut pages = self.of(dtype).enumerate();
            if let Some(found) = pages.find_map(|(page, free)| {
                Some((Memory::Page(dtype, page), free.take_below(size, capacity)?))
            }) {
                return Ok(found);
            }
            drop(pages);
            self.0.push((dtype, FreeList::default()));
        }
    }

    fn of(&mut self, dtype: DType) -> impl Iterator<Item = &mut FreeList> {
        self.0.iter_mut().filter(move |page| page.0 == dtype).map(|page| &mut page.1)
    }

    /// Each page, with its type and length.
    pub fn sizes(&self) -> impl Iterator<Item = (Memory, DType, usize)> {
        self.0.iter().enumerate().map(|(index, (dtype, free))| {
            let page = self.0[..index].iter().filter(|earlier| earlier.0 == *dtype).count();
            (Memory::Page(*dtype, page), *dtype, free.end)
        })
    }
}

fn padded(elements: usize) -> usize {
    elements.max(1).next_multiple_of(ALIGNMENT)
}

/// Lays out the temporaries of the blocks that the host runs. Whatever is taken from the pages
/// afterwards lies past them all.
pub(super) fn in_pages(block: &mut Block, table: &mut Table) -> Result<Pages, Error> {
    let (mut pages, limits) = (Pages::default(), table.limits);
    for (buffer, event) in lifetimes(block) {
        let entry = &mut table.entries[buffer.0];
        match (event, entry.home) {
            (Event::Dies, Home::Stored(Memory::Page(dtype, page), offset)) => {
                pages
                    .of(dtype)
                    .nth(page)
                    .expect("it was taken")
                    .give(offset, padded(entry.elements));
            }
            _ => {
                let (memory, offset) = pages.take(entry.dtype, entry.elements, &limits)?;
                entry.home = Home::Stored(memory, offset);
            }
        }
    }
    pages.0.iter_mut().for_each(|(_, free)| *free = FreeList::past(free.end));
    Ok(pages)
}

/// Whether a temporary is small enough for shared memory.
pub(super) fn is_near(dtype: DType, elements: usize, limits: &Limits) -> bool {
    4 * elements * limits.storage(dtype).size() <= limits.shared_bytes - SCRATCH_BYTES
}

/// Lays out those of a team's temporaries that fit in shared memory, and lists the others.
pub(super) fn in_shared_memory(block: &mut Block, table: &Table) -> (Vec<Pool>, Vec<Buffer>) {
    let (mut pools, mut far) = (Vec::<(Pool, FreeList)>::new(), Vec::new());
    let (limits, mut offsets) = (table.limits, FxHashMap::default());
    for (buffer, event) in lifetimes(block) {
        let (view, bytes) = (table.whole(buffer), |dtype| limits.storage(dtype).size());
        let (dtype, elements) = (view.dtype, view.shape.elements().max(1));
        let used: usize = pools
            .iter()
            .map(|(pool, free)| (free.end * bytes(pool.dtype)).next_multiple_of(16))
            .sum();
        let index = pools.iter().position(|(pool, _)| pool.dtype == dtype).unwrap_or_else(|| {
            pools.push((Pool { dtype, elements: 0, members: Vec::new() }, FreeList::default()));
            pools.len() - 1
        });
        let (pool, free) = &mut pools[index];
        if event == Event::Dies {
            offsets.remove(&buffer).into_iter().for_each(|offset| free.give(offset, elements));
            continue;
        }
        let room =
            free.end + (limits.shared_bytes - SCRATCH_BYTES).saturating_sub(used) / bytes(dtype);
        match is_near(dtype, elements, &limits).then(|| free.take_below(elements, room)).flatten() {
            Some(offset) => {
                offsets.insert(buffer, offset);
                pool.members.push((view, offset));
                pool.elements = free.end;
            }
            None => far.push(buffer),
        }
    }
    (pools.into_iter().map(|(pool, _)| pool).filter(|pool| pool.elements > 0).collect(), far)
}

#[derive(Clone, Copy, PartialEq)]
enum Event {
    IsBorn,
    Dies,
}

/// Takes the temporaries of `block` and of the blocks that run with it, in the order of their
/// first and last waves.
fn lifetimes(block: &mut Block) -> Vec<(Buffer, Event)> {
    let mut spans: FxHashMap<Buffer, Option<(usize, usize)>> =
        block.owned.iter().map(|&buffer| (buffer, None)).collect();
    for (index, wave) in block.waves.iter_mut().enumerate() {
        for step in wave {
            step.visit(&mut |view, _| {
                if let Some(span) = spans.get_mut(&view.buffer) {
                    span.get_or_insert((index, index)).1 = index;
                }
            });
        }
    }
    let mut changes = vec![[Vec::new(), Vec::new()]; block.waves.len()];
    for buffer in std::mem::take(&mut block.owned) {
        if let Some((first, last)) = spans[&buffer] {
            changes[first][0].push((buffer, Event::IsBorn));
            changes[last][1].push((buffer, Event::Dies));
        }
    }
    let mut events = Vec::new();
    for (wave, [births, deaths]) in block.waves.iter_mut().zip(changes) {
        events.extend(births);
        events.extend(wave.iter_mut().flat_map(|step| step.blocks_mut()).flat_map(lifetimes));
        events.extend(deaths);
    }
    events
}
