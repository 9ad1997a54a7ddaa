//! For a rollback: looking at the destination on all cores, before anything is decided.
//!
//! It only saves time. What it could not see, such as a directory that has to be opened up first, is looked at later.

use super::plan::{Found, Plan};
use crate::host::Names;
use crate::host::{self, Beneath};
use crate::model::error::{Result, WithPath};
use crate::model::member::Kind;
use crate::model::path;
use crate::snapshot::omit::host_repository::HostRepository;
use crate::tree::{Id, TOP};
use crate::work::parallel::{self, Workers};
use rustix::fs::AtFlags;
use std::collections::HashMap;
use std::io;
use std::os::fd::BorrowedFd;

/// A thread takes directories until they have this many entries in the snapshot.
const SHARE: usize = 512;

#[derive(Default)]
pub struct Survey {
    /// For each member, what has its name, if that could be seen.
    pub found: Vec<Option<Found>>,
    /// The names in each directory that could be listed, by the member that has its path. Only those are kept that
    /// matter to a search for extras: directories, names that no member has, and git's own files.
    pub listings: HashMap<Id, Names>,
}

/// What one directory holds.
struct Listing {
    dir: Id,
    names: Names,
    found: Vec<(Id, Found)>,
}

/// Looks into each directory below `top` that has the name of one which is `selected`.
pub fn run(plan: &Plan<'_>, top: BorrowedFd<'_>, selected: &[bool]) -> Result<Survey> {
    let snapshot = plan.snapshot;
    let is_entered = |&id: &Id| selected[id as usize] && snapshot.entry(id).is_dir();
    let mut dirs = [TOP].into_iter().chain(snapshot.ids()).filter(is_entered);
    let shares = std::iter::from_fn(move || {
        let mut share = Vec::new();
        let mut entries = 0;
        while entries < SHARE
            && let Some(dir) = dirs.next()
        {
            entries += 1 + snapshot.entry(dir).child_count();
            share.push(dir);
        }
        (!share.is_empty()).then_some(share)
    });
    let list_share = |beneath: &mut Beneath<'_>, share: Vec<Id>| {
        share.into_iter().filter_map(|dir| list(plan, beneath, dir, selected).ok()).collect::<Vec<_>>()
    };
    let mut survey = Survey { found: vec![None; snapshot.id_count()], listings: HashMap::new() };
    let take = |listings: Vec<Listing>| {
        for Listing { dir, names, found } in listings {
            survey.listings.insert(dir, names);
            found.into_iter().for_each(|(id, found)| survey.found[id as usize] = Some(found));
        }
        snapshot.monitor().advance(0).with_path(path::bytes(plan.dest.given))
    };
    let workers = Workers::per_core(64).at_most(snapshot.id_count() / SHARE);
    parallel::ordered(shares, workers, || Beneath::new(top), list_share, take)?;
    Ok(survey)
}

fn list(plan: &Plan<'_>, beneath: &mut Beneath<'_>, dir: Id, selected: &[bool]) -> io::Result<Listing> {
    let path = plan.path(dir);
    let is_in_other_mount =
        !plan.mount_points.is_empty() && path::prefixes(&path).any(|above| plan.mount_points.contains(above));
    if dir != TOP && is_in_other_mount {
        return Err(io::ErrorKind::CrossesDevices.into());
    }
    let handle = beneath.open_dir(&path)?;
    let mut names = host::list(&handle)?;
    let mut found = Vec::new();
    for entry in plan.snapshot.entry(dir).children().filter(|entry| selected[entry.id() as usize]) {
        let is_mount_point = !plan.mount_points.is_empty() && plan.mount_points.contains(entry.path());
        if !is_mount_point && let Ok(stat) = rustix::fs::statat(&handle, entry.name(), AtFlags::SYMLINK_NOFOLLOW) {
            let mut one = Found::from(stat);
            let cache = plan.file_cache.as_ref().filter(|_| one.meta.kind == Kind::File);
            one.unchanged = cache.and_then(|cache| cache.find(&(&stat).into()));
            found.push((entry.id(), one));
        }
    }
    let is_file_of_member = |name: &[u8]| {
        let place = found.binary_search_by_key(&name, |&(id, _)| plan.snapshot.entry(id).name());
        place.is_ok_and(|place| found[place].1.meta.kind != Kind::Dir)
    };
    names.retain(|(name, _)| HostRepository::looks_for(name) || !is_file_of_member(name));
    Ok(Listing { dir, names, found })
}
