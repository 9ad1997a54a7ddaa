//! Deciding what happens to each member, before anything is changed.

use super::{Action, Existing, RestoreOptions, RestoreReport, links};
use crate::error::{About, Error, Remark, Result};
use crate::host::{self, Beneath};
use crate::member::Kind;
use crate::path::{self, Shown};
use crate::snapshot::Snapshot;
use crate::tree::{Id, TOP, Walk};
use hashbrown::HashMap;
use rustix::fs::AtFlags;
use rustix::io::Errno;
use std::os::fd::BorrowedFd;
use std::path::Path;

pub struct Plan<'a> {
    pub snapshot: &'a Snapshot,
    pub options: &'a RestoreOptions,
    /// The name for the one member of a snapshot that is a file.
    file_name: Option<&'a [u8]>,
    /// For each node; `None` if it was not asked for.
    actions: Vec<Option<Action>>,
    /// The text for each link that is not to have its stored one.
    pub rebased: HashMap<Id, Vec<u8>>,
    pub remarks: Vec<Remark>,
}

impl<'a> Plan<'a> {
    /// `top` is the destination, if what it holds counts.
    pub fn new(
        snapshot: &'a Snapshot,
        dest: &Path,
        file_name: Option<&'a [u8]>,
        top: Option<BorrowedFd<'_>>,
        options: &'a RestoreOptions,
    ) -> Result<Self> {
        let (tree, selected) = (&snapshot.tree, snapshot.selected());
        let mut plan = Plan {
            snapshot,
            options,
            file_name,
            actions: vec![None; tree.len()],
            rebased: HashMap::new(),
            remarks: snapshot.losses(),
        };
        plan.set(TOP, if top.is_some() { Action::Merge } else { Action::Create });
        let nearest = std::path::absolute(dest)
            .about(path::bytes(dest))?
            .ancestors()
            .find_map(|dir| rustix::fs::statvfs(dir).ok());
        let longest_name = nearest.map_or(255, |filesystem| filesystem.f_namemax) as usize;
        let (mut beneath, mut opener, mut conflicts) = (top.map(Beneath::new), snapshot.opener(), Vec::new());
        for id in tree.ids().filter(|&id| selected[id as usize]) {
            let (node, kind) = (tree.node(id), tree.node(id).kind());
            let action = match (plan.action(node.parent), &mut beneath) {
                (None, _) => continue,
                (Some(Action::Keep), _) => {
                    plan.remarks.push(Remark::exception(
                        &tree.path(id),
                        "not-a-directory",
                        "left out: what the destination keeps in place of its directory is none",
                    ));
                    Action::LeaveOut
                }
                (Some(Action::LeaveOut), _) => Action::LeaveOut,
                _ if file_name.unwrap_or(tree.name(id)).len() > longest_name => {
                    return Err(Error::Unmet(format!(
                        "{}: the name is too long for the destination, which takes {longest_name} bytes",
                        Shown(&tree.path(id))
                    )));
                }
                _ if !options.preserve.takes(kind) => {
                    let how = if kind == Kind::Socket { "" } else { "; --preserve specials restores it" };
                    plan.remarks.push(Remark::note(
                        &tree.path(id),
                        "special-file",
                        format!("left out: it is a {}{how}", kind.name()),
                    ));
                    Action::LeaveOut
                }
                (Some(Action::Merge), Some(beneath)) => {
                    let path = plan.path(id);
                    let Some(action) =
                        meet(beneath, &path, kind, options.existing).about(&path::join(path::bytes(dest), &path))?
                    else {
                        conflicts.push(path);
                        continue;
                    };
                    action
                }
                _ => Action::Create,
            };
            plan.set(id, action);
            if action.writes()
                && kind == Kind::File
                && !snapshot.is_directory()
                && let Err(error) = opener.open_whole(id)
            {
                plan.leave_out(id, Remark::unreadable(&tree.path(id), &error));
            }
        }
        if let Some(first) = conflicts.first() {
            return Err(conflict(&path::join(path::bytes(dest), first), conflicts.len() - 1, &plan));
        }
        links::judge(&mut plan, dest, top)?;
        Ok(plan)
    }

    /// Where the member `id` goes in the destination.
    pub fn path(&self, id: Id) -> Vec<u8> {
        self.file_name.filter(|_| id != TOP).map_or_else(|| self.snapshot.tree.path(id), <[u8]>::to_vec)
    }

    pub fn action(&self, id: Id) -> Option<Action> {
        self.actions[id as usize]
    }

    pub fn set(&mut self, id: Id, action: Action) {
        self.actions[id as usize] = Some(action);
    }

    pub fn leave_out(&mut self, id: Id, remark: Remark) {
        self.set(id, Action::LeaveOut);
        self.remarks.push(remark);
    }

    pub fn writes(&self, id: Id) -> bool {
        self.action(id).is_some_and(Action::writes)
    }

    /// The members to write, in archive order.
    pub fn written(&self) -> impl DoubleEndedIterator<Item = Id> + '_ {
        (1..self.actions.len() as Id).filter(|&id| self.writes(id))
    }

    /// The text that the symlink `id` gets.
    pub fn target(&self, id: Id) -> &[u8] {
        self.rebased.get(&id).map_or_else(|| self.snapshot.tree.target(id), Vec::as_slice)
    }

    pub fn report(&self) -> RestoreReport {
        let tree = &self.snapshot.tree;
        let mut report = RestoreReport {
            members: self.written().count() as u64,
            size: self.written().map(|id| tree.node(id).size()).fold(0, u64::saturating_add),
            kept: self.actions.iter().filter(|&&action| action == Some(Action::Keep)).count() as u64,
            ..RestoreReport::default()
        };
        let mut walk = Walk::new(tree, TOP);
        while let Some(id) = walk.next().filter(|_| self.options.dry_run) {
            match self.action(id) {
                Some(action) => report.plan.push((action, tree.node(id).kind(), self.path(id))),
                None => walk.skip_below(),
            }
        }
        report
    }
}

/// The refusal for the name `first` that is taken, and for so many `others`.
fn conflict(first: &[u8], others: usize, plan: &Plan<'_>) -> Error {
    let others = if others > 0 { format!(" (and so do {others} more)") } else { String::new() };
    let (problem, way_on) = match plan.options.existing {
        Existing::Overwrite => ("is a directory with entries, and the member is not", "remove it first"),
        _ => ("exists already", "use --overwrite or --skip-existing"),
    };
    let replace = if plan.snapshot.is_whole() && plan.file_name.is_none() {
        ", or --replace to delete all that the snapshot lacks too"
    } else {
        ""
    };
    Error::Unmet(format!("{} {problem}{others}; {way_on}{replace}. Nothing was changed", Shown(first)))
}

/// What to do with a member of `kind`, given what the destination has at `path`. `None` is a conflict.
fn meet(beneath: &mut Beneath<'_>, path: &[u8], kind: Kind, existing: Existing) -> std::io::Result<Option<Action>> {
    let (dir, name) = beneath.parent(path)?;
    let is_dir = match rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(Some(Action::Create)),
        stat => host::meta(&stat?).kind == Kind::Dir,
    };
    Ok(match existing {
        _ if is_dir && kind == Kind::Dir => Some(Action::Merge),
        Existing::Skip => Some(Action::Keep),
        Existing::Overwrite if !is_dir || host::list(host::open_dir_at(dir, name)?)?.is_empty() => {
            Some(Action::Overwrite)
        }
        _ => None,
    })
}
