//! The reading half of a scan: the decompressed stream, in order, for the tar scanner.

use super::feed::Chunk;
use super::input::{Input, fit};
use super::spill::Spill;
use crate::monitor::Monitor;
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

/// An uncompressed archive, of which only the headers are read.
pub struct Plain<'a> {
    input: &'a Input,
    len: u64,
    monitor: &'a Monitor,
    position: u64,
    buffer: Vec<u8>,
    /// Where the buffer starts in the input, and how much of it is filled.
    held: (u64, usize),
    /// How much to read next time.
    appetite: usize,
    reported: u64,
}

impl<'a> Plain<'a> {
    /// Enough for a pax header, its records and the header after them.
    const LEAST: usize = 3 * SIZE;
    const MOST: usize = 128 * 1024;
    /// Copying this many bytes costs about as much as one more system call.
    const WORTH_COPYING: u64 = 4096;

    pub fn new(input: &'a Input, monitor: &'a Monitor) -> Self {
        Plain {
            input,
            len: input.len(),
            monitor,
            position: 0,
            buffer: vec![0; Self::MOST],
            held: (0, 0),
            appetite: Self::LEAST,
            reported: 0,
        }
    }

    fn refill(&mut self) -> io::Result<()> {
        self.held = (self.position, self.input.read_at(&mut self.buffer[..self.appetite], self.position)?);
        self.appetite = (self.appetite * 2).min(Self::MOST);
        if self.position - self.reported >= 1 << 20 {
            self.monitor.advance(self.position - self.reported)?;
            self.reported = self.position;
        }
        Ok(())
    }
}

impl Stream for Plain<'_> {
    fn position(&self) -> u64 {
        self.position
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            if self.position >= self.held.0 + self.held.1 as u64 {
                self.refill()?;
            }
            let held = &self.buffer[(self.position - self.held.0) as usize..self.held.1];
            let count = held.len().min(buffer.len() - done);
            if count == 0 {
                break;
            }
            buffer[done..done + count].copy_from_slice(&held[..count]);
            done += count;
            self.position += count as u64;
        }
        Ok(done)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        let count = count.min(self.len - self.position);
        self.position += count;
        if count > Self::WORTH_COPYING {
            self.appetite = Self::LEAST;
        }
        Ok(count)
    }

    fn repeats_last_record(&mut self, block: &[u8; SIZE]) -> io::Result<bool> {
        match self.position.checked_sub(RECORD + SIZE as u64) {
            Some(earlier) => Ok(self.input.peek(earlier, SIZE)? == block),
            None => Ok(false),
        }
    }
}

/// The output of a codec that runs on other threads.
pub struct Decoded<'a> {
    chunks: Receiver<Chunk>,
    buffers: &'a Buffers,
    spill: Option<&'a Spill>,
    current: Vec<u8>,
    /// Where `current` starts in the stream, and how much of it is used.
    start: u64,
    used: usize,
    /// The record and a block that came before `current`.
    tail: Vec<u8>,
}

impl<'a> Decoded<'a> {
    const TAIL: usize = RECORD as usize + SIZE;

    pub fn new(chunks: Receiver<Chunk>, buffers: &'a Buffers, spill: Option<&'a Spill>) -> Self {
        Decoded { chunks, buffers, spill, current: Vec::new(), start: 0, used: 0, tail: Vec::new() }
    }

    /// Up to `wanted` next bytes; none at the end.
    fn take(&mut self, wanted: u64) -> io::Result<&[u8]> {
        if self.used == self.current.len() {
            let Ok(chunk) = self.chunks.recv() else { return Ok(&[]) };
            let done = std::mem::replace(&mut self.current, chunk.bytes);
            self.tail.extend_from_slice(&done[done.len().saturating_sub(Self::TAIL)..]);
            self.tail.drain(..self.tail.len().saturating_sub(Self::TAIL));
            (self.start, self.used) = (self.start + done.len() as u64, 0);
            self.buffers.give(done);
            if let (true, Some(spill)) = (chunk.spill, self.spill) {
                spill.write(&self.current, self.start)?;
            }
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
