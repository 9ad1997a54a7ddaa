//! Giving an inode a member's owner, xattrs, mode and time, and telling which of those it lacks.

use super::plan::{Owners, Ownership, Plan};
use crate::host;
use crate::model::acl::{self, Acl};
use crate::model::member::{Kind, Meta, SET_GROUP_ID, SET_ID, Xattrs};
use crate::model::path::Escaped;
use crate::model::warning::{Warning, WarningCode};
use crate::tree::Id;
use rustix::fs::{AtFlags, CWD, Gid, Mode, Timespec, Timestamps, UTIME_OMIT, Uid, XattrFlags};
use rustix::io::Errno;
use std::io;
use std::os::fd::BorrowedFd;

/// A handle on the very inode, so that nothing swapped in under its name is touched.
#[derive(Clone, Copy)]
pub enum Handle<'a> {
    Open(BorrowedFd<'a>),
    /// `O_PATH`, for links and special files, which cannot be opened. Most calls need its path in `/proc`.
    Path(BorrowedFd<'a>),
}

impl Handle<'_> {
    pub fn meta(self) -> io::Result<Meta> {
        let (Handle::Open(fd) | Handle::Path(fd)) = self;
        Ok(host::meta(&rustix::fs::fstat(fd)?))
    }

    pub fn set_owner(self, (uid, gid): Ownership) -> Result<(), Errno> {
        let (Handle::Open(fd) | Handle::Path(fd)) = self;
        rustix::fs::chownat(fd, "", uid.map(Uid::from_raw), gid.map(Gid::from_raw), AtFlags::EMPTY_PATH)
    }

    pub fn set_mode(self, mode: u32) -> Result<(), Errno> {
        match self {
            Handle::Open(fd) => rustix::fs::fchmod(fd, Mode::from_raw_mode(mode)),
            Handle::Path(fd) => rustix::fs::chmod(host::proc_path(fd), Mode::from_raw_mode(mode)),
        }
    }

    pub fn set_xattr(self, name: &[u8], value: &[u8]) -> Result<(), Errno> {
        match self {
            Handle::Open(fd) => rustix::fs::fsetxattr(fd, name, value, XattrFlags::empty()),
            Handle::Path(fd) => rustix::fs::setxattr(host::proc_path(fd), name, value, XattrFlags::empty()),
        }
    }

    /// It is no error if there is none of that name.
    pub fn remove_xattr(self, name: &[u8]) -> Result<(), Errno> {
        let removed = match self {
            Handle::Open(fd) => rustix::fs::fremovexattr(fd, name),
            Handle::Path(fd) => rustix::fs::removexattr(host::proc_path(fd), name),
        };
        removed.or_else(|error| if matches!(error, Errno::NODATA | Errno::OPNOTSUPP) { Ok(()) } else { Err(error) })
    }

    fn set_mtime(self, meta: &Meta) -> Result<(), Errno> {
        let times = Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            last_modification: Timespec { tv_sec: meta.mtime.secs, tv_nsec: meta.mtime.nanos.into() },
        };
        match self {
            Handle::Open(fd) => rustix::fs::futimens(fd, &times),
            Handle::Path(fd) => rustix::fs::utimensat(CWD, host::proc_path(fd), &times, AtFlags::empty()),
        }
    }
}

/// Which attributes an inode is to get.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Differences {
    owner: bool,
    /// Its mode and its access ACL.
    access: bool,
    xattrs: bool,
    pub time: bool,
    /// The names of the xattrs that it is to lose.
    surplus: Vec<Vec<u8>>,
}

impl Differences {
    pub const ALL: Differences =
        Differences { owner: true, access: true, xattrs: true, time: true, surplus: Vec::new() };

    pub fn is_empty(&self) -> bool {
        *self == Differences::default()
    }
}

/// The attributes that one member has in the snapshot.
pub struct Attributes<'a> {
    pub plan: &'a Plan<'a>,
    pub id: Id,
    pub meta: Meta,
    pub xattrs: Xattrs,
}

