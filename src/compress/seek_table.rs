//! Where decoding can start in a compressed stream. The output from one seek point to the next is a *segment*.

use super::decoder::damage;
use super::format::Codec;
use crate::blob::Advice;
use crate::blob::input::Input;
use crate::model::table::{Column, Table};
use serde::{Deserialize, Serialize};
use std::io;
use std::ops::Range;

/// A segment longer than this is too costly to decode from its start even twice. It is above the 24 MiB of `xz -T`.
const LONG_SEGMENT: u64 = 32 << 20;
/// The bytes of output that each of a table's own checksums covers.
pub const CELL: usize = 32 * 1024;
/// The longest window of any codec.
pub const LONGEST_WINDOW: usize = 64 * 1024;

pub fn is_long(segment_len: u64) -> bool {
    segment_len > LONG_SEGMENT
}

/// A place where decoding can start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SeekPoint {
    /// Its offset in the decompressed stream.
    pub start: u64,
    /// The input that its segment needs: bytes, or bits for bzip2. The end may be `u64::MAX`.
    pub input: Range<u64>,
    /// What else its codec needs to know, in that codec's own terms.
    pub parameters: u32,
    /// Where the output before it, which it may copy from, lies compressed among the table's windows.
    pub window: Range<usize>,
    pub check: Check,
}

/// How the output from a seek point is known to be right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Check {
    /// The format defines the point, so decoding from there gives what the scan got.
    #[default]
    ByFormat,
    /// The archive states the length and the CRC-32 of the whole segment.
    Stated(Checksum),
    /// The point was found by a search. Each [`CELL`] of its output has a CRC-32 in the table, from this row on.
    Cells(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checksum {
    pub len: u32,
    pub crc: u32,
}

impl SeekPoint {
    pub fn new(input: Range<u64>, parameters: u32) -> SeekPoint {
        SeekPoint { input, parameters, ..SeekPoint::default() }
    }
}

/// What a scan learned about an archive's compression.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SeekTable {
    /// `None` for an archive that is not compressed, which needs no points.
    pub codec: Option<Codec>,
    /// The length of the decompressed stream.
    pub len: u64,
    /// How much of the file is the archive. It is all of it, but for the zeros of a download that stopped.
    pub stored_len: u64,
    /// Whether the compression has checksums over all of the stream.
    pub has_checksums: bool,
    pub points: Vec<SeekPoint>,
    /// Ranges of the decompressed stream that failed a checksum, in order.
    pub damaged: Vec<Range<u64>>,
    #[serde(skip)]
    windows: Table<u8>,
    #[serde(skip)]
    cell_checksums: Table<u32>,
    /// Where the last two are read from instead, if the table comes from a portable index.
    #[serde(skip)]
    apart: Option<Apart>,
}

/// The large parts of a seek table as they are stored, to be read a little at a time.
#[derive(Clone)]
pub struct Apart {
    pub windows: Input,
    /// Each is four bytes, little-endian.
    pub cell_checksums: Input,
}

impl SeekTable {
    pub fn plain(len: u64) -> SeekTable {
        SeekTable { len, stored_len: len, ..SeekTable::default() }
    }

    /// The same table, with its large parts read from elsewhere.
    pub fn with_parts(self, apart: Apart) -> SeekTable {
        SeekTable { apart: Some(apart), ..self }
    }

    /// The windows and the cell checksums of a scanned table, as [`Apart`] holds them.
    pub fn stored_parts(&self) -> [Vec<u8>; 2] {
        let checksums = self.cell_checksums.copy(0, self.cell_checksums.len());
        [self.windows.copy(0, self.windows.len()), checksums.into_iter().flat_map(u32::to_le_bytes).collect()]
    }

    /// Its large parts, which the index cache stores apart and loads on first use.
    pub fn columns(&self) -> [&dyn Column; 2] {
        [&self.windows, &self.cell_checksums]
    }

    pub fn columns_mut(&mut self) -> [&mut dyn Column; 2] {
        [&mut self.windows, &mut self.cell_checksums]
    }

    /// Where each segment lies in the decompressed stream.
    pub fn segments(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        (0..self.points.len()).map(|number| self.segment(number))
    }

    pub fn segment(&self, number: usize) -> Range<u64> {
        let end = self.points.get(number + 1).map_or(self.len, |next| next.start);
        self.points[number].start..end
    }

    /// The number of the segment that holds `offset`.
    pub fn segment_at(&self, offset: u64) -> usize {
        self.points.partition_point(|point| point.start <= offset) - 1
    }

    /// About which stored bytes decoding the segment with this `number` reads.
    pub fn stored_range(&self, codec: Codec, number: usize) -> Range<u64> {
        /// A point that a search has found lies up to a cell before its block, and a decoder reads a little further.
        const OVERLAP: u64 = 2 * CELL as u64;
        let input = &self.points[number].input;
        let next_start =
            || self.points.get(number + 1).map_or(u64::MAX, |next| next.input.start.saturating_add(OVERLAP));
        let end = if input.end == u64::MAX { next_start() } else { input.end };
        codec.byte_at(input.start)..codec.byte_at(end).min(self.stored_len)
    }

