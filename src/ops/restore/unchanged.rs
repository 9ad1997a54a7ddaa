//! For a rollback: finding the members that the destination has already, in whole or but for their attributes.

use super::Action;
use super::attributes::{Attributes, Differences};
use super::plan::{Found, Plan};
use crate::blob::fit;
use crate::host::{self, Beneath};
use crate::model::error::{Result, WithPath};
use crate::model::member::{Kind, Xattrs};
use crate::model::path;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::Warning;
use crate::snapshot::{Content, Opener};
use crate::tree::Id;
use crate::work::parallel;
use hashbrown::HashSet;
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

const BUFFER: usize = 256 * 1024;
/// Members handed to a thread at a time, and how many bytes end such a batch early.
const BATCH_FILES: usize = 256;
const BATCH_BYTES: u64 = 2 << 20;

/// Takes out of what `plan` overwrites all that has the right contents.
pub fn find(plan: &mut Plan<'_>) -> Result<()> {
    let Some(top) = plan.dest.top else { return Ok(()) };
    let (snapshot, tree) = (plan.snapshot, &plan.snapshot.tree);
    let size = |id: &Id| tree.node(*id).size();
    let has_same_size = |id: &Id| plan.found_alike(*id).is_some_and(|found| found.meta.size == size(id));
    let mut ids: Vec<Id> = plan.with_action(Action::Overwrite).filter(has_same_size).collect();
    ids.extend(plan.finished_directories().into_iter().filter(|&id| plan.action(id) == Some(Action::Merge)));
    ids.sort_by_key(|&id| (tree.node(id).source, tree.node(id).data));
    snapshot.monitor.expect("comparing", ids.iter().map(size).fold(0, u64::saturating_add));

    let mut alike = Vec::new();
    let threads = if snapshot.is_one_way() { 1 } else { parallel::threads() };
    let compare = |comparer: &mut Comparer<'_>, batch: Vec<Id>| -> Result<Vec<_>> {
        batch.into_iter().filter_map(|id| comparer.compare(id).transpose()).collect()
    };
    let batches = parallel::batches(ids.into_iter(), BATCH_FILES, BATCH_BYTES, size);
    parallel::ordered(
        batches,
        (threads, 64),
        || Comparer::new(plan, top),
        compare,
        |batch| batch.map(|batch| alike.extend(batch)),
    )?;

    let (dirs, others): (Vec<_>, Vec<_>) = alike.into_iter().partition(|&(id, _)| tree.node(id).is_dir());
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
    let mut changed_in: HashSet<Id> = plan.written().map(|id| tree.node(id).parent).collect();
    changed_in.extend(plan.extras.iter().filter_map(|extra| tree.lookup(path::split(&extra.path).0)));
    for (id, mut differences) in dirs {
        differences.time &= !changed_in.contains(&id);
        if !differences.is_empty() && !tree.node(id).is_implied() {
            plan.updated_dirs.insert(id);
        }
    }
    Ok(())
}

/// A file that is written anew loses the xattrs that the snapshot does not record.
fn name_lost_xattrs(plan: &mut Plan<'_>, top: BorrowedFd<'_>) {
    let (mut beneath, mut warnings) = (Beneath::new(top), Vec::new());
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
pub fn open_found(dir: BorrowedFd<'_>, name: &[u8], found: &Found) -> io::Result<File> {
    let how =
        if found.meta.kind == Kind::File { OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY } else { OFlags::PATH };
    let file = rustix::fs::openat(dir, name, how | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    if Found::from(rustix::fs::fstat(&file)?).file != found.file {
        return Err(io::Error::other("something else took its place during the restore"));
    }
    Ok(file.into())
}

struct Comparer<'a> {
    plan: &'a Plan<'a>,
    beneath: Beneath<'a>,
    opener: Opener<'a>,
    stored_bytes: Vec<u8>,
    found_bytes: Vec<u8>,
}

impl<'a> Comparer<'a> {
    fn new(plan: &'a Plan<'a>, top: BorrowedFd<'a>) -> Self {
        let (stored_bytes, found_bytes) = (vec![0; BUFFER], vec![0; BUFFER]);
        Comparer { plan, beneath: Beneath::new(top), opener: plan.snapshot.opener(), stored_bytes, found_bytes }
    }

    /// How the attributes of what has the name of `id` differ, if its contents are the member's.
    fn compare(&mut self, id: Id) -> Result<Option<(Id, Differences)>> {
        let plan = self.plan;
        let Some(found) = plan.found(id) else { return Ok(None) };
        let compared = self.xattrs_if_alike(id, found).and_then(|found_xattrs| {
            let Some(found_xattrs) = found_xattrs else { return Ok(None) };
            let attributes =
                Attributes { plan, id, meta: plan.snapshot.tree.node(id).meta(), xattrs: self.opener.xattrs(id)? };
            Ok(Some((id, attributes.differences(&found.meta, &found_xattrs))))
        });
        plan.snapshot.monitor.advance(0).with_path(path::bytes(plan.dest.given))?;
        match compared {
            Err(error) if is_own_trouble(&error) => Err(error).with_path(&plan.shown_path(id)),
            // What cannot be read is written anew, and a member that cannot be read fails there.
            compared => Ok(compared.unwrap_or_default()),
        }
    }

    fn xattrs_if_alike(&mut self, id: Id, found: &Found) -> io::Result<Option<Xattrs>> {
        let (plan, path) = (self.plan, self.plan.path(id));
        let (dir, name) = self.beneath.parent(&path)?;
        let is_alike = match found.meta.kind {
            Kind::File => {
                let (file, content) = (open_found(dir, name, found)?, self.opener.open(id)?);
                let is_alike = self.has_contents(id, &file, &content)?;
                return is_alike.then(|| host::xattr::read_open(file.as_fd())).transpose();
            }
            Kind::Symlink => rustix::fs::readlinkat(dir, name, Vec::new())?.as_bytes() == plan.target(id),
            _ => found.meta.device == plan.snapshot.tree.node(id).meta().device,
        };
        is_alike.then(|| host::xattr::read(dir, name)).transpose()
    }

    fn has_contents(&mut self, id: Id, file: &File, content: &Content<'_>) -> io::Result<bool> {
        let size = content.meta.size;
        if size != self.plan.snapshot.tree.node(id).size() {
            return Ok(false);
        }
        // Where both have a hole there is nothing to read.
        let mut ranges = content.data_ranges()?;
        if self.plan.snapshot.tree.node(id).is_sparse() {
            ranges.extend(host::data_ranges(file, size)?);
        }
        for range in ranges {
            for at in range.clone().step_by(BUFFER) {
                let len = fit(BUFFER, at, range.end);
                let (stored, found) = (&mut self.stored_bytes[..len], &mut self.found_bytes[..len]);
                content.read_exact_at(stored, at)?;
                if host::read_at(file, found, at)? < len || stored != found {
                    return Ok(false);
                }
                self.plan.snapshot.monitor.advance(len as u64)?;
            }
        }
        Ok(true)
    }
}
