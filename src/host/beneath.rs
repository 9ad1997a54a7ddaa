//! Reaching files below a directory by handles alone, so that no symlink is ever followed.

use super::proc::proc_path;
use crate::model::path;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags};
use rustix::io::Errno;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

/// Opens a directory that the user named, following links on the way to it.
pub fn open_dir(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}

/// Opens the directory `name` in `dir` for listing or changing. A symlink there is an error.
pub fn open_dir_at(dir: impl AsFd, name: &[u8]) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(
        dir,
        name,
        OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?)
}

/// The names in a directory, with their types where the filesystem gives them.
pub type Names = Vec<(Vec<u8>, FileType)>;

/// The names in `dir`, which must be freshly opened.
pub fn list(dir: impl AsFd) -> io::Result<Names> {
    let mut buffer = [MaybeUninit::uninit(); 32 * 1024];
    let mut entries = RawDir::new(dir, &mut buffer);
    let mut names = Vec::new();
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = entry.file_name().to_bytes();
        if name != b"." && name != b".." {
            names.push((name.to_vec(), entry.file_type()));
        }
    }
    Ok(names)
}

/// Opens the directory at `path`, which is relative and not empty, following no link.
fn descend(from: BorrowedFd<'_>, path: &[u8]) -> io::Result<OwnedFd> {
    const FLAGS: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
    let open = |from: BorrowedFd<'_>, name: &[u8]| rustix::fs::openat(from, name, FLAGS, Mode::empty());
    if !path.contains(&b'/') {
        return Ok(open(from, path)?);
    }
    // One call does it all, unless the path is too long for that or the kernel is too old. If a link is in the way,
    // the walk below gives the same error for it as for any other non-directory.
    if let Ok(handle) = rustix::fs::openat2(from, path, FLAGS, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        return Ok(handle);
    }
    let (first, rest) = path::first(path);
    let mut handle = open(from, first)?;
    for name in path::components(rest) {
        handle = open(handle.as_fd(), name)?;
    }
    Ok(handle)
}

/// A position below a top directory. It holds one handle, so depth costs no descriptors, and staying in one
/// directory costs no calls.
pub struct Beneath<'a> {
    top: BorrowedFd<'a>,
    current: Option<(Vec<u8>, OwnedFd)>,
}

impl<'a> Beneath<'a> {
    pub fn new(top: BorrowedFd<'a>) -> Self {
        Beneath { top, current: None }
    }

    /// A handle, good for the `*at` calls only, on the directory at a normalized path with no `..` in it.
    pub fn dir(&mut self, path: &[u8]) -> io::Result<BorrowedFd<'_>> {
        if path.is_empty() {
            return Ok(self.top);
        }
        let handle = match self.current.take() {
            Some((at, handle)) if at == path => (at, handle),
            Some((at, handle)) if path.starts_with(&at) && path[at.len()] == b'/' => {
                (path.to_vec(), descend(handle.as_fd(), &path[at.len() + 1..])?)
            }
            _ => (path.to_vec(), descend(self.top, path)?),
        };
        Ok(self.current.insert(handle).1.as_fd())
    }

    /// The directory that holds `path`, and the name in it. The top is `.` in itself.
    pub fn parent<'p>(&mut self, path: &'p [u8]) -> io::Result<(BorrowedFd<'_>, &'p [u8])> {
        let (dir, name) = path::split(path);
        Ok((self.dir(dir)?, if name.is_empty() { b"." } else { name }))
    }

    /// The directory at `path`, opened as by [`open_dir_at`].
    pub fn open_dir(&mut self, path: &[u8]) -> io::Result<OwnedFd> {
        let (dir, name) = self.parent(path)?;
        open_dir_at(dir, name)
    }
}

/// Deletes the directory `name` in `parent` and all below it, read-only directories too. It stays on one filesystem.
pub fn remove_tree(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<()> {
    let device = rustix::fs::fstat(parent)?.st_dev;
    let mut beneath = Beneath::new(parent);
    let mut pending = vec![(name.to_vec(), false)];
    while let Some((at, emptied)) = pending.pop() {
        if emptied {
            let (dir, name) = beneath.parent(&at)?;
            rustix::fs::unlinkat(dir, name, AtFlags::REMOVEDIR)?;
            continue;
        }
        let handle = beneath.dir(&at)?;
        let stat = rustix::fs::fstat(handle)?;
        if stat.st_dev != device {
            return Err(Errno::XDEV.into());
        }
        if stat.st_mode & 0o700 != 0o700 {
            rustix::fs::chmod(proc_path(handle), Mode::RWXU)?;
        }
        pending.push((at.clone(), true));
        for (name, _) in list(open_dir_at(handle, b".")?)? {
            match rustix::fs::unlinkat(handle, &name[..], AtFlags::empty()) {
                Err(Errno::ISDIR) => pending.push((path::join(&at, &name), false)),
                other => other?,
            }
        }
    }
    Ok(())
}
