//! Lays out a block's temporaries by liveness.

use rustc_hash::FxHashMap;

use crate::cpu::kernel::{Block, Memory, Step};
use crate::lower::{Buffer, FreeList};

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
