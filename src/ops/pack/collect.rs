//! Taking the pieces of the archive in order, writing them out, and keeping the accounts.

use super::attempt::{AttemptError, Chance};
use super::compress::Framing;
use super::options::{OnChange, PackReport};
use super::output::Sink;
use super::pieces::{Maker, Piece};
use super::plan::{Plan, omitted_path};
use super::tasks::{self, OpenFile, Reading, Task};
use crate::compress::appendix;
use crate::index::file_cache::Row;
use crate::model::error::WithPath;
use crate::model::record::{PackRecord, Text};
use crate::model::warning::{Warning, WarningCode};
use crate::snapshot::open::written::{Indexes, PendingIndex, TarWatcher};
use crate::snapshot::read_many;
use crate::tar::write;
use crate::tree::Id;
use sha2::{Digest, Sha256};
use std::collections::VecDeque;

struct Collector<'a, 's> {
    plan: &'a Plan<'a>,
    sink: &'a mut Sink<'s>,
    watcher: TarWatcher<'a>,
    framing: Framing,
    report: PackReport,
    digest: Option<Sha256>,
    /// The checksum so far of the long file being written.
    sum: crc32fast::Hasher,
    lost: Vec<(Id, Warning)>,
    cache_rows: Vec<Row>,
    chance: Chance,
}

/// What came of writing the whole archive.
pub struct Written {
    pub report: PackReport,
    /// Where the bytes of live files are in it, for the file cache.
    pub cache_rows: Vec<Row>,
    /// Its entry for the index cache, if one was wanted.
    pub index: Option<PendingIndex>,
}

pub fn write(
    plan: &Plan<'_>,
    sink: &mut Sink<'_>,
    chance: Chance,
    watcher: TarWatcher<'_>,
) -> Result<Written, AttemptError> {
    let options = plan.options;
    let buffers = watcher.buffers;
    plan.snapshot.monitor().expect("packing", plan.size);
    let mut collector = Collector {
        plan,
        sink,
        watcher,
        framing: Framing::new(options.compression),
        report: PackReport::default(),
        digest: options.digest.then(Sha256::new),
        sum: Default::default(),
        lost: Vec::new(),
        cache_rows: Vec::new(),
        chance,
    };
    collector.emit(collector.framing.header(), 0)?;
    let mut maker = Maker::new(plan, buffers);
    let new_maker = || Maker::new(plan, buffers);
    plan.snapshot.expect_reads(plan.members().filter(|&id| plan.has_data(id)));
    let _announced = plan.snapshot.announce(plan.members().filter(|&id| plan.has_data(id)));
    read_many::in_given_order(tasks::all(plan), options.threads, new_maker, Maker::make, |piece| {
        let mut pending = VecDeque::from(collector.take(piece?)?);
        while let Some(task) = pending.pop_front() {
            for rest in collector.take(maker.make(task)?)?.into_iter().rev() {
                pending.push_front(rest);
            }
        }
        Ok::<(), AttemptError>(())
    })?;
    collector.require_needed()?;
    let late_record = collector.late_record();
    if !late_record.is_empty() {
        let mut bytes = Vec::new();
        write::late_record(&late_record.encode(), &mut bytes);
        collector.take(maker.make(Task::Trailer(bytes))?)?;
    }
    collector.emit(&collector.framing.trailer(), 0)?;
    let index = collector.append_index()?;
    let Collector { mut report, digest, lost, cache_rows, .. } = collector;
    report.remarks.extend(plan.warnings.iter().cloned().chain(lost.into_iter().map(|(_, warning)| warning)));
    report.remarks.sort_by(|one, other| one.path.cmp(&other.path));
    report.digest = digest.map(|digest| digest.finalize().into());
    let exceptions = plan.late_record.lineage.whiteouts.as_ref();
    report.removed = (plan.whiteouts.len() + exceptions.map_or(0, |exceptions| exceptions.removed.len())) as u64;
    report.base = plan.record.lineage.base.as_ref().map(|base| base.name.0.clone());
    Ok(Written { report, cache_rows, index })
}

