//! The tar format alone: one scanner, one writer. The scanner reports what it saw and judges nothing.

mod acl_text;
mod header;
mod not_tar;
mod pax;
mod scan;
mod sparse;
pub mod write;
mod xattr_records;

pub use scan::{ScanOptions, Scanned, scan};

use crate::model::finding::Code;

/// What starts a pax comment that holds a pack's record. Other readers pass over comments.
const RECORD_PREFIX: &[u8] = b"tarview:";
/// The name of a global header after the end marker, which holds a part of what a pack learned too late for its start.
const LATE_RECORD_NAME: &[u8] = b"TarviewRecord";

/// Why a header, or what belongs to it, cannot be used.
#[derive(Debug)]
struct Flaw(Code, String);

impl Flaw {
    fn new(code: Code, cause: impl Into<String>) -> Self {
        Flaw(code, cause.into())
    }
}
