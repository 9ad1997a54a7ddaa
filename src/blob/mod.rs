//! The stored bytes of an archive: a file, or a part of another archive.

use crate::host::{self, FileState};
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::ops::Range;
use std::sync::Arc;

/// Bytes that can be read at any offset, from any thread.
pub trait ReadAt: Send + Sync {
    fn len(&self) -> u64;

    /// Fills `buffer`, stopping short only at the end.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Fails if the bytes may have changed since they were opened. What was read before it passes is sound.
    fn verify(&self) -> io::Result<()>;

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.read_at(buffer, offset)? < buffer.len() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    /// Up to `len` bytes.
    fn peek(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; fit(len, offset, self.len())];
        let count = self.read_at(&mut bytes, offset)?;
        bytes.truncate(count);
        Ok(bytes)
    }
}

pub type Input = Arc<dyn ReadAt>;

/// Exactly `N` bytes.
pub fn array<const N: usize>(input: &Input, offset: u64) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact_at(&mut bytes, offset).map(|()| bytes)
}

/// How many of `wanted` bytes at `offset` lie before `end`.
pub fn fit(wanted: usize, offset: u64, end: u64) -> usize {
    end.saturating_sub(offset).min(wanted as u64) as usize
}

/// An open file, and the state that it was opened in.
pub struct WatchedFile {
    pub file: File,
    pub identity: FileState,
    len: u64,
}

impl WatchedFile {
    pub fn new(file: File) -> io::Result<Self> {
        // A block device has no size but what seeking tells.
        let len = rustix::fs::seek(&file, rustix::fs::SeekFrom::End(0))?;
        Ok(WatchedFile { identity: FileState::of(&file)?, file, len })
    }
}

impl ReadAt for WatchedFile {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let count = fit(buffer.len(), offset, self.len);
        host::read_at(&self.file, &mut buffer[..count], offset)
    }

    fn verify(&self) -> io::Result<()> {
        if FileState::of(&self.file)?.same_contents(&self.identity) {
            Ok(())
        } else {
            Err(io::Error::other("the archive changed after it was opened"))
        }
    }
}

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
            buffer: vec![0; fit(64 * 1024, range.start, end)],
            unread: 0..0,
            next: range.start,
            end,
        }
    }

    /// The offset of the next byte.
    pub fn position(&self) -> u64 {
        self.next - self.unread.len() as u64
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            let wanted = fit(self.buffer.len(), self.next, self.end);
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
