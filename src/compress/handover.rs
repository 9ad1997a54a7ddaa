//! What passes from a codec to the thread that reads its output during a scan.
//!
//! Two things here save time:
//! - *Skipping*: output that the reader passes over is not sent to it. Without that, mounting a `.tar.gz` of large
//!   files takes 16% to 27% longer.
//! - *Keeping*: the output of a long segment goes to the spill file if it will be read again. Without that, repacking a
//!   one-frame `.tar.zst` takes 2.9 times as long.

use super::decoder::BLOCK;
use super::spill::Spill;
use crate::blob::stream::LOOK_BACK;
use crate::host::temp_file;
use crate::work::buffers::Buffers;
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The most output that is kept. More would go out to disk before it is read back, which is slower than decoding again.
const MOST_SPILLED_BYTES: u64 = 2 << 30;
/// The longest input whose output is likely to be within that.
const LONGEST_SPILLED_INPUT: u64 = 256 << 20;
/// Output that is more than this many times its input decodes faster than it is written.
const HIGHEST_SPILLED_RATIO: u64 = 12;

/// Whether a segment is [long](super::seek_table::is_long), as far as can be told before its end.
#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Short,
    Long,
}

/// Decoded bytes, and where they start in the stream.
#[derive(Default)]
pub struct Chunk {
    pub start: u64,
    pub bytes: Vec<u8>,
    is_to_be_kept: bool,
}

impl Chunk {
    pub fn new(start: u64, bytes: Vec<u8>) -> Chunk {
        Chunk { start, bytes, is_to_be_kept: false }
    }

    /// The last chunk of a stream of `len` bytes, which tells a reader that is skipping where it has ended.
    pub fn end(len: u64) -> Chunk {
        Chunk { start: len, ..Chunk::default() }
    }
}

#[derive(Default)]
pub struct Handover {
    pub buffers: Buffers,
    /// Where the reader is skipping to. It is not woken for the chunks on the way.
    skip_target: AtomicU64,
    /// The output of long segments, if it all lies within the first `keeps_up_to` bytes.
    kept: Mutex<Spill>,
    keeps_up_to: u64,
}

impl Handover {
    /// One that keeps long segments, if that pays for `input_len` bytes of input and leaves ample room for other files.
    pub fn keeping(input_len: u64) -> Self {
        let most =
            MOST_SPILLED_BYTES.min(input_len.saturating_mul(HIGHEST_SPILLED_RATIO)).min(temp_file::longest_allowed());
        let may_keep = input_len <= LONGEST_SPILLED_INPUT && temp_file::require_room(4 * most).is_ok();
        Handover { keeps_up_to: if may_keep { most } else { 0 }, ..Handover::default() }
    }

    /// For the codec: makes a chunk of the `bytes` at `start`, unless nobody needs them.
    pub fn offer(&self, start: u64, bytes: Vec<u8>, segment: Length) -> Option<Chunk> {
        let is_to_be_kept = segment == Length::Long && start < self.keeps_up_to;
        let is_skipped = start + (bytes.len() + LOOK_BACK) as u64 <= self.skip_target.load(Relaxed);
        if bytes.is_empty() || (is_skipped && !is_to_be_kept) {
            self.buffers.give(bytes);
            return None;
        }
        Some(Chunk { start, bytes, is_to_be_kept })
    }

    /// For the reader, which has a core to spare: keeps `chunk` if it is to be kept.
    pub fn receive(&self, chunk: &Chunk) {
        if !chunk.is_to_be_kept {
            return;
        }
        let mut kept = self.kept.lock();
        if chunk.start + chunk.bytes.len() as u64 >= self.keeps_up_to {
            // The rest can only be had by decoding from the start, so the start alone is of no use.
            *kept = Spill::default();
        } else {
            // What is not kept is decoded again.
            let _ = kept.write(&chunk.bytes, chunk.start);
        }
    }

    /// For the reader: says that it has no use for `range`.
    pub fn skip(&self, range: Range<u64>) {
        if range.end - range.start > BLOCK as u64 {
            self.skip_target.store(range.end, Relaxed);
        }
    }

    pub fn into_kept(self) -> Spill {
        self.kept.into_inner()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn skipped_output_is_not_sent_but_for_what_the_reader_may_look_back_at() {
        let handover = Handover::default();
        handover.skip(0..MIB);

        assert!(handover.offer(0, vec![1; BLOCK], Length::Long).is_none());
        assert!(handover.offer(MIB - BLOCK as u64, vec![1; BLOCK], Length::Long).is_some());
    }

    #[test]
    fn only_long_segments_are_kept_and_none_if_they_pass_the_limit() {
        let kept_of = |chunks: &[(u64, Length)]| {
            let handover = Handover::keeping(MIB);
            handover.skip(0..u64::MAX / 2);
            for &(start, length) in chunks {
                if let Some(chunk) = handover.offer(start, vec![1; BLOCK], length) {
                    handover.receive(&chunk);
                }
            }
            handover.into_kept()
        };

        let kept = kept_of(&[(0, Length::Short), (MIB, Length::Long)]);
        assert!(!kept.holds(0, 1));
        assert!(kept.holds(MIB, BLOCK));
        assert!(!kept_of(&[(0, Length::Long), (HIGHEST_SPILLED_RATIO * MIB - 1, Length::Long)]).holds(0, 1));
    }
}
