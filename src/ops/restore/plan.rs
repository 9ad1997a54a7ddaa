//! Deciding what happens to each member, before anything is changed.

use super::extras::{self, Extra};
use super::opened_up::OpenedUp;
use super::owners::Owners;
use super::write::Outcome;
use super::{Action, Existing, RestoreOptions, RestoreReport, guards, links, torn, unchanged};
use crate::host::{self, Beneath, mountinfo};
use crate::model::error::{Error, Result, WithPath, skip_unreadable};
use crate::model::hint::Hint;
use crate::model::member::{Kind, Meta};
use crate::model::obstacle::Conflict;
use crate::model::path;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::{Warning, WarningCode};
use crate::snapshot::Snapshot;
use crate::tree::{Id, TOP, Walk};
use hashbrown::{HashMap, HashSet};
use rustix::fs::{Access, AtFlags, Stat};
use rustix::io::Errno;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;

/// The directory to restore into.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    /// Its path as the user gave it, and with every link followed.
    pub given: &'a Path,
    pub real: &'a Path,
    /// A handle on it, if it exists.
    pub top: Option<BorrowedFd<'a>>,
    /// The name for the one member of a snapshot that is a file.
    pub file_name: Option<&'a [u8]>,
}

/// What the destination has under a member's name.
#[derive(Clone, Copy)]
pub struct Found {
    pub meta: Meta,
    /// Its device and its inode.
    pub file: (u64, u64),
    pub has_other_names: bool,
}

impl From<Stat> for Found {
    fn from(stat: Stat) -> Found {
        Found { meta: host::meta(&stat), file: (stat.st_dev, stat.st_ino), has_other_names: stat.st_nlink > 1 }
    }
}

pub struct Plan<'a> {
    pub snapshot: &'a Snapshot,
    pub options: &'a RestoreOptions,
    pub dest: Destination<'a>,
    /// For each node; `None` if it was not asked for.
    actions: Vec<Option<Action>>,
    /// For each node, if the destination exists.
    found: Vec<Option<Found>>,
    /// The directories that lead to what was asked for, and were not asked for themselves.
    pub on_the_way: HashSet<Id>,
    pub owners: Owners,
    pub top_owner: (u32, u32),
    /// The namespaces, such as `user`, in which any member has an xattr.
    xattr_namespaces: HashSet<Vec<u8>>,
    /// The text for each link that is not to have its stored one.
    pub rebased: HashMap<Id, Vec<u8>>,
    /// For each member that is to be a hard link, the one that it is another name for.
    pub first_names: HashMap<Id, Id>,
    /// In a rollback, the directories that are there and are to get other attributes.
    pub updated_dirs: HashSet<Id>,
    /// What the destination holds that is to go, each directory before what is in it.
    pub extras: Vec<Extra>,
    /// The paths in the destination at which something is mounted, if it is to be rolled back or replaced.
    pub mount_points: HashSet<Vec<u8>>,
    /// The files and directories that the snapshot is read from, by device and inode, in the same cases.
    pub sources: HashSet<(u64, u64)>,
    pub warnings: Vec<Warning>,
}

