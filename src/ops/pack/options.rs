//! How to pack, and what a pack reports.

use super::compress::Compression;
use crate::model::limits::Quotas;
use crate::model::preserve::Preserve;
use crate::model::warning::Warning;
use crate::tree::links::OutsideLinks;

/// What to do about a file that changes each time that it is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnChange {
    /// Store it as last read, and mark it so.
    #[default]
    Keep,
    /// Leave it out.
    Skip,
    /// Fail the pack.
    Fail,
}

/// How to pack.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PackOptions {
    /// The compression of the output.
    pub compression: Compression,
    /// Its level, or `None` for the usual one: 6 for gzip and 3 for zstd.
    pub level: Option<i32>,
    /// What to keep that is otherwise normalized.
    pub preserve: Preserve,
    /// Times after this, in seconds since 1970, become this.
    pub clamp_mtime: Option<i64>,
    /// What to do with links that lead outside.
    pub outside_links: OutsideLinks,
    /// Write only what passes a strict [`check`](crate::check).
    pub strict: bool,
    /// Compute the SHA-256 of the uncompressed tar.
    pub digest: bool,
    /// End a compressed archive with its portable index, as is the default.
    pub index: bool,
    /// How much the archive may hold.
    pub quotas: Quotas,
    /// Threads that read and compress, or `None` for one a core, within the [`Budget`](crate::Budget).
    /// The output does not depend on it.
    pub threads: Option<usize>,
    /// What to do about a file that keeps changing.
    pub on_change: OnChange,
}

impl Default for PackOptions {
    fn default() -> Self {
        PackOptions {
            compression: Compression::None,
            level: None,
            preserve: Preserve::default(),
            clamp_mtime: None,
            outside_links: OutsideLinks::Keep,
            strict: false,
            digest: false,
            index: true,
            quotas: Quotas::default(),
            threads: None,
            on_change: OnChange::Keep,
        }
    }
}

/// What a pack wrote.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct PackReport {
    /// Members written.
    pub members: u64,
    /// The length of the files among them.
    pub size: u64,
    /// The length of the tar.
    pub tar_size: u64,
    /// The length of the output, after compression.
    pub output_size: u64,
    /// The SHA-256 of the uncompressed tar, if it was asked for.
    pub digest: Option<[u8; 32]>,
    /// The file name of its base, if it is a checkpoint. The counts above are then only of what it holds itself.
    pub base: Option<Vec<u8>>,
    /// How many paths a checkpoint removes from its base. A directory counts as one, with all that it held.
    pub removed: u64,
    /// What was changed or left out.
    pub remarks: Vec<Warning>,
}
