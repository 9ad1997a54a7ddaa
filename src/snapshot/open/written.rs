//! Indexing a compressed pack while it is written, so that the next command does not have to decode it.
//!
//! The scanner reads the very bytes that are being compressed. Without this, the first checkpoint on a pack of 50,000
//! files takes six times as long.

use super::opened::{Context, Purpose};
use super::part::Part;
use super::validate::{Pass, Stacking, Validated};
use super::{archive, scan};
use crate::blob::Blob;
use crate::blob::stream::Stream;
use crate::compress::cache::BlockCache;
use crate::compress::codec;
use crate::compress::handover::{Chunk, Handover};
use crate::compress::seek_table::SeekTable;
use crate::compress::spill::Spill;
use crate::compress::stream::DecodedStream;
use crate::index::load::Index;
use crate::index::store::UnsavedIndex;
use crate::model::bytes::sha256_text;
use crate::model::finding::Subject;
use crate::model::limits::Quotas;
use crate::snapshot::options::OpenOptions;
use crate::tar;
use crate::tar::scan::state::ScanOptions;
use crate::tree::build::Builder;
use crate::work::buffers::Buffers;
use crate::work::parallel;
use crossbeam_channel::Sender;
use sha2::{Digest, Sha256};
use std::path::Path;
use std::sync::Arc;

/// Takes the tar of a pack, a piece at a time.
pub struct TarWatcher<'a> {
    /// The buffers of the pieces come back here.
    pub buffers: &'a Buffers,
    scanner: Option<Sender<Chunk>>,
    len: u64,
    /// The digest of the file so far, which is its identity as a base.
    digest: &'a mut Sha256,
}

impl TarWatcher<'_> {
    /// Takes the next bytes of the file itself.
    pub fn take_output(&mut self, bytes: &[u8]) {
        if self.scanner.is_some() {
            self.digest.update(bytes);
        }
    }

    /// Takes the next piece of the tar, which is the first `len` bytes of `buffer`.
    pub fn take(&mut self, mut buffer: Vec<u8>, len: usize) {
        let Some(scanner) = &self.scanner else { return self.buffers.give(buffer) };
        buffer.truncate(len);
        // If the scanner has given up, there is just no index.
        let _ = scanner.send(Chunk::new(self.len, buffer));
        self.len += len as u64;
    }
}

/// The index of a pack, but for what can be known only once the file is there.
pub struct PendingIndex {
    index: Index,
    pass: Pass,
}

/// Whether the index of a compressed pack of so many `members`, and files of this `size`, is worth caching.
pub fn is_worth_indexing(members: u64, size: u64) -> bool {
    members >= archive::MANY_MEMBERS || size >= archive::MANY_BYTES
}

/// Runs `write`. If `quotas` are given, it also scans the tar that is written, as one who opens it with those would.
pub fn watch<T>(quotas: Option<Quotas>, write: impl FnOnce(TarWatcher<'_>) -> T) -> (T, Option<PendingIndex>) {
    let handover = Handover::default();
    let buffers = &handover.buffers;
    let mut digest = Sha256::new();
    let Some(quotas) = quotas else {
        return (write(TarWatcher { buffers, scanner: None, len: 0, digest: &mut digest }), None);
    };
    let (sender, chunks) = crossbeam_channel::bounded(2);
    let scan = || scan_tar(&mut DecodedStream::new(chunks, &handover), quotas);
    let watcher = TarWatcher { buffers, scanner: Some(sender), len: 0, digest: &mut digest };
    let (scanned, written) = parallel::with_helper(scan, || write(watcher));
    let mut pending = scanned.flatten();
    // A consolidated checkpoint has another identity, which is checked when it is first used.
    if let Some(pending) = pending.as_mut().filter(|pending| pending.index.record.lineage.consolidates.is_none()) {
        pending.index.identity_as_base = Some(sha256_text(digest.finalize()));
    }
    (written, pending)
}

fn scan_tar(stream: &mut dyn Stream, quotas: Quotas) -> Option<PendingIndex> {
    let options = OpenOptions { quotas, ..OpenOptions::default() };
    let pass = Pass::new(Stacking::Single, &Context::new(&options, Purpose::Read, BlockCache::new(None)));
    let mut findings = pass.purpose.findings(Subject::default());
    let mut builder = Builder::new(quotas.members, 0);
    let mut is_built = true;
    let options = ScanOptions { ignore_zeros: false, salvage: false, has_digest: false, is_device: false, quotas };
    let scanned = tar::scan::scan(stream, options, &mut findings, |member, findings| {
        is_built = builder.add(member, findings).unwrap_or(false);
        is_built
    });
    let scanned = scanned.ok().filter(|scanned| is_built && scanned.early_end.is_none())?;
    let table = SeekTable::plain(stream.position());
    let validated =
        Validated { table, spill: Spill::default(), findings, accounts: scanned.accounts, record: scanned.record };
    let index = scan::finish(builder, vec![validated], &pass).ok()?.index;
    (!index.findings.has_errors()).then_some(PendingIndex { index, pass })
}

impl PendingIndex {
    /// Caches it in `directory` as the index of `pack`, which must have settled. A failure only costs time later.
    pub fn save(self, directory: &Path, pack: Arc<dyn Blob>) {
        if let Some(index) = self.complete(directory, Part::new(pack)) {
            index.save();
        }
    }

    fn complete(self, directory: &Path, pack: Part) -> Option<UnsavedIndex> {
        let Index { tree, seek_tables, findings, accounts, record, identity_as_base } = self.index;
        let table = codec::table_of_pack(pack.codec().ok()??, &pack.input, seek_tables[0].len).ok()??;
        Some(UnsavedIndex {
            directory: directory.into(),
            key: archive::key(&[pack], &self.pass)?,
            tree: Arc::new(tree),
            seek_tables: vec![Arc::new(table)],
            findings,
            accounts,
            record,
            identity_as_base,
            is_worth_saving: true,
        })
    }
}