impl<'a> Plan<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        dest: Destination<'a>,
        options: &'a RestoreOptions,
        opened_up: &mut OpenedUp<'_>,
    ) -> Result<Self> {
        let mut plan = Plan {
            snapshot,
            options,
            dest,
            actions: vec![None; snapshot.tree.len()],
            found: Vec::new(),
            on_the_way: snapshot.on_the_way().collect(),
            owners: Owners::Stored,
            top_owner: snapshot.top_owner(),
            xattr_namespaces: HashSet::new(),
            rebased: HashMap::new(),
            first_names: HashMap::new(),
            updated_dirs: HashSet::new(),
            extras: Vec::new(),
            mount_points: HashSet::new(),
            sources: HashSet::new(),
            warnings: snapshot.losses(),
        };
        if plan.deletes() {
            guards::require_whole_snapshot(&plan)?;
            let mounts = mountinfo::read().with_path(b"the mount table")?;
            let points = mounts.iter().filter_map(|mount| mount.point.strip_prefix(dest.real).ok());
            plan.mount_points = points.map(|point| path::bytes(point).to_vec()).collect();
            plan.sources = guards::sources(snapshot, &mounts);
        }
        plan.choose_actions(opened_up)?;
        plan.owners = Owners::choose(&plan);
        if plan.deletes() {
            guards::require_no_slip(&plan)?;
            extras::find(&mut plan, opened_up)?;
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

    fn choose_actions(&mut self, opened_up: &mut OpenedUp<'_>) -> Result<()> {
        let (snapshot, dest) = (self.snapshot, self.dest);
        let (tree, selected) = (&snapshot.tree, snapshot.selected());
        let is_in_place = dest.top.is_some() && self.options.existing != Existing::Replace;
        self.set(TOP, if is_in_place { Action::Merge } else { Action::Create });
        if let Some(top) = dest.top {
            self.found = vec![None; tree.len()];
            self.found[TOP as usize] = Some(rustix::fs::fstat(top).with_path(path::bytes(dest.given))?.into());
            self.open_for_rollback(TOP, opened_up)?;
        }
        let nearest = dest.real.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok());
        // A filesystem that does not tell gives 0.
        let longest_name = nearest.map(|filesystem| filesystem.f_namemax as usize).filter(|&longest| longest > 0);
        let (mut beneath, mut opener, mut conflicts) = (dest.top.map(Beneath::new), snapshot.opener(), Vec::new());
        for id in tree.ids().filter(|&id| selected[id as usize]) {
            let Some(in_parent) = self.action(tree.node(id).parent) else { continue };
            if in_parent == Action::LeaveOut {
                self.set(id, Action::LeaveOut);
                continue;
            }
            if let Some(warning) = self.reason_to_leave_out(id, in_parent) {
                self.leave_out(id, warning);
                continue;
            }
            if let Some(longest) =
                longest_name.filter(|&longest| dest.file_name.unwrap_or(tree.name(id)).len() > longest)
            {
                return Err(Error::NameTooLong { path: tree.path(id), longest });
            }
            let action = match &mut beneath {
                Some(beneath) => self.meet(beneath, id).or_else(|error| Err(error).with_path(&self.shown_path(id)))?,
                None => Some(Action::Create),
            };
            let Some(action) = action else {
                conflicts.push(id);
                continue;
            };
            self.set(id, action);
            self.open_for_rollback(id, opened_up)?;
            if action.writes()
                && tree.node(id).kind() == Kind::File
                && !snapshot.is_directory()
                && let Err(error) = opener.open_whole(id)
            {
                self.leave_out(id, skip_unreadable(&tree.path(id), error)?);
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
        let (path, kind) = (|| self.snapshot.tree.path(id), self.snapshot.tree.node(id).kind());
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
            let is_exception = kind != Kind::Dir || self.snapshot.tree.sorted(id).next().is_some();
            let warning = Warning::note(&path(), WarningCode::MountPoint, "left as it is: something is mounted there");
            return Some(Warning { is_exception, ..warning });
        }
        None
    }

    /// What to do with the member `id`, given what the destination has under its name. `None` is a conflict.
    fn meet(&mut self, beneath: &mut Beneath<'_>, id: Id) -> io::Result<Option<Action>> {
        let node = self.snapshot.tree.node(id);
        if self.found(node.parent).is_none_or(|parent| parent.meta.kind != Kind::Dir) {
            return Ok(Some(Action::Create));
        }
        let (path, existing) = (self.path(id), self.options.existing);
        let stat =
            beneath.parent(&path).and_then(|(dir, name)| Ok(rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?));
        let found: Found = match stat {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOENT) => return Ok(Some(Action::Create)),
            Err(error) if existing == Existing::Replace && !is_own_trouble(&error) => {
                return Ok(Some(Action::Create));
            }
            stat => stat?.into(),
        };
        self.found[id as usize] = Some(found);
        let is_dir = found.meta.kind == Kind::Dir;
        Ok(match existing {
            Existing::Replace => Some(Action::Create),
            Existing::Delete if self.sources.contains(&found.file) => {
                self.warnings.push(Warning::note(
                    &path,
                    WarningCode::OwnSource,
                    "left as it is: the snapshot is read from it",
                ));
                Some(Action::LeaveOut)
            }
            _ if is_dir && node.is_dir() => Some(Action::Merge),
            Existing::Skip => Some(Action::Keep),
            Existing::Delete if self.on_the_way.contains(&id) => None,
            Existing::Delete => Some(Action::Overwrite),
            Existing::Overwrite if !is_dir || host::list(beneath.open_dir(&path)?)?.is_empty() => {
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
        let tree = &self.snapshot.tree;
        if tree.summary.has_xattrs {
            let names = tree.ids().flat_map(|id| tree.xattrs(id));
            self.xattr_namespaces = names.map(|(name, _)| namespace(&name).to_vec()).collect();
        }
    }

    /// Whether a member that has no xattr of this name is known to have had none.
    pub fn records_xattr(&self, name: &[u8]) -> bool {
        let is_recorded = self.xattr_namespaces.contains(namespace(name));
        // The system labels every file by itself.
        is_recorded && name != b"security.selinux"
    }

    /// Whoever gets a new tree should know what it lacks. In a rollback, all of that stays as it is.
    fn name_what_was_not_packed(&mut self) {
        if self.dest.top.is_none() && !self.snapshot.is_partial() {
            let message = "it was left out of the snapshot, or what it held was";
            let omitted = self.snapshot.record.omitted.iter();
            self.warnings.extend(omitted.map(|path| Warning::note(&path.0, WarningCode::NotInSnapshot, message)));
        }
    }

    /// One name of each file is written, or is there already, and the others are linked to it.
    fn choose_first_names(&mut self) {
        let tree = &self.snapshot.tree;
        let shared: Vec<Id> = tree.ids().filter(|&id| tree.node(id).nlink > 1 && !tree.node(id).is_dir()).collect();
        let stays = |plan: &Plan<'_>, id: Id| matches!(plan.action(id), Some(Action::Unchanged | Action::Update));
        let staying = shared.iter().filter(|&&id| stays(self, id));
        let candidates: Vec<Id> = staying.chain(shared.iter().filter(|&&id| self.writes(id))).copied().collect();
        let mut firsts = HashMap::new();
        for id in candidates {
            // Links share an inode only if their texts are the same.
            let first = *firsts.entry((tree.node(id).inode, self.target(id).to_vec())).or_insert(id);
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

    pub fn is_rollback(&self) -> bool {
        self.options.existing == Existing::Delete
    }

    /// Whether what the snapshot lacks is to go.
    fn deletes(&self) -> bool {
        matches!(self.options.existing, Existing::Delete | Existing::Replace)
    }

    /// Where the member `id` goes in the destination.
    pub fn path(&self, id: Id) -> Vec<u8> {
        self.dest.file_name.filter(|_| id != TOP).map_or_else(|| self.snapshot.tree.path(id), <[u8]>::to_vec)
    }

    /// The same with the destination in front, for a message.
    pub fn shown_path(&self, id: Id) -> Vec<u8> {
        path::join(path::bytes(self.dest.given), &self.path(id))
    }

    pub fn action(&self, id: Id) -> Option<Action> {
        self.actions[id as usize]
    }

    pub fn set(&mut self, id: Id, action: Action) {
        self.actions[id as usize] = Some(action);
    }

    pub fn found(&self, id: Id) -> Option<&Found> {
        self.found.get(id as usize)?.as_ref()
    }

    /// What was found under the member's name, if it is of the member's kind.
    pub fn found_alike(&self, id: Id) -> Option<&Found> {
        self.found(id).filter(|found| found.meta.kind == self.snapshot.tree.node(id).kind())
    }

    /// The user and the group of the destination.
    pub fn dest_owner(&self) -> (u32, u32) {
        self.found(TOP).map_or((0, 0), |top| (top.meta.uid, top.meta.gid))
    }

    pub fn leave_out(&mut self, id: Id, warning: Warning) {
        self.set(id, Action::LeaveOut);
        self.warnings.push(warning);
    }

    pub fn writes(&self, id: Id) -> bool {
        self.action(id).is_some_and(Action::writes)
    }

    /// The members to write, in archive order.
    pub fn written(&self) -> impl DoubleEndedIterator<Item = Id> + '_ {
        (1..self.actions.len() as Id).filter(|&id| self.writes(id))
    }

    /// The members that get `action`, in archive order.
    pub fn with_action(&self, action: Action) -> impl Iterator<Item = Id> + '_ {
        (1..self.actions.len() as Id).filter(move |&id| self.action(id) == Some(action))
    }

    /// The text that the symlink `id` gets.
    pub fn target(&self, id: Id) -> &[u8] {
        self.rebased.get(&id).map_or_else(|| self.snapshot.tree.target(id), Vec::as_slice)
    }

    /// What was done, given the `outcome` of writing; or what would be, in a dry run.
    pub fn into_report(mut self, outcome: Outcome) -> RestoreReport {
        let tree = &self.snapshot.tree;
        outcome.failed.into_iter().for_each(|id| self.set(id, Action::LeaveOut));
        let mut report = RestoreReport {
            members: self.written().count() as u64,
            size: self.written().map(|id| tree.node(id).size()).fold(0, u64::saturating_add),
            kept: self.with_action(Action::Keep).count() as u64,
            updated: (self.with_action(Action::Update).count() + self.updated_dirs.len()) as u64,
            deleted: self.extras.len() as u64 - outcome.not_removed,
            remarks: outcome.warnings,
            ..RestoreReport::default()
        };
        report.remarks.append(&mut self.warnings);
        report.remarks.sort_by(|one, other| one.path.cmp(&other.path));
        if !self.options.dry_run {
            return report;
        }
        report.deletions = self.extras.iter().map(|extra| extra.path.clone()).collect();
        report.deletions.sort_by(|one, other| path::components(one).cmp(path::components(other)));
        report.plan.extend(self.updated_dirs.contains(&TOP).then(|| (Action::Update, Kind::Dir, b".".to_vec())));
        let mut walk = Walk::new(tree, TOP);
        while let Some(id) = walk.next() {
            match if self.updated_dirs.contains(&id) { Some(Action::Update) } else { self.action(id) } {
                Some(action) if self.is_rollback() && !action.writes() && action != Action::Update => {}
                Some(action) => report.plan.push((action, tree.node(id).kind(), self.path(id))),
                None => walk.skip_below(),
            }
        }
        report
    }
}

fn namespace(xattr_name: &[u8]) -> &[u8] {
    xattr_name.split(|&byte| byte == b'.').next().unwrap_or_default()
}
