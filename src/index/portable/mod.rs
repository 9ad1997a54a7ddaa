//! The portable index, with which an archive can be opened without reading it. `docs/formats.md` has the layout.
//!
//! It holds no tree. It holds the bytes that the scanner reads of the tar, which are its headers, and the scanner is
//! run over those again when it is opened. With them come the seek table, and a hash for each piece of the file.
//!
//! [`record`] takes the headers during a scan, and [`write`] makes an index of them. [`read`] opens one, [`replay`]
//! gives its headers to the scanner, and [`claims`] holds the archive against them as it is read. [`evidence`] compares
//! all of an index with its archive. An index is untrusted input.

pub mod claims;
pub mod evidence;
mod format;
mod headers;
pub mod read;
pub mod record;
mod replay;
pub mod write;

/// What is added to the name of an archive for that of its index.
pub const SUFFIX: &str = ".tvi";
