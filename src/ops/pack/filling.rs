//! The buffer that a piece is made in.

use crate::work::buffers::Buffers;

/// A buffer that is filled from the front. It never shrinks, so that using it again does not clear it again.
#[derive(Default)]
pub struct Filling {
    buffer: Vec<u8>,
    pub len: usize,
}

impl Filling {
    pub fn new(buffers: &Buffers) -> Self {
        Filling { buffer: buffers.take_any(), len: 0 }
    }

    /// Adds `count` bytes, with any contents, to be overwritten.
    pub fn grow(&mut self, count: usize) -> &mut [u8] {
        self.len += count;
        if self.buffer.len() < self.len {
            self.buffer.resize(self.len, 0);
        }
        &mut self.buffer[self.len - count..self.len]
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    pub fn into_inner(self) -> Vec<u8> {
        self.buffer
    }
}
