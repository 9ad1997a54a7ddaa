//! The one cache of decoded blocks, with a byte budget, and the threads that fill it ahead of readers.

use super::BLOCK;
use crate::work::parallel::{self, Buffers};
use crossbeam_channel::Sender;
use lru::LruCache;
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

/// The budget unless the user sets one, or the pieces are so long that it would not hold a few.
const DEFAULT_BUDGET: usize = 24 << 20;

/// What a block costs that was decoded ahead and dropped unread. One that is read earns 1 back.
const WASTED: usize = 16;

/// How many blocks back a run is looked for, since threads that share one job arrive slightly out of order.
const DISORDER: usize = 2;

/// A source, and a block of it.
pub type Key = (usize, usize);
type Task = Box<dyn FnOnce() + Send>;

pub struct BlockCache {
    state: Mutex<State>,
    fixed: bool,
    sources: AtomicUsize,
    pub buffers: Buffers,
    workers: OnceLock<Sender<Task>>,
}

struct State {
    blocks: LruCache<Key, Slot, hashbrown::DefaultHashBuilder>,
    /// The budget, in blocks.
    capacity: usize,
    /// Blocks that were decoded ahead and have not been read yet.
    waiting: usize,
    /// How much guessing ahead has cost of late. Every `WASTED` of it keeps decoding a block closer to the readers.
    waste: usize,
}

struct Slot {
    bytes: Arc<Vec<u8>>,
    ahead: bool,
    /// How many bytes readers have taken from it.
    served: usize,
    /// Set when a reader first comes here.
    run: Option<Run>,
}

/// A reader's way forward up to a block.
#[derive(Clone, Copy, Default)]
struct Run {
    /// How many blocks it read one after another.
    len: usize,
    /// The first block that has not been asked for on its behalf.
    frontier: usize,
}

impl State {
    /// What was read whole goes first, so that one long file does not push out the blocks that other readers are in.
    fn demote_behind(&mut self, (source, block): Key) {
        let passed = (source, block.wrapping_sub(DISORDER + 1));
        if self.blocks.peek(&passed).is_some_and(|slot| slot.served >= slot.bytes.len()) {
            self.blocks.demote(&passed);
        }
    }

    /// The run of a reader that has come to a new block, and the blocks to decode ahead of it.
    fn extend_run(&self, (source, block): Key) -> (Run, Range<usize>) {
        let before = (1..=DISORDER)
            .find_map(|back| self.blocks.peek(&(source, block.checked_sub(back)?))?.run)
            .unwrap_or_default();
        let reach = (self.capacity / 3).saturating_sub(self.waste / WASTED);
        let wanted = before.frontier.max(block + 1)..block + 1 + (2 * before.len.saturating_sub(1)).min(reach);
        (Run { len: before.len + 1, frontier: wanted.end.max(before.frontier) }, wanted)
    }
}

impl BlockCache {
    pub fn new(budget: Option<u64>) -> Arc<Self> {
        let capacity =
            (budget.map_or(DEFAULT_BUDGET, |budget| usize::try_from(budget).unwrap_or(usize::MAX)) / BLOCK).max(2);
        let state =
            State { blocks: LruCache::unbounded_with_hasher(Default::default()), capacity, waiting: 0, waste: 0 };
        Arc::new(BlockCache {
            state: Mutex::new(state),
            fixed: budget.is_some(),
            sources: AtomicUsize::new(0),
            buffers: Buffers::default(),
            workers: OnceLock::new(),
        })
    }

    /// Gives a source its half of the key. It wants room for a few pieces of `piece_blocks` blocks.
    pub(super) fn register(&self, piece_blocks: usize) -> usize {
        if !self.fixed {
            let mut state = self.state.lock();
            state.capacity = state.capacity.max(4 * piece_blocks);
        }
        self.sources.fetch_add(1, Relaxed)
    }

    /// A block for a reader that takes `count` bytes of it, and the blocks to decode ahead. The longer the reader has
    /// gone forward, the more those are.
    pub(super) fn read(&self, key: Key, count: usize) -> Option<(Arc<Vec<u8>>, Range<usize>)> {
        let mut state = self.state.lock();
        let slot = state.blocks.get_mut(&key)?;
        slot.served += count;
        let (bytes, ahead) = (slot.bytes.clone(), slot.ahead);
        if slot.run.is_some() {
            return Some((bytes, 0..0));
        }
        state.demote_behind(key);
        state.waiting -= usize::from(ahead);
        state.waste = state.waste.saturating_sub(usize::from(ahead));
        let (run, wanted) = state.extend_run(key);
        let slot = state.blocks.peek_mut(&key)?;
        (slot.ahead, slot.run) = (false, Some(run));
        Some((bytes, wanted))
    }

    pub(super) fn peek(&self, key: Key) -> Option<Arc<Vec<u8>>> {
        self.state.lock().blocks.peek(&key).map(|slot| slot.bytes.clone())
    }

    /// Whether decoding further ahead would push out blocks that were decoded ahead before.
    pub(super) fn is_crowded(&self) -> bool {
        let state = self.state.lock();
        state.waiting >= state.capacity / 2
    }

    pub(super) fn insert(&self, key: Key, bytes: Arc<Vec<u8>>, ahead: bool) {
        let mut state = self.state.lock();
        if state.blocks.contains(&key) {
            return;
        }
        state.waiting += usize::from(ahead);
        state.blocks.put(key, Slot { bytes, ahead, served: 0, run: None });
        if state.blocks.len() > state.capacity
            && let Some((_, slot)) = state.blocks.pop_lru()
        {
            if slot.ahead {
                state.waiting -= 1;
                // Some reach is left, with which to earn it back.
                state.waste = (state.waste + WASTED).min((state.capacity / 3).saturating_sub(3) * WASTED);
            }
            if let Some(buffer) = Arc::into_inner(slot.bytes) {
                self.buffers.give(buffer);
            }
        }
    }

    /// Runs `task` on a background thread, unless those are far behind. They end when the cache is dropped.
    pub(super) fn in_background(&self, task: impl FnOnce() + Send + 'static) {
        let workers = self.workers.get_or_init(|| {
            let (sender, tasks) = crossbeam_channel::bounded::<Task>(1024);
            for _ in 0..parallel::threads() {
                let tasks = tasks.clone();
                // With no thread to be had, readers decode for themselves.
                let _ = std::thread::Builder::new()
                    .name("decode-ahead".into())
                    .spawn(move || tasks.into_iter().for_each(|task| task()));
            }
            sender
        });
        let _ = workers.try_send(Box::new(task));
    }
}
