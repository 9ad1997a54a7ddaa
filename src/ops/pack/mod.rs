//! Writing a snapshot as a normalized archive whose bytes depend on the tree alone.

mod collect;
mod compress;
mod normalize;
mod output;
mod pieces;
mod plan;
mod tasks;

pub use compress::Compression;
pub use output::Output;

use crate::model::error::{Error, Result};
use crate::model::limits::Quotas;
use crate::model::preserve::Preserve;
use crate::model::warning::Warning;
use crate::snapshot::Snapshot;
use crate::tree::Id;
use crate::tree::links::OutsideLinks;
use collect::Chance;
use hashbrown::HashMap;
use output::Destination;
use plan::Plan;

/// How often a file that changes is read before it counts as one that keeps changing.
const TRIES: usize = 3;

/// What to do about a file that changes each time that it is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnChange {
    /// Store it as last read, and mark it so.
    #[default]
    Keep,
    /// Leave it out.
    Skip,
    /// Fail the pack.
    Fail,
}

/// How to pack.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PackOptions {
    /// The compression of the output.
    pub compression: Compression,
    /// Its level, or `None` for the usual one: 6 for gzip and 3 for zstd.
    pub level: Option<i32>,
    /// What to keep that is otherwise normalized.
    pub preserve: Preserve,
    /// Times after this, in seconds since 1970, become this.
    pub clamp_mtime: Option<i64>,
    /// What to do with links that lead outside.
    pub outside_links: OutsideLinks,
    /// Write only what passes `check --strict`.
    pub strict: bool,
    /// Compute the SHA-256 of the uncompressed tar.
    pub digest: bool,
    /// How much the archive may hold.
    pub quotas: Quotas,
    /// Threads that read and compress, or `None` for one a core. The output does not depend on it.
    pub threads: Option<usize>,
    /// What to do about a file that keeps changing.
    pub on_change: OnChange,
}

impl Default for PackOptions {
    fn default() -> Self {
        PackOptions {
            compression: Compression::None,
            level: None,
            preserve: Preserve::default(),
            clamp_mtime: None,
            outside_links: OutsideLinks::Keep,
            strict: false,
            digest: false,
            quotas: Quotas::default(),
            threads: None,
            on_change: OnChange::Keep,
        }
    }
}

/// What a pack wrote.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct PackReport {
    /// Members written.
    pub members: u64,
    /// The length of the files among them.
    pub size: u64,
    /// The length of the tar.
    pub tar_size: u64,
    /// The length of the output, after compression.
    pub output_size: u64,
    /// The SHA-256 of the uncompressed tar, if it was asked for.
    pub digest: Option<[u8; 32]>,
    /// What was changed or left out.
    pub remarks: Vec<Warning>,
}

/// Why one go at writing the archive did not count.
enum AttemptError {
    Failed(Error),
    /// With these members now known to be lost, or after this one changed, another go may succeed.
    StartOver {
        lost: Vec<(Id, Warning)>,
        cause: Box<Warning>,
    },
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        AttemptError::Failed(error)
    }
}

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
/// let report = tarview::pack(&Snapshot::open(&workspace, &OpenOptions::default())?, Output::File(&archive), &options)?;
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
        match destination.write(&snapshot.monitor, |sink| collect::write(&plan, sink, chance)) {
            Ok(report) => return Ok(report),
            Err(AttemptError::Failed(error)) => return Err(error),
            // This ends: past the first few tries, each leaves out at least one more member.
            Err(AttemptError::StartOver { lost: more, .. }) if chance.can_start_over => lost.extend(more),
            Err(AttemptError::StartOver { cause, .. }) => return Err(Error::SourceChanged(cause)),
        }
    }
    unreachable!("the last try returns")
}
