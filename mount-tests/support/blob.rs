//! A blob in memory that counts what is read of it, and that can be made to fail.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tarview::{Blob, Identity, Source};

#[derive(Default)]
pub struct TestBlob {
    pub bytes: Vec<u8>,
    pub identity: Option<Identity>,
    /// The most bytes that one read gives, if it is to be stingy.
    pub longest_read: Option<usize>,
    /// The offset from which reads fail, and how.
    pub failure: Option<(u64, ErrorKind)>,
    pub bytes_read: AtomicU64,
}

impl TestBlob {
    pub fn new(bytes: Vec<u8>) -> TestBlob {
        TestBlob { bytes, ..TestBlob::default() }
    }

    pub fn source(self: &Arc<Self>) -> Source {
        Source::Blob(self.clone())
    }

    /// How many times over it has been read since the last call.
    pub fn take_passes(&self) -> f64 {
        self.bytes_read.swap(0, Relaxed) as f64 / self.bytes.len() as f64
    }
}

impl Blob for TestBlob {
    fn name(&self) -> &[u8] {
        b"test blob"
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = buffer.len().min(self.longest_read.unwrap_or(usize::MAX));
        if let Some((start, kind)) = self.failure
            && offset + len as u64 > start
        {
            return Err(io::Error::new(kind, "the store is down"));
        }
        buffer[..len].copy_from_slice(&self.bytes[offset as usize..][..len]);
        self.bytes_read.fetch_add(len as u64, Relaxed);
        Ok(len)
    }

    fn identity(&self) -> Option<Identity> {
        self.identity.clone()
    }
}
