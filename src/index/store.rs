//! Writing an entry of the cache.

use super::directory;
use super::header::{self, ColumnHeader, Header};
use super::key::Key;
use super::portable::record::Recording;
use crate::compress::seek_table::SeekTable;
use crate::host::accounts::Accounts;
use crate::model::finding::Findings;
use crate::model::record::PackRecord;
use crate::model::table::Column;
use crate::tree::Tree;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// An index that may be cached, and has not been written yet.
pub struct UnsavedIndex {
    pub directory: PathBuf,
    pub key: Key,
    pub tree: Arc<Tree>,
    pub seek_tables: Vec<Arc<SeekTable>>,
    pub findings: Findings,
    pub accounts: Accounts,
    pub record: PackRecord,
    pub identity_as_base: Option<String>,
    pub recordings: Vec<Option<Recording>>,
    /// Whether it was costly to make, and is not in the cache as it is.
    pub is_worth_saving: bool,
}

impl UnsavedIndex {
    /// Whether writing it takes a good part of the time that making it did, as it does for a plain tar.
    pub fn is_slow_to_save(&self) -> bool {
        self.is_worth_saving && self.seek_tables.iter().all(|table| table.codec.is_none())
    }

    /// Writes its entry, if it is worth that. A failure only costs time later, so it is no error.
    pub fn save(self) {
        if self.is_worth_saving
            && let Err(error) = self.write()
        {
            log::debug!("the index is not cached: {error}");
        }
    }

    fn write(self) -> io::Result<()> {
        let mut columns = self.tree.columns().to_vec();
        columns.extend(self.seek_tables.iter().flat_map(|table| table.columns()));
        let len_of = |column: &&dyn Column| column.chunks().map(<[u8]>::len).sum::<usize>();
        let describe = |column: &&dyn Column| {
            let (row_len, _) = column.sizes();
            ColumnHeader { rows: len_of(column) / row_len, checksums: column.chunks().map(crc32fast::hash).collect() }
        };
        let name = self.key.file_name();
        let header = header::encode(&Header::<&SeekTable> {
            key: self.key,
            summary: self.tree.summary,
            seek_tables: self.seek_tables.iter().map(|table| &**table).collect(),
            findings: self.findings,
            accounts: self.accounts,
            record: self.record.encode(),
            identity_as_base: self.identity_as_base,
            recordings: self.recordings,
            columns: columns.iter().map(describe).collect(),
        })?;
        let chunks = columns.iter().flat_map(|column| column.chunks());
        let parts: Vec<&[u8]> = [&header[..]].into_iter().chain(chunks).collect();
        directory::write_entry(&self.directory, &name, &parts)
    }
}
