//! Watching and stopping long work from another thread.

use crate::model::trouble::Cancelled;
use parking_lot::Mutex;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// A handle on long work. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<State>);

#[derive(Debug, Default)]
struct State {
    stage: Mutex<&'static str>,
    done: AtomicU64,
    total: AtomicU64,
    cancelled: AtomicBool,
}

impl Monitor {
    /// The current stage, and how many of its bytes are done out of how many (0 if unknown).
    pub fn progress(&self) -> (&'static str, u64, u64) {
        (*self.0.stage.lock(), self.0.done.load(Relaxed), self.0.total.load(Relaxed))
    }

    /// Makes the work fail at its next step, clearing up as after any failure.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// Adds `total` bytes to `stage`, starting it if it is not the current one.
    pub(crate) fn expect(&self, stage: &'static str, total: u64) {
        let mut current = self.0.stage.lock();
        if *current != stage {
            *current = stage;
            self.0.done.store(0, Relaxed);
            self.0.total.store(0, Relaxed);
        }
        self.0.total.fetch_add(total, Relaxed);
    }

    /// Counts `bytes` as done, and fails if the work was cancelled.
    pub(crate) fn advance(&self, bytes: u64) -> io::Result<()> {
        self.0.done.fetch_add(bytes, Relaxed);
        if self.0.cancelled.load(Relaxed) { Err(io::Error::other(Cancelled)) } else { Ok(()) }
    }
}
