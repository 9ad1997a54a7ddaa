//! Directories: made private or opened up while they are filled, and given their attributes last.

use super::writer::Writer;
use crate::host::{self, Beneath};
use crate::model::error::{Error, Result, WithPath};
use crate::ops::restore::attributes::{Differences, Handle};
use crate::ops::restore::opened_up::OpenedUp;
use crate::ops::restore::plan::Plan;
use crate::ops::restore::report::Action;
use crate::tree::{Id, TOP};
use hashbrown::HashSet;
use rustix::fs::{Access, AtFlags, Mode};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Makes the directories of a plan in the order of their ids, in which each comes after the one that holds it.
pub struct DirectoryMaker<'a> {
    plan: &'a Plan<'a>,
    beneath: Beneath<'a>,
    /// The first id that has not been dealt with.
    next: Id,
}

impl<'a> DirectoryMaker<'a> {
    pub fn new(plan: &'a Plan<'a>, top: BorrowedFd<'a>) -> Self {
        DirectoryMaker { plan, beneath: Beneath::new(top), next: TOP + 1 }
    }

    /// Makes those that are still missing, up to and including `last`.
    pub fn make_up_to(&mut self, last: Id) -> Result<()> {
        let plan = self.plan;
        while self.next <= last && (self.next as usize) < plan.snapshot.id_count() {
            let id = self.next;
            if plan.writes(id) && plan.snapshot.entry(id).is_dir() {
                make_dir(plan, &mut self.beneath, id).map_err(|error| Error::io(&plan.path(id), error))?;
            }
            self.next += 1;
        }
        Ok(())
    }
}

fn make_dir(plan: &Plan<'_>, beneath: &mut Beneath<'_>, id: Id) -> io::Result<()> {
    let entry = plan.snapshot.entry(id);
    let path = plan.path(id);
    let (dir, name) = beneath.parent(&path)?;
    if plan.action(id) == Some(Action::Overwrite) {
        rustix::fs::unlinkat(dir, name, AtFlags::empty())?;
    }
    // Private until it gets its own mode. An implied one has none, so the umask decides, as with any new directory.
    let mode = Mode::from_raw_mode(if entry.is_implied() { 0o755 } else { 0o700 });
    if !plan.needs_owner_before_name() {
        return Ok(rustix::fs::mkdirat(dir, name, mode)?);
    }
    let temporary = host::temporary_name();
    rustix::fs::mkdirat(dir, &temporary, mode)?;
    // A failure shows again, and is judged, when it gets its attributes.
    let _ = Handle::Open(host::open_dir_at(dir, temporary.as_bytes())?.as_fd()).set_owner(plan.ownership(id));
    Ok(rustix::fs::renameat(dir, &temporary, dir, name)?)
}

impl Writer<'_> {
    /// Lets us write in those of our own directories that are there already and read-only.
    pub(super) fn open_up_directories(&self, opened_up: &mut OpenedUp<'_>) -> Result<()> {
        let plan = self.plan;
        let snapshot = self.plan.snapshot;
        let parents = plan.written().map(|id| snapshot.entry(id).parent_id());
        let written_in: HashSet<Id> = parents.filter(|&dir| plan.action(dir) == Some(Action::Merge)).collect();
        // The user has shut the destination itself, unless the snapshot says otherwise.
        let may_open = |&id: &Id| id != TOP || plan.is_rollback() || !snapshot.entry(TOP).is_implied();
        for id in written_in.into_iter().filter(may_open) {
            opened_up.ensure(&plan.path(id), Access::WRITE_OK | Access::EXEC_OK).with_path(&plan.shown_path(id))?;
        }
        Ok(())
    }

    /// Deepest first, so that closing a directory does not shut us out of those in it.
    pub(super) fn finish_directories(&mut self, opened_up: &mut OpenedUp<'_>) -> Result<()> {
        let mut outcome = Ok(());
        let plan = self.plan;
        let changed = if plan.matching_dirs.is_empty() { HashSet::new() } else { plan.changed_directories() };
        let needs_finishing = |id: &Id| !plan.matching_dirs.contains(id) || changed.contains(id);
        for id in plan.finished_directories().into_iter().filter(needs_finishing) {
            outcome = outcome
                .and(self.finish_directory(id, opened_up).map_err(|error| Error::io(&self.plan.path(id), error)));
        }
        outcome
    }

    fn finish_directory(&mut self, id: Id, opened_up: &mut OpenedUp<'_>) -> io::Result<()> {
        let plan = self.plan;
        let path = self.plan.path(id);
        let dir = self.beneath.open_dir(&path)?;
        let handle = Handle::Open(dir.as_fd());
        let attributes = self.attributes(id)?;
        let is_compared = plan.is_rollback() && plan.action(id) == Some(Action::Merge);
        let mut found_xattrs = Vec::new();
        if is_compared {
            found_xattrs = host::xattr::read_open(dir.as_fd())?;
        }
        opened_up.restore_modes_below(&path);
        let due = if is_compared { attributes.differences(&handle.meta()?, &found_xattrs) } else { Differences::ALL };
        attributes.apply(handle, &due, &mut self.warnings)
    }
}
