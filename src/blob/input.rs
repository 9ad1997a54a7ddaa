//! A blob as the rest of the crate reads it.

use super::{Advice, Blob};
use crate::model::bytes::clamp_len;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

/// A shared [`Blob`], or a part of one, with reads that fill their buffers.
///
/// Decoders report damage by the kind of an error. So no error of the blob's own comes out with one of those kinds.
#[derive(Clone)]
pub struct Input {
    blob: Arc<dyn Blob>,
    /// What is read in the blob's place, to check its bytes or to take note of them. It may be the blob itself.
    reader: Arc<dyn Blob>,
    start: u64,
    len: u64,
}

impl Input {
    pub fn new(blob: Arc<dyn Blob>) -> Input {
        Input { start: 0, len: blob.size(), reader: blob.clone(), blob }
    }

    /// The blob that it is all or a part of.
    pub fn blob(&self) -> &dyn Blob {
        &*self.blob
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it lies across a network, so that each read that was not foreseen is slow.
    pub fn is_remote(&self) -> bool {
        self.blob.url().is_some()
    }

    /// Its first `len` bytes.
    pub fn prefix(&self, len: u64) -> Input {
        self.slice(0..len)
    }

    /// What it has of `range`.
    pub fn slice(&self, range: Range<u64>) -> Input {
        let range = self.in_reader(range);
        Input { start: range.start, len: range.end - range.start, ..self.clone() }
    }

    /// The same blob, with the bytes that `reader` gives.
    pub fn through(&self, reader: Arc<dyn Blob>) -> Input {
        Input { blob: self.blob.clone(), ..Input::new(reader) }
    }

    pub fn advise(&self, advice: Advice<'_>) {
        if self.is_remote() {
            advice.pass_on(|range| self.in_reader(range), |advice| self.reader.advise(advice));
        }
    }

    /// Says that all of it will be read from front to back, before the result is dropped.
    pub fn plan_whole(&self) -> Planned<'_> {
        self.advise(Advice::Plan(std::slice::from_ref(&(0..self.len))));
        Planned(self)
    }

    fn in_reader(&self, range: Range<u64>) -> Range<u64> {
        let end = range.end.min(self.len);
        self.start + range.start.min(end)..self.start + end
    }

    /// Fails if the bytes may have changed since they were opened. What was read before it passes is sound.
    pub fn verify(&self) -> io::Result<()> {
        self.blob.verify().map_err(unlike_damage)
    }

    /// Fills `buffer`, stopping short only at the end. Returns how many bytes there were.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = clamp_len(buffer.len(), offset..self.len);
        let mut done = 0;
        while done < len {
            match self.reader.read_at(&mut buffer[done..len], self.start + offset + done as u64) {
                Ok(0) => {
                    self.verify()?;
                    return Err(io::Error::other("it ends before the size that it was opened with"));
                }
                Ok(count) => done += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(unlike_damage(error)),
            }
        }
        Ok(len)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.read_at(buffer, offset)? < buffer.len() { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// Reads exactly `N` bytes.
    pub fn read_array<const N: usize>(&self, offset: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// Reads up to `len` bytes.
    pub fn peek(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; clamp_len(len, offset..self.len)];
        self.read_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

/// Ends the plan for an input when it is dropped.
#[must_use]
pub struct Planned<'a>(&'a Input);

impl Drop for Planned<'_> {
    fn drop(&mut self) {
        self.0.advise(Advice::Plan(&[]));
    }
}

fn unlike_damage(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::InvalidData | ErrorKind::BrokenPipe => io::Error::other(error),
        _ => error,
    }
}
