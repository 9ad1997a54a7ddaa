//! Bytes that come in order.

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

    /// The `len` bytes before the position, or all of them if there are fewer. `len` is at most [`LOOK_BACK`].
    fn look_back(&mut self, len: usize) -> io::Result<Vec<u8>>;
}
