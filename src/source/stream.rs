//! The reading half of a scan: the decompressed stream, in order, for the tar scanner.

use super::input::fit;
use crate::parallel::Buffers;
use crate::tar_block::{RECORD, SIZE};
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
    chunks: Receiver<Vec<u8>>,
    buffers: &'a Buffers,
    current: Vec<u8>,
    /// Where `current` starts in the stream, and how much of it is used.
    start: u64,
    used: usize,
    /// The record and a block that came before `current`.
    tail: Vec<u8>,
}

impl<'a> Decoded<'a> {
    const TAIL: usize = RECORD as usize + SIZE;

    pub fn new(chunks: Receiver<Vec<u8>>, buffers: &'a Buffers) -> Self {
        Decoded { chunks, buffers, current: Vec::new(), start: 0, used: 0, tail: Vec::new() }
    }

    /// Up to `wanted` next bytes; none at the end.
    fn take(&mut self, wanted: u64) -> io::Result<&[u8]> {
        if self.used == self.current.len() {
            let Ok(chunk) = self.chunks.recv() else { return Ok(&[]) };
            let done = std::mem::replace(&mut self.current, chunk);
            self.tail.extend_from_slice(&done[done.len().saturating_sub(Self::TAIL)..]);
            self.tail.drain(..self.tail.len().saturating_sub(Self::TAIL));
            (self.start, self.used) = (self.start + done.len() as u64, 0);
            self.buffers.give(done);
        }
        let count = fit(self.current.len() - self.used, 0, wanted);
        self.used += count;
        Ok(&self.current[self.used - count..self.used])
    }
}

impl Stream for Decoded<'_> {
    fn position(&self) -> u64 {
        self.start + self.used as u64
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            let bytes @ [_, ..] = self.take((buffer.len() - done) as u64)? else { break };
            buffer[done..done + bytes.len()].copy_from_slice(bytes);
            done += bytes.len();
        }
        Ok(done)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        let mut done = 0;
        while done < count {
            let bytes @ [_, ..] = self.take(count - done)? else { break };
            done += bytes.len() as u64;
        }
        Ok(done)
    }

    fn repeats_last_record(&mut self, block: &[u8; SIZE]) -> io::Result<bool> {
        let Some(earlier) = (self.tail.len() + self.used).checked_sub(Self::TAIL) else { return Ok(false) };
        Ok(self.tail.iter().chain(&self.current).skip(earlier).take(SIZE).eq(block))
    }
}