impl Attributes<'_> {
    /// Whether an xattr of this name comes back. Linux has `user.*` on files and directories only.
    fn restores(&self, name: &[u8]) -> bool {
        let is_ordinary = name.starts_with(b"user.") && matches!(self.meta.kind, Kind::File | Kind::Dir);
        let is_acl = acl::is_acl(name) && self.meta.kind != Kind::Symlink;
        is_ordinary || is_acl || (self.plan.options.preserve.xattrs && is_of_linux(name))
    }

    /// Who may use it, if it belongs to `owner`.
    fn access(&self, owner: (u32, u32)) -> Acl {
        let mut access = Acl::of(self.meta.mode, &self.xattrs);
        if self.plan.snapshot.record().has_owners {
            let top = self.plan.top_owner;
            if self.meta.uid != owner.0 && self.meta.uid != top.0 {
                access.lose_owner(self.meta.uid);
            }
            if self.meta.gid != owner.1 && self.meta.gid != top.1 {
                access.lose_group();
            }
        } else if self.plan.inherits_other_group(self.id) {
            access.lose_group();
        }
        access
    }

    /// The bits of its mode above the permissions, if it belongs to `owner`.
    fn special_bits(&self, owner: (u32, u32)) -> u32 {
        let keeps_set_id = self.plan.options.preserve.owners && owner == (self.meta.uid, self.meta.gid);
        (if keeps_set_id { self.meta.mode } else { self.meta.unprivileged_mode() }) & !0o777
    }

    /// In what an inode with `found` and `found_xattrs` differs, of all that the snapshot records.
    pub fn differences(&self, found: &Meta, found_xattrs: &Xattrs) -> Differences {
        let (uid, gid) = self.plan.ownership(self.id);
        let owner = (uid.unwrap_or(found.uid), gid.unwrap_or(found.gid));
        let is_compared = |name: &[u8]| name != acl::ACCESS && self.restores(name);
        let is_stored = |name: &[u8]| self.xattrs.iter().any(|(stored, _)| stored == name);
        let is_surplus = |name: &&Vec<u8>| self.restores(name) && !is_stored(name) && self.plan.records_xattr(name);
        // An earlier run may have given it the present time.
        let is_touched = self.plan.options.touch && self.meta.kind != Kind::Dir;
        let stored = self.meta.mtime;
        let now = found.mtime;
        Differences {
            owner: owner != (found.uid, found.gid),
            access: self.meta.kind != Kind::Symlink && !self.has_access(found, found_xattrs, owner),
            xattrs: self.xattrs.iter().any(|xattr| is_compared(&xattr.0) && !found_xattrs.contains(xattr)),
            // A snapshot in whole seconds says nothing of fractions.
            time: !is_touched && (stored.secs != now.secs || (stored.nanos != now.nanos && stored.nanos != 0)),
            surplus: found_xattrs.iter().map(|(name, _)| name).filter(is_surplus).cloned().collect(),
        }
    }

    /// Whether the mode and the ACL that were found are those to restore, or would have been stored as they are.
    fn has_access(&self, found: &Meta, found_xattrs: &Xattrs, owner: (u32, u32)) -> bool {
        let has_owners = self.plan.snapshot.record().has_owners;
        let special_bits = (if has_owners { found.mode } else { found.unprivileged_mode() }) & !0o777;
        if ![self.special_bits(owner), self.meta.mode & !0o777].contains(&special_bits) {
            return false;
        }
        let wanted = [self.access(owner), Acl::of(self.meta.mode, &self.xattrs)];
        let mut access = Acl::of(found.mode, found_xattrs);
        if wanted.contains(&access) {
            return true;
        }
        let records_acls = self.plan.records_xattr(acl::ACCESS);
        // Other programs store the mask as it stands in the mode.
        if !records_acls && found.mode & 0o777 == self.meta.mode & 0o777 {
            return true;
        }
        if !has_owners {
            access.lose_ownership((found.uid, found.gid), self.plan.dest_owner());
        }
        if !records_acls {
            access.lose_named_entries();
        }
        wanted.contains(&access)
    }

    /// Gives the inode at `handle` those of them that are `due`. What it does not get goes to `warnings`.
    pub fn apply(&self, handle: Handle<'_>, due: &Differences, warnings: &mut Vec<Warning>) -> io::Result<()> {
        let mut notes = Notes { attributes: self, warnings };
        let before = handle.meta()?;
        // First, because changing the owner clears setuid bits and capabilities.
        let owner = if due.owner { self.give_owner(handle, &before, &mut notes) } else { (before.uid, before.gid) };
        if self.plan.snapshot.entry(self.id).is_implied() {
            return Ok(());
        }
        if due.xattrs || !due.surplus.is_empty() {
            // Only one who may write to a file may change its `user.*` xattrs.
            let is_opened_up = before.mode & 0o200 == 0 && handle.set_mode(before.mode | 0o200).is_ok();
            self.give_xattrs(handle, &due.surplus, &mut notes);
            if is_opened_up {
                notes.unless_done(WarningCode::Mode, "its mode is", handle.set_mode(before.mode));
            }
        }
        if due.access && self.meta.kind != Kind::Symlink {
            self.give_access(handle, &before, owner, &mut notes);
        }
        let is_touched = self.plan.options.touch && self.meta.kind != Kind::Dir && self.plan.writes(self.id);
        if due.time && !is_touched {
            notes.unless_done(WarningCode::Time, "its time is", handle.set_mtime(&self.meta));
        }
        Ok(())
    }

    /// Returns the user and the group that it then has.
    fn give_owner(&self, handle: Handle<'_>, before: &Meta, notes: &mut Notes<'_>) -> (u32, u32) {
        let (uid, gid) = self.plan.ownership(self.id);
        let old = (before.uid, before.gid);
        let new = (uid.unwrap_or(before.uid), gid.unwrap_or(before.gid));
        if new == old {
            return old;
        }
        let Err(error) = handle.set_owner((uid, gid)) else { return new };
        // An owner that was only inherited has not been lost.
        if self.plan.are_owners_asked_for() || matches!(self.plan.owners, Owners::Stored) {
            notes.add(
                WarningCode::Owner,
                format!("its owner is not restored: {error}"),
                self.plan.are_owners_asked_for(),
            );
        }
        old
    }

    fn give_xattrs(&self, handle: Handle<'_>, surplus: &[Vec<u8>], notes: &mut Notes<'_>) {
        for name in surplus {
            if let Err(error) = handle.remove_xattr(name) {
                notes.add(WarningCode::Xattr, format!("the xattr {} is not removed: {error}", Escaped(name)), true);
            }
        }
        for (name, value) in self.xattrs.iter().filter(|(name, _)| name != acl::ACCESS) {
            if !is_of_linux(name) {
                notes.add(
                    WarningCode::Xattr,
                    format!("the xattr {} is dropped: Linux has none of its kind", Escaped(name)),
                    false,
                );
            } else if !self.restores(name) {
                notes.warnings.extend(Warning::dropped_xattr(&self.plan.path(self.id), name));
            } else if let Err(error) = handle.set_xattr(name, value) {
                let is_exception = name != acl::DEFAULT || self.plan.options.preserve.xattrs;
                notes.add(
                    WarningCode::Xattr,
                    format!("the xattr {} is not restored: {error}", Escaped(name)),
                    is_exception,
                );
            }
        }
    }

    /// Whether an ACL that the inode has, or has inherited, would let in people whom the member did not.
    fn must_have_no_acl(&self, handle: Handle<'_>) -> bool {
        let plan = self.plan;
        let is_access = |(name, _): &(Vec<u8>, Vec<u8>)| name == acl::ACCESS;
        if plan.records_xattr(acl::ACCESS) {
            return true;
        }
        let Some(old_top) = plan.dest.top.filter(|_| plan.writes(self.id) && plan.found_alike(self.id).is_some())
        else {
            return false;
        };
        let Handle::Open(file) = handle else { return true };
        if host::xattr::read_open(file).is_ok_and(|xattrs| !xattrs.iter().any(is_access)) {
            return false;
        }
        // It inherits only if what it replaces had an ACL too.
        let mut beneath = host::Beneath::new(old_top);
        let path = plan.path(self.id);
        let replaced = beneath.parent(&path).and_then(|(dir, name)| host::xattr::read(dir, name));
        !replaced.is_ok_and(|xattrs| xattrs.iter().any(is_access))
    }

    fn give_access(&self, handle: Handle<'_>, before: &Meta, owner: (u32, u32), notes: &mut Notes<'_>) {
        let plan = self.plan;
        let mut access = self.access(owner);
        let mut has_acl = false;
        if access.is_extended() {
            let set = handle.set_xattr(acl::ACCESS, &access.to_xattr());
            has_acl = set.is_ok();
            if let Err(error) = set {
                notes.add(WarningCode::Acl, format!("its ACL is not restored: {error}"), plan.options.preserve.xattrs);
                access.lose_named_entries();
            }
        }
        if !has_acl && self.must_have_no_acl(handle) {
            notes.unless_done(WarningCode::Mode, "its mode is", handle.remove_xattr(acl::ACCESS));
        }
        let mut mode = access.apply_to(self.special_bits(owner));
        if mode & 0o777 != self.meta.mode & 0o777 {
            notes.warnings.push(Warning::narrowed(&plan.path(self.id), self.meta.mode, mode));
        }
        if mode & SET_ID != self.meta.mode & SET_ID {
            notes.warnings.push(Warning::set_id(&plan.path(self.id)));
        }
        // A directory that hands its group down goes on doing so, as after `chmod 755`.
        if self.meta.kind == Kind::Dir && !plan.is_rollback() {
            mode |= before.mode & SET_GROUP_ID;
        }
        notes.unless_done(WarningCode::Mode, "its mode is", handle.set_mode(mode));
    }
}

/// Whether `name` is in one of Linux's namespaces, as `com.apple.provenance` is not.
fn is_of_linux(name: &[u8]) -> bool {
    [&b"user."[..], b"system.", b"security.", b"trusted.", b"btrfs."].iter().any(|prefix| name.starts_with(prefix))
}

/// Takes the warnings about one member.
struct Notes<'a> {
    attributes: &'a Attributes<'a>,
    warnings: &'a mut Vec<Warning>,
}

impl Notes<'_> {
    fn add(&mut self, code: WarningCode, message: String, is_exception: bool) {
        let path = self.attributes.plan.path(self.attributes.id);
        self.warnings.push(Warning { is_exception, ..Warning::note(&path, code, message) });
    }

    fn unless_done(&mut self, code: WarningCode, what: &str, result: Result<(), Errno>) {
        if let Err(error) = result {
            self.add(code, format!("{what} not restored: {}", host::proc_error(error)), true);
        }
    }
}
