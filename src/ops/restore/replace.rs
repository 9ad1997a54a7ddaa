//! Replacing: staging the tree beside the destination and swapping the two in one step.

use super::attributes::Handle;
use super::guards::refusal;
use super::lock::Lock;
use super::opened_up::OpenedUp;
use super::plan::Plan;
use super::write::writer::Visibility;
use super::write::{self, Outcome};
use crate::host;
use crate::model::error::{Result, WithPath};
use crate::model::member::{Meta, SET_GROUP_ID, Xattrs};
use crate::model::obstacle::Obstacle;
use crate::model::warning::{Warning, WarningCode};
use crate::model::{acl, path};
use crate::tree::TOP;
use rustix::fs::{AtFlags, Mode, RenameFlags, Timespec, Timestamps, UTIME_OMIT};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Refuses unless every member that `warnings` leave out was left out on request.
fn require_equal(plan: &Plan<'_>, warnings: &[Warning]) -> Result<()> {
    let is_unasked = |warning: &&Warning| {
        (warning.is_exception && warning.code != WarningCode::KeptChanging) || warning.code == WarningCode::SpecialFile
    };
    match warnings.iter().find(is_unasked) {
        Some(warning) => Err(refusal(plan, Obstacle::WouldDiffer(Box::new(warning.clone())))),
        None => Ok(()),
    }
}

/// Refuses, before any work, a destination that cannot be swapped for a tree that equals the snapshot.
pub fn require_possible(plan: &Plan<'_>) -> Result<()> {
    let dest = plan.dest.real;
    if let Some(old) = plan.found(TOP) {
        let in_use = dest.parent().zip(dest.file_name()).filter(|_| !plan.mount_points.contains(&b""[..]));
        let Some((parent, name)) = in_use else { return Err(refusal(plan, Obstacle::IsMountPoint)) };
        if plan.sources.contains(&old.file) {
            return Err(refusal(plan, Obstacle::IsSource));
        }
        let parent = host::open_dir(parent).with_path(path::bytes(dest))?;
        let before = rustix::fs::fstat(&parent).with_path(path::bytes(dest))?;
        if before.st_dev != old.file.0 {
            return Err(refusal(plan, Obstacle::IsSubvolume));
        }
        let lock = Lock::take(parent.as_fd(), name.as_encoded_bytes());
        let tried = lock.and_then(|lock| try_swapping(&lock, name.as_encoded_bytes()));
        if plan.options.dry_run {
            let last_modification = Timespec { tv_sec: before.st_mtime, tv_nsec: before.st_mtime_nsec as _ };
            let times = Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, last_modification };
            let _ = rustix::fs::utimensat(&parent, ".", &times, AtFlags::empty());
        }
        if tried.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            return tried.with_path(path::bytes(dest));
        }
        tried.map_err(|error| refusal(plan, Obstacle::CannotSwap(error)))?;
    }
    require_equal(plan, &plan.warnings)
}

/// Finds out whether the directory `name` could be swapped, without moving it.
fn try_swapping(lock: &Lock<'_>, name: &[u8]) -> io::Result<()> {
    let parent = lock.dir;
    let trial_name = lock.clear(".trial")?;
    rustix::fs::mkdirat(parent, &trial_name, Mode::RWXU)?;
    let tried = host::open_dir_at(parent, trial_name.as_bytes()).and_then(|trial| {
        rustix::fs::mkdirat(&trial, "a", Mode::RWXU)?;
        rustix::fs::mkdirat(&trial, "b", Mode::RWXU)?;
        rustix::fs::renameat_with(&trial, "a", &trial, "b", RenameFlags::EXCHANGE)?;
        // Nothing can be renamed over a directory that has entries. But a directory that cannot be moved at all, as
        // one from the lower layer of an overlay, fails for that reason first.
        match rustix::fs::renameat(parent, name, parent, &trial_name) {
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(()),
            other => Ok(other?),
        }
    });
    tried.and(host::remove_tree(parent, trial_name.as_bytes()))
}

