//! Finding what the destination holds and the snapshot does not, and which of that is to go.

use super::guards;
use super::opened_up::OpenedUp;
use super::plan::{Extra, Plan};
use super::report::Action;
use crate::host::Names;
use crate::host::{self, Beneath};
use crate::model::error::{Result, WithPath};
use crate::model::hint::Hint;
use crate::model::member::Kind;
use crate::model::obstacle::Obstacle;
use crate::model::path;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::{Warning, WarningCode};
use crate::snapshot::omit::{HostRepository, Omissions};
use crate::tree::{Id, TOP};
use hashbrown::HashSet;
use rustix::fs::{Access, AtFlags};
use rustix::io::Errno;
use std::collections::HashMap;
use std::io;

/// A directory that is still to be listed.
#[derive(Default)]
struct Visit {
    path: Vec<u8>,
    /// The directory that the snapshot has there.
    member: Option<Id>,
    /// Its own place among the candidates, if it is one.
    candidate: Option<usize>,
    in_the_way_of: Option<Id>,
}

struct Candidate {
    extra: Extra,
    parent: Option<usize>,
    stays: bool,
}

struct Search<'a, 'p> {
    plan: &'a Plan<'p>,
    beneath: Beneath<'p>,
    listings: HashMap<Id, Names>,
    omissions: Omissions,
    /// What git ignores in the destination, if that is to be spared.
    repository: Option<HostRepository>,
    candidates: Vec<Candidate>,
    pending: Vec<Visit>,
    warnings: Vec<Warning>,
}

/// Fills in the extras of `plan`, and leaves out each member whose name is that of a directory which has to stay.
///
/// The directories for which there are `listings` are not listed again.
pub fn find(plan: &mut Plan<'_>, listings: HashMap<Id, Names>, opened_up: &mut OpenedUp<'_>) -> Result<()> {
    let Some(top) = plan.dest.top else { return Ok(()) };
    let dest = path::bytes(plan.dest.given);
    let repository = plan.snapshot.git_rules_of(plan.dest.real).with_path(dest)?;
    let mut search = Search {
        plan,
        beneath: Beneath::new(top),
        listings,
        omissions: Omissions::new(&plan.snapshot.full_record()),
        repository,
        candidates: Vec::new(),
        pending: vec![Visit { member: Some(TOP), ..Visit::default() }],
        warnings: Vec::new(),
    };
    while let Some(visit) = search.pending.pop() {
        plan.snapshot.monitor().advance(0).with_path(dest)?;
        search.visit(&visit, opened_up)?;
    }
    let Search { mut candidates, warnings, .. } = search;
    plan.warnings.extend(warnings);
    // A directory comes before what it holds, and stays if any of that does.
    let mut blocked = HashSet::new();
    for number in (0..candidates.len()).rev() {
        let Candidate { parent, stays: true, ref extra } = candidates[number] else { continue };
        blocked.extend(extra.in_the_way_of);
        if let Some(parent) = parent {
            candidates[parent].stays = true;
        }
    }
    for id in blocked {
        let message = "left out: a directory has its name, and holds something that is to be spared";
        plan.leave_out(id, Warning::exception(&plan.path(id), WarningCode::InTheWay, message));
    }
    plan.extras =
        candidates.into_iter().filter(|candidate| !candidate.stays).map(|candidate| candidate.extra).collect();
    Ok(())
}

/// Nothing is cleared away for a member that is not written after all.
pub fn spare_what_is_not_replaced(plan: &mut Plan<'_>) {
    let mut extras = std::mem::take(&mut plan.extras);
    extras.retain(|extra| !plan.is_rollback() || extra.in_the_way_of.is_none_or(|id| plan.writes(id)));
    plan.extras = extras;
}

