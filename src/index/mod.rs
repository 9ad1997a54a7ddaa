//! The on-disk cache, of which losing any part costs time only, and the [`portable`] index, which is a stored format.
//!
//! An *index* holds the result of scanning one exact version of an archive. A [`file_cache`] holds what is known about
//! the files of one directory. Each entry is a checksummed header and then large tables, whose checksums the header
//! has.

pub mod directory;
pub mod file_cache;
mod header;
pub mod key;
pub mod load;
pub mod portable;
pub mod prune;
pub mod store;
