//! Directories: made private or opened up while they are filled, and given their attributes last.

use super::Writer;
use crate::host::{self, Beneath};
use crate::model::error::{Result, WithPath};
use crate::ops::restore::attributes::{Differences, Handle};
use crate::ops::restore::opened_up::OpenedUp;
use crate::ops::restore::owners::Owners;
use crate::ops::restore::plan::Plan;
use crate::ops::restore::{Action, Existing};
use crate::tree::{Id, TOP};
use hashbrown::HashSet;
use rustix::fs::{Access, AtFlags, Mode};
use std::io;
use std::os::fd::AsFd;

pub fn make_dir(plan: &Plan<'_>, beneath: &mut Beneath<'_>, id: Id) -> io::Result<()> {
    let (node, path) = (plan.snapshot.tree.node(id), plan.path(id));
    let (dir, name) = beneath.parent(&path)?;
    if plan.action(id) == Some(Action::Overwrite) {
        rustix::fs::unlinkat(dir, name, AtFlags::empty())?;
    }
    // Private until it gets its own mode. An implied one has none, so the umask decides, as with any new directory.
    let mode = Mode::from_raw_mode(if node.is_implied() { 0o755 } else { 0o700 });
    if !plan.needs_owner_before_name() {
        return Ok(rustix::fs::mkdirat(dir, name, mode)?);
    }
    let temporary = host::temporary_name();
    rustix::fs::mkdirat(dir, &temporary, mode)?;
    // A failure shows again, and is judged, when it gets its attributes.
    let _ = Handle::Open(host::open_dir_at(dir, temporary.as_bytes())?.as_fd()).set_owner(plan.ownership(id));
    Ok(rustix::fs::renameat(dir, &temporary, dir, name)?)
}

impl Plan<'_> {
    /// Whether an entry must have its owner when it appears. A second run keeps the owners that it finds.
    pub(super) fn needs_owner_before_name(&self) -> bool {
        self.is_rollback() && matches!(self.owners, Owners::Inherited(_))
    }

    /// The directories that get their attributes, each after those in it.
    pub(in crate::ops::restore) fn finished_directories(&self) -> Vec<Id> {
        let tree = &self.snapshot.tree;
        let is_finished = |&id: &Id| match self.action(id) {
            _ if id == TOP && self.snapshot.is_partial() => false,
            Some(Action::Merge) if self.on_the_way.contains(&id) || tree.node(id).is_implied() => false,
            Some(Action::Merge) => self.is_rollback() || (self.options.existing == Existing::Overwrite && id != TOP),
            _ => self.writes(id),
        };
        (0..tree.len() as Id).rev().filter(|&id| tree.node(id).is_dir()).filter(is_finished).collect()
    }
}

impl Writer<'_> {
    /// Lets us write in those of our own directories that are there already and read-only.
    pub(super) fn open_up_directories(&self, opened_up: &mut OpenedUp<'_>) -> Result<()> {
        let (plan, tree) = (self.plan, &self.plan.snapshot.tree);
        let parents = plan.written().map(|id| tree.node(id).parent);
        let written_in: HashSet<Id> = parents.filter(|&dir| plan.action(dir) == Some(Action::Merge)).collect();
        // The user has shut the destination itself, unless the snapshot says otherwise.
        let may_open = |&id: &Id| id != TOP || plan.is_rollback() || !tree.node(TOP).is_implied();
        for id in written_in.into_iter().filter(may_open) {
            opened_up.ensure(&plan.path(id), Access::WRITE_OK | Access::EXEC_OK).with_path(&plan.shown_path(id))?;
        }
        Ok(())
    }

    /// Deepest first, so that closing a directory does not shut us out of those in it.
    pub(super) fn finish_directories(&mut self, opened_up: &mut OpenedUp<'_>) -> Result<()> {
        let mut outcome = Ok(());
        for id in self.plan.finished_directories() {
            outcome = outcome
                .and(self.finish_directory(id, opened_up).or_else(|error| Err(error).with_path(&self.plan.path(id))));
        }
        outcome
    }

    fn finish_directory(&mut self, id: Id, opened_up: &mut OpenedUp<'_>) -> io::Result<()> {
        let (plan, path) = (self.plan, self.plan.path(id));
        let dir = self.beneath.open_dir(&path)?;
        let (handle, attributes) = (Handle::Open(dir.as_fd()), self.attributes(id)?);
        let is_compared = plan.is_rollback() && plan.action(id) == Some(Action::Merge);
        let mut found_xattrs = Vec::new();
        if is_compared {
            found_xattrs = host::xattr::read_open(dir.as_fd())?;
        }
        opened_up.close_below(&path);
        let due = if is_compared { attributes.differences(&handle.meta()?, &found_xattrs) } else { Differences::ALL };
        attributes.apply(handle, &due, &mut self.warnings)
    }
}
