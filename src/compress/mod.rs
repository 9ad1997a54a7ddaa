//! Bytes at an offset of the decompressed stream.
//!
//! An archive is read through once, by [`scan`], which checks the compression and notes where it can be entered: the
//! [`Layout`]. After that a [`Source`] reads any range, decoding only the pieces that it needs.

mod blocks;
mod bzip2;
mod cache;
mod codec;
mod feed;
mod gzip;
mod gzip_entry;
pub mod gzip_pieces;
mod handover;
mod layout;
mod lz4;
mod plain;
mod spill;
mod spool;
pub mod stream;
mod xz;
mod zeros;
mod zstd;

pub use cache::BlockCache;
pub use codec::Codec;
pub use layout::Layout;
pub use spool::spool;
pub use stream::Stream;
pub use zeros::{looks_unfinished, start_of_zeros};

use crate::blob::{Input, ReadAt, fit};
use crate::model::finding::Finding;
use crate::work::monitor::Monitor;
use crate::work::parallel;
use handover::Handover;
use std::io;
use std::sync::Arc;

/// The unit in which decoded bytes are handed on and cached.
const BLOCK: usize = 256 * 1024;

/// How one pass over an archive should behave.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub monitor: &'a Monitor,
    /// Go on past a damaged piece where the format allows.
    pub salvage: bool,
    /// Members will be read afterwards, so places to enter the stream are worth a search.
    pub finds_entries: bool,
    /// Most of them will be, so what can only be decoded in order is worth keeping.
    pub keeps: bool,
    /// The most bytes that the members may hold.
    pub size_quota: u64,
}

/// Gives `read` the decompressed stream of `input`, while decoding goes on.
///
/// Damage ends the stream early and is among the findings returned. The layout is complete only if `read` went to the end.
pub fn scan<T: Send>(
    input: &Input,
    pass: Pass<'_>,
    read: impl FnOnce(&mut dyn Stream) -> io::Result<T> + Send,
) -> io::Result<(T, Layout, Vec<Finding>)> {
    let Some(codec) = Codec::of(input)? else {
        let result = plain::scan(input, pass.monitor, read);
        input.verify()?;
        return Ok((result?, Layout::plain(input.len()), Vec::new()));
    };
    let input = &if pass.salvage { zeros::without_unfinished_part(input, codec, pass)? } else { input.clone() };
    let handover = if pass.keeps { Handover::keeping(input.len()) } else { Handover::default() };
    let (decoded, result) = parallel::pipe(
        16,
        |send| feed::Feed::new(input, codec, pass, send, &handover).run(),
        |chunks| read(&mut stream::Decoded::new(chunks, &handover)),
    )?;
    input.verify()?;
    let result = result?;
    let (layout, found) = decoded?;
    Ok((result, Layout { spill: Arc::new(handover.into_kept()), ..layout }, found))
}

/// The decompressed stream of a scanned archive, readable at any offset from any thread.
pub struct Source {
    input: Input,
    pub layout: Arc<Layout>,
    blocks: Option<Arc<blocks::Blocks>>,
}

impl Source {
    pub fn new(input: Input, layout: Arc<Layout>, cache: &Arc<BlockCache>) -> Source {
        let input = zeros::prefix(&input, layout.stored_len);
        let blocks = layout.codec.map(|codec| blocks::Blocks::new(input.clone(), codec, layout.clone(), cache.clone()));
        Source { input, layout, blocks }
    }

    /// Makes the spill file of each of `sources` that may come to need one, so that reading them needs no path.
    /// Fails unless there is room for all that reading them out of order could spill.
    pub fn prepare_spills<'a>(sources: impl Iterator<Item = &'a Source>) -> io::Result<()> {
        let mut total = 0;
        for layout in sources.map(|source| &source.layout) {
            if let len @ 1.. = layout.unspilled_len() {
                layout.spill.create()?;
                total += len;
            }
        }
        spill::require_room(total)
    }

    /// How many of the `len` bytes at `offset` come before the first that is missing or failed a checksum.
    pub fn sound_len(&self, offset: u64, len: u64) -> u64 {
        let next = self.layout.damaged.get(self.layout.damaged.partition_point(|range| range.end <= offset));
        next.map_or(self.layout.len, |range| range.start).saturating_sub(offset).min(len)
    }

    /// Fills `buffer` with the archive's bytes, or fails.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.sound_len(offset, buffer.len() as u64) < buffer.len() as u64 {
            return Err(io::Error::other("these bytes are missing from the archive, or failed a checksum"));
        }
        let read = match &self.blocks {
            Some(blocks) => blocks.read(buffer, offset),
            None => self.input.read_exact_at(buffer, offset),
        };
        // After the read: a write moves the mtime before it changes any byte.
        self.input.verify()?;
        read
    }
}

impl ReadAt for Source {
    fn len(&self) -> u64 {
        self.layout.len
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let count = fit(buffer.len(), offset, self.layout.len);
        self.read_exact_at(&mut buffer[..count], offset).map(|()| count)
    }

    fn verify(&self) -> io::Result<()> {
        self.input.verify()
    }
}
