//! The reading half of a scan: the decompressed stream, in order.

use super::handover::{Chunk, Handover};
use crate::blob::stream::{LOOK_BACK, Stream};
use crate::model::bytes::clamp_len;
use crossbeam_channel::Receiver;
use std::io;

/// The output of a codec that runs on other threads.
pub struct DecodedStream<'a> {
    chunks: Receiver<Chunk>,
    handover: &'a Handover,
    current: Chunk,
    used: usize,
    /// The last bytes that came before `current`.
    tail: Vec<u8>,
}

impl<'a> DecodedStream<'a> {
    pub fn new(chunks: Receiver<Chunk>, handover: &'a Handover) -> Self {
        DecodedStream { chunks, handover, current: Chunk::default(), used: 0, tail: Vec::new() }
    }

    /// The next bytes before `end`, or `None` if the stream has ended.
    fn take(&mut self, end: u64) -> Option<&[u8]> {
        if self.used == self.current.bytes.len() {
            let done = std::mem::replace(&mut self.current, self.chunks.recv().ok()?).bytes;
            self.tail.extend_from_slice(&done[done.len().saturating_sub(LOOK_BACK)..]);
            self.tail.drain(..self.tail.len().saturating_sub(LOOK_BACK));
            self.used = 0;
            self.handover.buffers.give(done);
            self.handover.receive(&self.current);
        }
        let count = clamp_len(self.current.bytes.len() - self.used, self.position()..end);
        self.used += count;
        Some(&self.current.bytes[self.used - count..self.used])
    }
}

impl Stream for DecodedStream<'_> {
    fn position(&self) -> u64 {
        self.current.start + self.used as u64
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.position() + buffer.len() as u64;
        let mut done = 0;
        while done < buffer.len()
            && let Some(bytes) = self.take(end)
        {
            buffer[done..done + bytes.len()].copy_from_slice(bytes);
            done += bytes.len();
        }
        Ok(done)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        let start = self.position();
        let end = self.position().saturating_add(count);
        self.handover.skip(start..end);
        while self.position() < end && self.take(end).is_some() {}
        Ok(self.position() - start)
    }

    fn pass(&mut self, count: u64, see: &mut dyn FnMut(&[u8])) -> io::Result<u64> {
        let start = self.position();
        let end = start.saturating_add(count);
        while self.position() < end
            && let Some(bytes) = self.take(end)
        {
            see(bytes);
        }
        Ok(self.position() - start)
    }

    fn look_back(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let of_current = &self.current.bytes[self.used.saturating_sub(len)..self.used];
        let of_tail = &self.tail[self.tail.len().saturating_sub(len - of_current.len())..];
        Ok([of_tail, of_current].concat())
    }
}
