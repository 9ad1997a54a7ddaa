//! Files that appear whole or not at all.

use super::file::close;
use super::proc::{proc_error, proc_path};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::BorrowedFd;

/// A private file in the making. It has no name until it is published, so even `kill -9` leaves nothing.
///
/// On a filesystem with no `O_TMPFILE` (NFS, FAT) it has a temporary name, which dropping it removes.
pub struct NewFile<'a> {
    pub file: File,
    dir: BorrowedFd<'a>,
    temporary: Option<String>,
}

/// A hidden name that nothing else has.
pub fn temporary_name() -> String {
    format!(".tarview-{:016x}", RandomState::new().hash_one(0))
}

/// Whether `name` is one that [`temporary_name`] could have given.
pub fn is_temporary_name(name: &[u8]) -> bool {
    name.strip_prefix(b".tarview-").is_some_and(|rest| rest.len() == 16 && rest.iter().all(u8::is_ascii_hexdigit))
}

impl<'a> NewFile<'a> {
    pub fn create(dir: BorrowedFd<'a>) -> io::Result<Self> {
        let flags = OFlags::WRONLY | OFlags::CLOEXEC;
        let private = Mode::RUSR | Mode::WUSR;
        match rustix::fs::openat(dir, ".", flags | OFlags::TMPFILE, private) {
            Err(Errno::OPNOTSUPP | Errno::ISDIR) => {
                let name = temporary_name();
                let file = rustix::fs::openat(dir, &name, flags | OFlags::CREATE | OFlags::EXCL, private)?.into();
                Ok(NewFile { file, dir, temporary: Some(name) })
            }
            opened => Ok(NewFile { file: opened?.into(), dir, temporary: None }),
        }
    }

    /// Gives the file its name. What has that name already is replaced in one step if `replace`, and is an error if
    /// not.
    pub fn publish(mut self, name: &[u8], replace: bool) -> io::Result<()> {
        // Closing any descriptor flushes the file, and one with no name can be linked only while it is open.
        close(self.file.try_clone()?)?;
        let Some(temporary) = &self.temporary else {
            let linked = via_temporary_name(self.dir, name, replace, |name| self.link(name));
            return linked.map_err(|error| Errno::from_io_error(&error).map_or(error, proc_error));
        };
        // These filesystems may lack hard links and `RENAME_NOREPLACE` too.
        if !replace && rustix::fs::statat(self.dir, name, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
            return Err(Errno::EXIST.into());
        }
        rustix::fs::renameat(self.dir, temporary, self.dir, name)?;
        self.temporary = None;
        Ok(())
    }

    fn link(&self, name: &[u8]) -> rustix::io::Result<()> {
        match rustix::fs::linkat(&self.file, "", self.dir, name, AtFlags::EMPTY_PATH) {
            // Before Linux 6.10 that takes a capability.
            Err(Errno::NOENT) => {
                rustix::fs::linkat(CWD, proc_path(&self.file), self.dir, name, AtFlags::SYMLINK_FOLLOW)
            }
            linked => linked,
        }
    }
}

impl Drop for NewFile<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.temporary {
            let _ = rustix::fs::unlinkat(self.dir, name, AtFlags::empty());
        }
    }
}

/// Has `create` make `name` in `dir`. If the name is taken and `replace` is set, makes it under another and renames
/// it over, so that the old inode is never written to.
pub fn via_temporary_name(
    dir: BorrowedFd<'_>,
    name: &[u8],
    replace: bool,
    create: impl Fn(&[u8]) -> rustix::io::Result<()>,
) -> io::Result<()> {
    match create(name) {
        Err(Errno::EXIST) if replace => {
            let temporary = temporary_name();
            create(temporary.as_bytes())?;
            let renamed = rustix::fs::renameat(dir, &temporary, dir, name);
            // Also after success: renaming one name of an inode over another leaves both.
            let _ = rustix::fs::unlinkat(dir, &temporary, AtFlags::empty());
            Ok(renamed?)
        }
        created => Ok(created?),
    }
}
