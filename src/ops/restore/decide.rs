//! Deciding what happens to each member, before anything is changed.

use super::opened_up::OpenedUp;
use super::options::{Existing, RestoreOptions};
use super::plan::{Destination, Found, Plan, namespace};
use super::report::Action;
use super::survey::{self, Survey};
use super::{extras, guards, links, owners, torn, unchanged};
use crate::host::{self, Beneath, mountinfo};
use crate::model::error::{Error, Result, WithPath, skip_unreadable};
use crate::model::hint::Hint;
use crate::model::member::Kind;
use crate::model::obstacle::Conflict;
use crate::model::path;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::{Warning, WarningCode};
use crate::snapshot::Snapshot;
use crate::tree::{Id, TOP};
use hashbrown::HashMap;
use rustix::fs::{Access, AtFlags};
use rustix::io::Errno;
use std::io;

/// The plan for restoring `snapshot` to `dest`. It is an error if the restore has to be refused.
pub fn plan<'a>(
    snapshot: &'a Snapshot,
    dest: Destination<'a>,
    options: &'a RestoreOptions,
    opened_up: &mut OpenedUp<'_>,
) -> Result<Plan<'a>> {
    let mut plan = Plan::empty(snapshot, dest, options);
    if plan.deletes() {
        guards::require_whole_snapshot(&plan)?;
        let mounts = mountinfo::read().with_path(b"the mount table")?;
        let points = mounts.iter().filter_map(|mount| mount.point.strip_prefix(dest.real).ok());
        plan.mount_points = points.map(|point| path::bytes(point).to_vec()).collect();
        plan.sources = guards::sources(snapshot, &mounts);
        if plan.is_rollback() {
            plan.sources.extend(guards::neighbouring_checkpoints(snapshot, dest.real));
        }
    }
    let selected = snapshot.selected();
    let mut survey = Survey::default();
    if let Some(top) = dest.top.filter(|_| plan.is_rollback()) {
        plan.file_cache = snapshot.file_cache_of(top, dest.real);
        survey = survey::run(&plan, top, &selected)?;
    }
    plan.choose_actions(&selected, &survey.found, opened_up)?;
    drop(survey.found);
    plan.owners = owners::choose(&plan);
    if plan.deletes() {
        guards::require_no_slip(&plan)?;
        extras::find(&mut plan, survey.listings, opened_up)?;
    }
    links::judge(&mut plan)?;
    extras::spare_what_is_not_replaced(&mut plan);
    plan.note_xattr_namespaces();
    if plan.is_rollback() {
        unchanged::find(&mut plan)?;
    }
    torn::keep_what_is_there(&mut plan);
    plan.choose_first_names();
    plan.name_what_was_not_packed();
    Ok(plan)
}

