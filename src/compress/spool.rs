//! Making a pipe into a file that can be read at any offset.

use super::codec::Codec;
use super::spill::Spill;
use crate::blob::read_some;
use crate::host;
use crate::model::tar_block;
use crate::work::monitor::Monitor;
use std::fs::File;
use std::io::{self, Read};

/// Copies a pipe to an unlinked file, still compressed. Stops early on what cannot be an archive, unless `salvage`
/// may find one further in, and fails past `most` bytes.
pub fn spool(pipe: &mut dyn Read, most: u64, salvage: bool, monitor: &Monitor) -> io::Result<Option<File>> {
    let spill = Spill::default();
    let mut buffer = vec![0; super::BLOCK];
    let mut len = 0;
    monitor.expect("receiving", 0);
    loop {
        let (count, result) = read_some(pipe, &mut buffer);
        result?;
        let bytes = &buffer[..count];
        spill.write(bytes, len)?;
        let hopeless = len == 0
            && !salvage
            && Codec::by_magic(bytes).is_none()
            && !tar_block::is_header(bytes)
            && !host::is_zero(&bytes[..count.min(tar_block::SIZE)]);
        len += count as u64;
        monitor.advance(count as u64)?;
        if len > most {
            return Ok(None);
        }
        if count < buffer.len() || hopeless {
            return spill.into_file(len).map(Some);
        }
    }
}
