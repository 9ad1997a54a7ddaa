//! The parts of a portable index as they are stored. Those must stay readable, so a change takes a new version.
//!
//! The body comes first, with its sections in the order of [`Sections`]. The summary and the footer follow it.

use crate::blob::pieces::Disagreement;
use crate::compress::format::Codec;
use crate::compress::seek_table::{Check, Checksum, SeekPoint};
use serde::{Deserialize, Serialize};
use std::io;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const MAGIC: [u8; 8] = *b"tarviewi";
pub const VERSION: u32 = 1;
/// A run of headers is cut after this many bytes, and a frame ends with the run that takes it to this many.
pub const LONGEST_RUN: usize = 1 << 20;
/// No frame decodes to more than this.
pub const LONGEST_FRAME: usize = 3 * LONGEST_RUN;
/// The codecs, by their numbers from 1 on. A plain tar has 0.
pub const CODECS: [Codec; 5] = [Codec::Gzip, Codec::Zstd, Codec::Xz, Codec::Bzip2, Codec::Lz4];

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Footer {
    /// The BLAKE3 of the summary and then of the two numbers below.
    pub hash: [u8; 32],
    pub summary_len: U32,
    pub version: U32,
    pub magic: [u8; 8],
}

impl Footer {
    pub fn new(summary: &[u8], version: u32) -> Footer {
        let summary_len = U32::new(summary.len() as u32);
        let mut hasher = blake3::Hasher::new();
        hasher.update(summary).update(summary_len.as_bytes()).update(&version.to_le_bytes());
        Footer { hash: hasher.finalize().into(), summary_len, version: version.into(), magic: MAGIC }
    }
}

/// All that is needed to find and to check the rest. It is stored in postcard's wire format.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// The length of the archive's file without any appendix, and the SHA-256 of that much.
    pub stored_len: u64,
    pub sha256: [u8; 32],
    pub codec: u8,
    /// Whether the compression has checksums over all of the tar.
    pub has_checksums: bool,
    pub sections: Sections,
    /// A hash for each piece of the body.
    pub body_hashes: Vec<u8>,
    pub frames: Vec<FrameRow>,
    pub points: Vec<PointRow>,
}

/// The length of each section of the body.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Sections {
    pub windows: u64,
    pub cell_checksums: u64,
    /// The digest of each gap, or none at all.
    pub digests: u64,
    /// A hash for each piece of the archive's file.
    pub piece_hashes: u64,
    pub headers: u64,
}

/// One zstd frame of the headers.
///
/// It decodes to a list of [`RunRow`]s in postcard's wire format, and then the bytes of those runs.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FrameRow {
    pub stored_len: u32,
    /// How much of the tar its runs and their gaps take.
    pub span: u64,
    /// How many of its runs have a gap.
    pub gaps: u32,
}

/// The headers of one member, and its data.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RunRow {
    /// The bytes that the index holds, which are never none.
    pub len: u32,
    /// The bytes after those, which it does not hold.
    pub gap: u64,
}

/// One seek point.
#[derive(Serialize, Deserialize)]
pub struct PointRow {
    start: u64,
    input_start: u64,
    /// It is 0 if the end is not known.
    input_len: u64,
    parameters: u32,
    window_start: u32,
    window_len: u32,
    check: CheckRow,
}

#[derive(Serialize, Deserialize)]
enum CheckRow {
    ByFormat,
    Stated { len: u32, crc: u32 },
    Cells { first_row: u32 },
}

impl PointRow {
    /// `None` if the numbers of `point` are too large to be stored.
    pub fn new(point: &SeekPoint) -> Option<PointRow> {
        Some(PointRow {
            start: point.start,
            input_start: point.input.start,
            input_len: if point.input.end == u64::MAX { 0 } else { point.input.end - point.input.start },
            parameters: point.parameters,
            window_start: point.window.start.try_into().ok()?,
            window_len: point.window.len().try_into().ok()?,
            check: match point.check {
                Check::ByFormat => CheckRow::ByFormat,
                Check::Stated(Checksum { len, crc }) => CheckRow::Stated { len, crc },
                Check::Cells(row) => CheckRow::Cells { first_row: row.try_into().ok()? },
            },
        })
    }

    pub fn to_point(&self) -> SeekPoint {
        let input_end = if self.input_len == 0 { u64::MAX } else { self.input_start.saturating_add(self.input_len) };
        let window_start = self.window_start as usize;
        SeekPoint {
            start: self.start,
            input: self.input_start..input_end,
            parameters: self.parameters,
            window: window_start..window_start.saturating_add(self.window_len as usize),
            check: match self.check {
                CheckRow::ByFormat => Check::ByFormat,
                CheckRow::Stated { len, crc } => Check::Stated(Checksum { len, crc }),
                CheckRow::Cells { first_row } => Check::Cells(first_row as usize),
            },
        }
    }
}

/// The error for an index that does not hold together.
pub fn damaged(cause: &str) -> io::Error {
    Disagreement(format!("the index is damaged: {cause}")).into()
}

pub fn too_large() -> io::Error {
    io::Error::other("its index would pass the limit on the size of an index")
}
