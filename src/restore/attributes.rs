//! Giving what was written its owner, xattrs, mode and time.

use crate::acl;
use crate::host;
use crate::member::{Kind, Meta, Preserve, SET_ID, Xattrs};
use crate::path::Shown;
use rustix::fs::{AtFlags, CWD, Gid, Mode, Timespec, Timestamps, UTIME_OMIT, Uid, XattrFlags};
use std::os::fd::BorrowedFd;

/// A handle on the very inode, so that nothing swapped in under its name is touched.
#[derive(Clone, Copy)]
pub enum Handle<'a> {
    Open(BorrowedFd<'a>),
    /// `O_PATH`, for links and special files, which cannot be opened. Most calls need its path in `/proc`.
    Path(BorrowedFd<'a>),
}

/// Sets all that it can, and returns a code and a message for each thing that it could not.
pub fn apply(handle: Handle<'_>, meta: &Meta, xattrs: &Xattrs, preserve: Preserve) -> Vec<(&'static str, String)> {
    let (Handle::Open(fd) | Handle::Path(fd)) = handle;
    let by_path = matches!(handle, Handle::Path(_)).then(|| host::proc_path(fd));
    let mut failures = Vec::new();
    let mut attempt = |code, what: &dyn Fn() -> String, result: rustix::io::Result<()>| {
        failures.extend(result.err().map(|error| (code, format!("{} not restored: {error}", what()))));
        result.is_ok()
    };
    // First, because changing the owner clears setuid bits and capabilities. An id of -1 means that there is none to give.
    let has_owner = preserve.owners && meta.uid != u32::MAX && meta.gid != u32::MAX && {
        let (uid, gid) = (Uid::from_raw(meta.uid), Gid::from_raw(meta.gid));
        attempt(
            "owner",
            &|| "its owner is".into(),
            rustix::fs::chownat(fd, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH),
        )
    };
    // Linux has `user.*` on files and directories only.
    let is_ordinary = |name: &[u8]| name.starts_with(b"user.") && by_path.is_none();
    let mut mode = acl::mode_without_acl(meta.mode, xattrs);
    for (name, value) in xattrs.iter().filter(|(name, _)| preserve.xattrs || is_ordinary(name)) {
        let set = match &by_path {
            Some(path) => rustix::fs::setxattr(path, &name[..], value, XattrFlags::empty()),
            None => rustix::fs::fsetxattr(fd, &name[..], value, XattrFlags::empty()),
        };
        if attempt("xattr", &|| format!("the xattr {} is", Shown(name)), set) && name == acl::ACCESS {
            mode = meta.mode;
        }
    }
    if meta.kind != Kind::Symlink {
        let mode = Mode::from_raw_mode(if has_owner { mode } else { mode & !SET_ID });
        attempt(
            "mode",
            &|| "its mode is".into(),
            by_path.as_ref().map_or_else(|| rustix::fs::fchmod(fd, mode), |path| rustix::fs::chmod(path, mode)),
        );
    }
    let times = Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: meta.mtime.secs, tv_nsec: meta.mtime.nanos.into() },
    };
    let set = by_path.as_ref().map_or_else(
        || rustix::fs::futimens(fd, &times),
        |path| rustix::fs::utimensat(CWD, path, &times, AtFlags::empty()),
    );
    attempt("time", &|| "its time is".into(), set);
    failures
}
