//! A file for each codec. Each has a `scan`, which decodes everything and marks seek points, and a decoder that starts
//! at one of those.

mod bzip2;
pub mod gzip;
mod lz4;
mod xz;
pub mod zstd;

use super::decoder::Decoder;
use super::feed::{Feed, Job};
use super::format::Codec;
use super::seek_table::{SeekPoint, SeekTable, SeekTableBuilder};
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

/// Whether a decoder can safely be started at `point`, which comes from an index and not from a scan.
pub fn is_sound_point(codec: Codec, point: &SeekPoint, input_len: u64) -> bool {
    let is_in_input = point.input.start < point.input.end && codec.byte_at(point.input.start) < input_len;
    is_in_input
        && match codec {
            Codec::Gzip => gzip::is_sound_point(point),
            Codec::Zstd | Codec::Xz => true,
            Codec::Bzip2 => bzip2::is_sound_point(point),
            Codec::Lz4 => lz4::is_sound_point(point),
        }
}

/// The seek table of a pack of `stored_len` bytes that this process has just made of `jobs`, and so need not decode.
pub fn table_of_pack(codec: Codec, jobs: impl IntoIterator<Item = Job>, stored_len: u64) -> io::Result<SeekTable> {
    let mut table = SeekTableBuilder::new(stored_len);
    let mut start = 0;
    for job in jobs {
        table.push(SeekPoint { start, ..job.point }, &[])?;
        start += job.len.unwrap_or_default();
    }
    Ok(table.finish(codec, start, Vec::new(), true))
}
