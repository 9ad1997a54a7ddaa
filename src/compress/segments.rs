//! Random access to a compressed stream, at a cost that stays linear whatever the order of the reads.
//!
//! A read takes its blocks from the cache or the spill file. If neither has one, its segment is decoded up to it. That
//! wastes whatever comes before the block, so segments start going to the spill file once the waste shows:
//! - A long segment does when a reader comes back to it, or leaps ahead in it.
//! - Any other does when a reader comes back to it while the reads are *scattered*: several times more has been decoded
//!   than has been read.

use super::cache::{Block, BlockCache, Demand};
use super::codec;
use super::decoder::BLOCK;
use super::format::Codec;
use super::parked::Cursor;
use super::seek_table::{self, SeekTable};
use super::spill::Spill;
use crate::blob::Advice;
use crate::blob::input::Input;
use crate::model::bytes::clamp_len;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// A reader that asks for a block this far past a long segment's decoder is not the one that brought it there.
const LEAP: usize = 32;
/// Reads are scattered when this many times more has been decoded than has been read...
pub const MOST_WASTE: u64 = 4;
/// ...and this much on top, so that a few single reads do not count.
pub const FREE_WASTE: u64 = 64 << 20;
/// How many segments of xz the cache should hold whole. No other codec is both so slow and cut so coarsely.
const XZ_SEGMENTS_HELD: usize = 4;

pub struct Segments {
    input: Input,
    codec: Codec,
    table: Arc<SeekTable>,
    cache: Arc<BlockCache>,
    /// Its number in the cache.
    stream: usize,
    pub spill: Spill,
    /// The number of each segment's first block, and then the count of blocks. No block spans two segments.
    first_blocks: Vec<usize>,
    /// For each segment, whether it has been decoded from its start before.
    entered: Vec<AtomicBool>,
    bytes_decoded: AtomicU64,
    bytes_read: AtomicU64,
    expects_scattered_reads: AtomicBool,
    /// For each segment that a background thread has in hand, the blocks that it has still to decode.
    wanted: Mutex<BTreeMap<usize, Range<usize>>>,
    /// The segments that the present job reads, in order, if it has said so. No other is then decoded ahead.
    pub planned: Mutex<Vec<usize>>,
}

impl Segments {
    pub fn new(input: Input, codec: Codec, table: Arc<SeekTable>, spill: Spill, cache: Arc<BlockCache>) -> Arc<Self> {
        let mut first_blocks = vec![0];
        let mut block_count = 0;
        let mut wanted_in_cache = 0;
        for segment in table.segments() {
            let len = segment.end - segment.start;
            let blocks = len.div_ceil(BLOCK as u64) as usize;
            block_count += blocks;
            first_blocks.push(block_count);
            if codec == Codec::Xz && !seek_table::is_long(len) {
                wanted_in_cache = wanted_in_cache.max(XZ_SEGMENTS_HELD * blocks);
            }
        }
        Arc::new(Segments {
            input,
            codec,
            stream: cache.register(wanted_in_cache),
            cache,
            spill,
            first_blocks,
            entered: table.points.iter().map(|_| AtomicBool::new(false)).collect(),
            table,
            bytes_decoded: AtomicU64::new(0),
            bytes_read: AtomicU64::new(0),
            expects_scattered_reads: AtomicBool::new(false),
            wanted: Mutex::default(),
            planned: Mutex::default(),
        })
    }

    /// From now on, spills each segment the first time that it is decoded.
    pub fn expect_scattered_reads(&self) {
        self.expects_scattered_reads.store(true, Relaxed);
    }

