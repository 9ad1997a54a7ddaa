//! Recognising a compression format, and choosing its module.

use super::feed::Feed;
use super::gzip_pieces::FlushedPiece;
use super::layout::SeekPoint;
use super::{bzip2, gzip, lz4, xz, zstd};
use crate::blob::{Input, array};
use crate::model::{limits, tar_block};
use serde::{Deserialize, Serialize};
use std::io::{self, Read};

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

/// The output of one piece. An error is the archive's fault if it is `UnexpectedEof`, for input that is cut short, or
/// comes from [`damage`] or [`Undecodable`]. Any other is our own trouble, such as a lack of memory.
pub type Decoder = Box<dyn Read + Send>;

pub fn damage(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// Why a stream that may well be sound is not decoded.
#[derive(Debug, thiserror::Error)]
pub enum Undecodable {
    #[error("asks for more history than it may: past the limit of {} bytes", limits::WINDOW)]
    WindowTooLarge,
    #[error("was compressed with a dictionary, which is not in the file")]
    NeedsDictionary,
}

impl From<Undecodable> for io::Error {
    fn from(cause: Undecodable) -> Self {
        io::Error::new(io::ErrorKind::Unsupported, cause)
    }
}

/// The error for a decoder that could not allocate what it needs.
pub fn out_of_memory() -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, "there is not enough memory to decompress it")
}

/// The offset after any skippable frames at `offset`. zstd and lz4 share them.
pub fn after_skippable(input: &Input, mut offset: u64) -> io::Result<u64> {
    while matches!(input.peek(offset, 4)?[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18]) {
        offset += 8 + u64::from(u32::from_le_bytes(array(input, offset + 4)?));
    }
    if offset > input.len() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(offset) }
}

impl Codec {
    /// Its usual name.
    pub fn name(self) -> &'static str {
        ["gzip", "zstd", "xz", "bzip2", "lz4"][self as usize]
    }

    /// The format whose magic `start` begins with. Skippable frames are taken for zstd's.
    pub(super) fn by_magic(start: &[u8]) -> Option<Codec> {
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
        Ok(Codec::by_magic(&input.peek(offset, 6)?))
    }

    /// The format of `input`, by its content.
    pub(crate) fn of(input: &Input) -> io::Result<Option<Codec>> {
        let start = input.peek(0, tar_block::SIZE)?;
        // A tar starts with a name, which may start with a magic: `BZh9.txt`.
        if tar_block::is_header(&start) {
            return Ok(None);
        }
        let codec = Codec::by_magic(&start);
        if codec != Some(Codec::Zstd) {
            return Ok(codec);
        }
        match after_skippable(input, 0) {
            Ok(first) if Codec::at(input, first)? == Some(Codec::Lz4) => Ok(Some(Codec::Lz4)),
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => Ok(codec),
        }
    }

    /// Decodes all of the input into `feed`. Returns the offset at which the compressed stream ends.
    pub(super) fn scan(self, feed: &mut Feed<'_>) -> io::Result<u64> {
        match self {
            Codec::Gzip => gzip::scan(feed),
            Codec::Zstd => zstd::scan(feed),
            Codec::Xz => xz::scan(feed),
            Codec::Bzip2 => bzip2::scan(feed),
            Codec::Lz4 => lz4::scan(feed),
        }
    }

    pub(super) fn open(self, input: &Input, piece: &SeekPoint, window: Vec<u8>) -> io::Result<Decoder> {
        Ok(match self {
            Codec::Gzip => match piece.checksum {
                Some(checksum) => Box::new(FlushedPiece::open(input, piece, checksum)),
                None => Box::new(gzip::Members::open(input, piece, &window)?),
            },
            Codec::Zstd => Box::new(zstd::Frames::open(input, piece)?),
            Codec::Xz => Box::new(xz::Block::open(input, piece)?),
            Codec::Bzip2 => Box::new(bzip2::open(input, piece)?),
            Codec::Lz4 => Box::new(lz4::Blocks::open(input, piece, window)),
        })
    }
}
