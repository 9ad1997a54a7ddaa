//! A pool of buffers.

use parking_lot::Mutex;

/// Buffers that go round, because fresh memory costs a page fault every 4 KiB.
#[derive(Default)]
pub struct Buffers(Mutex<Vec<Vec<u8>>>);

impl Buffers {
    /// A buffer of `len` bytes with any contents.
    pub fn take(&self, len: usize) -> Vec<u8> {
        let mut buffer = self.take_any();
        buffer.resize(len, 0);
        buffer
    }

    /// A buffer of any length.
    pub fn take_any(&self) -> Vec<u8> {
        self.0.lock().pop().unwrap_or_default()
    }

    pub fn give(&self, buffer: Vec<u8>) {
        self.0.lock().push(buffer);
    }
}
