//! What is not copied: symlinks, special files, hard links, attributes alone, and removals.

use super::writer::{Writer, clear_way};
use crate::host::{self, Beneath};
use crate::model::error::{Result, WithPath};
use crate::model::member::Kind;
use crate::model::path::{self, Escaped};
use crate::model::trouble::is_own_trouble;
use crate::model::warning::{Warning, WarningCode};
use crate::ops::restore::attributes::{Differences, Handle};
use crate::ops::restore::opened_up::OpenedUp;
use crate::ops::restore::plan::Extra;
use crate::ops::restore::unchanged::open_found;
use crate::tree::Id;
use rustix::fs::{Access, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Whether `error` says that such a thing cannot be made here. Devices need privilege, some filesystems have no links,
/// and each has a limit on the names of one file.
fn is_impossible_here(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::PERM | Errno::OPNOTSUPP | Errno::NOSYS | Errno::MLINK | Errno::XDEV)
    )
}

impl Writer<'_> {
    /// Makes `id` another name for `first`. Returns whether it had to be written as a copy instead.
    pub(super) fn make_hard_link(&mut self, id: Id, first: Id) -> Result<bool> {
        let plan = self.plan;
        let path = self.plan.path(id);
        if self.failed.contains(&first) {
            let message = "left out: so was the member that it is a hard link to";
            self.leave_out(id, Warning::exception(&path, WarningCode::Unreadable, message));
            return Ok(false);
        }
        let first_path = plan.path(first);
        let error = match self.link_from(self.top, &first_path, id) {
            Err(error) if is_impossible_here(&error) => error,
            linked => return linked.with_path(&path).map(|()| false),
        };
        if plan.snapshot.entry(id).kind() == Kind::File {
            self.copy_file(id)?
        } else {
            self.make_node(id)?
        }
        let message = format!("the hard link to {} is now a copy: {error}", Escaped(&first_path));
        self.warnings
            .extend((!self.failed.contains(&id)).then(|| Warning::note(&path, WarningCode::HardLink, message)));
        Ok(true)
    }

    /// Gives the file at `from` beneath `top` the name of `id` too.
    pub(super) fn link_from(&mut self, top: BorrowedFd<'_>, from: &[u8], id: Id) -> io::Result<()> {
        let mut other = Beneath::new(top);
        let path = self.plan.path(id);
        let (from_dir, from_name) = other.parent(from)?;
        let (dir, name) = self.beneath.parent(&path)?;
        let link = |name: &[u8]| rustix::fs::linkat(from_dir, from_name, dir, name, AtFlags::empty());
        host::via_temporary_name(dir, name, clear_way(self.plan, id, dir, name)?, link)
    }

    /// Makes a symlink or a special file.
    pub(super) fn make_node(&mut self, id: Id) -> Result<()> {
        let plan = self.plan;
        let path = self.plan.path(id);
        let kind = plan.snapshot.entry(id).kind();
        match self.try_make_node(id, &path) {
            // No link can be empty. The rest can go on.
            Err(error) if is_impossible_here(&error) || (kind == Kind::Symlink && plan.target(id).is_empty()) => {
                let message = format!("left out: the {} cannot be made here: {error}", kind.name());
                self.leave_out(id, Warning::exception(&path, WarningCode::NotPermitted, message));
                Ok(())
            }
            made => made.with_path(&path),
        }
    }

    fn try_make_node(&mut self, id: Id, path: &[u8]) -> io::Result<()> {
        let plan = self.plan;
        let attributes = self.attributes(id)?;
        let meta = attributes.meta;
        let (dir, name) = self.beneath.parent(path)?;
        let make = |name: &[u8]| {
            if meta.kind == Kind::Symlink {
                return rustix::fs::symlinkat(plan.target(id), dir, name);
            }
            let device = rustix::fs::makedev(meta.device.0, meta.device.1);
            rustix::fs::mknodat(dir, name, host::file_type(meta.kind), Mode::RUSR, device)
        };
        let mut finish = |name: &[u8]| {
            let handle =
                rustix::fs::openat(dir, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
            let stat = rustix::fs::fstat(&handle)?;
            if host::meta(&stat).kind != meta.kind || stat.st_nlink != 1 {
                return Err(io::Error::other("something else took its place during the restore"));
            }
            attributes.apply(Handle::Path(handle.as_fd()), &Differences::ALL, &mut self.warnings)
        };
        if !plan.needs_owner_before_name() {
            host::via_temporary_name(dir, name, clear_way(plan, id, dir, name)?, make)?;
            return finish(name);
        }
        let temporary = host::temporary_name();
        make(temporary.as_bytes())?;
        finish(temporary.as_bytes())?;
        clear_way(plan, id, dir, name)?;
        Ok(rustix::fs::renameat(dir, &temporary, dir, name)?)
    }

    /// Gives what has the member's name and contents its attributes too.
    pub(super) fn update(&mut self, id: Id) -> io::Result<()> {
        let path = self.plan.path(id);
        let attributes = self.attributes(id)?;
        let Some(found) = self.plan.found(id) else { return Ok(()) };
        let (dir, name) = self.beneath.parent(&path)?;
        let (file, _) = open_found(dir, name, found)?;
        let (handle, xattrs) = match found.meta.kind {
            Kind::File => (Handle::Open(file.as_fd()), host::xattr::read_open(file.as_fd())?),
            _ => (Handle::Path(file.as_fd()), host::xattr::read(dir, name)?),
        };
        attributes.apply(handle, &attributes.differences(&found.meta, &xattrs), &mut self.warnings)
    }

    /// Removes `extras`, what is in a directory before that. Returns how many are still there.
    pub(super) fn remove<'e>(
        &mut self,
        extras: impl DoubleEndedIterator<Item = &'e Extra>,
        opened_up: &mut OpenedUp<'_>,
    ) -> Result<u64> {
        let mut not_removed = 0;
        for Extra { path, is_dir, .. } in extras.rev() {
            self.plan.snapshot.monitor().advance(0).with_path(path)?;
            let flags = if *is_dir { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            let mut unlink =
                || self.beneath.parent(path).and_then(|(dir, name)| Ok(rustix::fs::unlinkat(dir, name, flags)?));
            let removed = unlink().or_else(|_| {
                opened_up.ensure(path::split(path).0, Access::WRITE_OK | Access::EXEC_OK)?;
                unlink()
            });
            match removed {
                Err(error) if is_own_trouble(&error) => return Err(error).with_path(path),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    not_removed += 1;
                    self.warnings.push(Warning::exception(
                        path,
                        WarningCode::NotRemoved,
                        format!("it cannot be removed: {error}"),
                    ));
                }
                _ => {}
            }
        }
        Ok(not_removed)
    }
}
