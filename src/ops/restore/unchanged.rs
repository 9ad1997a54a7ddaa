//! For a rollback: finding the members that the destination has already, in whole or but for their attributes.

use super::attributes::{Attributes, Differences};
use super::plan::{Found, Plan};
use super::report::Action;
use crate::host::{self, Beneath};
use crate::index::file_cache::{FileCache, Unchanged};
use crate::model::error::{Result, WithPath};
use crate::model::member::{Kind, Xattrs};
use crate::model::path;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::Warning;
use crate::snapshot::compare::Comparer;
use crate::snapshot::content::{Content, Opener};
use crate::snapshot::read_many::{self, Location};
use crate::tree::Id;
use hashbrown::HashMap;
use rustix::fs::{Mode, OFlags, Stat};
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;

/// Takes out of what `plan` overwrites all that has the right contents.
pub fn find(plan: &mut Plan<'_>) -> Result<()> {
    let Some(top) = plan.dest.top else { return Ok(()) };
    let snapshot = plan.snapshot;
    let size = |id: &Id| snapshot.entry(*id).size();
    let has_same_size = |id: &Id| plan.found_alike(*id).is_some_and(|found| found.meta.size == size(id));
    let mut ids: Vec<Id> = plan.with_action(Action::Overwrite).filter(has_same_size).collect();
    ids.extend(plan.finished_directories().into_iter().filter(|&id| plan.action(id) == Some(Action::Merge)));
    let alike = compare_all(plan, top, ids)?;
    if let Some(cache) = &plan.file_cache {
        cache.save();
    }

    let (dirs, others): (Vec<_>, Vec<_>) = alike.into_iter().partition(|&(id, _)| snapshot.entry(id).is_dir());
    for (id, differences) in others {
        if differences.is_empty() {
            plan.set(id, Action::Unchanged);
        } else if plan.found(id).is_some_and(|found| !found.has_other_names) {
            // With other names, it gets a new inode: they may be outside, as in a package manager's store.
            plan.set(id, Action::Update);
        }
    }
    name_lost_xattrs(plan, top);
    // That a directory gets its time back after a change in it goes without saying.
    let changed_in = plan.changed_directories();
    for (id, mut differences) in dirs {
        if differences.is_empty() {
            plan.matching_dirs.insert(id);
        }
        differences.time &= !changed_in.contains(&id);
        if !differences.is_empty() && !snapshot.entry(id).is_implied() {
            plan.updated_dirs.insert(id);
        }
    }
    Ok(())
}

/// Those of `ids` whose contents the destination has, each with how its attributes differ there.
fn compare_all(plan: &Plan<'_>, top: BorrowedFd<'_>, ids: Vec<Id>) -> Result<Vec<(Id, Differences)>> {
    let snapshot = plan.snapshot;
    // Where several names of one member are names of one file there too, the first stands for them all.
    let mut distinct = Vec::new();
    let mut first_places = HashMap::new();
    let mut places = Vec::new();
    for &id in &ids {
        let entry = snapshot.entry(id);
        let place = match plan.found(id) {
            Some(found) if entry.kind() == Kind::File && entry.is_hard_linked() => {
                *first_places.entry((entry.inode(), found.file)).or_insert(distinct.len())
            }
            _ => distinct.len(),
        };
        if place == distinct.len() {
            distinct.push(id);
        }
        places.push(place);
    }
    let is_read = |&id: &Id| known_alike(plan, id).is_none();
    let locate = |id: &Id| if is_read(id) { snapshot.entry(*id).location_to_compare() } else { Location::default() };
    let locations: Vec<_> = distinct.iter().map(locate).collect();
    let _announced = snapshot.announce_comparing(distinct.iter().copied().filter(is_read));
    snapshot.monitor().expect("comparing", locations.iter().map(|file| file.len).fold(0, u64::saturating_add));
    let compare = |inspector: &mut Inspector<'_>, number: usize| inspector.compare(distinct[number]);
    let results = read_many::in_best_order(&locations, || Inspector::new(plan, top), compare)?;
    Ok(ids.into_iter().zip(places).filter_map(|(id, place)| Some((id, results[place].clone()?))).collect())
}

/// The cache and the place in it of the file that has the name of `id`, if that is known to have the member's bytes.
fn known_alike<'a>(plan: &'a Plan<'_>, id: Id) -> Option<(&'a FileCache, Unchanged)> {
    let cache = plan.file_cache.as_ref()?;
    let file = plan.found(id)?.unchanged?;
    cache.has_bytes_of(file, plan.snapshot.entry(id).origin()?).then_some((cache, file))
}

