//! Bytes that come in order.

use crate::model::bytes::clamp_len;
use std::io;

/// How far every [`Stream`] can look back.
pub const LOOK_BACK: usize = 12 * 1024;

/// Bytes in order, with cheap skipping.
pub trait Stream {
    /// The offset of the next byte.
    fn position(&self) -> u64;

    /// Fills `buffer`, stopping short only at the end.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;

    /// Passes over `count` bytes. Returns how many there were.
    fn skip(&mut self, count: u64) -> io::Result<u64>;

    /// The same, but `see` gets those bytes, a part at a time.
    fn pass(&mut self, count: u64, see: &mut dyn FnMut(&[u8])) -> io::Result<u64> {
        let mut buffer = vec![0; clamp_len(128 * 1024, 0..count)];
        let mut done = 0;
        loop {
            let len = clamp_len(buffer.len(), done..count);
            let read = self.read(&mut buffer[..len])?;
            if read == 0 {
                return Ok(done);
            }
            see(&buffer[..read]);
            done += read as u64;
        }
    }

    /// The `len` bytes before the position, or all of them if there are fewer. `len` is at most [`LOOK_BACK`].
    fn look_back(&mut self, len: usize) -> io::Result<Vec<u8>>;
}
