//! Decoders that are left standing within a segment, so that a reader who comes back need not start it again.

use super::decoder::Decoder;
use crate::work::budget::Reservation;
use lru::LruCache;
use parking_lot::Mutex;
use std::num::NonZeroUsize;
use std::sync::Arc;

/// How many there may be. The budget of memory may allow fewer.
const MOST_PARKED: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// A decoder, and where it stands.
pub struct Cursor {
    pub decoder: Box<dyn Decoder>,
    /// The block that it gives next.
    pub next_block: usize,
    /// Whether what it decodes goes to the spill file.
    pub spills: bool,
    memory: Reservation,
}

impl Cursor {
    pub fn new(decoder: Box<dyn Decoder>, next_block: usize, spills: bool) -> Cursor {
        Cursor { decoder, next_block, spills, memory: Reservation::of_memory() }
    }
}

/// The place for one segment's cursor. Whoever holds its lock has the right to decode that segment.
pub type Place = Arc<Mutex<Option<Cursor>>>;

/// The places of all streams of a snapshot, by the number of the stream and of the segment.
pub struct Parked(Mutex<LruCache<(usize, usize), Place>>);

impl Default for Parked {
    fn default() -> Self {
        Parked(Mutex::new(LruCache::new(MOST_PARKED)))
    }
}

impl Parked {
    pub fn place(&self, stream: usize, segment: usize) -> Place {
        self.0.lock().get_or_insert((stream, segment), Place::default).clone()
    }

    /// Takes from the budget what the decoder of `cursor` has come to hold. Idle decoders are dropped to make room.
    pub fn account_for(&self, cursor: &mut Cursor) {
        let growth = cursor.decoder.memory().saturating_sub(cursor.memory.amount());
        while growth > 0 && !cursor.memory.try_grow(growth) {
            if !self.drop_oldest_idle() {
                // Nothing can be read without this one.
                return cursor.memory.grow(growth);
            }
        }
    }

    /// Returns whether there was one.
    fn drop_oldest_idle(&self) -> bool {
        let oldest = self.0.lock().iter().rev().find_map(|(_, place)| place.try_lock()?.take());
        oldest.is_some()
    }
}