impl<'a> Collector<'a, '_> {
    /// Writes `piece`. Returns what its maker left to be done before the next.
    fn take(&mut self, piece: Piece<'a>) -> Result<Vec<Task<'a>>, AttemptError> {
        self.sum.combine(&piece.sum);
        self.lost.extend(piece.lost);
        if let Some(file) = &piece.ends {
            self.settle(file)?;
        }
        // Going on finds all that are lost in one go, but a stream must not get its end marker.
        if !self.chance.can_start_over {
            self.require_needed()?;
        }
        for mut row in piece.cache_rows {
            row.offset += self.report.tar_size;
            self.cache_rows.push(row);
        }
        let tar = piece.tar.bytes();
        self.report.members += piece.members;
        self.report.size = self.report.size.saturating_add(piece.size);
        self.report.tar_size += tar.len() as u64;
        self.report.remarks.extend(piece.warnings);
        self.plan.require_within_quotas(self.report.members, self.report.size)?;
        if let Some(digest) = &mut self.digest {
            digest.update(tar);
        }
        match piece.compressed {
            Some(compressed) => {
                self.framing.add(&compressed, tar.len());
                self.emit(compressed.bytes.bytes(), piece.read)?;
                self.watcher.buffers.give(compressed.bytes.into_inner());
            }
            None => self.emit(tar, piece.read)?,
        }
        let len = tar.len();
        self.watcher.take(piece.tar.into_inner(), len);
        Ok(piece.rest)
    }

    /// Writes `bytes` to the output, for which `read` bytes of files were read.
    fn emit(&mut self, bytes: &[u8], read: u64) -> Result<(), AttemptError> {
        self.watcher.take_output(bytes);
        self.report.output_size += bytes.len() as u64;
        Ok(self.sink.write(bytes, read)?)
    }

    /// Ends the file with its portable index, if it is to have one. Returns its entry for the cache.
    fn append_index(&mut self) -> Result<Option<PendingIndex>, AttemptError> {
        let table = self.framing.seek_table(self.report.output_size).with_path(b"indexing")?;
        let codec = table.codec;
        let Indexes { portable, for_cache } = self.watcher.finish(table);
        if let Some((codec, portable)) = codec.zip(portable) {
            self.emit(&appendix::encode(codec, &portable), 0)?;
        }
        Ok(for_cache)
    }

    /// Judges a long file, all of which has been read. Most of it has been written too.
    fn settle(&mut self, file: &OpenFile<'_>) -> Result<(), AttemptError> {
        let sum = std::mem::take(&mut self.sum).finalize();
        let Chance { can_start_over, reads_again } = self.chance;
        let warnings = match (file.settle(|| sum)?, self.plan.options.on_change) {
            (Reading::Whole(warnings), _) => warnings,
            _ if can_start_over && reads_again => return Err(self.start_over(file.skipped())),
            (_, OnChange::Skip) if can_start_over => {
                self.lost.push((file.id, file.skipped()));
                return Err(self.start_over(file.skipped()));
            }
            (_, OnChange::Fail) => return Err(file.error().into()),
            // A stream cannot take back what it has got.
            (_, OnChange::Keep | OnChange::Skip) => file.kept_torn(),
        };
        self.report.remarks.extend(warnings);
        Ok(())
    }

    fn start_over(&mut self, cause: Warning) -> AttemptError {
        AttemptError::StartOver { lost: std::mem::take(&mut self.lost), cause: Box::new(cause) }
    }

    /// Fails if a member is lost that another one, already planned, rests on.
    fn require_needed(&mut self) -> Result<(), AttemptError> {
        let Some((_, warning)) = self.lost.iter().find(|(id, _)| self.plan.needed.contains(id)) else { return Ok(()) };
        let cause = Warning { message: format!("{}, and a link rests on it", warning.message), ..warning.clone() };
        Err(self.start_over(cause))
    }

    /// What the archive has yet to say of itself: what reading showed, and the rest too if no member has carried that.
    fn late_record(&self) -> PackRecord {
        let is_written = |path: &Vec<u8>| !self.lost.iter().any(|(_, lost)| lost.path == *path);
        let is_carried = self.plan.carrier.as_ref().is_some_and(is_written);
        let mut record = if is_carried { PackRecord::default() } else { self.plan.record.clone() };
        record.merge(self.plan.late_record.clone());
        record.omitted.extend(self.lost.iter().filter_map(|(_, warning)| omitted_path(warning)));
        let changing = self.report.remarks.iter().filter(|warning| warning.code == WarningCode::KeptChanging);
        record.changing.extend(changing.map(|warning| Text(warning.path.clone())));
        record
    }
}