pub fn swap_in(plan: &Plan<'_>) -> Result<Outcome> {
    let dest = plan.dest.real;
    let shown_as = path::bytes(plan.dest.real);
    let (Some(parent), Some(name)) = (dest.parent(), dest.file_name()) else {
        return Err(refusal(plan, Obstacle::IsMountPoint));
    };
    let parent = std::fs::create_dir_all(parent).and_then(|()| host::open_dir(parent)).with_path(shown_as)?;
    let lock = Lock::take(parent.as_fd(), name.as_encoded_bytes()).with_path(shown_as)?;
    let staging = lock.clear("").with_path(shown_as)?;
    rustix::fs::mkdirat(&parent, &staging, Mode::from_raw_mode(0o777)).with_path(shown_as)?;
    let swapped = fill(plan, parent.as_fd(), &staging).and_then(|outcome| {
        plan.snapshot.monitor().advance(0).with_path(shown_as)?;
        let how = if plan.dest.top.is_some() { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
        rustix::fs::renameat_with(&parent, &staging, &parent, name, how).with_path(shown_as)?;
        host::sync_directory(&parent).with_path(shown_as)?;
        Ok(outcome)
    });
    // The staging name now holds the old tree or, after a failure, the unfinished new one.
    let is_taken = swapped.is_err() || plan.dest.top.is_some();
    let cleared = if is_taken { host::remove_tree(parent.as_fd(), staging.as_bytes()) } else { Ok(()) };
    let mut outcome = swapped?;
    if let Err(error) = cleared {
        let place = dest.with_file_name(staging);
        let message = format!("the old tree is left here: {error}");
        outcome.warnings.push(Warning::exception(path::bytes(&place), WarningCode::OldTree, message));
    }
    Ok(outcome)
}

/// Writes the whole tree into the new directory `staging`, durably.
fn fill(plan: &Plan<'_>, parent: BorrowedFd<'_>, staging: &str) -> Result<Outcome> {
    let shown_as = path::bytes(plan.dest.real);
    let top = host::open_dir_at(parent, staging.as_bytes()).with_path(shown_as)?;
    let handle = Handle::Open(top.as_fd());
    let model = Model::of(plan.dest.top.unwrap_or(top.as_fd())).with_path(shown_as)?;
    let cannot_keep = |error: Errno| refusal(plan, Obstacle::CannotKeepAttributes(error.into()));
    model.hand_down(handle).map_err(cannot_keep)?;
    let outcome = write::run(plan, top.as_fd(), Visibility::Staged, OpenedUp::new(Some(top.as_fd())))?;
    require_equal(plan, &outcome.warnings)?;
    if plan.snapshot.entry(TOP).is_implied() {
        model.give_to(handle, plan.dest.top.is_some() && plan.options.owner.is_none()).map_err(cannot_keep)?;
    }
    // Without this, a crash could keep the swap and lose the files.
    rustix::fs::syncfs(&top).with_path(shown_as)?;
    Ok(outcome)
}

/// The attributes of the directory that is replaced, or else those that a new one gets.
struct Model {
    meta: Meta,
    xattrs: Xattrs,
}

impl Model {
    fn of(dir: BorrowedFd<'_>) -> io::Result<Model> {
        Ok(Model { meta: Handle::Path(dir).meta()?, xattrs: host::xattr::read(dir, b".")? })
    }

    /// Makes `staging` private, and has what is made in it inherit as it would in the model.
    fn hand_down(&self, staging: Handle<'_>) -> Result<(), Errno> {
        if self.meta.mode & SET_GROUP_ID != 0 {
            staging.set_owner((None, Some(self.meta.gid)))?;
        }
        staging.remove_xattr(acl::ACCESS)?;
        match self.xattrs.iter().find(|(name, _)| name == acl::DEFAULT) {
            Some((name, value)) => staging.set_xattr(name, value)?,
            None => staging.remove_xattr(acl::DEFAULT)?,
        }
        staging.set_mode(0o700 | self.meta.mode & SET_GROUP_ID)
    }

    fn give_to(&self, staging: Handle<'_>, with_owner: bool) -> Result<(), Errno> {
        if with_owner {
            staging.set_owner((Some(self.meta.uid), Some(self.meta.gid)))?;
        }
        for (name, value) in &self.xattrs {
            // A security module may not let us say what it has already decided.
            staging
                .set_xattr(name, value)
                .or_else(|error| if name.starts_with(b"security.") { Ok(()) } else { Err(error) })?;
        }
        staging.set_mode(self.meta.mode)
    }
}
