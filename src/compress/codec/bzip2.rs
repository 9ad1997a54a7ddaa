//! bzip2. Blocks start at any bit and are found by their magic; each is then decoded as a stream of its own.

use crate::blob::input::Input;
use crate::blob::reader::Reader;
use crate::compress::decoder::{Decoder, damage, decode_while, out_of_memory};
use crate::compress::feed::Feed;
use crate::compress::format::Codec;
use crate::compress::seek_table::SeekPoint;
use crate::work::buffers::Buffers;
use crate::work::{budget, parallel};
use bzip2::{Decompress, Status};
use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;
use std::sync::LazyLock;

const BLOCK_MAGIC: u64 = 0x3141_5926_5359;
const END_MAGIC: u64 = 0x1772_4538_5090;
const MAGIC_BITS: u64 = 48;
/// Bits in the longest block: 900,000 symbols of 20 bits, and its tables.
const LONGEST: u64 = 20 << 20;

/// The bits of `input` in a range, shifted to start a byte.
fn bits(input: &Input, range: Range<u64>) -> io::Result<Vec<u8>> {
    let shift = range.start % 8;
    let len = (range.end - range.start).div_ceil(8) as usize;
    let mut bytes = vec![0; len + 1];
    if (input.read_at(&mut bytes, range.start / 8)? as u64) < range.end.div_ceil(8) - range.start / 8 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes.windows(2).map(|pair| (u16::from_be_bytes([pair[0], pair[1]]) << shift >> 8) as u8).collect())
}

/// The checksum that follows the magic at `bit`.
fn checksum(input: &Input, bit: u64) -> io::Result<u32> {
    Ok(bits(input, bit + MAGIC_BITS..bit + MAGIC_BITS + 32)?.iter().fold(0, |sum, &byte| sum << 8 | u32::from(byte)))
}

/// The output of one block.
struct Block {
    /// The block as a stream of its own.
    stream: Vec<u8>,
    decoder: Decompress,
    has_ended: bool,
}

pub fn open(input: &Input, point: &SeekPoint) -> io::Result<Box<dyn Decoder>> {
    let mut stream = [b"BZh9", &bits(input, point.input.clone())?[..]].concat();
    // A stream of one block has that block's checksum. It goes in after the block's last bit.
    let used = (point.input.end - point.input.start + 7) % 8 + 1;
    let last = u128::from(stream.pop().unwrap_or(0)) >> (8 - used);
    let tail = (last << MAGIC_BITS | u128::from(END_MAGIC)) << 32 | u128::from(checksum(input, point.input.start)?);
    stream.extend(&(tail << (48 - used)).to_be_bytes()[..11]);
    Ok(Box::new(Block { stream, decoder: Decompress::new(false), has_ended: false }))
}

pub fn is_sound_point(point: &SeekPoint) -> bool {
    (MAGIC_BITS..=LONGEST).contains(&(point.input.end - point.input.start))
}

impl Decoder for Block {
    fn memory(&self) -> usize {
        // The decoder has four bytes for each of a block's 900,000 symbols.
        self.stream.len() + 4 * 900_000
    }
}

impl Read for Block {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let before = self.decoder.total_out();
        let unread = &self.stream[self.decoder.total_in() as usize..];
        let status = self.decoder.decompress(unread, buffer).map_err(damage)?;
        let count = (self.decoder.total_out() - before) as usize;
        self.has_ended = status == Status::StreamEnd;
        match status {
            Status::MemNeeded => Err(out_of_memory()),
            // All of the input was given, so no later call would do better.
            _ if count == 0 && !self.has_ended => Err(damage("a block has no end")),
            _ => Ok(count),
        }
    }
}

/// The bits at which either magic starts, and whether it is a block's.
struct Marks {
    reader: Reader,
    recent: u64,
}

impl Marks {
    fn next(&mut self) -> io::Result<Option<(u64, bool)>> {
        /// Wherever in the last byte a magic ends, it covers bits 16 to 31 of the recent ones.
        static LIKELY: LazyLock<Vec<bool>> = LazyLock::new(|| {
            let mut likely = vec![false; 1 << 16];
            for shift in 0..8 {
                for magic in [BLOCK_MAGIC, END_MAGIC] {
                    likely[usize::from((magic << shift >> 16) as u16)] = true;
                }
            }
            likely
        });
        let likely = &LIKELY[..1 << 16];
        while let bytes @ [_, ..] = self.reader.fill_buf()? {
            let mut recent = self.recent;
            let hit = bytes.iter().position(|&byte| {
                recent = recent << 8 | u64::from(byte);
                likely[usize::from((recent >> 16) as u16)]
            });
            let count = hit.map_or(bytes.len(), |at| at + 1);
            self.reader.consume(count);
            self.recent = recent;
            for shift in 0..8 {
                if let magic @ (BLOCK_MAGIC | END_MAGIC) = recent >> shift & ((1 << MAGIC_BITS) - 1) {
                    return Ok(Some((self.reader.position() * 8 - shift - MAGIC_BITS, magic == BLOCK_MAGIC)));
                }
            }
        }
        Ok(None)
    }
}

