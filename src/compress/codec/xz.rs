//! xz. Blocks are found by walking their LZMA2 chunk headers, which works on a file that has lost its index too.

use crate::blob::input::Input;
use crate::blob::reader::Reader;
use crate::compress::decoder::{Decoder, Undecodable, damage, out_of_memory};
use crate::compress::feed::{Feed, Job};
use crate::compress::format::Codec;
use crate::compress::seek_table::SeekPoint;
use crate::model::limits;
use crate::work::budget;
use liblzma::stream::{Action, Error, Stream};
use std::io::{self, BufRead, ErrorKind, Read};

const MAGIC: &[u8] = b"\xfd7zXZ\0";
const HEADER: u64 = 12;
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
    let mut stream = Stream::new_stream_decoder(limits::WINDOW + (1 << 20), 0).map_err(fault)?;
    stream.process(&stream_header(point.parameters as u8), &mut [], Action::Run).map_err(fault)?;
    let mut reader = Reader::new(input, point.input.clone());
    let dictionary = dictionary_size(reader.fill_buf()?).unwrap_or(limits::WINDOW);
    Ok(Box::new(Block { dictionary, reader, stream, cut: point.parameters & CUT != 0 }))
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
}

impl Walk<'_> {
    fn next(&mut self) -> io::Result<Option<Job>> {
        while !self.ended {
            let Some(Index { check, count, records }) = &mut self.stream else {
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
            let (end, len) = match chunks(self.input, from + (u64::from(header) + 1) * 4) {
                Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidData) => {
                    (u64::MAX / 2, 0)
                }
                walked => walked?,
            };
            let check_len = if *check == 0 { 0 } else { 4 << ((*check - 1) / 3) };
            self.offset = from + (end - from).next_multiple_of(4) + check_len;
            if self.offset > self.input.len() {
                // Decoding gives what is sound, and then the cause.
                self.ended = true;
                return Ok(Some(Job { point: SeekPoint::new(from..u64::MAX, hint | CUT), len: None, has_checksum }));
            }
            *count += 1;
            push_number(records, end - from + check_len);
            push_number(records, len);
            return Ok(Some(Job { point: SeekPoint::new(from..self.offset, hint), len: Some(len), has_checksum }));
        }
        Ok(None)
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

/// Where the LZMA2 data at `offset` ends, and how long it is decoded.
fn chunks(input: &Input, mut offset: u64) -> io::Result<(u64, u64)> {
    let mut len = 0;
    loop {
        // At least the index follows any chunk, so five bytes are there unless the file is cut.
        let [control, a, b, c, d] = input.read_array(offset)?;
        let first = u64::from(u16::from_be_bytes([a, b])) + 1;
        let second = u64::from(u16::from_be_bytes([c, d])) + 1;
        let (stored, decoded) = match control {
            0 => return Ok((offset + 1, len)),
            1 | 2 => (3 + first, first),
            0x80.. => (5 + u64::from(control >= 0xc0) + second, (u64::from(control & 0x1f) << 16) + first),
            _ => return Err(damage("bad chunk header")),
        };
        offset += stored;
        len += decoded;
    }
}

fn push_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

pub fn scan(feed: &mut Feed<'_>) -> io::Result<u64> {
    let mut walk = Walk { input: feed.input, offset: 0, stream: None, ended: false };
    let jobs = std::iter::from_fn(|| walk.next().inspect_err(|_| walk.ended = true).transpose());
    // The more of each block fits in memory, the more of it is decoded in parallel.
    let most_ahead = budget::memory_limit() / (budget::cores() + 1);
    feed.decode_all(jobs, open, most_ahead)?;
    Ok(walk.offset)
}
