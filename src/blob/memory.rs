//! An archive in memory.

use super::Blob;
use std::io::{self, Read};

impl Blob for Vec<u8> {
    fn name(&self) -> &[u8] {
        b"the archive"
    }

    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut rest = self.get(offset as usize..).unwrap_or_default();
        rest.read(buffer)
    }
}
