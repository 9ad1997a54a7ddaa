//! Private files with no name, for input that cannot be read in place.

use super::beneath::open_dir;
use super::file::{self, free_space};
use crate::model::bytes::is_zero;
use crate::model::path::escaped;
use parking_lot::Mutex;
use rustix::fs::Access;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::OnceLock;

/// Free space is checked again after this many bytes.
const CHECK_EVERY: u64 = 4 << 20;

/// `TMPDIR`, or else `/var/tmp`, because `/tmp` is often memory.
pub fn directory() -> PathBuf {
    let prefers_disk = std::env::var_os("TMPDIR").is_none() && rustix::fs::access("/var/tmp", Access::WRITE_OK).is_ok();
    if prefers_disk { "/var/tmp".into() } else { std::env::temp_dir() }
}

fn explain(error: io::Error) -> io::Error {
    let advice = "set TMPDIR to a directory with room, or recompress it in pieces, as a pack and `pzstd` do";
    io::Error::other(format!(
        "this input cannot be read in place, and its temporary copy in {} failed: {error}; {advice}",
        escaped(&directory())
    ))
}

/// Fails unless temporary files could hold `len` more bytes.
pub fn require_room(len: u64) -> io::Result<()> {
    if len > 0 && open_dir(&directory()).and_then(free_space).map_err(explain)? < len {
        return Err(explain(Errno::NOSPC.into()));
    }
    Ok(())
}

/// The length past which this process may write no file.
pub fn longest_allowed() -> u64 {
    getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX)
}

/// A temporary file, which is made on first use. It never takes the space that is reserved for root.
#[derive(Default)]
pub struct TempFile {
    file: OnceLock<File>,
    /// Bytes that may be written before the next check for space.
    credit: Mutex<u64>,
}

impl TempFile {
    /// Makes the file now, so that using it later needs no path.
    pub fn create(&self) -> io::Result<()> {
        self.with_room_for(0).map(drop).map_err(explain)
    }

    pub fn free_space(&self) -> io::Result<u64> {
        free_space(self.with_room_for(0)?)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        // Zeros stay a hole.
        if is_zero(bytes) {
            return Ok(());
        }
        let file = self.with_room_for(bytes.len() as u64).map_err(explain)?;
        file.write_all_at(bytes, offset).map_err(explain)
    }

    /// Fills `buffer`. What has not been written reads as zeros.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let count = match self.file.get() {
            Some(file) => file::read_at(file, buffer, offset)?,
            None => 0,
        };
        buffer[count..].fill(0);
        Ok(())
    }

    /// The file itself, made `len` bytes long.
    pub fn into_file(self, len: u64) -> io::Result<File> {
        self.with_room_for(0)?.set_len(len)?;
        Ok(self.file.into_inner().expect("the file has just been used"))
    }

    fn with_room_for(&self, len: u64) -> io::Result<&File> {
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
            *credit = free_space(file)?.min(CHECK_EVERY.max(len));
        }
        *credit = credit.checked_sub(len).ok_or(Errno::NOSPC)?;
        Ok(file)
    }
}
