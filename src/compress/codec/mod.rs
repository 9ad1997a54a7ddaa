//! A file for each codec. Each has a `scan`, which decodes everything and marks seek points, and a decoder that starts
//! at one of those.

mod bzip2;
pub mod gzip;
mod lz4;
mod xz;
mod zstd;

use super::decoder::Decoder;
use super::feed::Feed;
use super::format::Codec;
use super::seek_table::SeekPoint;
use super::seek_table::{SeekTable, SeekTableBuilder};
use crate::blob::input::Input;
use std::io;

/// Decodes all of the input into `feed`. Returns the offset at which the compressed stream ends.
pub(super) fn scan(codec: Codec, feed: &mut Feed<'_>) -> io::Result<u64> {
    match codec {
        Codec::Gzip => gzip::scan(feed),
        Codec::Zstd => zstd::scan(feed),
        Codec::Xz => xz::scan(feed),
        Codec::Bzip2 => bzip2::scan(feed),
        Codec::Lz4 => lz4::scan(feed),
    }
}

/// Starts decoding at `point`. The `window` is the output before it, if the codec asked for that to be kept.
pub(super) fn open(codec: Codec, input: &Input, point: &SeekPoint, window: Vec<u8>) -> io::Result<Box<dyn Decoder>> {
    match codec {
        Codec::Gzip => gzip::open(input, point, &window),
        Codec::Zstd => zstd::open(input, point),
        Codec::Xz => xz::open(input, point),
        Codec::Bzip2 => bzip2::open(input, point),
        Codec::Lz4 => Ok(lz4::open(input, point, window)),
    }
}

/// The seek table of a pack that this process has just written, and so need not decode. It holds `len` bytes of tar.
pub fn table_of_pack(codec: Codec, input: &Input, len: u64) -> io::Result<Option<SeekTable>> {
    let pieces = match codec {
        Codec::Gzip => gzip::pieces_of_pack(input)?,
        Codec::Zstd => zstd::pieces_of_pack(input),
        _ => return Ok(None),
    };
    let mut table = SeekTableBuilder::new(input.len());
    let mut start = 0;
    for piece in pieces {
        table.push(SeekPoint { start, ..piece.point }, &[])?;
        start += piece.len.unwrap_or_default();
    }
    Ok((start == len).then(|| table.finish(codec, len, Vec::new(), true)))
}
