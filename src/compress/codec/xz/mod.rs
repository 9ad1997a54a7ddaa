//! xz. Blocks are found by walking their LZMA2 chunk headers, which works on a file that has lost its index too.

mod chunks;

use crate::blob::input::Input;
use crate::blob::reader::Reader;
use crate::compress::decoder::{Decoder, Undecodable, damage, out_of_memory};
use crate::compress::feed::{Feed, Job};
use crate::compress::format::Codec;
use crate::compress::handover::Length;
use crate::compress::seek_table::SeekPoint;
use crate::model::limits;
use crate::work::budget;
use chunks::{Chunks, Walked};
use liblzma::stream::{Action, Error, Stream};
use std::io::{self, BufRead, ErrorKind, Read};

const MAGIC: &[u8] = b"\xfd7zXZ\0";
const HEADER: u64 = 12;
/// In a remote file, a block that is longer than this is decoded as it is walked, so that it is fetched only once.
const REMOTE_REACH: u64 = 16 << 20;
/// Set in a seek point's parameters, beside its stream's check type, if the file ends within the block.
const CUT: u32 = 0x100;
/// The types of checksum that the decoder verifies: CRC-32, CRC-64 and SHA-256.
const KNOWN_CHECKS: [u8; 3] = [1, 4, 10];

fn stream_header(check: u8) -> Vec<u8> {
    [MAGIC, &[0, check], &crc32fast::hash(&[0, check]).to_le_bytes()].concat()
}

/// The output of one block, decoded as the first of a stream that never ends.
struct Block {
    /// The size of its dictionary, which takes memory only as output fills it.
    dictionary: u64,
    reader: Reader,
    stream: Stream,
    cut: bool,
}

pub fn open(input: &Input, point: &SeekPoint) -> io::Result<Box<dyn Decoder>> {
    Ok(Box::new(open_block(input, point)?))
}

fn open_block(input: &Input, point: &SeekPoint) -> io::Result<Block> {
    let mut stream = Stream::new_stream_decoder(limits::WINDOW + (1 << 20), 0).map_err(fault)?;
    stream.process(&stream_header(point.parameters as u8), &mut [], Action::Run).map_err(fault)?;
    let mut reader = Reader::new(input, point.input.clone());
    let dictionary = dictionary_size(reader.fill_buf()?).unwrap_or(limits::WINDOW);
    Ok(Block { dictionary, reader, stream, cut: point.parameters & CUT != 0 })
}

/// What the block header at the start of `bytes` says of LZMA2, which is always the last of its filters.
fn dictionary_size(bytes: &[u8]) -> Option<u64> {
    let skip_number = |at: usize| Some(at + 1 + bytes.get(at..)?.iter().position(|byte| byte & 0x80 == 0)?);
    let flags = *bytes.get(1)?;
    let mut at = 2;
    // The two highest flags say whether the compressed and the uncompressed size come first.
    for _ in 0..(flags >> 6).count_ones() {
        at = skip_number(at)?;
    }
    // Each filter is an id, the length of its properties, and those.
    for _ in 0..=flags & 3 {
        at = skip_number(at)?;
        at += 1 + usize::from(*bytes.get(at)?);
    }
    let bits = *bytes.get(at - 1)? & 0x3f;
    Some(u64::from(2 | (bits & 1)) << (bits / 2 + 11))
}

impl Decoder for Block {
    fn memory(&self) -> usize {
        self.dictionary.min(self.stream.total_out()) as usize
    }
}

fn fault(error: Error) -> io::Error {
    match error {
        Error::MemLimit => Undecodable::WindowTooLarge.into(),
        Error::Mem => out_of_memory(),
        _ => damage(error),
    }
}

impl Read for Block {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let input_before = self.stream.total_in();
            let output_before = self.stream.total_out();
            let bytes = self.reader.fill_buf()?;
            let ended = bytes.is_empty();
            self.stream.process(bytes, buffer, Action::Run).map_err(fault)?;
            let consumed = (self.stream.total_in() - input_before) as usize;
            let written = (self.stream.total_out() - output_before) as usize;
            self.reader.consume(consumed);
            match (written, ended) {
                (0, true) if self.cut => return Err(ErrorKind::UnexpectedEof.into()),
                (0, false) if consumed == 0 => return Err(damage("the block does not end where its chunks do")),
                (0, false) => {}
                _ => return Ok(written),
            }
        }
    }
}

/// What the index and the footer of the stream being walked must say.
#[derive(Default)]
struct Index {
    /// The type of the blocks' checksums.
    check: u8,
    count: u64,
    records: Vec<u8>,
}

/// Walks the streams of a file, block by block.
struct Walk<'a> {
    input: &'a Input,
    offset: u64,
    stream: Option<Index>,
    ended: bool,
    /// How far ahead the end of a block is looked for.
    reach: u64,
    /// The block at which the walk has stopped, because its end is further off.
    long_block: Option<PendingBlock>,
}

/// A block, and how far its chunks have been walked.
struct PendingBlock {
    job: Job,
    chunks: Chunks,
}

impl PendingBlock {
    /// Where it ends, with its padding and its checksum, once its chunks have ended.
    fn end(&self) -> u64 {
        let from = self.job.point.input.start;
        from + (self.chunks.offset - from).next_multiple_of(4) + check_len(self.job.point.parameters as u8)
    }
}

/// The output of a long block, whose chunks are walked just ahead of its decoder.
struct LongBlock<'a> {
    input: &'a Input,
    pending: PendingBlock,
    decoder: Block,
}

