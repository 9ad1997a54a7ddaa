//! Where a compressed stream can be entered.

use super::codec::Codec;
use super::spill::Spill;
use crate::model::table::Table;
use serde::{Deserialize, Serialize};
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// A piece longer than this is too costly to decode from its start on each visit, so it is spilled if it is read out of order.
/// It is above the 24 MiB blocks of `xz -T`.
const LONG_PIECE: u64 = 32 << 20;

pub fn is_long(len: u64) -> bool {
    len > LONG_PIECE
}

/// A place where decoding can start. The piece runs from there to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SeekPoint {
    /// Its offset in the decompressed stream.
    pub start: u64,
    /// The input that it needs: bytes, or bits for bzip2. The end may be `u64::MAX`.
    pub input: Range<u64>,
    /// What else its codec needs to know.
    pub hint: u32,
    /// Where the output before it, which it may copy from, lies compressed in [`Layout::windows`].
    pub window: Range<usize>,
    /// What it must decode to, where its own bytes do not say.
    pub checksum: Option<Checksum>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Checksum {
    pub len: u32,
    pub crc: u32,
}

impl SeekPoint {
    pub fn new(input: Range<u64>, hint: u32) -> SeekPoint {
        SeekPoint { input, hint, ..SeekPoint::default() }
    }
}

/// What a scan learned about an archive's compression.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layout {
    pub codec: Option<Codec>,
    /// The length of the decompressed stream.
    pub len: u64,
    /// How much of the file is the archive. It is all of it, but for the zeros of a download that stopped.
    pub stored_len: u64,
    /// Whether the compression has checksums over all of the stream.
    pub has_checksums: bool,
    pub pieces: Vec<SeekPoint>,
    /// Ranges of the decompressed stream that failed a checksum, in order.
    pub damaged: Vec<Range<u64>>,
    #[serde(skip)]
    pub windows: Table<u8>,
    /// Decoded bytes of long pieces. A scan may leave some here, and readers add more.
    #[serde(skip)]
    pub(super) spill: Arc<Spill>,
}

impl Layout {
    pub fn plain(len: u64) -> Layout {
        Layout { len, stored_len: len, ..Layout::default() }
    }

    /// The decompressed range of each piece.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        (0..self.pieces.len()).map(|index| self.range(index))
    }

    pub fn range(&self, index: usize) -> Range<u64> {
        self.pieces[index].start..self.pieces.get(index + 1).map_or(self.len, |next| next.start)
    }

    /// The bytes that reading everything out of order would add to the spill file.
    pub fn unspilled_len(&self) -> u64 {
        let pieces = self.ranges().map(|range| (range.start, range.end - range.start));
        pieces.filter(|&(start, len)| is_long(len) && !self.spill.holds(start, len as usize)).map(|(_, len)| len).sum()
    }

    pub fn window(&self, piece: &SeekPoint) -> io::Result<Vec<u8>> {
        if piece.window.is_empty() {
            return Ok(Vec::new());
        }
        zstd::bulk::decompress(&self.windows.copy(piece.window.start, piece.window.len()), 64 * 1024)
    }
}

/// Collects pieces, keeping their windows within a budget.
pub struct Entries {
    pub pieces: Vec<SeekPoint>,
    pub windows: Vec<u8>,
    input_len: u64,
    compressor: Option<zstd::bulk::Compressor<'static>>,
}

impl Entries {
    /// The least output between two pieces: decoding this much takes well under a millisecond.
    pub const SPACING: u64 = 512 * 1024;
    /// The most, whatever the windows cost.
    const WIDEST: u64 = 12 << 20;
    /// Memory for the windows of one archive, spent evenly over its length.
    const BUDGET: u128 = 8 << 20;

    pub fn new(input_len: u64) -> Self {
        Entries { pieces: Vec::new(), windows: Vec::new(), input_len, compressor: None }
    }

    /// The output since the last piece started, if there was one.
    fn since(&self, start: u64) -> Option<u64> {
        self.pieces.last().map(|last| start.saturating_sub(last.start))
    }

    /// Whether a piece that needs no window is worth having at `start`.
    pub fn is_due(&self, start: u64) -> bool {
        self.since(start).is_none_or(|since| since >= Self::SPACING)
    }

    /// Whether a piece that needs a window is worth having at `start`, which is `offset` bytes into the input.
    pub fn can_afford(&self, start: u64, offset: u64) -> bool {
        let within_budget =
            self.windows.len() as u128 * u128::from(self.input_len) <= Self::BUDGET * u128::from(offset);
        self.is_due(start) && (within_budget || self.since(start) >= Some(Self::WIDEST))
    }

    pub fn push(&mut self, mut piece: SeekPoint, window: &[u8]) -> io::Result<()> {
        if !window.is_empty() {
            let compressor = match &mut self.compressor {
                Some(compressor) => compressor,
                empty => empty.insert(zstd::bulk::Compressor::new(1)?),
            };
            piece.window.start = self.windows.len();
            self.windows.extend(compressor.compress(window)?);
            piece.window.end = self.windows.len();
        }
        self.pieces.push(piece);
        Ok(())
    }

    /// Adds pieces that were found apart from these. [`Entries::finish`] puts them in order.
    pub fn merge(&mut self, other: Entries) {
        let base = self.windows.len();
        self.pieces.extend(
            other
                .pieces
                .into_iter()
                .map(|piece| SeekPoint { window: piece.window.start + base..piece.window.end + base, ..piece }),
        );
        self.windows.extend(other.windows);
    }

    pub fn finish(mut self, codec: Codec, len: u64, damaged: Vec<Range<u64>>) -> Layout {
        self.pieces.retain(|piece| piece.start < len);
        // Of pieces that start at one offset, all but the last gave no output.
        self.pieces.reverse();
        self.pieces.sort_by_key(|piece| piece.start);
        self.pieces.dedup_by_key(|piece| piece.start);
        Layout {
            codec: Some(codec),
            len,
            pieces: self.pieces,
            damaged,
            windows: Table::Owned(self.windows),
            ..Layout::default()
        }
    }
}
