//! The blocks that have been fetched, or are on their way. All objects of one [`Remote`](crate::Remote) share them.

use crate::model::remote_error::RemoteError;
use crate::work::budget::Reservation;
use crate::work::buffers::Buffers;
use lru::LruCache;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The unit in which objects are fetched and kept.
pub const BLOCK: u64 = 64 * 1024;
/// It holds 48 MiB: what is fetched ahead, and the 16 MiB that a codec may look ahead of its decoder.
const CAPACITY: usize = 768;
/// It holds this many blocks even when the budget is spent.
const LEAST_CAPACITY: usize = 128;
/// The most blocks that are fetched ahead of one reader, which fills a link of 160 MB/s that is 100 ms long.
const WIDEST_WINDOW: u64 = 256;
const NARROWEST_WINDOW: u64 = 16;
/// A block that is evicted unread narrows the window by one block. This many that are read widen it again.
const COST_OF_WASTE: u64 = 4;

/// The number of an object, and of a block in it.
pub type Key = (u64, u64);

/// The place for one block. Its request stops when nobody holds it any more.
pub struct Slot {
    pub requested: Instant,
    pub outcome: OnceLock<Result<Vec<u8>, RemoteError>>,
    is_read: AtomicBool,
}

pub struct Cache {
    /// Where the buffers of evicted blocks go. Freed ones would pile up in the heap of each thread that fetches.
    pub buffers: Arc<Buffers>,
    slots: LruCache<Key, Arc<Slot>, hashbrown::DefaultHashBuilder>,
    memory: Reservation,
    /// What wasted blocks have cost, less what read ones have earned.
    debt: u64,
}

impl Default for Cache {
    fn default() -> Self {
        let slots = LruCache::unbounded_with_hasher(Default::default());
        Cache { buffers: Arc::default(), slots, memory: Reservation::of_memory(), debt: 0 }
    }
}

impl Cache {
    /// How many blocks may be fetched ahead of a reader. It narrows when many readers push out one another's.
    pub fn window(&self) -> u64 {
        WIDEST_WINDOW - self.debt / COST_OF_WASTE
    }

    /// The slot of a block that has come or is on its way. One that has failed counts as never asked for.
    pub fn get(&mut self, key: Key) -> Option<&Arc<Slot>> {
        self.slots.get(&key).filter(|slot| !matches!(slot.outcome.get(), Some(Err(_))))
    }

    /// The same, for a reader.
    pub fn read(&mut self, key: Key) -> Option<Arc<Slot>> {
        let slot = self.get(key)?.clone();
        if !slot.is_read.swap(true, Relaxed) {
            self.debt = self.debt.saturating_sub(1);
        }
        Some(slot)
    }

    /// A new slot for a block that is about to be asked for.
    pub fn insert(&mut self, key: Key) -> Arc<Slot> {
        self.slots.pop(&key);
        if !self.has_room()
            && let Some((_, evicted)) = self.slots.pop_lru()
        {
            self.retire(evicted);
        }
        let slot = Arc::new(Slot { requested: Instant::now(), outcome: OnceLock::new(), is_read: false.into() });
        self.slots.put(key, slot.clone());
        slot
    }

    fn retire(&mut self, evicted: Arc<Slot>) {
        if !evicted.is_read.load(Relaxed) {
            self.debt = (self.debt + COST_OF_WASTE).min((WIDEST_WINDOW - NARROWEST_WINDOW) * COST_OF_WASTE);
        }
        if let Some(Ok(buffer)) = Arc::into_inner(evicted).and_then(|slot| slot.outcome.into_inner()) {
            self.buffers.give(buffer);
        }
    }

    pub fn remove(&mut self, key: Key) {
        self.slots.pop(&key);
    }

    /// Whether it may hold one more block. It takes that from the budget if it has to.
    fn has_room(&mut self) -> bool {
        let held = self.slots.len();
        let granted = LEAST_CAPACITY + self.memory.amount() / BLOCK as usize;
        held < granted || (held < CAPACITY && self.memory.try_grow(BLOCK as usize))
    }
}
