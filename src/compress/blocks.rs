//! Random access to a compressed stream: finding a block's piece, and decoding each block once.

use super::BLOCK;
use super::cache::BlockCache;
use super::codec::{Codec, Decoder};
use super::layout::{Layout, is_long};
use crate::blob::{Input, fit};
use lru::LruCache;
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

/// Decoders left standing in the middle of a piece, so that a reader who comes back need not start it again.
const PARKED: NonZeroUsize = NonZeroUsize::new(16).unwrap();

/// A reader that asks for a block this far past a long piece's decoder is not the one that brought it there.
const LEAP: usize = 32;

/// A decoder that stands within a piece.
struct Cursor {
    decoder: Decoder,
    /// The block that it gives next.
    next: usize,
    /// Whether what it decodes goes to the spill file.
    spills: bool,
}

pub struct Blocks {
    input: Input,
    codec: Codec,
    layout: Arc<Layout>,
    /// The number of each piece's first block, and then the count of blocks. No block spans two pieces.
    first_blocks: Vec<usize>,
    /// The long pieces that have been decoded from their start before.
    entered: Mutex<BTreeSet<usize>>,
    cache: Arc<BlockCache>,
    id: usize,
    /// Holding a piece's cursor is the right to decode it.
    cursors: Mutex<LruCache<usize, Arc<Mutex<Option<Cursor>>>>>,
    /// For each piece that a background thread has in hand, the blocks that it has still to decode.
    wanted: Mutex<BTreeMap<usize, Range<usize>>>,
}

impl Blocks {
    pub fn new(input: Input, codec: Codec, layout: Arc<Layout>, cache: Arc<BlockCache>) -> Arc<Self> {
        let lens = || layout.ranges().map(|range| range.end - range.start);
        let count = |len: u64| len.div_ceil(BLOCK as u64) as usize;
        let mut first_blocks = vec![0];
        lens().for_each(|len| first_blocks.push(first_blocks[first_blocks.len() - 1] + count(len)));
        // Only xz is so slow to decode, in pieces so long, that holding several whole is worth their memory.
        let held_whole = lens().filter(|&len| codec == Codec::Xz && !is_long(len));
        let id = cache.register(held_whole.map(count).max().unwrap_or(0));
        Arc::new(Blocks {
            input,
            codec,
            layout,
            first_blocks,
            entered: Mutex::default(),
            cache,
            id,
            cursors: Mutex::new(LruCache::new(PARKED)),
            wanted: Mutex::default(),
        })
    }

    /// Where `block`, which is in `piece`, lies in the stream.
    fn span(&self, piece: usize, block: usize) -> (u64, usize) {
        let range = self.layout.range(piece);
        let start = range.start + (block - self.first_blocks[piece]) as u64 * BLOCK as u64;
        (start, fit(BLOCK, start, range.end))
    }

