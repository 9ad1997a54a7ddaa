//! The start of an entry: a preamble, and then a header with everything but the large tables.

use super::key::Key;
use super::portable::record::Recording;
use crate::compress::seek_table::SeekTable;
use crate::host::accounts::Accounts;
use crate::model::finding::Findings;
use crate::tree::Summary;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

/// Starts every entry. The number goes up with any change to what a scan yields or how it is stored.
/// It is in the machine's byte order, as the tables are.
const MAGIC: [u8; 8] = u64::to_ne_bytes(0x7476_6978_0000_000c);
/// The magic, then the header's length and checksum.
const PREAMBLE: usize = 16;
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// It is written with borrowed seek tables, and read with owned ones.
#[derive(Serialize, Deserialize)]
pub struct Header<Table = SeekTable> {
    pub key: Key,
    pub summary: Summary,
    pub seek_tables: Vec<Table>,
    pub findings: Findings,
    pub accounts: Accounts,
    pub record: Vec<u8>,
    pub identity_as_base: Option<String>,
    /// For each part, its headers, if they are to be confirmed as it is read.
    pub recordings: Vec<Option<Recording>>,
    pub columns: Vec<ColumnHeader>,
}

/// One of the large tables, which follow the header in this order.
#[derive(Serialize, Deserialize)]
pub struct ColumnHeader {
    pub rows: usize,
    /// The CRC-32 of each chunk.
    pub checksums: Vec<u32>,
}

/// The preamble and the `header`, for an entry of any kind.
pub fn encode(header: &impl Serialize) -> io::Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(&(VERSION, header)).map_err(io::Error::other)?;
    let len = bytes.len() as u32;
    Ok([&MAGIC[..], &len.to_le_bytes(), &crc32fast::hash(&bytes).to_le_bytes(), &bytes].concat())
}

/// Reads the header of an entry, if that is sound and of this user and this version. Returns where it ends as well.
pub fn read<H: DeserializeOwned>(entry: &File) -> Option<(H, u64)> {
    let metadata = entry.metadata().ok()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return None;
    }
    let mut preamble = [0; PREAMBLE];
    entry.read_exact_at(&mut preamble, 0).ok()?;
    let ([len, checksum], _) = preamble.strip_prefix(&MAGIC)?.as_chunks() else { return None };
    let len = u64::from(u32::from_le_bytes(*len));
    if len > metadata.len() {
        return None;
    }
    let mut bytes = vec![0; len as usize];
    entry.read_exact_at(&mut bytes, PREAMBLE as u64).ok()?;
    if crc32fast::hash(&bytes) != u32::from_le_bytes(*checksum) {
        return None;
    }
    let (version, header): (&str, H) = postcard::from_bytes(&bytes).ok()?;
    (version == VERSION).then_some((header, PREAMBLE as u64 + len))
}
