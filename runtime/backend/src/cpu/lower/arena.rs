//! Lays out a block's temporaries by liveness.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::cpu::kernel::{Block, Memory, Step};
use crate::lower::{Buffer, FreeList};

/// In an arena of at least this size, the gaps that a layout leaves are worth a second try.
const LARGE_ARENA: usize = 4 << 20;

/// How many of the largest temporaries that try places first. It takes the square of this in time.
const LARGEST: usize = 1024;

struct Temporary {
    buffer: Buffer,
    bytes: usize,
    /// The first and the last step that use it.
    life: [usize; 2],
}

/// Each temporary's offset, and where they end.
type Layout = (Vec<(Buffer, usize)>, usize);

pub(super) fn lay_out(steps: Vec<Step>, sizes: &FxHashMap<Buffer, usize>) -> Block {
    let (mut all, mut places) = (Vec::new(), FxHashMap::default());
    for (position, step) in steps.iter().enumerate() {
        step.buffers(&mut |buffer| {
            let Some(&bytes) = sizes.get(&buffer) else { return };
            // The odd line keeps equal buffers from landing in the same cache sets.
            let bytes = (bytes.div_ceil(Memory::ALIGN) | 1).saturating_mul(Memory::ALIGN);
            let place = *places.entry(buffer).or_insert_with(|| {
                all.push(Temporary { buffer, bytes, life: [position; 2] });
                all.len() - 1
            });
            all[place].life[1] = position;
        });
    }
    let mut layout = in_order(&all, 0);
    if (LARGE_ARENA..usize::MAX).contains(&layout.1) {
        layout = std::cmp::min_by_key(layout, by_size(all), |layout| layout.1);
    }
    Block { steps, temporaries: layout.0, bytes: layout.1 }
}

/// Gives each temporary room past `start` when it is first used.
fn in_order(all: &[Temporary], start: usize) -> Layout {
    let events = all
        .iter()
        .enumerate()
        .flat_map(|(index, x)| [(x.life[0], false, index), (x.life[1], true, index)]);
    let (mut events, mut free) = (Vec::from_iter(events), FreeList::past(start));
    events.sort_unstable();
    let mut offsets = Vec::from_iter(all.iter().map(|x| (x.buffer, 0)));
    for (_, dies, index) in events {
        match dies {
            true => free.give(offsets[index].1, all[index].bytes),
            false => offsets[index].1 = free.take(all[index].bytes),
        }
    }
    (offsets, free.end)
}

/// Puts the largest first, each as low as those that live beside it allow, and the rest above them.
fn by_size(mut all: Vec<Temporary>) -> Layout {
    all.sort_by_key(|x| Reverse(x.bytes));
    let (large, rest) = all.split_at(all.len().min(LARGEST));
    let mut placed: Vec<(usize, &Temporary)> = Vec::new();
    for next in large {
        let mut offset = 0_usize;
        for (start, other) in
            placed.iter().filter(|(_, x)| x.life[0] <= next.life[1] && next.life[0] <= x.life[1])
        {
            if offset.saturating_add(next.bytes) > *start {
                offset = offset.max(start.saturating_add(other.bytes));
            }
        }
        placed.insert(placed.partition_point(|&(start, _)| start < offset), (offset, next));
    }
    let (mut offsets, end) = in_order(
        rest,
        placed.iter().map(|(start, x)| start.saturating_add(x.bytes)).max().unwrap_or(0),
    );
    offsets.extend(placed.iter().map(|&(start, x)| (x.buffer, start)));
    (offsets, end)
}
