//! The cache of decoded blocks, which all layers of a snapshot share, and the threads that fill it ahead of readers.

use super::decoder::BLOCK;
use super::parked::Parked;
use super::readahead::{Readahead, Run};
use crate::work::budget::{self, Reservation};
use crate::work::buffers::Buffers;
use crossbeam_channel::Sender;
use lru::LruCache;
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::{mem, thread};

/// Its size, unless the user sets one or the segments are so long that it would not hold a few.
const DEFAULT_SIZE: usize = 24 << 20;
/// It holds this many blocks even when the budget is spent.
const LEAST_BLOCKS: usize = 8;
/// How many blocks back a run is looked for, since threads that share one job arrive slightly out of order.
const DISORDER: usize = 2;

/// The number of a stream, and of a block in it.
pub type Key = (usize, usize);
/// The bytes of one block.
pub type Block = Arc<Vec<u8>>;
type Task = Box<dyn FnOnce() + Send>;

/// For whom a block is decoded.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    /// A reader is waiting for it, or for one after it.
    Reader,
    /// A reader is expected to come to it.
    Readahead,
}

pub struct BlockCache {
    state: Mutex<State>,
    streams: AtomicUsize,
    pub(super) buffers: Buffers,
    pub(super) parked: Parked,
    workers: OnceLock<Sender<Task>>,
}

struct State {
    slots: LruCache<Key, Slot, hashbrown::DefaultHashBuilder>,
    /// The most blocks that it holds.
    capacity: usize,
    /// What it has of the budget. It is `None` if the user has set the size, which then holds whatever the budget says.
    memory: Option<Reservation>,
    /// Blocks that were decoded ahead and have not been read yet.
    unread: usize,
    readahead: Readahead,
}

struct Slot {
    bytes: Block,
    /// Whether it was decoded ahead, and has not been read yet.
    is_unread: bool,
    /// The run of the first reader that came here.
    run: Option<Run>,
}

impl State {
    /// Makes room for one more block: from the budget, or else by evicting one, which it returns.
    fn make_room(&mut self) -> Option<Slot> {
        let held = self.slots.len();
        let is_granted = |memory: &mut Reservation| held < LEAST_BLOCKS || memory.try_grow(BLOCK);
        if held < self.capacity && self.memory.as_mut().is_none_or(is_granted) {
            return None;
        }
        let (_, evicted) = self.slots.pop_lru()?;
        if evicted.is_unread {
            self.unread -= 1;
            self.readahead.note_waste(self.capacity);
        }
        Some(evicted)
    }
}

impl BlockCache {
    /// A cache of `size` bytes, or else of a size that suits its streams and the budget.
    pub fn new(size: Option<u64>) -> Arc<Self> {
        let bytes = size.map_or(DEFAULT_SIZE, |size| usize::try_from(size).unwrap_or(usize::MAX));
        let state = State {
            slots: LruCache::unbounded_with_hasher(Default::default()),
            capacity: (bytes / BLOCK).max(2),
            memory: size.is_none().then(Reservation::of_memory),
            unread: 0,
            readahead: Readahead::default(),
        };
        Arc::new(BlockCache {
            state: Mutex::new(state),
            streams: AtomicUsize::new(0),
            buffers: Buffers::default(),
            parked: Parked::default(),
            workers: OnceLock::new(),
        })
    }

    /// Gives a stream its number. The stream would like the cache to hold at least `wanted_blocks`.
    pub(super) fn register(&self, wanted_blocks: usize) -> usize {
        let mut state = self.state.lock();
        if state.memory.is_some() {
            state.capacity = state.capacity.max(wanted_blocks);
        }
        self.streams.fetch_add(1, Relaxed)
    }

    /// A block for a reader, and the blocks that are now worth decoding ahead of that reader.
    pub(super) fn read(&self, key: Key) -> Option<(Block, Range<usize>)> {
        let (stream, block) = key;
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let slot = state.slots.get(&key)?;
        let bytes = slot.bytes.clone();
        if slot.run.is_some() {
            return Some((bytes, 0..0));
        }
        let run_of = |back: usize| state.slots.peek(&(stream, block.checked_sub(back)?))?.run;
        let before = (1..=DISORDER).find_map(run_of).unwrap_or_default();
        let slot = state.slots.peek_mut(&key)?;
        if mem::take(&mut slot.is_unread) {
            state.unread -= 1;
            state.readahead.note_hit();
        }
        let (run, wanted) = state.readahead.extend(before, block, state.capacity);
        slot.run = Some(run);
        Some((bytes, wanted))
    }

    /// A block, without counting that as a read.
    pub(super) fn peek(&self, key: Key) -> Option<Block> {
        self.state.lock().slots.peek(&key).map(|slot| slot.bytes.clone())
    }

    /// Whether decoding further ahead would push out blocks that were decoded ahead before.
    pub(super) fn is_crowded(&self) -> bool {
        let state = self.state.lock();
        state.unread >= state.capacity / 2
    }

    pub(super) fn insert(&self, key: Key, bytes: Block, demand: Demand) {
        let mut state = self.state.lock();
        if state.slots.contains(&key) {
            return;
        }
        if let Some(buffer) = state.make_room().and_then(|evicted| Arc::into_inner(evicted.bytes)) {
            self.buffers.give(buffer);
        }
        let is_unread = demand == Demand::Readahead;
        state.unread += usize::from(is_unread);
        state.slots.put(key, Slot { bytes, is_unread, run: None });
    }

    /// Runs `task` on a background thread, or drops it if those are far behind or the budget has no thread left.
    pub(super) fn in_background(&self, task: impl FnOnce() + Send + 'static) {
        let _ = self.workers.get_or_init(start_workers).try_send(Box::new(task));
    }
}

/// Starts threads that run tasks until the sender is dropped. They count against the budget only while they work.
fn start_workers() -> Sender<Task> {
    let (sender, tasks) = crossbeam_channel::bounded::<Task>(1024);
    for _ in 0..budget::cores() {
        let tasks = tasks.clone();
        let work = move || {
            for task in tasks {
                if let Some(_thread) = Reservation::of_thread() {
                    task();
                }
            }
        };
        // With no thread to be had, readers decode for themselves.
        let _ = thread::Builder::new().name("decode-ahead".into()).spawn(work);
    }
    sender
}
