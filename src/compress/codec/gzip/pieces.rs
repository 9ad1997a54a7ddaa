//! The table with which `pack` ends a `.tar.gz`, and the pieces that it lists. `docs/formats.md` has the layout.
//!
//! The tar is one gzip member, cut by full flushes, since streaming readers take nothing else. The table is in the
//! extra fields of empty members after it. It is only a hint: each piece is held against it as it is decoded.

use super::inflater::Inflater;
use crate::blob::input::Input;
use crate::blob::reader::Reader;
use crate::compress::carrier::Carrier;
use crate::compress::decoder::{BLOCK, Decoder, damage};
use crate::compress::feed::Job;
use crate::compress::seek_table::{Check, Checksum, SeekPoint};
use crc32fast::Hasher;
use sirocco::Format;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Read};
use std::ops::Range;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

/// The header of the member that holds the tar. It has no name, time or extra field.
pub const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// A last DEFLATE block that holds nothing.
const LAST_BLOCK: [u8; 2] = [3, 0];
/// That block, and the checksum and the length that end a member.
const MEMBER_END: usize = 10;
/// The bytes of an empty member that come before the data of its one subfield.
const BEFORE_DATA: usize = 16;
const ROWS: Carrier = Carrier::Gzip(*b"TP");
const LOCATOR: Carrier = Carrier::Gzip(*b"TL");
/// As many as one carrier holds.
const ROWS_IN_MEMBER: usize = 1330;

/// One piece.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Row {
    compressed_len: U32,
    len: U32,
    crc: U32,
}

/// The data of the file's last member.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Locator {
    /// Where the first member with rows starts.
    offset: U64,
    rows: U64,
    /// The checksum of all rows.
    crc: U32,
}

/// The pieces of one archive, in order.
#[derive(Default)]
pub struct PieceTable(Vec<Row>);

impl PieceTable {
    pub fn push(&mut self, compressed_len: usize, len: usize, crc: u32) {
        self.0.push(Row { compressed_len: (compressed_len as u32).into(), len: (len as u32).into(), crc: crc.into() });
    }

    /// Where the last piece ends.
    fn end(&self) -> u64 {
        HEADER.len() as u64 + self.0.iter().map(|row| u64::from(row.compressed_len.get())).sum::<u64>()
    }

    /// All that follows the last piece: the end of its member, the rows and the locator.
    pub fn trailer(&self) -> Vec<u8> {
        let mut whole = Hasher::new();
        let mut len = 0u32;
        for row in &self.0 {
            whole.combine(&Hasher::new_with_initial_len(row.crc.get(), row.len.get().into()));
            len = len.wrapping_add(row.len.get());
        }
        let mut bytes = [&LAST_BLOCK[..], &whole.finalize().to_le_bytes(), &len.to_le_bytes()].concat();
        for rows in self.0.chunks(ROWS_IN_MEMBER) {
            bytes.extend(ROWS.wrap(rows.as_bytes()));
        }
        let locator = Locator {
            offset: (self.end() + MEMBER_END as u64).into(),
            rows: (self.0.len() as u64).into(),
            crc: crc32fast::hash(self.0.as_bytes()).into(),
        };
        bytes.extend(LOCATOR.wrap(locator.as_bytes()));
        bytes
    }

