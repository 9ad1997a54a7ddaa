//! The reading half of a scan: the decompressed stream, in order, for the tar scanner.

use super::BLOCK;
use super::input::fit;
use super::spill::{KEPT, Spill};
use crate::parallel::Buffers;
use crate::tar_block::{RECORD, SIZE};
use crossbeam_channel::Receiver;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Bytes in order, with cheap skipping.
pub trait Stream {
    /// The offset of the next byte.
    fn position(&self) -> u64;

    /// Fills `buffer`, stopping short only at the end.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Passes over `count` bytes. Returns how many there were.
    fn skip(&mut self, count: u64) -> io::Result<u64>;

    /// Whether `block`, which was the last read, is a copy of the block one record before it.
    fn repeats_last_record(&mut self, block: &[u8; SIZE]) -> io::Result<bool>;
}

/// A record and a block: how far back the scanner ever looks.
const TAIL: usize = RECORD as usize + SIZE;

/// Decoded bytes, and where they start in the stream.
#[derive(Default)]
pub struct Chunk {
    pub start: u64,
    pub bytes: Vec<u8>,
    /// Whether to put them in the spill file, for which the scanner has a core to spare.
    pub is_kept: bool,
}

/// What a codec and the scanner share.
pub struct Handover {
    pub buffers: Buffers,
    /// Where the scanner is skipping to. It is not woken for the chunks on the way.
    goal: AtomicU64,
    spill: Option<Spill>,
}

impl Handover {
    /// `keeps` is whether the output of long pieces is to be kept.
    pub fn new(keeps: bool) -> Self {
        Handover { buffers: Buffers::default(), goal: AtomicU64::new(0), spill: keeps.then(Spill::default) }
    }

    pub fn into_spill(self) -> Arc<Spill> {
        Arc::new(self.spill.unwrap_or_default())
    }

    /// `bytes` as a chunk, if the scanner needs them. They start at `start`, in a piece that `is_long` or not.
    pub fn chunk(&self, start: u64, bytes: Vec<u8>, is_long: bool) -> Option<Chunk> {
        let is_kept = is_long && self.spill.is_some() && start < KEPT.1;
        let is_skipped = start + (bytes.len() + TAIL) as u64 <= self.goal.load(Relaxed);
        if bytes.is_empty() || (is_skipped && !is_kept) {
            self.buffers.give(bytes);
            return None;
        }
        Some(Chunk { start, bytes, is_kept })
    }
}

/// The output of a codec that runs on other threads.
pub struct Decoded<'a> {
    chunks: Receiver<Chunk>,
    handover: &'a Handover,
    current: Chunk,
    used: usize,
    /// The last bytes that came before `current`.
    tail: Vec<u8>,
}

impl<'a> Decoded<'a> {
    pub fn new(chunks: Receiver<Chunk>, handover: &'a Handover) -> Self {
        Decoded { chunks, handover, current: Chunk::default(), used: 0, tail: Vec::new() }
    }

    /// The next bytes before `end`, or `None` if the stream has ended.
    fn take(&mut self, end: u64) -> Option<&[u8]> {
        if self.used == self.current.bytes.len() {
            let done = std::mem::replace(&mut self.current, self.chunks.recv().ok()?).bytes;
            self.tail.extend_from_slice(&done[done.len().saturating_sub(TAIL)..]);
            self.tail.drain(..self.tail.len().saturating_sub(TAIL));
            self.used = 0;
            self.handover.buffers.give(done);
            if let Some(spill) = self.handover.spill.as_ref().filter(|_| self.current.is_kept) {
                // What is not kept is decoded again.
                let _ = spill.write(&self.current.bytes, self.current.start);
            }
        }
        let count = fit(self.current.bytes.len() - self.used, self.position(), end);
        self.used += count;
        Some(&self.current.bytes[self.used - count..self.used])
    }
}

impl Stream for Decoded<'_> {
    fn position(&self) -> u64 {
        self.current.start + self.used as u64
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut done, end) = (0, self.position() + buffer.len() as u64);
        while done < buffer.len()
            && let Some(bytes) = self.take(end)
        {
            buffer[done..done + bytes.len()].copy_from_slice(bytes);
            done += bytes.len();
        }
        Ok(done)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        let (start, end) = (self.position(), self.position().saturating_add(count));
        if count > BLOCK as u64 {
            self.handover.goal.store(end, Relaxed);
        }
        while self.position() < end && self.take(end).is_some() {}
        Ok(self.position() - start)
    }

    fn repeats_last_record(&mut self, block: &[u8; SIZE]) -> io::Result<bool> {
        let Some(earlier) = (self.tail.len() + self.used).checked_sub(TAIL) else { return Ok(false) };
        Ok(self.tail.iter().chain(&self.current.bytes).skip(earlier).take(SIZE).eq(block))
    }
}
