//! Writing a snapshot as a normalized archive whose bytes depend on the tree alone.

pub mod attempt;
pub mod checkpoint;
mod collect;
pub mod compress;
pub mod consolidate;
mod delta;
mod filling;
mod normalize;
pub mod options;
pub mod output;
mod pieces;
pub mod plan;
mod tasks;

use crate::blob::Blob;
use crate::index::file_cache::Row;
use crate::model::error::{Error, Result};
use crate::snapshot::Snapshot;
use crate::snapshot::open::archive;
use crate::snapshot::open::written::{self, PendingIndex, Wanted};
use attempt::{AttemptError, Chance, TRIES};
use compress::Compression;
use hashbrown::HashMap;
use options::{PackOptions, PackReport};
use output::{Destination, Output};
use plan::Plan;
use std::sync::Arc;

/// Writes `snapshot` to `output`.
///
/// ```
/// # let (workspace, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # std::fs::write(workspace.path().join("main.rs"), "fn main() {}")?;
/// # let archive = scratch.path().join("ws.tar.zst");
/// use tarview::{Compression, OpenOptions, Output, PackOptions, Snapshot};
///
/// let mut options = PackOptions::default();
/// options.compression = Compression::Zstd;
/// let snapshot = Snapshot::open(&workspace, &OpenOptions::default())?;
/// let report = tarview::pack(&snapshot, Output::File(&archive), &options)?;
/// assert_eq!(report.members, 1);
/// assert!(tarview::check(&archive, &OpenOptions::default(), true)?.accepted);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn pack(snapshot: &Snapshot, output: Output<'_>, options: &PackOptions) -> Result<PackReport> {
    write(snapshot, Destination::new(output)?, options, |_| Ok(()))
}

/// Writes `snapshot` to `destination`, and starts over where a live source spoils an attempt.
///
/// `adjust` gets the plan for a whole pack, and may make that of a checkpoint from it.
fn write(
    snapshot: &Snapshot,
    mut destination: Destination<'_>,
    options: &PackOptions,
    adjust: impl Fn(&mut Plan<'_>) -> Result<()>,
) -> Result<PackReport> {
    options.compression.level(options.level)?;
    destination.require_not_among(snapshot.bases())?;
    snapshot.confirm_headers()?;
    let mut lost = HashMap::new();
    let mut tries = 0;
    let written = loop {
        tries += 1;
        let mut plan = Plan::new(snapshot, options, destination.path(), &mut lost)?;
        adjust(&mut plan)?;
        plan.choose_carrier();
        let chance = Chance { can_start_over: destination.is_atomic(), reads_again: tries < TRIES };
        // A plain tar is as quick to scan later, and `tar -r` would leave an index at its end stale.
        let is_compressed = options.compression != Compression::None;
        let is_cached = is_compressed
            && destination.is_new_file()
            && snapshot.cache_directory().is_some()
            && archive::is_worth_caching(plan.member_count(), plan.size);
        let wanted =
            Wanted { portable: is_compressed && options.index, cached_for: is_cached.then_some(options.quotas) };
        let attempt = written::watch(wanted, |watcher| {
            destination.write(snapshot.monitor(), |sink| collect::write(&plan, sink, chance, watcher))
        });
        match attempt {
            Ok(written) => break written,
            Err(AttemptError::Failed(error)) => return Err(error),
            // This ends: past the first few tries, each leaves out at least one more member.
            Err(AttemptError::StartOver { lost: more, .. }) if chance.can_start_over => lost.extend(more),
            Err(AttemptError::StartOver { cause, .. }) => return Err(Error::SourceChanged(cause)),
        }
    };
    remember(snapshot, &destination, written.cache_rows, written.index);
    Ok(written.report)
}

/// Caches what writing has shown: which live files the archive holds and where, and its `index`.
fn remember(snapshot: &Snapshot, destination: &Destination<'_>, rows: Vec<Row>, index: Option<PendingIndex>) {
    // Getting at the file waits for the clock to tick.
    let archive = if rows.is_empty() && index.is_none() { None } else { destination.written_blob() };
    if let Some(cache) = snapshot.file_cache() {
        if let Some(identity) = archive.as_ref().and_then(Blob::identity) {
            cache.learn(identity.key(), rows);
        }
        cache.save();
    }
    if let (Some(index), Some(archive), Some(directory)) = (index, archive, snapshot.cache_directory()) {
        index.save(directory, Arc::new(archive));
    }
}
