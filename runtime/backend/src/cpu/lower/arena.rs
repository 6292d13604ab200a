//! Lays out a block's temporaries, so that those that are never live together share memory.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::cpu::kernel::{Block, Memory, Step};
use crate::cpu::view::Buffer;

pub(super) fn lay_out(steps: Vec<Step>, sizes: &FxHashMap<Buffer, usize>) -> Block {
    let mut last_use = FxHashMap::default();
    for (position, step) in steps.iter().enumerate() {
        step.buffers(&mut |buffer| {
            last_use.insert(buffer, position);
        });
    }
    let mut free = FreeList::default();
    let (mut live, mut temporaries) = (FxHashMap::default(), Vec::new());
    for (position, step) in steps.iter().enumerate() {
        step.buffers(&mut |buffer| {
            if let Some(&bytes) = sizes.get(&buffer) {
                live.entry(buffer).or_insert_with(|| {
                    // The odd line keeps equal buffers from landing in the same cache sets.
                    let bytes = (bytes.div_ceil(Memory::ALIGN) | 1) * Memory::ALIGN;
                    let offset = free.take(bytes);
                    temporaries.push((buffer, offset));
                    (offset, bytes)
                });
            }
        });
        step.buffers(&mut |buffer| {
            if last_use[&buffer] == position
                && let Some((offset, bytes)) = live.remove(&buffer)
            {
                free.give(offset, bytes);
            }
        });
    }
    Block { steps, temporaries, bytes: free.end }
}

/// The gaps below `end`, by offset. A total past `usize` sticks at its maximum, which no
/// allocation can satisfy.
#[derive(Default)]
struct FreeList {
    gaps: BTreeMap<usize, usize>,
    end: usize,
}

impl FreeList {
    /// How many gaps a search looks at, which keeps the layout of a long block linear.
    const SEARCH: usize = 64;

    fn take(&mut self, bytes: usize) -> usize {
        let fitting = self.gaps.iter().take(Self::SEARCH).filter(|(_, size)| **size >= bytes);
        let best = fitting.min_by_key(|(_, size)| **size);
        let last = self
            .gaps
            .last_key_value()
            .filter(|(offset, size)| offset.saturating_add(**size) == self.end);
        let (offset, size) = best.or(last).map_or((self.end, 0), |(&offset, &size)| (offset, size));
        self.gaps.remove(&offset);
        if size > bytes {
            self.gaps.insert(offset + bytes, size - bytes);
        }
        self.end = self.end.max(offset.saturating_add(bytes));
        offset
    }

    fn give(&mut self, mut offset: usize, mut bytes: usize) {
        if self.end == usize::MAX {
            return;
        }
        bytes += self.gaps.remove(&(offset + bytes)).unwrap_or(0);
        if let Some((&before, &size)) = self.gaps.range(..offset).next_back()
            && before + size == offset
        {
            (offset, bytes) = (before, size + bytes);
        }
        self.gaps.insert(offset, bytes);
    }
}