    /// The output before `point`, if its codec needs that.
    pub fn window(&self, point: &SeekPoint) -> io::Result<Vec<u8>> {
        if point.window.is_empty() {
            return Ok(Vec::new());
        }
        let stored = match &self.apart {
            Some(apart) => {
                if let Check::Cells(row) = point.check {
                    apart.cell_checksums.advise(Advice::Soon(4 * row as u64..4 * row as u64 + 4));
                }
                apart.windows.peek(point.window.start as u64, point.window.len())?
            }
            None => self.windows.copy(point.window.start, point.window.len()),
        };
        zstd::bulk::decompress(&stored, LONGEST_WINDOW)
    }

    /// Fails unless `bytes`, which were decoded from `point` and start a cell at `offset`, are what the scan got there.
    pub fn verify(&self, point: &SeekPoint, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let Check::Cells(first_row) = point.check else { return Ok(()) };
        let rows = first_row + ((offset - point.start) / CELL as u64) as usize..;
        for (row, cell) in rows.zip(bytes.chunks(CELL)) {
            if self.cell_checksum(row)? != Some(crc32fast::hash(cell)) {
                return Err(damage("the bytes decoded from a seek point are not those that were validated"));
            }
        }
        Ok(())
    }

    fn cell_checksum(&self, row: usize) -> io::Result<Option<u32>> {
        Ok(match &self.apart {
            Some(apart) => apart.cell_checksums.peek(4 * row as u64, 4)?.try_into().ok().map(u32::from_le_bytes),
            None => (row < self.cell_checksums.len()).then(|| *self.cell_checksums.get(row)),
        })
    }
}

/// Collects seek points, and spaces them so that their windows stay small in all.
pub struct SeekTableBuilder {
    points: Vec<SeekPoint>,
    windows: Vec<u8>,
    pub cell_checksums: Vec<u32>,
    input_len: u64,
    compressor: Option<zstd::bulk::Compressor<'static>>,
}

impl SeekTableBuilder {
    /// The least output between two points. Decoding this much takes well under a millisecond.
    pub const SPACING: u64 = 512 * 1024;
    /// The most output between two points, whatever their windows cost.
    const WIDEST_SPACING: u64 = 12 << 20;
    /// Bytes for the windows of one archive, which are spent evenly over its length.
    const ROOM_FOR_WINDOWS: u128 = 8 << 20;

    pub fn new(input_len: u64) -> Self {
        let (points, windows, cell_checksums) = Default::default();
        SeekTableBuilder { points, windows, cell_checksums, input_len, compressor: None }
    }

    /// The output between the last point, if there is one, and `start`.
    fn distance_to(&self, start: u64) -> Option<u64> {
        self.points.last().map(|last| start.saturating_sub(last.start))
    }

    /// Whether a point that needs no window is worth having at `start`.
    pub fn is_due(&self, start: u64) -> bool {
        self.distance_to(start).is_none_or(|distance| distance >= Self::SPACING)
    }

    /// Whether a point that needs a window is worth having at `start`, which is `offset` bytes into the input.
    pub fn can_afford(&self, start: u64, offset: u64) -> bool {
        let earned = Self::ROOM_FOR_WINDOWS * u128::from(offset) / u128::from(self.input_len.max(1));
        let has_room = self.windows.len() as u128 <= earned;
        self.is_due(start) && (has_room || self.distance_to(start) >= Some(Self::WIDEST_SPACING))
    }

    pub fn push(&mut self, mut point: SeekPoint, window: &[u8]) -> io::Result<()> {
        if !window.is_empty() {
            let compressor = match &mut self.compressor {
                Some(compressor) => compressor,
                empty => empty.insert(zstd::bulk::Compressor::new(1)?),
            };
            let start = self.windows.len();
            self.windows.extend(compressor.compress(window)?);
            point.window = start..self.windows.len();
        }
        self.points.push(point);
        Ok(())
    }

    /// Adds points that were found apart from these. [`SeekTableBuilder::finish`] puts them in order.
    pub fn merge(&mut self, other: SeekTableBuilder) {
        let shift = self.windows.len();
        for point in other.points {
            self.points.push(SeekPoint { window: point.window.start + shift..point.window.end + shift, ..point });
        }
        self.windows.extend(other.windows);
    }

    /// The table for a stream that decoded to `len` bytes.
    pub fn finish(mut self, codec: Codec, len: u64, damaged: Vec<Range<u64>>, has_checksums: bool) -> SeekTable {
        self.points.retain(|point| point.start < len);
        // Of points that start at one offset, all but the last gave no output.
        self.points.reverse();
        self.points.sort_by_key(|point| point.start);
        self.points.dedup_by_key(|point| point.start);
        SeekTable {
            codec: Some(codec),
            len,
            stored_len: self.input_len,
            has_checksums,
            points: self.points,
            damaged,
            windows: Table::Owned(self.windows),
            cell_checksums: Table::Owned(self.cell_checksums),
            apart: None,
        }
    }
}
