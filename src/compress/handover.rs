//! What passes from a codec to the scanner: the chunks that it needs, and those that it is to keep.

use super::BLOCK;
use super::spill::{self, Spill};
use crate::model::tar_block::{RECORD, SIZE};
use crate::work::parallel::Buffers;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A record and a block: how far back the scanner ever looks.
pub const TAIL: usize = RECORD as usize + SIZE;
/// The most output that is kept. More would go out to disk before it is read back, which is slower than decoding again.
const MOST_KEPT: u64 = 2 << 30;
/// The longest archive whose output is likely to be within that.
const LONGEST_KEPT: u64 = 256 << 20;
/// Output that is more than this many times its input decodes faster than it is written.
const DENSEST_KEPT: u64 = 12;

/// Decoded bytes, and where they start in the stream.
#[derive(Default)]
pub struct Chunk {
    pub start: u64,
    pub bytes: Vec<u8>,
    is_kept: bool,
}

impl Chunk {
    /// The last chunk of a stream of `len` bytes, which tells a scanner that is skipping where it has ended.
    pub fn end(len: u64) -> Chunk {
        Chunk { start: len, ..Chunk::default() }
    }
}

#[derive(Default)]
pub struct Handover {
    pub buffers: Buffers,
    /// Where the scanner is skipping to. It is not woken for the chunks on the way.
    goal: AtomicU64,
    /// The output of long pieces, if it all lies within the first `keeps_up_to` bytes.
    kept: Mutex<Spill>,
    keeps_up_to: u64,
}

impl Handover {
    /// One that keeps the long pieces of an archive of `len` bytes, if that pays and leaves ample room for other files.
    pub fn keeping(len: u64) -> Self {
        let most = MOST_KEPT.min(len.saturating_mul(DENSEST_KEPT));
        let most = getrlimit(Resource::Fsize).current.map_or(most, |limit| limit.min(most));
        let may_keep = len <= LONGEST_KEPT && spill::require_room(4 * most).is_ok();
        Handover { keeps_up_to: if may_keep { most } else { 0 }, ..Handover::default() }
    }

    /// For the codec: `bytes` as a chunk, unless nobody needs them. They are at `start`, in a piece that `is_long` or not.
    pub fn offer(&self, start: u64, bytes: Vec<u8>, is_long: bool) -> Option<Chunk> {
        let is_kept = is_long && start < self.keeps_up_to;
        let is_skipped = start + (bytes.len() + TAIL) as u64 <= self.goal.load(Relaxed);
        if bytes.is_empty() || (is_skipped && !is_kept) {
            self.buffers.give(bytes);
            return None;
        }
        Some(Chunk { start, bytes, is_kept })
    }

    /// For the scanner, which has a core to spare for the keeping.
    pub fn receive(&self, chunk: &Chunk) {
        if chunk.is_kept && chunk.start + chunk.bytes.len() as u64 >= self.keeps_up_to {
            // The rest can only be had by decoding from the start, so the start alone is of no use.
            *self.kept.lock() = Spill::default();
        } else if chunk.is_kept {
            // What is not kept is decoded again.
            let _ = self.kept.lock().write(&chunk.bytes, chunk.start);
        }
    }

    /// For the scanner: it has no use for `range`.
    pub fn skips(&self, range: Range<u64>) {
        if range.end - range.start > BLOCK as u64 {
            self.goal.store(range.end, Relaxed);
        }
    }

    pub fn into_kept(self) -> Spill {
        self.kept.into_inner()
    }
}
