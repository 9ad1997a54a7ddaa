//! Copying a pipe into a temporary file, so that it can be read at any offset.

use super::reader::read_some;
use crate::host::temp_file::TempFile;
use crate::work::monitor::Monitor;
use std::fs::File;
use std::io::{self, Read};

const BUFFER: usize = 256 * 1024;

/// Copies `pipe` as it is, still compressed. Returns `None` as soon as it has given more than `most` bytes.
///
/// If `is_worth_copying` says no to the first bytes, only those are kept, which is enough to say what they are.
pub fn spool(
    pipe: &mut dyn Read,
    most: u64,
    monitor: &Monitor,
    is_worth_copying: impl Fn(&[u8]) -> bool,
) -> io::Result<Option<File>> {
    let copy = TempFile::default();
    let mut buffer = vec![0; BUFFER];
    let mut len = 0;
    monitor.expect("receiving", 0);
    loop {
        let (count, result) = read_some(pipe, &mut buffer);
        result?;
        let bytes = &buffer[..count];
        copy.write_at(bytes, len)?;
        let is_last = count < BUFFER || (len == 0 && !is_worth_copying(bytes));
        len += count as u64;
        monitor.advance(count as u64)?;
        if len > most {
            return Ok(None);
        }
        if is_last {
            return copy.into_file(len).map(Some);
        }
    }
}
