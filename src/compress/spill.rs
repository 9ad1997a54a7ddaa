//! The spill file, which keeps decoded bytes on disk so that they need not be decoded again.

use crate::host::temp_file::{self, TempFile};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Decoded bytes of one stream, each at its own offset in a temporary file.
#[derive(Default)]
pub struct Spill {
    file: TempFile,
    /// The end of each range that it holds, by the start.
    held: RwLock<BTreeMap<u64, u64>>,
    /// How many more bytes [`Spill::write_if_ample`] takes. It starts as half of the disk's free space.
    allowance: OnceLock<AtomicU64>,
}

impl Spill {
    /// Makes the file now. If that fails, no later write that can be done without will try again.
    pub fn create(&self) -> io::Result<()> {
        self.allowance();
        self.file.create()
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        if !self.holds(offset, bytes.len()) {
            self.file.write_at(bytes, offset)?;
            self.note_held(offset..offset + bytes.len() as u64);
        }
        Ok(())
    }

    /// Writes `bytes` if that leaves ample room for other files. Returns whether it did.
    pub fn write_if_ample(&self, bytes: &[u8], offset: u64) -> bool {
        let len = bytes.len() as u64;
        let is_allowed = offset + len <= temp_file::longest_allowed()
            && self.allowance().fetch_update(Relaxed, Relaxed, |left| left.checked_sub(len)).is_ok();
        is_allowed && self.write(bytes, offset).is_ok()
    }

    fn allowance(&self) -> &AtomicU64 {
        self.allowance.get_or_init(|| AtomicU64::new(self.file.free_space().unwrap_or(0) / 2))
    }

    /// Adds `range` to those that are held, and joins it with any that it touches.
    fn note_held(&self, mut range: Range<u64>) {
        let mut held = self.held.write();
        while let Some((&start, &end)) = held.range(..=range.end).next_back().filter(|&(_, &end)| end >= range.start) {
            held.remove(&start);
            range = start.min(range.start)..end.max(range.end);
        }
        held.insert(range.start, range.end);
    }

    pub fn holds(&self, offset: u64, len: usize) -> bool {
        self.held.read().range(..=offset).next_back().is_some_and(|(_, &end)| end >= offset + len as u64)
    }

    /// Reads a range that it [holds](Spill::holds).
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.file.read_at(buffer, offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_are_held_as_one_and_zeros_read_back() {
        let spill = Spill::default();
        spill.write(b"ab", 10).unwrap();
        spill.write(b"\0\0", 14).unwrap();
        assert!(!spill.holds(10, 6));

        spill.write(b"cd", 12).unwrap();

        assert!(spill.holds(10, 6));
        assert!(!spill.holds(9, 2));
        let mut bytes = [1; 6];
        spill.read(&mut bytes, 10).unwrap();
        assert_eq!(&bytes, b"abcd\0\0");
    }
}
