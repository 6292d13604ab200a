//! The plans of every model in the process, bounded in bytes.
//!
//! Each thread remembers where its recent entries are, so a warm call takes no lock. No lock is
//! held while a model is traced, compiled or run.

use std::any::TypeId;
use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError, RwLock, Weak};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::compiled::Compiled;
use crate::tree::{Key, Probe};

const DEFAULT_LIMIT: usize = 256 << 20;
const RECENT_ENTRIES: usize = 128;

static SHARED: RwLock<Cache> = RwLock::new(Cache::new(DEFAULT_LIMIT));

/// Ticks only when an entry is added, so warm calls on many threads write no shared counter.
static CLOCK: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// Indexed by hash. The links are weak so that eviction frees a plan at once.
    static RECENT: RefCell<[Weak<Entry>; RECENT_ENTRIES]> =
        const { RefCell::new([const { Weak::new() }; RECENT_ENTRIES]) };
}

pub(super) struct Entry {
    model: TypeId,
    key: Key,
    last_used: AtomicU64,
    pub compiled: Compiled,
}

impl Entry {
    fn matches(&self, model: TypeId, probe: &Probe) -> bool {
        self.model == model && probe.matches(&self.key)
    }

    fn touch(&self) {
        let now = CLOCK.load(Relaxed);
        if self.last_used.load(Relaxed) != now {
            self.last_used.store(now, Relaxed);
        }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.key.bytes() + self.compiled.bytes
    }
}

struct Cache {
    buckets: FxHashMap<u64, Vec<Arc<Entry>>>,
    bytes: usize,
    limit: usize,
}

impl Cache {
    const fn new(limit: usize) -> Self {
        Self { buckets: FxHashMap::with_hasher(FxBuildHasher), bytes: 0, limit }
    }

    fn get(&self, hash: u64, model: TypeId, probe: &Probe) -> Option<Arc<Entry>> {
        self.buckets.get(&hash)?.iter().find(|entry| entry.matches(model, probe)).cloned()
    }

    fn insert(&mut self, model: TypeId, probe: &Probe, compiled: Compiled) -> Arc<Entry> {
        let hash = hash(model, probe);
        self.get(hash, model, probe).unwrap_or_else(|| {
            let last_used = CLOCK.fetch_add(1, Relaxed).into();
            let entry = Arc::new(Entry { model, key: probe.keep(), last_used, compiled });
            self.make_room(entry.bytes());
            self.bytes += entry.bytes();
            self.buckets.entry(hash).or_default().push(entry.clone());
            entry
        })
    }

    /// Drops the entries that were used longest ago, until `room` more bytes fit.
    fn make_room(&mut self, room: usize) {
        if self.bytes + room <= self.limit {
            return;
        }
        // Going well below the limit spreads the cost of sorting over many insertions.
        let target = (self.limit - self.limit / 8).saturating_sub(room);
        let mut entries: Vec<_> = (self.buckets.drain())
            .flat_map(|(hash, bucket)| bucket.into_iter().map(move |entry| (hash, entry)))
            .collect();
        entries.sort_by_cached_key(|(_, entry)| entry.last_used.load(Relaxed));
        for (hash, entry) in entries {
            if self.bytes > target {
                self.bytes -= entry.bytes();
            } else {
                self.buckets.entry(hash).or_default().push(entry);
            }
        }
    }
}

/// Bounds the memory that compiled models hold, which is 256 MiB until this is called.
///
/// Past the bound, the plans that were used longest ago are dropped, and are compiled again if they
/// are needed. The newest plan is kept even if it alone is larger.
pub fn set_cache_limit(bytes: usize) {
    let mut cache = SHARED.write().unwrap_or_else(PoisonError::into_inner);
    cache.limit = bytes;
    cache.make_room(0);
}

fn hash(model: TypeId, probe: &Probe) -> u64 {
    FxBuildHasher.hash_one((model, &probe.words))
}

pub(super) fn find(model: TypeId, probe: &Probe) -> Option<Arc<Entry>> {
    let hash = hash(model, probe);
    let place = hash as usize % RECENT_ENTRIES;
    let entry = match RECENT.with_borrow(|recent| recent[place].upgrade()) {
        Some(entry) if entry.matches(model, probe) => entry,
        _ => {
            let cache = SHARED.read().unwrap_or_else(PoisonError::into_inner);
            let entry = cache.get(hash, model, probe)?;
            RECENT.with_borrow_mut(|recent| recent[place] = Arc::downgrade(&entry));
            entry
        }
    };
    entry.touch();
    Some(entry)
}

/// Adds an entry, unless another thread has just added an equal one.
pub(super) fn insert(model: TypeId, probe: &Probe, compiled: Compiled) -> Arc<Entry> {
    SHARED.write().unwrap_or_else(PoisonError::into_inner).insert(model, probe, compiled)
}

#[cfg(test)]
mod tests {
    use super::super::{Lowering, Traced};
    use super::*;
    use crate::Tensor;
    use crate::trace::Region;

    const MODEL: TypeId = TypeId::of::<()>();

    fn probe(word: u64) -> Probe<'static> {
        let mut probe = Probe::default();
        probe.words.push(word);
        probe
    }

    /// Adds a model that returns a constant of 100,000 bytes.
    fn add(cache: &mut Cache, word: u64) -> Weak<Entry> {
        let constant = Box::new(Tensor::zeros([25_000]));
        let traced = Traced::new(Region::function(), &[], &[], &[], constant);
        let compiled = Compiled::new(traced, Lowering::Plain, crate::device::Place::Cpu).unwrap();
        Arc::downgrade(&cache.insert(MODEL, &probe(word), compiled))
    }

    #[test]
    fn the_entry_used_longest_ago_is_freed() {
        let mut cache = Cache::new(380_000);
        let [first, second, third] = [0, 1, 2].map(|word| add(&mut cache, word));
        first.upgrade().unwrap().touch();
        let fourth = add(&mut cache, 3);
        assert_eq!([first, second, third, fourth].map(|entry| entry.strong_count()), [1, 0, 1, 1]);
        assert!((300_000..380_000).contains(&cache.bytes));
    }

    #[test]
    fn an_entry_over_the_limit_stays_until_the_next() {
        let mut cache = Cache::new(10);
        let first = add(&mut cache, 0);
        assert!(first.ptr_eq(&add(&mut cache, 0)));
        let second = add(&mut cache, 1);
        assert_eq!([first, second].map(|entry| entry.strong_count()), [0, 1]);
    }
}
