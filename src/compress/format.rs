//! The compression formats, and recognising each by its first bytes.

use crate::blob::input::Input;
use serde::{Deserialize, Serialize};
use std::io;

/// How many bytes are looked at to recognise a format.
const LONGEST_MAGIC: usize = 6;

/// A compression format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Codec {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
}

/// The offset after any skippable frames at `offset`. zstd and lz4 share them.
pub fn after_skippable(input: &Input, mut offset: u64) -> io::Result<u64> {
    while matches!(input.peek(offset, 4)?[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18]) {
        offset += 8 + u64::from(u32::from_le_bytes(input.read_array(offset + 4)?));
    }
    if offset > input.len() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(offset) }
}

impl Codec {
    /// Its usual name.
    pub fn name(self) -> &'static str {
        match self {
            Codec::Gzip => "gzip",
            Codec::Zstd => "zstd",
            Codec::Xz => "xz",
            Codec::Bzip2 => "bzip2",
            Codec::Lz4 => "lz4",
        }
    }

    /// The offset of the byte that holds this `position` of a seek point. bzip2 counts those in bits.
    pub(crate) fn byte_at(self, position: u64) -> u64 {
        if self == Codec::Bzip2 { position / 8 } else { position }
    }

    /// The format whose magic `start` begins with. Skippable frames are taken for zstd's.
    pub(crate) fn by_magic(start: &[u8]) -> Option<Codec> {
        match start {
            [0x1f, 0x8b, ..] => Some(Codec::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Codec::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Codec::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Codec::Bzip2),
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Some(Codec::Lz4),
            _ => None,
        }
    }

    /// The format of the stream at `offset`.
    pub(super) fn at(input: &Input, offset: u64) -> io::Result<Option<Codec>> {
        Ok(Codec::by_magic(&input.peek(offset, LONGEST_MAGIC)?))
    }

    /// The format of `input`, by its content.
    pub(crate) fn of(input: &Input) -> io::Result<Option<Codec>> {
        let codec = Codec::at(input, 0)?;
        if codec != Some(Codec::Zstd) {
            return Ok(codec);
        }
        match after_skippable(input, 0) {
            Ok(first) if Codec::at(input, first)? == Some(Codec::Lz4) => Ok(Some(Codec::Lz4)),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => Ok(codec),
        }
    }
}