fn decode(input: &Input, bits: Range<u64>, buffers: &Buffers) -> io::Result<Vec<Vec<u8>>> {
    if bits.end - bits.start > LONGEST {
        return Err(damage("a block has no end"));
    }
    let mut output = Vec::new();
    let mut decoder = open(input, &SeekPoint::new(bits, 0))?;
    decode_while(&mut *decoder, buffers, &mut output, || true)?;
    Ok(output)
}

/// Decodes the block at the start of `bits`, which run to the end of a file that is cut short. If the cut is within the
/// magic that follows the block, the block is whole. Returns its own bits and its output.
fn decode_before_cut(input: &Input, bits_left: Range<u64>, buffers: &Buffers) -> io::Result<Option<DecodedBlock>> {
    let len = (bits_left.end - bits_left.start).min(MAGIC_BITS);
    let last_bytes = bits(input, bits_left.end - len..bits_left.end)?;
    let last_bits = last_bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte)) >> (len.wrapping_neg() % 8);
    for count in (1..len).rev() {
        let starts = |magic: &u64| magic >> (MAGIC_BITS - count) == last_bits & ((1 << count) - 1);
        if ![BLOCK_MAGIC, END_MAGIC].iter().any(starts) {
            continue;
        }
        let block = bits_left.start..bits_left.end - count;
        match decode(input, block.clone(), buffers) {
            Ok(output) => return Ok(Some((block, output))),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// The bits of a block, and its output.
type DecodedBlock = (Range<u64>, Vec<Vec<u8>>);

/// What the scan expects at the next mark.
struct State {
    /// The bit at which the next block or end of stream must start. `None` after the last stream.
    next: Option<u64>,
    /// The stream's checksum so far.
    sum: u32,
    /// The byte at which the last whole stream ended.
    end: u64,
    /// Why the block at `next` did not decode, and how often. The mark that seemed to end it may be its data, by
    /// chance.
    failed: Option<(io::Error, u32)>,
}

impl State {
    /// Takes in the bits from one mark to the next, and the output if they were tried as a block.
    fn take(
        &mut self,
        feed: &mut Feed<'_>,
        mut span: Range<u64>,
        mut output: Option<io::Result<Vec<Vec<u8>>>>,
    ) -> io::Result<()> {
        let Some(next) = self.next else { return Ok(()) };
        let input = feed.input;
        let mut tries = 0;
        if let Some((error, count)) = self.failed.take() {
            if count > 3 {
                return Err(error);
            }
            span.start = next;
            tries = count;
            output = Some(decode(input, span.clone(), feed.buffers));
        }
        match output {
            _ if span.start < next => {}
            _ if span.start > next => return Err(damage("a block does not start where it should")),
            Some(Ok(output)) => {
                self.sum = self.sum.rotate_left(1) ^ checksum(input, next)?;
                self.next = Some(span.end);
                feed.add_seek_point(SeekPoint::new(span.clone(), 0), &[])?;
                output.into_iter().try_for_each(|bytes| feed.push(bytes))?;
                feed.mark_sound(span.end / 8);
                feed.report_progress(span.end / 8)?;
            }
            Some(Err(error)) if error.kind() == ErrorKind::InvalidData => self.failed = Some((error, tries + 1)),
            Some(Err(error)) => return Err(error),
            None if checksum(input, next)? != self.sum => return Err(damage("the stream's checksum does not match")),
            None => {
                self.sum = 0;
                self.end = (next + MAGIC_BITS + 32).div_ceil(8);
                self.next = (Codec::at(input, self.end)? == Some(Codec::Bzip2)).then_some((self.end + 4) * 8);
            }
        }
        Ok(())
    }
}

pub fn scan(feed: &mut Feed<'_>) -> io::Result<u64> {
    let input = feed.input;
    let buffers = feed.buffers;
    let threads = budget::cores();
    let mut marks = Marks { reader: Reader::new(input, 0..u64::MAX), recent: 0 };
    let mut mark = marks.next()?;
    let spans = std::iter::from_fn(|| {
        let (start, is_block) = mark.take()?;
        Some(marks.next().map(|next| {
            mark = next;
            (start..next.map_or(input.len() * 8, |(end, _)| end), is_block)
        }))
    });
    let mut state = State { next: Some(32), sum: 0, end: 0, failed: None };
    let work = |span: io::Result<(Range<u64>, bool)>| {
        span.map(|(span, is_block)| (span.clone(), is_block.then(|| decode(input, span, buffers))))
    };
    parallel::ordered_map(spans, threads + 1, work, |result| {
        result.and_then(|(span, output)| state.take(feed, span, output))
    })?;
    match (state.next, state.failed.take()) {
        (None, _) => Ok(state.end),
        // A block with a mark after it was all there.
        (_, Some((error, 2..))) => Err(error),
        (Some(next), failed) => {
            if failed.is_some()
                && let Some((block, output)) = decode_before_cut(input, next..input.len() * 8, buffers)?
            {
                state.take(feed, block, Some(Ok(output)))?;
            }
            Err(ErrorKind::UnexpectedEof.into())
        }
    }
}
