//! The sole right to replace one directory, and to the names beside it that this takes.

use crate::host;
use rustix::fs::{AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

/// It is held on a file of its own, since the directories change places in the swap.
pub struct Lock<'a> {
    pub dir: BorrowedFd<'a>,
    /// How each name starts. It is always the same for one directory, so that the next run clears what a crash left.
    stem: String,
    _file: OwnedFd,
}

impl<'a> Lock<'a> {
    /// Takes the lock for the directory `name` in `dir`. It fails with `WouldBlock` if another process has it.
    pub fn take(dir: BorrowedFd<'a>, name: &[u8]) -> io::Result<Lock<'a>> {
        let stem = format!(".tarview-{}", hex::encode(&Sha256::digest(name)[..8]));
        let file_name = format!("{stem}.lock");
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        loop {
            let file = rustix::fs::openat(dir, &file_name, flags, Mode::RUSR | Mode::WUSR)?;
            match rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive) {
                Err(Errno::WOULDBLOCK) => {
                    return Err(io::Error::new(io::ErrorKind::WouldBlock, "another restore is replacing it"));
                }
                locked => locked?,
            }
            // The holder before us may have removed this file since we opened it.
            let locked = rustix::fs::fstat(&file)?.st_ino;
            match rustix::fs::statat(dir, &file_name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(named) if named.st_ino == locked => return Ok(Lock { dir, stem, _file: file }),
                Ok(_) | Err(Errno::NOENT) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Returns a free name for a directory, which ends in `suffix`.
    pub fn clear(&self, suffix: &str) -> io::Result<String> {
        let name = format!("{}{suffix}", self.stem);
        match host::remove_tree(self.dir, name.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(name),
        }
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(self.dir, format!("{}.lock", self.stem), AtFlags::empty());
    }
}