    /// The table of `input`, if all that is not in the pieces is exactly as `pack` would have written it.
    pub(super) fn read(input: &Input) -> io::Result<Option<PieceTable>> {
        const LOCATOR_MEMBER: usize = BEFORE_DATA + size_of::<Locator>() + MEMBER_END;
        let Some(last) = input.len().checked_sub(LOCATOR_MEMBER as u64) else { return Ok(None) };
        let member: [u8; LOCATOR_MEMBER] = input.read_array(last)?;
        let Ok((locator, _)) = Locator::read_from_prefix(&member[BEFORE_DATA..]) else { return Ok(None) };
        let mut offset = locator.offset.get();
        // A piece compresses to far more than its row, which bounds the memory that a false table can take.
        let is_plausible = offset <= last && locator.rows.get() <= offset / 256 + 16;
        if LOCATOR.wrap(locator.as_bytes()) != member || !is_plausible || input.read_array(0)? != HEADER {
            return Ok(None);
        }
        let mut table = PieceTable(vec![Row::new_zeroed(); locator.rows.get() as usize]);
        for rows in table.0.chunks_mut(ROWS_IN_MEMBER) {
            let data = offset + BEFORE_DATA as u64;
            offset = data + (size_of_val(rows) + MEMBER_END) as u64;
            if offset > last {
                return Ok(None);
            }
            input.read_exact_at(rows.as_mut_bytes(), data)?;
        }
        let trailer = table.trailer();
        if table.end() + trailer.len() as u64 != input.len() {
            return Ok(None);
        }
        let mut stored = vec![0; trailer.len()];
        input.read_exact_at(&mut stored, table.end())?;
        Ok((stored == trailer).then_some(table))
    }

    pub fn jobs(&self) -> impl Iterator<Item = Job> + Send {
        let mut end = HEADER.len() as u64;
        self.0.iter().map(move |row| {
            let start = end;
            end += u64::from(row.compressed_len.get());
            let checksum = Checksum { len: row.len.get(), crc: row.crc.get() };
            let point = SeekPoint { check: Check::Stated(checksum), ..SeekPoint::new(start..end, 0) };
            Job { point, len: Some(checksum.len.into()), has_checksum: true }
        })
    }
}

/// The output of one piece.
pub(super) struct FlushedPiece {
    reader: Reader,
    inflater: Inflater,
    unread: Range<usize>,
    expected: Checksum,
    len: u64,
    hasher: Hasher,
    has_ended: bool,
}

impl FlushedPiece {
    pub fn open(input: &Input, point: &SeekPoint, expected: Checksum) -> Self {
        FlushedPiece {
            reader: Reader::new(input, point.input.clone()),
            inflater: Inflater::new(Format::Deflate, BLOCK / 2),
            unread: 0..0,
            expected,
            len: 0,
            hasher: Hasher::new(),
            has_ended: false,
        }
    }

    /// Decodes some more into `unread`, or checks the piece if there is no more.
    fn step(&mut self) -> io::Result<()> {
        let input = self.reader.fill_buf()?;
        let is_drained = input.is_empty();
        let step = self.inflater.decode(input, false)?;
        self.reader.consume(step.consumed);
        self.hasher.update(&self.inflater.buffer[step.output.clone()]);
        self.len += step.output.len() as u64;
        if step.done || self.len > self.expected.len.into() {
            return Err(damage("a piece does not end where its table says"));
        }
        self.unread = step.output;
        if is_drained && self.unread.is_empty() {
            let is_sound =
                self.len == u64::from(self.expected.len) && self.hasher.clone().finalize() == self.expected.crc;
            if !is_sound || !self.is_between_blocks() {
                return Err(damage("a piece's checksum or length does not match"));
            }
            self.has_ended = true;
        }
        Ok(())
    }

    /// Whether a new block can start here, so that a reader who goes straight on sees what we do in the next piece.
    /// Only then does a stored block of bytes that nobody could foresee come out as it went in.
    fn is_between_blocks(&mut self) -> bool {
        let unforeseen = RandomState::new().hash_one(0).to_le_bytes();
        let last_block = [&[1, 8, 0, !8, !0][..], &unforeseen].concat();
        if self.inflater.buffer.len() - self.inflater.end < last_block.len() {
            self.inflater.make_room();
        }
        let step = self.inflater.decode(&last_block, true);
        step.is_ok_and(|step| step.done && self.inflater.buffer[step.output] == unforeseen)
    }
}

impl Read for FlushedPiece {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !self.has_ended {
            self.step()?;
        }
        let count = (&self.inflater.buffer[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }
}

impl Decoder for FlushedPiece {
    fn memory(&self) -> usize {
        BLOCK
    }
}
