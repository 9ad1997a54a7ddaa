//! Writing an entry of the cache.

use super::directory;
use super::header::{self, ColumnHeader, Header};
use super::key::Key;
use crate::compress::seek_table::SeekTable;
use crate::host::accounts::Accounts;
use crate::host::{self, NewFile};
use crate::model::finding::Findings;
use crate::model::record::PackRecord;
use crate::model::table::Column;
use crate::tree::Tree;
use rustix::fd::AsFd;
use std::fs::DirBuilder;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

/// An index that is worth caching, and has not been written yet.
pub struct UnsavedIndex {
    pub directory: PathBuf,
    pub key: Key,
    pub tree: Arc<Tree>,
    pub seek_tables: Vec<Arc<SeekTable>>,
    pub findings: Findings,
    pub accounts: Accounts,
    pub record: PackRecord,
}

impl UnsavedIndex {
    /// Whether writing it takes a good part of the time that making it did, as it does for a plain tar.
    pub fn is_slow_to_save(&self) -> bool {
        self.seek_tables.iter().all(|table| table.codec.is_none())
    }

    /// Writes its entry, which appears whole or not at all. A failure only costs time later, so it is no error.
    pub fn save(self) {
        if let Err(error) = self.write() {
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
        let header = header::encode(&Header {
            version: header::VERSION.into(),
            key: self.key,
            summary: self.tree.summary,
            seek_tables: self.seek_tables.iter().map(|table| &**table).collect(),
            findings: self.findings,
            accounts: self.accounts,
            record: self.record.encode(),
            columns: columns.iter().map(describe).collect(),
        })?;
        let len = header.len() + columns.iter().map(len_of).sum::<usize>();

        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        directory::make_room(&self.directory, len as u64)?;
        let handle = host::open_dir(&self.directory)?;
        let entry = NewFile::create(handle.as_fd())?;
        let mut out = BufWriter::new(&entry.file);
        out.write_all(&header)?;
        for chunk in columns.iter().flat_map(|column| column.chunks()) {
            out.write_all(chunk)?;
        }
        out.into_inner()?;
        // It is not synced, since what a crash leaves fails its checksums.
        entry.publish(name.as_bytes(), true)
    }
}
