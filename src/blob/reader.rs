//! Reading a range of an input from front to back.

use super::input::Input;
use crate::model::bytes::clamp_len;
use std::io::{self, BufRead, Read};
use std::ops::Range;

/// Reads a range of an input in order, for a decoder.
pub struct Reader {
    input: Input,
    buffer: Vec<u8>,
    unread: Range<usize>,
    next: u64,
    end: u64,
}

impl Reader {
    pub fn new(input: &Input, range: Range<u64>) -> Self {
        let end = range.end.min(input.len());
        Reader {
            input: input.clone(),
            buffer: vec![0; clamp_len(64 * 1024, range.start..end)],
            unread: 0..0,
            next: range.start,
            end,
        }
    }

    /// Moves the end of its range, and drops what it has read beyond that.
    pub fn set_end(&mut self, end: u64) {
        self.end = end.min(self.input.len());
        let excess = clamp_len(self.unread.len(), self.end..self.next);
        self.unread.end -= excess;
        self.next -= excess as u64;
    }

    /// The offset of the next byte.
    pub fn position(&self) -> u64 {
        self.next - self.unread.len() as u64
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            let wanted = clamp_len(self.buffer.len(), self.next..self.end);
            let count = self.input.read_at(&mut self.buffer[..wanted], self.next)?;
            self.unread = 0..count;
            self.next += count as u64;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// Reads until `buffer` is full, the end comes, or an error does. Returns the count along with any error.
pub fn read_some(reader: &mut dyn Read, buffer: &mut [u8]) -> (usize, io::Result<()>) {
    let mut done = 0;
    while done < buffer.len() {
        match reader.read(&mut buffer[done..]) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(error) => return (done, Err(error)),
        }
    }
    (done, Ok(()))
}