    /// Fills `buffer` from a range that lies within the stream.
    pub fn read(self: &Arc<Self>, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            if self.layout.spill.holds(offset, buffer.len()) && self.is_uncached(offset) {
                return self.layout.spill.read(buffer, offset);
            }
            let (piece, block) = self.locate(offset);
            let (start, len) = self.span(piece, block);
            let within = (offset - start) as usize;
            let (part, rest) = buffer.split_at_mut(buffer.len().min(len - within));
            match self.block(piece, block, part.len())? {
                Some(bytes) => part.copy_from_slice(&bytes[within..within + part.len()]),
                None => self.layout.spill.read(part, offset)?,
            }
            offset += part.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    fn locate(&self, offset: u64) -> (usize, usize) {
        let piece = self.layout.pieces.partition_point(|piece| piece.start <= offset) - 1;
        (piece, self.first_blocks[piece] + ((offset - self.layout.pieces[piece].start) / BLOCK as u64) as usize)
    }

    /// Whether the cache lacks the block at `offset`. One that it has is read through it, so that it sees the reader coming.
    fn is_uncached(&self, offset: u64) -> bool {
        self.cache.peek((self.id, self.locate(offset).1)).is_none()
    }

    /// A block for a reader of `count` bytes, or `None` if it is in the spill file.
    fn block(self: &Arc<Self>, piece: usize, block: usize, count: usize) -> io::Result<Option<Arc<Vec<u8>>>> {
        let (bytes, ahead) = match self.cache.read((self.id, block), count) {
            Some((bytes, ahead)) => (Some(bytes), ahead),
            None => {
                // The reader has overtaken the background, which would come to these blocks when they are spent.
                if let Some(in_hand) = self.wanted.lock().get_mut(&piece) {
                    in_hand.start = in_hand.start.max(block + 1);
                }
                let bytes = self.decode(piece, block, false)?;
                (bytes, self.cache.read((self.id, block), count).map_or(0..0, |(_, ahead)| ahead))
            }
        };
        self.decode_ahead(ahead);
        Ok(bytes)
    }

    fn decode(&self, piece: usize, block: usize, ahead: bool) -> io::Result<Option<Arc<Vec<u8>>>> {
        let (start, len) = self.span(piece, block);
        let cursor = self.cursors.lock().get_or_insert(piece, Arc::default).clone();
        let mut cursor = cursor.lock();
        // Whoever held the cursor may have passed this block.
        let cached = self.cache.peek((self.id, block));
        if cached.is_some() || self.layout.spill.holds(start, len) {
            return Ok(cached);
        }
        // One reader going forward needs no spill. Coming back, or a second reader, shows that the bytes are wanted again.
        let range = self.layout.range(piece);
        let is_long = is_long(range.end - range.start);
        let (mut decoder, mut next, spills) = match cursor.take() {
            Some(Cursor { decoder, next, spills }) if next <= block => {
                (decoder, next, spills || (is_long && block - next > LEAP))
            }
            // Guessing ahead is no reason to start a long piece again.
            parked if is_long && ahead && self.entered.lock().contains(&piece) => {
                *cursor = parked;
                return Ok(None);
            }
            _ => {
                let entry = &self.layout.pieces[piece];
                let decoder = self.codec.open(&self.input, entry, self.layout.window(entry)?)?;
                (decoder, self.first_blocks[piece], is_long && !self.entered.lock().insert(piece))
            }
        };
        loop {
            let (start, len) = self.span(piece, next);
            let mut bytes = self.cache.buffers.take(len);
            decoder.read_exact(&mut bytes)?;
            self.input.verify()?;
            if spills && !self.layout.spill.holds(start, len) {
                self.layout.spill.write(&bytes, start)?;
            }
            let bytes = Arc::new(bytes);
            self.cache.insert((self.id, next), bytes.clone(), ahead && next == block);
            next += 1;
            if next > block {
                *cursor = (next < self.first_blocks[piece + 1]).then_some(Cursor { decoder, next, spills });
                return Ok(Some(bytes));
            }
        }
    }

    /// Has `blocks` decoded in the background, each piece by one thread.
    fn decode_ahead(self: &Arc<Self>, blocks: Range<usize>) {
        let end = blocks.end.min(self.first_blocks[self.layout.pieces.len()]);
        let mut next = blocks.start;
        while next < end {
            let piece = self.first_blocks.partition_point(|&first| first <= next) - 1;
            let part = next..end.min(self.first_blocks[piece + 1]);
            next = part.end;
            let mut wanted = self.wanted.lock();
            if let Some(in_hand) = wanted.get_mut(&piece) {
                *in_hand = if in_hand.end == part.start { in_hand.start..part.end } else { part };
                continue;
            }
            wanted.insert(piece, part);
            drop(wanted);
            let claim = Claim(self.clone(), piece);
            self.cache.in_background(move || claim.work());
        }
    }
}

/// A piece in the hands of a background thread. Dropping it, worked on or not, frees the piece for another.
struct Claim(Arc<Blocks>, usize);

impl Claim {
    fn work(self) {
        let Claim(blocks, piece) = &self;
        let next = || blocks.wanted.lock().get_mut(piece)?.next();
        while let Some(block) = next() {
            // Errors are left for the reader to meet.
            if blocks.cache.is_crowded() || blocks.decode(*piece, block, true).is_err() {
                break;
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.wanted.lock().remove(&self.1);
    }
}
