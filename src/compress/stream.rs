//! The reading half of a scan: the decompressed stream, in order, for the tar scanner.

use super::handover::{Chunk, Handover, TAIL};
use crate::blob::fit;
use crate::model::tar_block::SIZE;
use crossbeam_channel::Receiver;
use std::io;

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
            self.handover.receive(&self.current);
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
        self.handover.skips(start..end);
        while self.position() < end && self.take(end).is_some() {}
        Ok(self.position() - start)
    }

    fn repeats_last_record(&mut self, block: &[u8; SIZE]) -> io::Result<bool> {
        let Some(earlier) = (self.tail.len() + self.used).checked_sub(TAIL) else { return Ok(false) };
        Ok(self.tail.iter().chain(&self.current.bytes).skip(earlier).take(SIZE).eq(block))
    }
}
