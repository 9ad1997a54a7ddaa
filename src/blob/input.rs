//! A blob as the rest of the crate reads it.

use super::Blob;
use crate::model::bytes::clamp_len;
use std::io::{self, ErrorKind};
use std::sync::Arc;

/// A shared [`Blob`], or the first part of one, with reads that fill their buffers.
///
/// Decoders report damage by the kind of an error. So no error of the blob's own comes out with one of those kinds.
#[derive(Clone)]
pub struct Input {
    blob: Arc<dyn Blob>,
    len: u64,
}

impl Input {
    pub fn new(blob: Arc<dyn Blob>) -> Input {
        Input { len: blob.size(), blob }
    }

    pub fn blob(&self) -> &dyn Blob {
        &*self.blob
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Its first `len` bytes.
    pub fn prefix(&self, len: u64) -> Input {
        Input { blob: self.blob.clone(), len: len.min(self.len) }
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
            match self.blob.read_at(&mut buffer[done..len], offset + done as u64) {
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

fn unlike_damage(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::InvalidData | ErrorKind::BrokenPipe => io::Error::other(error),
        _ => error,
    }
}
