//! Temporary access to directories that we own but may not read or write, for as long as a restore takes.

use crate::host::accounts::own_groups;
use crate::host::{self, Beneath};
use crate::model::member::SET_GROUP_ID;
use crate::model::path;
use rustix::fs::{Access, AtFlags, Mode};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;

/// The directories that have been opened up. Dropping it gives each its mode back, so that a failure does too.
pub struct OpenedUp<'a> {
    beneath: Option<Beneath<'a>>,
    /// The former mode, by path. A directory sorts before those in it.
    modes: BTreeMap<Vec<u8>, u32>,
}

impl<'a> OpenedUp<'a> {
    pub fn new(top: Option<BorrowedFd<'a>>) -> Self {
        OpenedUp { beneath: top.map(Beneath::new), modes: BTreeMap::new() }
    }

    /// Gets us `access` to the directory at `path`, if we can. If not, what needs that access fails and says so.
    pub fn ensure(&mut self, path: &[u8], access: Access) -> io::Result<()> {
        let Some(beneath) = &mut self.beneath else { return Ok(()) };
        let dir = beneath.dir(path)?;
        let stat = rustix::fs::fstat(dir)?;
        let mode = stat.st_mode & 0o7777;
        let is_granted = (mode >> 6) & access.bits() == access.bits();
        if is_granted || rustix::fs::accessat(dir, ".", access, AtFlags::EACCESS).is_ok() {
            return Ok(());
        }
        // The kernel would clear the setgid bit for good, unless we are in the directory's group.
        let would_lose_bit = mode & SET_GROUP_ID != 0 && !own_groups().contains(&stat.st_gid);
        if !would_lose_bit && set_mode(dir, mode | 0o700).is_ok() {
            self.modes.entry(path.to_vec()).or_insert(mode);
        }
        Ok(())
    }

    /// Gives the directory at `path` its mode back, if it was opened up.
    pub fn restore_mode(&mut self, path: &[u8]) -> io::Result<()> {
        match (self.modes.remove(path), &mut self.beneath) {
            (Some(mode), Some(beneath)) => set_mode(beneath.dir(path)?, mode),
            _ => Ok(()),
        }
    }

    /// Does the same for each directory at or below `path`, deepest first.
    pub fn restore_modes_below(&mut self, path: &[u8]) {
        let below =
            self.modes.range(path.to_vec()..).map(|(other, _)| other).take_while(|other| other.starts_with(path));
        let is_below = |other: &&Vec<u8>| path::strip_prefix(other, path).is_some();
        let paths: Vec<Vec<u8>> = below.filter(is_below).cloned().collect();
        for path in paths.iter().rev() {
            // It may have been removed since.
            let _ = self.restore_mode(path);
        }
    }
}

fn set_mode(dir: BorrowedFd<'_>, mode: u32) -> io::Result<()> {
    rustix::fs::chmod(host::proc_path(dir), Mode::from_raw_mode(mode)).map_err(host::proc_error)
}

impl Drop for OpenedUp<'_> {
    fn drop(&mut self) {
        self.restore_modes_below(b"");
    }
}