impl Plan<'_> {
    /// Decides about the `selected` members. What has the name of each is looked at, unless it has been `surveyed`.
    fn choose_actions(
        &mut self,
        selected: &[bool],
        surveyed: &[Option<Found>],
        opened_up: &mut OpenedUp<'_>,
    ) -> Result<()> {
        let snapshot = self.snapshot;
        let dest = self.dest;
        let is_in_place = dest.top.is_some() && self.options.existing != Existing::Replace;
        self.set(TOP, if is_in_place { Action::Merge } else { Action::Create });
        if let Some(top) = dest.top {
            self.found = vec![None; snapshot.id_count()];
            self.found[TOP as usize] = Some(rustix::fs::fstat(top).with_path(path::bytes(dest.given))?.into());
            self.open_for_rollback(TOP, opened_up)?;
        }
        let nearest = dest.real.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok());
        // A filesystem that does not tell gives 0.
        let longest_name = nearest.map(|filesystem| filesystem.f_namemax as usize).filter(|&longest| longest > 0);
        let mut beneath = dest.top.map(Beneath::new);
        let mut opener = snapshot.opener();
        let mut conflicts = Vec::new();
        for id in snapshot.ids().filter(|&id| selected[id as usize]) {
            let Some(in_parent) = self.action(snapshot.entry(id).parent_id()) else { continue };
            if in_parent == Action::LeaveOut {
                self.set(id, Action::LeaveOut);
                continue;
            }
            if let Some(warning) = self.reason_to_leave_out(id, in_parent) {
                self.leave_out(id, warning);
                continue;
            }
            if let Some(longest) =
                longest_name.filter(|&longest| dest.file_name.unwrap_or(snapshot.entry(id).name()).len() > longest)
            {
                return Err(Error::NameTooLong { path: snapshot.path_of(id), longest });
            }
            let surveyed = surveyed.get(id as usize).copied().flatten();
            let action = match &mut beneath {
                Some(beneath) => {
                    self.meet(beneath, id, surveyed).map_err(|error| Error::io(&self.shown_path(id), error))?
                }
                None => Some(Action::Create),
            };
            let Some(action) = action else {
                conflicts.push(id);
                continue;
            };
            self.set(id, action);
            self.open_for_rollback(id, opened_up)?;
            if action.writes()
                && snapshot.entry(id).kind() == Kind::File
                && !snapshot.is_directory()
                && let Err(error) = opener.open_whole(id)
            {
                self.leave_out(id, skip_unreadable(&snapshot.path_of(id), error)?);
            }
        }
        conflicts.first().map_or(Ok(()), |&first| Err(self.conflict(first, conflicts.len() - 1)))
    }

    /// A rollback must look into a directory even if the damage was to its mode.
    fn open_for_rollback(&self, id: Id, opened_up: &mut OpenedUp<'_>) -> Result<()> {
        let is_shut = self.found(id).is_some_and(|found| found.meta.mode & 0o500 != 0o500);
        if is_shut && self.is_rollback() && self.action(id) == Some(Action::Merge) {
            opened_up.ensure(&self.path(id), Access::READ_OK | Access::EXEC_OK).with_path(&self.shown_path(id))?;
        }
        Ok(())
    }

    fn reason_to_leave_out(&self, id: Id, in_parent: Action) -> Option<Warning> {
        let path = || self.snapshot.path_of(id);
        let kind = self.snapshot.entry(id).kind();
        if in_parent == Action::Keep {
            let message = "left out: what the destination keeps in place of its directory is none";
            return Some(Warning::exception(&path(), WarningCode::NotADirectory, message));
        }
        if !self.options.preserve.takes(kind) {
            let hint = (kind != Kind::Socket).then_some(Hint::PreserveSpecials);
            let message = format!("left out: it is a {}", kind.name());
            return Some(Warning::note(&path(), WarningCode::SpecialFile, message).with_hint(hint));
        }
        if self.is_rollback() && !self.mount_points.is_empty() && self.mount_points.contains(&path()) {
            // An empty directory is all that the snapshot has of a mount that was not in use, or not packed.
            let is_exception = kind != Kind::Dir || self.snapshot.entry(id).child_count() > 0;
            let warning = Warning::note(&path(), WarningCode::MountPoint, "left as it is: something is mounted there");
            return Some(Warning { is_exception, ..warning });
        }
        None
    }

    /// What to do with the member `id`, given what the destination has under its name. `None` is a conflict.
    fn meet(&mut self, beneath: &mut Beneath<'_>, id: Id, surveyed: Option<Found>) -> io::Result<Option<Action>> {
        let entry = self.snapshot.entry(id);
        if self.found(entry.parent_id()).is_none_or(|parent| parent.meta.kind != Kind::Dir) {
            return Ok(Some(Action::Create));
        }
        let existing = self.options.existing;
        let look = || {
            let path = self.path(id);
            let (dir, name) = beneath.parent(&path)?;
            io::Result::Ok(rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
        };
        let found: Found = match surveyed.map_or_else(look, Ok) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOENT) => return Ok(Some(Action::Create)),
            Err(error) if existing == Existing::Replace && !is_own_trouble(&error) => {
                return Ok(Some(Action::Create));
            }
            found => found?,
        };
        self.found[id as usize] = Some(found);
        let is_dir = found.meta.kind == Kind::Dir;
        Ok(match existing {
            Existing::Replace => Some(Action::Create),
            Existing::Delete if self.sources.contains(&found.file) => {
                self.warnings.push(Warning::note(
                    &self.path(id),
                    WarningCode::OwnSource,
                    "left as it is: the snapshot is read from it",
                ));
                Some(Action::LeaveOut)
            }
            _ if is_dir && entry.is_dir() => Some(Action::Merge),
            Existing::Skip => Some(Action::Keep),
            Existing::Delete if self.on_the_way.contains(&id) => None,
            Existing::Delete => Some(Action::Overwrite),
            Existing::Overwrite if !is_dir || host::list(beneath.open_dir(&self.path(id))?)?.is_empty() => {
                Some(Action::Overwrite)
            }
            _ => None,
        })
    }

    /// The refusal for the member `first`, whose name is taken, and for so many `others`.
    fn conflict(&self, first: Id, others: usize) -> Error {
        let conflict = match self.options.existing {
            Existing::Overwrite => Conflict::DirectoryWithEntries,
            Existing::Delete => Conflict::NotADirectory,
            _ => Conflict::Exists,
        };
        Error::NameTaken { path: self.shown_path(first), conflict, others: others as u64 }
    }

    fn note_xattr_namespaces(&mut self) {
        let snapshot = self.snapshot;
        if snapshot.summary().has_xattrs {
            let names = snapshot.ids().flat_map(|id| snapshot.entry(id).archived_xattrs());
            self.xattr_namespaces = names.map(|(name, _)| namespace(&name).to_vec()).collect();
        }
    }

    /// Whoever gets a new tree should know what it lacks. In a rollback, all of that stays as it is.
    fn name_what_was_not_packed(&mut self) {
        if self.dest.top.is_none() && !self.snapshot.is_partial() {
            let message = "it was left out of the snapshot, or what it held was";
            let omitted = self.snapshot.record().omitted.iter();
            self.warnings.extend(omitted.map(|path| Warning::note(&path.0, WarningCode::NotInSnapshot, message)));
        }
    }

    /// One name of each file is written, or is there already, and the others are linked to it.
    fn choose_first_names(&mut self) {
        let snapshot = self.snapshot;
        let shared: Vec<Id> = snapshot.ids().filter(|&id| snapshot.entry(id).is_hard_linked()).collect();
        let stays = |plan: &Plan<'_>, id: Id| matches!(plan.action(id), Some(Action::Unchanged | Action::Update));
        let staying = shared.iter().filter(|&&id| stays(self, id));
        let candidates: Vec<Id> = staying.chain(shared.iter().filter(|&&id| self.writes(id))).copied().collect();
        let mut firsts = HashMap::new();
        for id in candidates {
            // Links share an inode only if their texts are the same.
            let first = *firsts.entry((snapshot.entry(id).inode(), self.target(id).to_vec())).or_insert(id);
            let is_linked = self.found(id).map(|found| found.file) == self.found(first).map(|found| found.file);
            if first == id || (stays(self, id) && is_linked) {
                continue;
            }
            if stays(self, id) {
                self.set(id, Action::Overwrite);
            }
            self.first_names.insert(id, first);
        }
    }
}