/// A file that is written anew loses the xattrs that the snapshot does not record.
fn name_lost_xattrs(plan: &mut Plan<'_>, top: BorrowedFd<'_>) {
    let mut beneath = Beneath::new(top);
    let mut warnings = Vec::new();
    let is_file = |&id: &Id| plan.found_alike(id).is_some_and(|found| found.meta.kind == Kind::File);
    for id in plan.with_action(Action::Overwrite).filter(is_file) {
        let path = plan.path(id);
        let xattrs = beneath.parent(&path).and_then(|(dir, name)| host::xattr::read(dir, name)).unwrap_or_default();
        let unrecorded = xattrs.iter().filter(|(name, _)| !plan.records_xattr(name));
        warnings.extend(unrecorded.filter_map(|(name, _)| Warning::dropped_xattr(&path, name)));
    }
    plan.warnings.extend(warnings);
}

/// Opens the file that was `found` as `name` in `dir`, to read it or to change its attributes.
pub fn open_found(dir: BorrowedFd<'_>, name: &[u8], found: &Found) -> io::Result<(File, Stat)> {
    let is_file = found.meta.kind == Kind::File;
    let how = if is_file { OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY } else { OFlags::PATH };
    let file = rustix::fs::openat(dir, name, how | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let stat = rustix::fs::fstat(&file)?;
    if Found::from(stat).file != found.file {
        return Err(io::Error::other("something else took its place during the restore"));
    }
    Ok((file.into(), stat))
}

/// What one thread needs to hold members against the destination.
struct Inspector<'a> {
    plan: &'a Plan<'a>,
    beneath: Beneath<'a>,
    opener: Opener<'a>,
    comparer: Comparer,
}

impl<'a> Inspector<'a> {
    fn new(plan: &'a Plan<'a>, top: BorrowedFd<'a>) -> Self {
        Inspector { plan, beneath: Beneath::new(top), opener: plan.snapshot.opener(), comparer: Comparer::default() }
    }

    /// How the attributes of what has the name of `id` differ, if its contents are the member's.
    fn compare(&mut self, id: Id) -> Result<Option<Differences>> {
        let plan = self.plan;
        let compared = self.try_compare(id);
        plan.snapshot.monitor().advance(0).with_path(path::bytes(plan.dest.given))?;
        match compared {
            Err(error) if is_own_trouble(&error) => Err(error).with_path(&plan.shown_path(id)),
            // What cannot be read is written anew, and a member that cannot be read fails there.
            Err(_) => Ok(None),
            Ok(differences) => Ok(differences),
        }
    }

    fn try_compare(&mut self, id: Id) -> io::Result<Option<Differences>> {
        let plan = self.plan;
        let Some(found) = plan.found(id) else { return Ok(None) };
        let Some(found_xattrs) = self.xattrs_if_alike(id, found)? else { return Ok(None) };
        let attributes = Attributes { plan, id, meta: plan.snapshot.entry(id).meta(), xattrs: self.opener.xattrs(id)? };
        Ok(Some(attributes.differences(&found.meta, &found_xattrs)))
    }

    /// The xattrs of what was `found`, if it has the contents of the member `id`.
    fn xattrs_if_alike(&mut self, id: Id, found: &Found) -> io::Result<Option<Xattrs>> {
        let plan = self.plan;
        let known = known_alike(plan, id);
        if known.is_some_and(|(cache, file)| !cache.has_xattrs(file)) {
            return Ok(Some(Xattrs::new()));
        }
        let path = plan.path(id);
        let (dir, name) = self.beneath.parent(&path)?;
        let is_alike = match found.meta.kind {
            Kind::File if known.is_some() => true,
            Kind::File => {
                let (file, stat) = open_found(dir, name, found)?;
                let in_destination = Content::of_file(file, &stat, plan.file_cache.as_ref());
                let is_alike =
                    self.comparer.are_equal(&self.opener.open(id)?, &in_destination, plan.snapshot.monitor())?;
                return is_alike.then(|| in_destination.xattrs()).transpose();
            }
            Kind::Symlink => rustix::fs::readlinkat(dir, name, Vec::new())?.as_bytes() == plan.target(id),
            _ => found.meta.device == plan.snapshot.entry(id).meta().device,
        };
        is_alike.then(|| host::xattr::read(dir, name)).transpose()
    }
}
