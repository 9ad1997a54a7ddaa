//! The on-disk cache of scans. An entry holds facts about one exact version of an archive, and losing it costs time
//! only.
//!
//! An entry is a checksummed header and then the large tables. The header has a checksum for each chunk of those.

pub mod directory;
mod header;
pub mod key;
pub mod load;
pub mod store;