impl Search<'_, '_> {
    fn visit(&mut self, visit: &Visit, opened_up: &mut OpenedUp<'_>) -> Result<()> {
        let shown = path::join(path::bytes(self.plan.dest.given), &visit.path);
        let names = match self.list(visit, opened_up) {
            Ok(names) => names,
            Err(error) if is_own_trouble(&error) => return Err(error).with_path(&shown),
            // What is in a directory that cannot be read goes unnamed, and with the old tree.
            Err(_) if !self.plan.is_rollback() => return Ok(()),
            Err(error) => {
                self.warnings.push(Warning::exception(
                    &visit.path,
                    WarningCode::NotRemoved,
                    format!("it cannot be listed: {error}"),
                ));
                // Whatever it holds stays.
                let extra = Extra { path: Vec::new(), is_dir: false, in_the_way_of: visit.in_the_way_of };
                self.candidates.push(Candidate { extra, parent: visit.candidate, stays: true });
                return Ok(());
            }
        };
        if let Some(repository) = &mut self.repository {
            repository.enter(&visit.path, &names).with_path(&shown)?;
        }
        for (name, _) in names {
            let path = path::join(&visit.path, &name);
            let member = visit.member.and_then(|dir| self.plan.snapshot.entry(dir).child_id(&name));
            let found = match member.and_then(|id| self.plan.found(id)) {
                Some(found) => *found,
                None => match self
                    .beneath
                    .dir(&visit.path)
                    .and_then(|dir| Ok(rustix::fs::statat(dir, &name[..], AtFlags::SYMLINK_NOFOLLOW)?))
                {
                    Err(error) if Errno::from_io_error(&error) == Some(Errno::NOENT) => continue,
                    Err(error) if !self.plan.is_rollback() && !is_own_trouble(&error) => continue,
                    stat => stat.with_path(&shown)?.into(),
                },
            };
            let is_dir = found.meta.kind == Kind::Dir;
            let is_source = self.plan.sources.contains(&found.file);
            if !self.plan.is_rollback() {
                self.require_removable(&path, is_source, is_dir.then_some(found.file.0))?;
            }
            let is_closed = is_source || self.plan.mount_points.contains(&path);
            match member.filter(|&id| self.plan.is_rollback() || self.plan.writes(id)) {
                Some(id) if is_dir && !is_closed => self.look_into_member(id, path),
                Some(_) => {}
                None => self.consider(visit, path, is_dir, is_closed),
            }
        }
        Ok(())
    }

    fn list(&mut self, visit: &Visit, opened_up: &mut OpenedUp<'_>) -> io::Result<Names> {
        if let Some(names) = visit.member.and_then(|dir| self.listings.remove(&dir)) {
            return Ok(names);
        }
        let path = &visit.path[..];
        if self.plan.is_rollback() {
            opened_up.ensure(path, Access::READ_OK | Access::EXEC_OK)?;
        }
        host::list(self.beneath.open_dir(path)?)
    }

    /// Refuses to replace a tree that holds the source, or a directory on another `device`.
    fn require_removable(&self, path: &[u8], is_source: bool, device: Option<u64>) -> Result<()> {
        let own_device = self.plan.found(TOP).map(|top| top.file.0);
        let obstacle = match device {
            _ if is_source => Obstacle::HoldsSource(path.to_vec()),
            _ if self.plan.mount_points.contains(path) => Obstacle::HoldsMountPoint(path.to_vec()),
            Some(_) if device != own_device => Obstacle::HoldsSubvolume(path.to_vec()),
            _ => return Ok(()),
        };
        Err(guards::refusal(self.plan, obstacle))
    }

    /// Goes on into the directory that has the name of the member `id`.
    fn look_into_member(&mut self, id: Id, path: Vec<u8>) {
        let is_dir = self.plan.snapshot.entry(id).is_dir();
        match self.plan.action(id) {
            Some(Action::LeaveOut) => {}
            // One that was not asked for may still hold something that a glob takes.
            None if !is_dir || self.spares_all_below(&path) => {}
            _ if is_dir => self.pending.push(Visit { path, member: Some(id), ..Visit::default() }),
            _ => self.pending.push(Visit { path, in_the_way_of: Some(id), ..Visit::default() }),
        }
    }

    fn is_ignored(&self, path: &[u8], is_dir: bool) -> bool {
        self.repository.as_ref().is_some_and(|repository| repository.ignores.ignores(path, is_dir))
    }

    fn spares_all_below(&self, path: &[u8]) -> bool {
        self.omissions.contains_all_below(path) || self.is_ignored(path, true)
    }

    /// Judges an entry that no member has the name of. One that `is_closed` is neither entered nor removed.
    fn consider(&mut self, visit: &Visit, path: Vec<u8>, is_dir: bool, is_closed: bool) {
        // An interrupted run leaves these.
        let is_ours = host::is_temporary_name(path::split(&path).1);
        let is_omitted = !is_ours && (self.omissions.contains(&path, is_dir) || self.is_ignored(&path, is_dir));
        let is_rollback = self.plan.is_rollback();
        if is_omitted && !is_rollback && visit.member.is_some() {
            let message = "deleted, although it was left out of the snapshot";
            self.warnings.push(Warning::note(&path, WarningCode::NotInSnapshot, message).with_hint(Hint::RollBack));
        }
        let stays = is_rollback && (is_closed || is_omitted);
        let in_the_way_of = visit.in_the_way_of;
        if is_dir && !is_closed && !(stays && self.spares_all_below(&path)) {
            let candidate = Some(self.candidates.len());
            self.pending.push(Visit { path: path.clone(), member: None, candidate, in_the_way_of });
        }
        self.candidates.push(Candidate {
            extra: Extra { path, is_dir, in_the_way_of },
            parent: visit.candidate,
            stays,
        });
    }
}