impl Read for LongBlock<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const LEAD: u64 = 1 << 20;
        loop {
            self.pending.chunks.walk_to(self.input, self.decoder.reader.position() + LEAD)?;
            let state = self.pending.chunks.state;
            let end = match state {
                Walked::Partly => self.pending.chunks.offset,
                Walked::ToEnd => self.pending.end(),
                Walked::ToDamage => u64::MAX,
            };
            self.decoder.reader.set_end(end);
            self.decoder.cut = end > self.input.len();
            let count = self.decoder.read(buffer)?;
            if count > 0 || state != Walked::Partly {
                return Ok(count);
            }
        }
    }
}

impl Walk<'_> {
    /// The next block, unless the file has ended or the end of that block is out of reach.
    fn next(&mut self) -> io::Result<Option<Job>> {
        while !self.ended && self.long_block.is_none() {
            let Some(Index { check, .. }) = &self.stream else {
                self.enter_stream()?;
                continue;
            };
            let (from, hint) = (self.offset, u32::from(*check));
            let has_checksum = KNOWN_CHECKS.contains(check);
            let [header] = self.input.read_array(from)?;
            if header == 0 {
                self.leave_stream()?;
                continue;
            }
            let mut chunks = Chunks::at(from + (u64::from(header) + 1) * 4);
            chunks.walk_to(self.input, from.saturating_add(self.reach))?;
            let job = Job { point: SeekPoint::new(from..u64::MAX, hint), len: None, has_checksum };
            let block = PendingBlock { job, chunks };
            if block.chunks.state != Walked::Partly {
                return Ok(Some(self.leave_block(block)));
            }
            self.long_block = Some(block);
        }
        Ok(None)
    }

    /// Moves past a `block` whose chunks have been walked as far as they go. Returns the job for it.
    fn leave_block(&mut self, block: PendingBlock) -> Job {
        let end = block.end();
        let PendingBlock { mut job, chunks } = block;
        match &mut self.stream {
            Some(Index { check, count, records }) if chunks.state == Walked::ToEnd && end <= self.input.len() => {
                *count += 1;
                push_number(records, chunks.offset - job.point.input.start + check_len(*check));
                push_number(records, chunks.len);
                self.offset = end;
                job.point.input.end = end;
                job.len = Some(chunks.len);
            }
            _ => {
                // Decoding gives what is sound, and then the cause.
                self.ended = true;
                job.point.parameters |= CUT;
            }
        }
        job
    }

    fn enter_stream(&mut self) -> io::Result<()> {
        let mut rest = Reader::new(self.input, self.offset..u64::MAX);
        while let padding @ 1.. = rest.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
            rest.consume(padding);
        }
        self.ended = Codec::at(self.input, rest.position())? != Some(Codec::Xz);
        if !self.ended {
            let header: [u8; HEADER as usize] = self.input.read_array(rest.position())?;
            if header[7] > 15 || header[..] != stream_header(header[7]) {
                return Err(damage("bad stream header"));
            }
            self.offset = rest.position() + HEADER;
            self.stream = Some(Index { check: header[7], ..Index::default() });
        }
        Ok(())
    }

    /// The index and the footer can be written in only one way, so they are checked by writing them.
    fn leave_stream(&mut self) -> io::Result<()> {
        let Index { check, count, records } = self.stream.take().unwrap_or_default();
        let mut index = vec![0];
        push_number(&mut index, count);
        index.extend(records);
        index.resize(index.len().next_multiple_of(4), 0);
        index.extend(crc32fast::hash(&index).to_le_bytes());
        let footer = [&(index.len() as u32 / 4 - 1).to_le_bytes()[..], &[0, check]].concat();
        let expected = [&index[..], &crc32fast::hash(&footer).to_le_bytes(), &footer, b"YZ"].concat();
        let mut found = vec![0; expected.len()];
        self.input.read_exact_at(&mut found, self.offset)?;
        self.offset += expected.len() as u64;
        if found == expected { Ok(()) } else { Err(damage("the index or the footer does not match the blocks")) }
    }
}

/// The length of a block's checksum of this type.
fn check_len(check: u8) -> u64 {
    if check == 0 { 0 } else { 4 << ((check - 1) / 3) }
}

fn push_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

pub fn scan(feed: &mut Feed<'_>) -> io::Result<u64> {
    // Salvage has to know where a block ends before it meets the damage.
    let reach = if feed.input.is_remote() && !feed.options.salvage { REMOTE_REACH } else { u64::MAX };
    let mut walk = Walk { input: feed.input, offset: 0, stream: None, ended: false, reach, long_block: None };
    // The more of each block fits in memory, the more of it is decoded in parallel.
    let most_ahead = budget::memory_limit() / (budget::cores() + 1);
    loop {
        let jobs = std::iter::from_fn(|| walk.next().inspect_err(|_| walk.ended = true).transpose());
        feed.decode_all(jobs, open, most_ahead)?;
        let Some(pending) = walk.long_block.take() else { return Ok(walk.offset) };
        scan_long_block(feed, &mut walk, pending)?;
    }
}

fn scan_long_block(feed: &mut Feed<'_>, walk: &mut Walk<'_>, pending: PendingBlock) -> io::Result<()> {
    let start = feed.output_len;
    feed.mark_sound(pending.job.point.input.start);
    let mut block = LongBlock { input: feed.input, decoder: open_block(feed.input, &pending.job.point)?, pending };
    let decoded = feed.drain(&mut block, Length::Long, |block| block.decoder.reader.position());
    let job = walk.leave_block(block.pending);
    feed.has_checksums &= job.has_checksum;
    feed.table.push(SeekPoint { start, ..job.point }, &[])?;
    decoded.map(|()| feed.mark_sound(walk.offset))
}
