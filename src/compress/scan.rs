//! The one pass over a compressed stream, which checks it and finds its seek points.

use super::feed::{DecodeOptions, Fault, Feed};
use super::format::Codec;
use super::handover::{Chunk, Handover};
use super::seek_table::SeekTable;
use super::spill::Spill;
use super::stream::DecodedStream;
use super::{codec, zeros};
use crate::blob::input::Input;
use crate::blob::stream::Stream;
use crate::work::parallel::{self, Outlet};
use std::io;

/// Chunks that may wait between the codec and the reader.
const CHUNKS_AHEAD: usize = 16;

/// What decoding a stream has shown.
pub struct Decoded {
    /// It is complete only if the reader went to the end.
    pub table: SeekTable,
    /// The output that was kept.
    pub spill: Spill,
    pub faults: Vec<Fault>,
}

/// Gives `read` the decompressed stream of `input`, on another thread, while decoding goes on.
///
/// Damage ends the stream early, and is among the faults that are returned.
pub fn scan<T: Send>(
    input: &Input,
    codec: Codec,
    options: DecodeOptions<'_>,
    read: impl FnOnce(&mut dyn Stream) -> io::Result<T> + Send,
) -> io::Result<(T, Decoded)> {
    let input = if options.salvage { zeros::without_unfinished_part(input, codec, options)? } else { input.clone() };
    let handover = if options.keeps_long_segments { Handover::keeping(input.len()) } else { Handover::default() };
    let decode = |send: Outlet<'_, Chunk>| {
        let mut feed = Feed::new(&input, codec, options, send, &handover);
        let scanned = codec::scan(codec, &mut feed);
        feed.finish(scanned)
    };
    let read_chunks = |chunks| read(&mut DecodedStream::new(chunks, &handover));
    let (decoded, result) = parallel::pipe(CHUNKS_AHEAD, decode, read_chunks)?;
    input.verify()?;
    let result = result?;
    let (table, faults) = decoded?;
    Ok((result, Decoded { table, spill: handover.into_kept(), faults }))
}
