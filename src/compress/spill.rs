//! Unlinked private files, for input that cannot be entered in the middle.

use crate::host;
use crate::model::path::escaped;
use parking_lot::{Mutex, RwLock};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::OnceLock;

/// Free space is checked again after this many bytes.
const CHECK_EVERY: u64 = 4 << 20;

/// `TMPDIR`, or else `/var/tmp`, because `/tmp` is often memory.
fn directory() -> PathBuf {
    let on_disk =
        std::env::var_os("TMPDIR").is_none() && rustix::fs::access("/var/tmp", rustix::fs::Access::WRITE_OK).is_ok();
    if on_disk { "/var/tmp".into() } else { std::env::temp_dir() }
}

fn explain(error: io::Error) -> io::Error {
    let hint = "set TMPDIR to a directory with room, or recompress it in pieces, as `tarview pack` and `pzstd` do";
    io::Error::other(format!(
        "this input cannot be read in place, and its temporary copy in {} failed: {error}; {hint}",
        escaped(&directory())
    ))
}

/// Fails unless `len` bytes could be spilled.
pub fn require_room(len: u64) -> io::Result<()> {
    let has_room = || host::open_dir(&directory()).and_then(host::free_space).map(|free| free >= len);
    if len == 0 || has_room().map_err(explain)? { Ok(()) } else { Err(explain(Errno::NOSPC.into())) }
}

/// Decoded bytes on disk, each at its own offset. The file is made on the first write at the latest.
#[derive(Default)]
pub struct Spill {
    file: OnceLock<File>,
    /// Bytes that may be written before the next check for space.
    credit: Mutex<u64>,
    /// The ranges held: the end for each start.
    held: RwLock<BTreeMap<u64, u64>>,
}

impl Spill {
    /// Makes the file now.
    pub fn create(&self) -> io::Result<()> {
        self.room_for(0).map(drop).map_err(explain)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        // Zeros stay a hole, which `read` fills in.
        if !host::is_zero(bytes) {
            self.room_for(bytes.len() as u64).and_then(|file| file.write_all_at(bytes, offset)).map_err(explain)?;
        }
        let mut held = self.held.write();
        let end = offset + bytes.len() as u64;
        let start = held
            .range(..=offset)
            .next_back()
            .filter(|&(_, &before)| before >= offset)
            .map_or(offset, |(&start, _)| start);
        let mut end = held.get(&start).map_or(end, |&old| old.max(end));
        while let Some((&next, &next_end)) = held.range(start + 1..).next().filter(|&(&next, _)| next <= end) {
            held.remove(&next);
            end = end.max(next_end);
        }
        held.insert(start, end);
        Ok(())
    }

    fn room_for(&self, len: u64) -> io::Result<&File> {
        let mut credit = self.credit.lock();
        let file = match self.file.get() {
            Some(file) => file,
            None => {
                let file = tempfile::tempfile_in(directory())?;
                file.set_permissions(Permissions::from_mode(0o600))?;
                self.file.get_or_init(|| file)
            }
        };
        if *credit < len {
            *credit = host::free_space(file)?.min(CHECK_EVERY.max(len));
        }
        *credit = credit.checked_sub(len).ok_or(Errno::NOSPC)?;
        Ok(file)
    }

    /// The file itself, `len` bytes long.
    pub fn into_file(self, len: u64) -> io::Result<File> {
        self.room_for(0)?.set_len(len)?;
        self.file.into_inner().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn holds(&self, offset: u64, len: usize) -> bool {
        self.held.read().range(..=offset).next_back().is_some_and(|(_, &end)| end >= offset + len as u64)
    }

    /// Reads a range that [`Spill::holds`].
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let count = self.file.get().map_or(Ok(0), |file| host::read_at(file, buffer, offset))?;
        buffer[count..].fill(0);
        Ok(())
    }
}
