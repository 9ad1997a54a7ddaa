//! The decompressed stream of an archive that has been scanned.

use super::cache::BlockCache;
use super::decoder::BLOCK;
use super::seek_table::{self, SeekTable};
use super::segments::Segments;
use super::spill::Spill;
use crate::blob::Advice;
use crate::blob::identity::BlobKey;
use crate::blob::input::Input;
use crate::blob::pieces::PIECE;
use crate::model::bytes::merge_ranges;
use crate::model::data_digest::DataDigest;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// What an index says of a stream that was not scanned.
pub trait Claims: Send + Sync {
    /// Fails unless `stream` has the bytes that are claimed around `range`.
    fn confirm(&self, range: Range<u64>, stream: &Decompressed) -> io::Result<()>;

    /// Whether [`Claims::digest_at`] knows any.
    fn has_digests(&self) -> bool;

    /// The digest of the run of data that starts at `offset`, if that is claimed.
    fn digest_at(&self, offset: u64) -> io::Result<Option<DataDigest>>;
}

/// The bytes of one archive, compressed or not, which can be read at any offset from any thread.
#[derive(Clone)]
pub struct Decompressed {
    /// What its stored bytes are known by.
    pub key: BlobKey,
    /// What has yet to be confirmed of it, if it was opened by a portable index.
    pub claims: Option<Arc<dyn Claims>>,
    input: Input,
    table: Arc<SeekTable>,
    /// `None` if it is not compressed.
    segments: Option<Arc<Segments>>,
}

impl Decompressed {
    /// The stream of `input`. Its scan gave the `table`, and may have left some output in the `spill`.
    pub fn new(input: &Input, table: Arc<SeekTable>, spill: Spill, cache: &Arc<BlockCache>) -> Decompressed {
        let input = input.prefix(table.stored_len);
        let segments =
            table.codec.map(|codec| Segments::new(input.clone(), codec, table.clone(), spill, cache.clone()));
        Decompressed { key: BlobKey::passing(), claims: None, input, table, segments }
    }

    pub fn table(&self) -> &SeekTable {
        &self.table
    }

    pub fn shared_table(&self) -> Arc<SeekTable> {
        self.table.clone()
    }

    /// How many bytes have to be decoded to get to `offset`, if no cache helps.
    pub fn seek_cost(&self, offset: u64) -> u64 {
        match &self.segments {
            Some(segments) if offset < self.table.len && !segments.spill.holds(offset, 1) => {
                offset - self.table.points[self.table.segment_at(offset)].start
            }
            _ => 0,
        }
    }

    pub fn is_remote(&self) -> bool {
        self.input.is_remote()
    }

    /// A number for the part of it that is fetched and checked along with the byte at `offset`.
    pub fn checked_unit_at(&self, offset: u64) -> u64 {
        if self.segments.is_none() { offset / PIECE } else { self.table.segment_at(offset) as u64 }
    }

    /// Whether reading the byte at `offset` gets to the later one at `other` too, without another segment.
    pub fn is_in_one_segment(&self, offset: u64, other: u64) -> bool {
        self.segments.is_none() || self.table.segment_at(offset) == self.table.segment_at(other)
    }

    /// Says that a job will read the sorted `ranges`, and little else. With none, it has ended.
    pub fn plan(&self, ranges: &[Range<u64>]) {
        let ranges = ranges.iter().filter(|range| !range.is_empty() && range.start < self.table.len);
        let Some((segments, codec)) = self.segments.as_ref().zip(self.table.codec) else {
            return self.input.advise(Advice::Plan(&ranges.cloned().collect::<Vec<_>>()));
        };
        let segments_of = |range: &Range<u64>| {
            self.table.segment_at(range.start) as u64..self.table.segment_at(range.end - 1) as u64 + 1
        };
        let runs = merge_ranges(ranges.map(segments_of));
        let numbers: Vec<usize> = runs.into_iter().flatten().map(|number| number as usize).collect();
        let stored = merge_ranges(numbers.iter().map(|&number| self.table.stored_range(codec, number)));
        self.input.advise(Advice::Plan(&stored));
        *segments.planned.lock() = numbers;
    }

    /// Says that reads will come in an order that would decode much of it several times.
    pub fn expect_scattered_reads(&self) {
        if let Some(segments) = &self.segments {
            segments.expect_scattered_reads();
        }
    }

