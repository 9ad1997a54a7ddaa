//! Writing a snapshot as a normalized archive whose bytes depend on the tree alone.

mod compress;
mod output;
mod pieces;
mod plan;
mod tasks;

pub use compress::Compression;
pub use output::Output;

use crate::error::{Error, Remark, Result};
use crate::limits::Quotas;
use crate::links::OutsideLinks;
use crate::member::Preserve;
use crate::parallel::{self, Buffers};
use crate::path::Shown;
use crate::snapshot::Snapshot;
use crate::tree::Id;
use hashbrown::HashMap;
use output::{Destination, Sink};
use pieces::{Maker, Piece};
use plan::Plan;
use sha2::{Digest, Sha256};

/// How often a file that changes is read, and how often a pack starts over, before it gives up.
const TRIES: usize = 3;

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
    pub remarks: Vec<Remark>,
}

/// Why one go at writing the archive did not count.
enum Setback {
    Failed(Error),
    /// With these members now known to be lost, or after this one changed, another go may succeed.
    StartOver {
        lost: Vec<(Id, Remark)>,
        cause: Remark,
    },
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Setback::Failed(error)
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
        let can_start_over = destination.is_atomic() && tries < TRIES;
        match destination.write(&snapshot.monitor, |sink| write(&plan, sink, can_start_over)) {
            Ok(report) => return Ok(report),
            Err(Setback::Failed(error)) => return Err(error),
            Err(Setback::StartOver { lost: more, .. }) if can_start_over => lost.extend(more),
            Err(Setback::StartOver { cause, .. }) => {
                return Err(Error::Unmet(format!(
                    "{}: {}; pack again when the source is quiet, or --exclude it",
                    Shown(&cause.path),
                    cause.message
                )));
            }
        }
    }
    unreachable!("the last try returns")
}

/// Takes the pieces in order, and keeps the accounts.
struct Collector<'a, 's> {
    plan: &'a Plan<'a>,
    sink: &'a mut Sink<'s>,
    buffers: &'a Buffers,
    report: PackReport,
    digest: Option<Sha256>,
    /// The checksum so far of the long file being written.
    sum: crc32fast::Hasher,
    lost: Vec<(Id, Remark)>,
    can_start_over: bool,
}

fn write(plan: &Plan<'_>, sink: &mut Sink<'_>, can_start_over: bool) -> Result<PackReport, Setback> {
    let (options, buffers) = (plan.options, Buffers::default());
    let threads = options.threads.unwrap_or_else(parallel::threads);
    plan.snapshot.monitor.expect("packing", plan.size);
    let report = PackReport { remarks: plan.remarks.clone(), ..PackReport::default() };
    let mut collector = Collector {
        plan,
        sink,
        buffers: &buffers,
        report,
        digest: options.digest.then(Sha256::new),
        sum: Default::default(),
        lost: Vec::new(),
        can_start_over,
    };
    let mut maker = Maker::new(plan, &buffers);
    parallel::ordered(
        tasks::all(plan),
        (threads, threads + 2),
        || Maker::new(plan, &buffers),
        Maker::make,
        |piece| {
            let mut pending = std::collections::VecDeque::from(collector.take(piece?)?);
            while let Some(task) = pending.pop_front() {
                collector.take(maker.make(task)?)?.into_iter().rev().for_each(|task| pending.push_front(task));
            }
            Ok::<(), Setback>(())
        },
    )?;
    collector.require_needed()?;
    let Collector { mut report, digest, lost, .. } = collector;
    report.remarks.extend(lost.into_iter().map(|(_, remark)| remark));
    report.remarks.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(PackReport { digest: digest.map(|digest| digest.finalize().into()), ..report })
}

impl<'a> Collector<'a, '_> {
    /// Writes `piece`. Returns what its maker left to be done before the next.
    fn take(&mut self, mut piece: Piece<'a>) -> Result<Vec<tasks::Task<'a>>, Setback> {
        self.sum.combine(&piece.sum);
        if let Some(file) = &piece.ends {
            piece.remarks.extend(file.settle(std::mem::take(&mut self.sum).finalize())?);
        }
        self.lost.extend(piece.lost);
        // Going on finds all that are lost in one go, but a stream must not get its end marker.
        if !self.can_start_over {
            self.require_needed()?;
        }
        let report = &mut self.report;
        let (tar, output) = (piece.tar.bytes(), piece.compressed.as_ref().unwrap_or(&piece.tar).bytes());
        (report.members, report.size) = (report.members + piece.members, report.size.saturating_add(piece.size));
        (report.tar_size, report.output_size) =
            (report.tar_size + tar.len() as u64, report.output_size + output.len() as u64);
        self.plan.require_within_quotas(report.members, report.size)?;
        self.digest.iter_mut().for_each(|digest| digest.update(tar));
        self.sink.write(output, piece.read)?;
        report.remarks.extend(piece.remarks);
        piece.compressed.into_iter().chain([piece.tar]).for_each(|buffer| self.buffers.give(buffer.into_inner()));
        Ok(piece.rest)
    }

    /// Fails if a member is lost that another one, already planned, rests on.
    fn require_needed(&mut self) -> Result<(), Setback> {
        match self.lost.iter().find(|(id, _)| self.plan.needed.contains(id)) {
            Some((_, remark)) => {
                let cause = Remark { message: format!("{}, and a link rests on it", remark.message), ..remark.clone() };
                Err(Setback::StartOver { lost: std::mem::take(&mut self.lost), cause })
            }
            None => Ok(()),
        }
    }
}
