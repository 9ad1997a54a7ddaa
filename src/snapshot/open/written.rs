//! Indexing a compressed pack while it is written: for the portable index at its end, and for the cache.
//!
//! The scanner reads the very bytes that are being compressed. Without the entry in the cache, the first checkpoint on
//! a pack of 50,000 files takes six times as long.

use super::opened::{Context, Purpose};
use super::part::Part;
use super::validate::{Pass, Stacking, Validated};
use super::{archive, scan};
use crate::blob::Blob;
use crate::blob::pieces::PieceHasher;
use crate::blob::stream::Stream;
use crate::compress::cache::BlockCache;
use crate::compress::handover::{Chunk, Handover};
use crate::compress::seek_table::SeekTable;
use crate::compress::stream::DecodedStream;
use crate::index::load::Index;
use crate::index::portable::record::{self, Detail, Recording};
use crate::index::portable::write;
use crate::index::store::UnsavedIndex;
use crate::model::bytes::sha256_text;
use crate::model::finding::{Findings, Subject};
use crate::model::limits::Quotas;
use crate::model::member::Member;
use crate::snapshot::options::OpenOptions;
use crate::tar;
use crate::tar::scan::state::{ScanOptions, Scanned};
use crate::tree::build::Builder;
use crate::work::buffers::Buffers;
use crate::work::parallel;
use crossbeam_channel::{Receiver, Sender};
use std::mem;
use std::path::Path;
use std::sync::Arc;

/// Which indexes of a pack to make.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub portable: bool,
    /// The quotas with which the pack will be opened, if the cache is to get an entry for that.
    pub cached_for: Option<Quotas>,
}

/// Takes the tar of a pack, a piece at a time, and the file that is made of it.
pub struct TarWatcher<'a> {
    /// The buffers of the pieces come back here.
    pub buffers: &'a Buffers,
    /// The way to the scanner, and the way back.
    scanner: Option<(Sender<Chunk>, Receiver<Option<ScannedPack>>)>,
    len: u64,
    hasher: PieceHasher,
}

/// What the scan of a pack gives.
struct ScannedPack {
    recording: Option<Recording>,
    for_cache: Option<PendingIndex>,
}

/// The indexes of a pack.
#[derive(Default)]
pub struct Indexes {
    pub portable: Option<Vec<u8>>,
    pub for_cache: Option<PendingIndex>,
}

impl TarWatcher<'_> {
    /// Takes the next bytes of the file itself.
    pub fn take_output(&mut self, bytes: &[u8]) {
        if self.scanner.is_some() {
            self.hasher.update(bytes);
        }
    }

    /// Takes the next piece of the tar, which is the first `len` bytes of `buffer`.
    pub fn take(&mut self, mut buffer: Vec<u8>, len: usize) {
        let Some((scanner, _)) = &self.scanner else { return self.buffers.give(buffer) };
        buffer.truncate(len);
        // If the scanner has given up, there is just no index.
        let _ = scanner.send(Chunk::new(self.len, buffer));
        self.len += len as u64;
    }

    /// Ends the tar, which was compressed as `table` says. An index that would pass a limit is left out.
    pub fn finish(&mut self, table: SeekTable) -> Indexes {
        let scanned = self.scanner.take().and_then(|(sender, scanned)| {
            drop(sender);
            scanned.recv().ok()?
        });
        let Some(ScannedPack { recording, mut for_cache }) = scanned else { return Indexes::default() };
        let hashes = mem::take(&mut self.hasher).finish();
        let portable = recording.and_then(|recording| write::encode(recording, &table, &hashes).ok());
        if let Some(PendingIndex { index, .. }) = &mut for_cache {
            index.seek_tables = vec![table];
            // A consolidated checkpoint has another identity, which is checked when it is first used.
            index.identity_as_base = index.record.lineage.consolidates.is_none().then(|| sha256_text(hashes.sha256));
        }
        Indexes { portable, for_cache }
    }
}

/// The entry of a pack in the cache, but for what can be known only once the file is there.
pub struct PendingIndex {
    index: Index,
    pass: Pass,
}

/// Runs `write`, and scans the tar that it gives to its watcher, if any index is `wanted`.
pub fn watch<T>(wanted: Wanted, write: impl FnOnce(TarWatcher<'_>) -> T) -> T {
    let handover = Handover::default();
    let mut watcher = TarWatcher { buffers: &handover.buffers, scanner: None, len: 0, hasher: PieceHasher::default() };
    if !wanted.portable && wanted.cached_for.is_none() {
        return write(watcher);
    }
    let (sender, chunks) = crossbeam_channel::bounded(2);
    let (report, scanned) = crossbeam_channel::bounded(1);
    watcher.scanner = Some((sender, scanned));
    let handover = &handover;
    let scan = move || {
        let scanned = scan_tar(&mut DecodedStream::new(chunks, handover), wanted);
        let _ = report.send(scanned);
    };
    parallel::with_helper(scan, || write(watcher)).1
}

fn scan_tar(stream: &mut dyn Stream, wanted: Wanted) -> Option<ScannedPack> {
    let quotas = wanted.cached_for.unwrap_or_default();
    let options = OpenOptions { quotas, ..OpenOptions::default() };
    let pass = Pass::new(Stacking::Single, &Context::new(&options, Purpose::Read, BlockCache::new(None)));
    // The pack has held itself to its quotas, and its bytes must not depend on those.
    let unlimited = ScanOptions { quotas: Quotas { members: u64::MAX, size: u64::MAX }, ..pass.scan_options() };
    let mut findings = pass.purpose.findings(Subject::default());
    let mut builder = wanted.cached_for.map(|quotas| Builder::new(quotas.members, 0));
    let build = |member: &mut Member, findings: &mut Findings| {
        builder.take_if(|builder| !builder.add(member, findings).unwrap_or(false));
        true
    };
    let detail = wanted.portable.then_some(Detail::HeadersAndDigests);
    let scan_all = |stream: &mut dyn Stream| tar::scan::scan(stream, unlimited, &mut findings, build);
    let (scanned, recording) = record::during(stream, detail, scan_all).ok()?;
    if scanned.early_end.is_some() || stream.skip(1).ok()? > 0 {
        return None;
    }
    let Scanned { accounts, record, .. } = scanned;
    let (table, spill) = Default::default();
    let validated = Validated { table, spill, findings, accounts, record, recording: None };
    let finished = builder.and_then(|builder| scan::finish(builder, vec![validated], &pass).ok());
    let index = finished.map(|finished| finished.index).filter(|index| !index.findings.has_errors());
    Some(ScannedPack { recording, for_cache: index.map(|index| PendingIndex { index, pass }) })
}

impl PendingIndex {
    /// Caches it in `directory` as the index of `pack`, which must have settled. A failure only costs time later.
    pub fn save(self, directory: &Path, pack: Arc<dyn Blob>) {
        let Index { tree, seek_tables, findings, accounts, record, identity_as_base, recordings } = self.index;
        let with_appendix = |mut table: SeekTable| {
            table.stored_len = pack.size();
            Arc::new(table)
        };
        let seek_tables = seek_tables.into_iter().map(with_appendix).collect();
        let Some(key) = archive::key(&[Part::new(pack)], &self.pass) else { return };
        let directory = directory.into();
        let tree = Arc::new(tree);
        let is_worth_saving = true;
        UnsavedIndex {
            directory,
            key,
            tree,
            seek_tables,
            findings,
            accounts,
            record,
            identity_as_base,
            recordings,
            is_worth_saving,
        }
        .save();
    }
}
