//! What replacing and rolling back refuse, because they would delete what the user cannot have meant them to.

use super::options::Existing;
use super::plan::Plan;
use crate::host::mountinfo::{self, MountInfo};
use crate::host::{self};
use crate::model::error::{Error, Result};
use crate::model::obstacle::Obstacle;
use crate::model::path;
use crate::snapshot::Snapshot;
use crate::snapshot::entry::Entry;
use crate::snapshot::open::chain;
use crate::snapshot::open::opened::Trust;
use crate::tree::{Id, TOP};
use hashbrown::HashSet;
use std::path::{Path, PathBuf};

/// The error that refuses the whole restore.
pub fn refusal(plan: &Plan<'_>, obstacle: Obstacle) -> Error {
    let dest = plan.dest.real.to_path_buf();
    if plan.is_rollback() { Error::CannotRollBack { dest, obstacle } } else { Error::CannotReplace { dest, obstacle } }
}

/// Refuses a snapshot that may lack members which it should have.
pub fn require_whole_snapshot(plan: &Plan<'_>) -> Result<()> {
    if plan.options.existing == Existing::Replace && !plan.snapshot.is_whole() {
        return Err(refusal(plan, Obstacle::PartialSnapshot));
    }
    if let Some(finding) = plan.snapshot.incomplete_dump() {
        return Err(refusal(plan, Obstacle::IncompleteDump(Box::new(finding.clone()))));
    }
    if plan.snapshot.trust() == Trust::FoundIndex {
        return Err(refusal(plan, Obstacle::FoundIndex));
    }
    if plan.snapshot.is_salvaged() {
        return Err(refusal(plan, Obstacle::Salvaged));
    }
    Ok(())
}

/// The device and inode of all that `snapshot` is read from, and of the archives behind any of our mounts on the way.
pub fn sources(snapshot: &Snapshot, mounts: &[MountInfo]) -> HashSet<(u64, u64)> {
    let mut sources = HashSet::new();
    let mut pending: Vec<PathBuf> = snapshot.locations().to_vec();
    while let Some(location) = pending.pop() {
        let Ok(stat) = rustix::fs::stat(&location) else { continue };
        if sources.insert((stat.st_dev, stat.st_ino)) {
            pending.extend(mounts.iter().filter(|mount| mount.device == stat.st_dev).filter_map(mountinfo::archive_of));
        }
    }
    sources
}

/// The device and inode of the checkpoints that are kept beside the snapshot's archive in `dest`, and of their bases.
///
/// Those that were taken later are not in the snapshot, and may be the only copy of the state that is rolled back.
pub fn neighbouring_checkpoints(snapshot: &Snapshot, dest: &Path) -> HashSet<(u64, u64)> {
    let archives = snapshot.locations().iter().filter(|location| location.starts_with(dest) && location.is_file());
    let dirs: HashSet<&Path> = archives.filter_map(|archive| archive.parent()).collect();
    let mut checkpoints = HashSet::new();
    for (file, base) in dirs.into_iter().flat_map(|dir| chain::checkpoints_in(dir, |_| true)) {
        let both = [file.with_file_name(path::host(&base)), file];
        let stats = both.iter().filter_map(|archive| rustix::fs::lstat(archive).ok());
        checkpoints.extend(stats.map(|stat| (stat.st_dev, stat.st_ino)));
    }
    checkpoints
}

/// Refuses a snapshot with no members, and a destination that is plainly one of the snapshot's subdirectories.
pub fn require_no_slip(plan: &Plan<'_>) -> Result<()> {
    let Some(top) = plan.dest.top.filter(|_| !plan.options.force && !plan.snapshot.is_partial()) else { return Ok(()) };
    let names = host::open_dir_at(top, b".").and_then(host::list).unwrap_or_default();
    if names.is_empty() {
        return Ok(());
    }
    let snapshot = plan.snapshot;
    if snapshot.entry(TOP).child_count() == 0 {
        return Err(refusal(plan, Obstacle::EmptySnapshot));
    }
    let in_common = |dir: Id| names.iter().filter(|(name, _)| snapshot.entry(dir).child_id(name).is_some()).count();
    let real = path::bytes(plan.dest.real);
    let named_alike = path::slashes(real).filter_map(|slash| snapshot.id_of(&real[slash + 1..]));
    let only_dir = |&dir: &Id| snapshot.entry(dir).only_child().filter(Entry::is_dir).map(|entry| entry.id());
    let holding_all = std::iter::successors(only_dir(&TOP), only_dir);
    let candidates = named_alike.chain(holding_all).filter(|&id| snapshot.entry(id).is_dir());
    match candidates.max_by_key(|&dir| in_common(dir)).filter(|&dir| in_common(dir) > in_common(TOP)) {
        Some(dir) => Err(refusal(plan, Obstacle::LooksLikeSubdirectory(snapshot.path_of(dir)))),
        None => Ok(()),
    }
}
