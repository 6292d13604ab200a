//! Finds room for temporaries, so that those that are never live together share memory.

use std::collections::BTreeMap;

/// The gaps below `end`, by offset. A total past `usize` sticks at its maximum, which no
/// allocation can satisfy.
#[derive(Clone, Default)]
pub(crate) struct FreeList {
    gaps: BTreeMap<usize, usize>,
    pub end: usize,
}

impl FreeList {
    /// How many gaps a search looks at, which keeps the layout of a long block linear.
    const SEARCH: usize = 64;

    /// A list on which all below `end` is taken.
    pub fn past(end: usize) -> Self {
        Self { end, ..Self::default() }
    }

    pub fn take(&mut self, bytes: usize) -> usize {
        self.take_below(bytes, usize::MAX).expect("any total is within this")
    }

    /// Takes nothing if the room would end past `limit`.
    pub fn take_below(&mut self, bytes: usize, limit: usize) -> Option<usize> {
        let fitting = self.gaps.iter().take(Self::SEARCH).filter(|(_, size)| **size >= bytes);
        let best = fitting.min_by_key(|(_, size)| **size);
        let last = self
            .gaps
            .last_key_value()
            .filter(|(offset, size)| offset.saturating_add(**size) == self.end);
        let (offset, size) = best.or(last).map_or((self.end, 0), |(&offset, &size)| (offset, size));
        if offset.saturating_add(bytes) > limit {
            return None;
        }
        self.gaps.remove(&offset);
        if size > bytes {
            self.gaps.insert(offset + bytes, size - bytes);
        }
        self.end = self.end.max(offset.saturating_add(bytes));
        Some(offset)
    }

    pub fn give(&mut self, mut offset: usize, mut bytes: usize) {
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
