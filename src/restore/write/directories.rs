//! Directories: made private or opened up while they are filled, and given their modes and times last.

use super::Writer;
use crate::error::{About, Result};
use crate::host::{self, Beneath};
use crate::restore::attributes::Handle;
use crate::restore::plan::Plan;
use crate::restore::{Action, Existing};
use crate::tree::{Id, TOP};
use hashbrown::{HashMap, HashSet};
use rustix::fs::{AtFlags, Mode};
use std::os::fd::AsFd;

pub fn make_dir(plan: &Plan<'_>, beneath: &mut Beneath<'_>, id: Id) -> Result<()> {
    let (node, path) = (plan.snapshot.tree.node(id), plan.snapshot.tree.path(id));
    let (dir, name) = beneath.parent(&path).about(&path)?;
    if plan.action(id) == Some(Action::Overwrite) {
        rustix::fs::unlinkat(dir, name, AtFlags::empty()).about(&path)?;
    }
    // Private until it gets its own mode. An implied one has none, so the umask decides, as with any new directory.
    rustix::fs::mkdirat(dir, name, Mode::from_raw_mode(if node.is_implied() { 0o755 } else { 0o700 })).about(&path)
}

impl Writer<'_> {
    /// Lets us write in those of our own directories that are there already and read-only. Returns their modes.
    pub(super) fn open_up_directories(&mut self) -> Result<HashMap<Id, u32>> {
        let (plan, mut modes) = (self.plan, HashMap::new());
        let written_in: HashSet<Id> = plan
            .written()
            .map(|id| plan.snapshot.tree.node(id).parent)
            .filter(|&dir| plan.action(dir) == Some(Action::Merge))
            .collect();
        for id in written_in.into_iter().filter(|&id| id != TOP || !plan.snapshot.tree.node(TOP).is_implied()) {
            let path = plan.snapshot.tree.path(id);
            let dir = self.beneath.dir(&path).about(&path)?;
            let mode = rustix::fs::fstat(dir).about(&path)?.st_mode & 0o7777;
            if mode & 0o700 != 0o700
                && rustix::fs::chmod(host::proc_path(dir), Mode::from_raw_mode(mode | 0o700)).is_ok()
            {
                modes.insert(id, mode);
            }
        }
        Ok(modes)
    }

    /// Deepest first, so that closing a directory does not shut us out of those in it.
    pub(super) fn finish_directories(&mut self, opened_up: &HashMap<Id, u32>) -> Result<()> {
        let (plan, tree) = (self.plan, &self.plan.snapshot.tree);
        let on_the_way: HashSet<Id> = plan.snapshot.on_the_way().chain([TOP]).collect();
        let mut outcome = Ok(());
        for id in (0..tree.len() as Id).rev().filter(|&id| plan.action(id).is_some() && tree.node(id).is_dir()) {
            let is_restored = match plan.action(id) {
                Some(Action::Merge) => plan.options.existing != Existing::Skip && !on_the_way.contains(&id),
                _ => plan.writes(id) && (id != TOP || !plan.snapshot.is_partial()),
            };
            let path = tree.path(id);
            let finished = match opened_up.get(&id) {
                _ if is_restored && !tree.node(id).is_implied() => self
                    .beneath
                    .open_dir(&path)
                    .about(&path)
                    .and_then(|dir| self.give_attributes(id, Handle::Open(dir.as_fd()), &tree.node(id).meta())),
                Some(&mode) => self
                    .beneath
                    .dir(&path)
                    .and_then(|dir| Ok(rustix::fs::chmod(host::proc_path(dir), Mode::from_raw_mode(mode))?))
                    .about(&path),
                None => Ok(()),
            };
            outcome = outcome.and(finished);
        }
        outcome
    }
}