    /// Fills `buffer` from a range that lies within the stream.
    pub fn read(self: &Arc<Self>, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        self.bytes_read.fetch_add(buffer.len() as u64, Relaxed);
        while !buffer.is_empty() {
            let segment = self.table.segment_at(offset);
            let offset_in_segment = offset - self.table.points[segment].start;
            let block = self.first_blocks[segment] + (offset_in_segment / BLOCK as u64) as usize;
            // A block that the cache has is read through it, so that the cache sees the reader coming.
            if self.spill.holds(offset, buffer.len()) && self.cache.peek((self.stream, block)).is_none() {
                return self.spill.read(buffer, offset);
            }
            let (start, len) = self.span(segment, block);
            let offset_in_block = (offset - start) as usize;
            let (part, rest) = buffer.split_at_mut(buffer.len().min(len - offset_in_block));
            match self.block_for_reader(segment, block)? {
                Some(bytes) => part.copy_from_slice(&bytes[offset_in_block..][..part.len()]),
                None => self.spill.read(part, offset)?,
            }
            offset += part.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    /// The offset and the length of `block`, which is in `segment`.
    fn span(&self, segment: usize, block: usize) -> (u64, usize) {
        let range = self.table.segment(segment);
        let start = range.start + (block - self.first_blocks[segment]) as u64 * BLOCK as u64;
        (start, clamp_len(BLOCK, start..range.end))
    }

    fn is_long(&self, segment: usize) -> bool {
        let range = self.table.segment(segment);
        seek_table::is_long(range.end - range.start)
    }

    fn is_spilled(&self, segment: usize, block: usize) -> bool {
        let (start, len) = self.span(segment, block);
        self.spill.holds(start, len)
    }

    fn are_reads_scattered(&self) -> bool {
        self.bytes_decoded.load(Relaxed) > MOST_WASTE * self.bytes_read.load(Relaxed) + FREE_WASTE
    }

    /// The bytes of `block`, or `None` if it is in the spill file.
    fn block_for_reader(self: &Arc<Self>, segment: usize, block: usize) -> io::Result<Option<Block>> {
        let key = (self.stream, block);
        if let Some((bytes, ahead)) = self.cache.read(key) {
            self.decode_ahead(ahead);
            return Ok(Some(bytes));
        }
        // The reader has overtaken the background, which would come to these blocks when they are spent.
        if let Some(in_hand) = self.wanted.lock().get_mut(&segment) {
            in_hand.start = in_hand.start.max(block + 1);
        }
        let bytes = self.decode(segment, block, Demand::Reader)?;
        if let Some((_, ahead)) = self.cache.read(key) {
            self.decode_ahead(ahead);
        }
        Ok(bytes)
    }

    /// Decodes `segment` up to `block`. Returns its bytes, unless it is in the spill file or not worth reading ahead.
    fn decode(&self, segment: usize, block: usize, demand: Demand) -> io::Result<Option<Block>> {
        let place = self.cache.parked.place(self.stream, segment);
        let mut place = place.lock();
        // Whoever held the place may have passed this block.
        let cached = self.cache.peek((self.stream, block));
        if cached.is_some() || self.is_spilled(segment, block) {
            return Ok(cached);
        }
        let blocks = self.first_blocks[segment]..self.first_blocks[segment + 1];
        let is_long = self.is_long(segment);
        let mut spill_until = if is_long { 0 } else { blocks.end };
        let mut cursor = match place.take_if(|parked| parked.next_block <= block) {
            Some(mut parked) => {
                parked.spills |= is_long && block - parked.next_block > LEAP;
                parked
            }
            // A guess is no reason to start a long segment again.
            None if is_long && demand == Demand::Readahead && self.entered[segment].load(Relaxed) => return Ok(None),
            None => {
                if is_long && self.is_spilled(segment, blocks.start) {
                    // An earlier decoder was dropped for lack of memory. Going twice as far each time bounds the work.
                    spill_until = blocks.end.min(2 * block - blocks.start);
                }
                *place = None;
                self.enter(segment)?
            }
        };

        while cursor.next_block < block {
            let passed = cursor.next_block;
            self.cache.insert((self.stream, passed), self.advance(segment, &mut cursor)?.into(), Demand::Reader);
        }
        let bytes = Arc::new(self.advance(segment, &mut cursor)?);
        self.cache.insert((self.stream, block), bytes.clone(), demand);
        while cursor.spills && cursor.next_block < spill_until {
            // An error is left for whoever reads that far.
            let Ok(spilled) = self.advance(segment, &mut cursor) else { return Ok(Some(bytes)) };
            self.cache.buffers.give(spilled);
        }
        *place = (cursor.next_block < blocks.end).then_some(cursor);
        Ok(Some(bytes))
    }

    /// A new cursor at the start of `segment`.
    fn enter(&self, segment: usize) -> io::Result<Cursor> {
        let point = &self.table.points[segment];
        self.input.advise(Advice::Soon(self.table.stored_range(self.codec, segment)));
        let decoder = codec::open(self.codec, &self.input, point, self.table.window(point)?)?;
        let is_again = self.entered[segment].swap(true, Relaxed);
        let spills = self.expects_scattered_reads.load(Relaxed)
            || (is_again && (self.is_long(segment) || self.are_reads_scattered()));
        Ok(Cursor::new(decoder, self.first_blocks[segment], spills))
    }

    /// Decodes the next block of `cursor`, checks it, and spills it if the cursor does that.
    fn advance(&self, segment: usize, cursor: &mut Cursor) -> io::Result<Vec<u8>> {
        let (start, len) = self.span(segment, cursor.next_block);
        let mut bytes = self.cache.buffers.take(len);
        cursor.decoder.read_exact(&mut bytes)?;
        cursor.next_block += 1;
        self.cache.parked.account_for(cursor);
        self.input.verify()?;
        self.table.verify(&self.table.points[segment], start, &bytes)?;
        self.bytes_decoded.fetch_add(len as u64, Relaxed);
        if cursor.spills && self.is_long(segment) {
            // Going on without the spill file would take quadratic time, so it is an error if that fails.
            self.spill.write(&bytes, start)?;
        } else if cursor.spills {
            cursor.spills = self.spill.write_if_ample(&bytes, start);
        }
        Ok(bytes)
    }

    fn is_left_out_of_plan(&self, segment: usize) -> bool {
        let planned = self.planned.lock();
        !planned.is_empty() && planned.binary_search(&segment).is_err()
    }

    /// Has `blocks` decoded in the background, each segment by one thread.
    fn decode_ahead(self: &Arc<Self>, blocks: Range<usize>) {
        let end = blocks.end.min(self.first_blocks[self.table.points.len()]);
        let mut next = blocks.start;
        while next < end {
            let segment = self.first_blocks.partition_point(|&first| first <= next) - 1;
            let part = next..end.min(self.first_blocks[segment + 1]);
            next = part.end;
            if self.is_left_out_of_plan(segment) {
                continue;
            }
            let mut wanted = self.wanted.lock();
            if let Some(in_hand) = wanted.get_mut(&segment) {
                *in_hand = if in_hand.end == part.start { in_hand.start..part.end } else { part };
                continue;
            }
            wanted.insert(segment, part);
            drop(wanted);
            let claim = Claim { segments: self.clone(), segment };
            self.cache.in_background(move || claim.work());
        }
    }
}

/// A segment in the hands of a background thread. Dropping it, worked on or not, frees the segment for another.
struct Claim {
    segments: Arc<Segments>,
    segment: usize,
}

impl Claim {
    fn work(self) {
        let segments = &self.segments;
        let next_block = || segments.wanted.lock().get_mut(&self.segment)?.next();
        while let Some(block) = next_block() {
            // Errors are left for the reader to meet.
            if segments.cache.is_crowded() || segments.decode(self.segment, block, Demand::Readahead).is_err() {
                break;
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.segments.wanted.lock().remove(&self.segment);
    }
}
