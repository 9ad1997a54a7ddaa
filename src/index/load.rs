//! Opening an entry of the cache.
//!
//! Its tables are read a chunk at a time, on first use. That makes mounting a million members again 3.9 times as fast.
//! It also means that damage can show late, so a chunk that fails its checksum is replaced by scanning again.

use super::header::{self, ColumnHeader, Header};
use super::key::Key;
use super::portable::record::Recording;
use crate::compress::seek_table::SeekTable;
use crate::host::accounts::Accounts;
use crate::model::finding::Findings;
use crate::model::record::PackRecord;
use crate::model::table::Column;
use crate::tree::Tree;
use parking_lot::Mutex;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

/// All that reading an archive, or a stack of layers, through has shown.
pub struct Index {
    pub tree: Tree,
    pub seek_tables: Vec<SeekTable>,
    pub findings: Findings,
    /// The names in ACLs that the tree has this machine's ids for.
    pub accounts: Accounts,
    pub record: PackRecord,
    /// What a checkpoint on this archive knows it by, once that has been worked out.
    pub identity_as_base: Option<String>,
    /// For each part, the headers that were taken down of it, if it asked for that.
    pub recordings: Vec<Option<Recording>>,
}

impl Index {
    fn columns_mut(&mut self) -> Vec<&mut dyn Column> {
        let of_seek_tables = self.seek_tables.iter_mut().flat_map(SeekTable::columns_mut);
        self.tree.columns_mut().into_iter().chain(of_seek_tables).collect()
    }
}

/// An entry of at most this many bytes is read at once, so that a long chain of checkpoints holds few descriptors.
const SHORT_ENTRY: u64 = 64 * 1024;

enum EntryBytes {
    InMemory(Vec<u8>),
    InFile(File),
}

impl EntryBytes {
    fn new(file: File, len: u64) -> Option<EntryBytes> {
        if len > SHORT_ENTRY {
            return Some(EntryBytes::InFile(file));
        }
        let mut bytes = vec![0; len as usize];
        file.read_exact_at(&mut bytes, 0).ok().map(|()| EntryBytes::InMemory(bytes))
    }

    /// Fills `buffer` from a range that lay within the entry when it was opened. Returns whether it could.
    fn read(&self, buffer: &mut [u8], offset: u64) -> bool {
        match self {
            EntryBytes::InMemory(bytes) => {
                buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
                true
            }
            EntryBytes::InFile(file) => file.read_exact_at(buffer, offset).is_ok(),
        }
    }
}

/// An open entry, and the scan that stands in for its damaged chunks, which is made when the first one is met.
struct ChunkSource<F> {
    entry: EntryBytes,
    rescanned: LazyLock<Option<Mutex<Index>>, F>,
}

impl<F: FnOnce() -> Option<Mutex<Index>>> ChunkSource<F> {
    /// Fills `chunk` from `offset` in the table with this `number`, which is stored from `start` on.
    fn read(&self, chunk: &mut [u8], number: usize, start: u64, offset: usize, checksum: u32) {
        let was_read = self.entry.read(chunk, start + offset as u64);
        if was_read && crc32fast::hash(chunk) == checksum {
            return;
        }
        let again = self.rescanned.as_ref().map(|index| index.lock().columns_mut()[number].chunk_at(offset).to_vec());
        let sound = again.filter(|bytes| crc32fast::hash(bytes) == checksum);
        chunk.copy_from_slice(&sound.expect("the cached index is damaged, and the archive no longer reads as it did"));
    }
}

/// The cached index for `key` in `directory`. `rescan` is called if a part of it turns out to be damaged.
pub fn load(directory: &Path, key: &Key, rescan: impl FnOnce() -> Option<Index> + Send + 'static) -> Option<Index> {
    let entry = directory.join(key.file_name());
    let file = File::open(&entry).ok()?;
    let (header, mut end) = header::read::<Header>(&file)?;
    if header.key != *key || !header.accounts.are_current() {
        return None;
    }
    let file_len = file.metadata().ok()?.len();
    // Entries that were used longest ago go first.
    let _ = file.set_modified(SystemTime::now());
    let rescanned = LazyLock::new(move || {
        let _ = std::fs::remove_file(entry);
        rescan().map(Mutex::new)
    });
    let source = Arc::new(ChunkSource { entry: EntryBytes::new(file, file_len)?, rescanned });

    let mut index = Index {
        tree: Tree::default(),
        seek_tables: header.seek_tables,
        findings: header.findings,
        accounts: header.accounts,
        record: PackRecord::decode(&header.record).ok()?,
        identity_as_base: header.identity_as_base,
        recordings: header.recordings,
    };
    index.tree.summary = header.summary;
    let columns = index.columns_mut();
    if columns.len() != header.columns.len() {
        return None;
    }
    for (number, (column, ColumnHeader { rows, checksums })) in columns.into_iter().zip(header.columns).enumerate() {
        let (row_len, chunk_len) = column.sizes();
        let len = rows.checked_mul(row_len)?;
        let start = end;
        end = start.checked_add(len as u64)?;
        if end > file_len || len.div_ceil(chunk_len) != checksums.len() {
            return None;
        }
        let source = source.clone();
        let load_chunk = move |offset: usize, chunk: &mut [u8]| {
            source.read(chunk, number, start, offset, checksums[offset / chunk_len])
        };
        column.attach(rows, Box::new(load_chunk));
    }
    Some(index)
}
