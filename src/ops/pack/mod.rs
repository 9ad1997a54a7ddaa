//! Writing a snapshot as a normalized archive whose bytes depend on the tree alone.

mod attempt;
mod collect;
pub mod compress;
mod filling;
mod normalize;
pub mod options;
pub mod output;
mod pieces;
mod plan;
mod tasks;

use crate::model::error::{Error, Result};
use crate::snapshot::Snapshot;
use attempt::{AttemptError, Chance, TRIES};
use hashbrown::HashMap;
use options::{PackOptions, PackReport};
use output::{Destination, Output};
use plan::Plan;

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
    options.compression.level(options.level)?;
    let mut destination = Destination::new(output)?;
    let mut lost = HashMap::new();
    for tries in 1.. {
        let plan = Plan::new(snapshot, options, destination.path(), &mut lost)?;
        let chance = Chance { can_start_over: destination.is_atomic(), reads_again: tries < TRIES };
        match destination.write(snapshot.monitor(), |sink| collect::write(&plan, sink, chance)) {
            Ok(report) => return Ok(report),
            Err(AttemptError::Failed(error)) => return Err(error),
            // This ends: past the first few tries, each leaves out at least one more member.
            Err(AttemptError::StartOver { lost: more, .. }) if chance.can_start_over => lost.extend(more),
            Err(AttemptError::StartOver { cause, .. }) => return Err(Error::SourceChanged(cause)),
        }
    }
    unreachable!("the last try returns")
}