    /// Makes its spill file now, so that reading it needs no path. Returns how many bytes may *have* to go there.
    pub fn create_spill_file(&self) -> io::Result<u64> {
        let Some(segments) = self.segments.as_ref().filter(|_| self.table.len > BLOCK as u64) else { return Ok(0) };
        let mut needed = 0;
        for segment in self.table.segments() {
            let len = segment.end - segment.start;
            if seek_table::is_long(len) && !segments.spill.holds(segment.start, len as usize) {
                needed += len;
            }
        }
        match segments.spill.create() {
            Err(error) if needed > 0 => Err(error),
            // Short segments can be read without it.
            _ => Ok(needed),
        }
    }

    /// How many bytes of `range` come before the first that is missing or failed a checksum.
    pub fn sound_len(&self, range: Range<u64>) -> u64 {
        let damaged = &self.table.damaged;
        let next_damage = damaged.get(damaged.partition_point(|damage| damage.end <= range.start));
        let sound_end = next_damage.map_or(self.table.len, |damage| damage.start);
        sound_end.min(range.end).saturating_sub(range.start)
    }

    /// Whether every byte of `range` is there, and has failed no checksum.
    pub fn is_sound(&self, range: Range<u64>) -> bool {
        self.sound_len(range.clone()) == range.end - range.start
    }

    /// Fills `buffer` with the archive's bytes, or fails.
    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if let Some(claims) = self.claims.as_ref().filter(|_| !buffer.is_empty()) {
            claims.confirm(offset..offset + buffer.len() as u64, self)?;
        }
        self.read_unconfirmed(buffer, offset)
    }

    /// The same, without looking at any claims.
    pub fn read_unconfirmed(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if !self.is_sound(offset..offset + buffer.len() as u64) {
            return Err(io::Error::other("these bytes are missing from the archive, or failed a checksum"));
        }
        let read = match &self.segments {
            Some(segments) => segments.read(buffer, offset),
            None => self.input.read_exact_at(buffer, offset),
        };
        // This comes after the read, because a write moves the mtime before it changes any byte.
        self.input.verify()?;
        read
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compress::feed::DecodeOptions;
    use crate::compress::format::Codec;
    use crate::compress::scan;
    use crate::work::monitor::Monitor;
    use sirocco::Format;
    use sirocco::deflate::{Encoder, Flush, Level, compress_bound};

    /// One gzip member of 4 MiB of text, and that text.
    fn sample() -> (Input, Vec<u8>) {
        let numbers = (0u64..).map(|number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40);
        let text: Vec<u8> = numbers.flat_map(|number| format!("{number}\n").into_bytes()).take(4 << 20).collect();
        let mut gzip = vec![0; compress_bound(Format::Gzip, text.len())];
        let progress = Encoder::new(Format::Gzip, Level::new(6)).compress(&text, &mut gzip, Flush::Finish);
        let len = progress.output.len();
        gzip.truncate(len);
        (Input::new(Arc::new(gzip)), text)
    }

    fn table_of(input: &Input) -> SeekTable {
        let options = DecodeOptions {
            monitor: &Monitor::default(),
            salvage: false,
            searches_for_seek_points: true,
            keeps_long_segments: false,
            size_quota: u64::MAX,
        };
        let (_, decoded) = scan::scan(input, Codec::Gzip, options, |stream| stream.skip(u64::MAX)).unwrap();
        decoded.table
    }

    fn read(input: &Input, table: SeekTable, offset: u64) -> io::Result<[u8; 100]> {
        let stream = Decompressed::new(input, Arc::new(table), Spill::default(), &BlockCache::new(None));
        let mut bytes = [0; 100];
        stream.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    #[test]
    fn seek_points_are_found_within_one_gzip_member_and_each_reads_right() {
        let (input, text) = sample();
        let table = table_of(&input);

        assert!(table.points.len() >= 4);
        for segment in table.segments() {
            for offset in [segment.start, segment.end - 100] {
                assert_eq!(read(&input, table.clone(), offset).unwrap(), text[offset as usize..][..100]);
            }
        }
    }

    #[test]
    fn a_wrong_seek_point_in_gzip_gives_an_error_and_no_bytes() {
        let (input, _) = sample();
        let mut table = table_of(&input);
        let offset = table.points[2].start;

        // With another point's window it still decodes, but to other bytes.
        table.points[2].window = table.points[1].window.clone();

        let error = read(&input, table, offset).unwrap_err();
        assert!(error.to_string().contains("not those that were validated"), "{error}");
    }
}
