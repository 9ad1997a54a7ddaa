//! Opening a portable index, and tying it to its archive.

use super::claims::HeaderClaims;
use super::format::{CODECS, Footer, MAGIC, PointRow, Sections, Summary, VERSION, damaged};
use super::headers::Headers;
use super::replay::Replay;
use crate::blob::Advice;
use crate::blob::input::Input;
use crate::blob::pieces::{Checked, Covered, Disagreement, hashes_len};
use crate::blob::reader::Reader;
use crate::blob::stream::Stream;
use crate::compress::cache::BlockCache;
use crate::compress::codec;
use crate::compress::decompressed::{Claims, Decompressed};
use crate::compress::seek_table::{Apart, LONGEST_WINDOW, SeekPoint, SeekTable};
use crate::compress::spill::Spill;
use crate::model::data_digest::DataDigest;
use crate::model::limits;
use crate::work::monitor::Monitor;
use std::cell::LazyCell;
use std::io::{self, Read};
use std::sync::Arc;
use zerocopy::{FromBytes, IntoBytes};

/// An index whose summary and headers have been read, and have matched their hashes.
pub struct PortableIndex {
    pub table: SeekTable,
    /// The SHA-256 of the first [`SeekTable::stored_len`] bytes of its archive's file.
    pub sha256: [u8; 32],
    pub(super) headers: Arc<Headers>,
    pub(super) apart: Apart,
    pub(super) digests: Input,
    pub(super) piece_hashes: Input,
}

/// The cause of an I/O error when an index is sound, but of a version that this release does not know.
#[derive(Debug, thiserror::Error)]
#[error("the index is in format {0}, which a later release writes")]
pub struct LaterVersion(u32);

/// Whether `file` ends as an index does.
pub fn looks_like_index(file: &Input) -> io::Result<bool> {
    Ok(file.peek(file.len().saturating_sub(MAGIC.len() as u64), MAGIC.len())? == MAGIC)
}

impl PortableIndex {
    /// Reads the index in `file`. The ends of its `archive` are asked for meanwhile, since they are needed next.
    pub fn read(file: &Input, archive: &Input) -> io::Result<PortableIndex> {
        let (summary, body) = read_summary(file)?;
        let Sections { windows, cell_checksums, digests, piece_hashes, headers } = summary.sections;
        let lengths = [windows, cell_checksums, digests, piece_hashes, headers];
        let adds_up = lengths.into_iter().try_fold(0, u64::checked_add) == Some(body.len())
            && summary.body_hashes.len() as u64 == hashes_len(body.len())
            && piece_hashes == hashes_len(summary.stored_len)
            && headers <= limits::INDEX_HEADERS;
        if !adds_up {
            return Err(damaged("the lengths of its sections are wrong"));
        }
        let body = Checked::wrap(&body, Input::new(Arc::new(summary.body_hashes.clone())), Covered::Index);
        let mut end = 0;
        let [windows, cell_checksums, digests, piece_hashes, headers] = lengths.map(|len| {
            end += len;
            body.slice(end - len..end)
        });

        let planned = headers.plan_whole();
        if summary.stored_len <= archive.len() {
            let checked = Checked::wrap(&archive.prefix(summary.stored_len), piece_hashes.clone(), Covered::Archive);
            ends(&checked).into_iter().for_each(|offset| checked.advise(Advice::Soon(offset..offset + 1)));
        }
        let stored_headers = read_all(&headers)?;
        drop(planned);
        let headers = Headers::new(&summary.frames, stored_headers)?;
        if digests.len() > 0 && digests.len() / size_of::<DataDigest>() as u64 != headers.gap_count() {
            return Err(damaged("it has not one digest for each member"));
        }
        let apart = Apart { windows, cell_checksums };
        let table =
            seek_table(&summary, headers.tar_len(), &apart).ok_or_else(|| damaged("its seek table is wrong"))?;
        Ok(PortableIndex { table, sha256: summary.sha256, headers: Arc::new(headers), apart, digests, piece_hashes })
    }

    /// The same index, but it vouches for no member's data until that is read.
    pub fn without_digests(self) -> PortableIndex {
        PortableIndex { digests: self.digests.prefix(0), ..self }
    }

    pub fn has_digests(&self) -> bool {
        self.digests.len() > 0
    }

    /// `archive` as an input that checks each piece. Its first and its last one are checked now.
    pub fn bind(&self, archive: &Input) -> io::Result<Input> {
        let checked =
            Checked::wrap(&archive.prefix(self.table.stored_len), self.piece_hashes.clone(), Covered::Archive);
        for offset in ends(&checked) {
            checked.peek(offset, 1)?;
        }
        Ok(checked)
    }

    /// Gives `scan` the tar as far as the index holds it. `archive` is what [`PortableIndex::bind`] gave.
    pub fn replay<T>(
        &self,
        archive: &Input,
        monitor: &Monitor,
        scan: impl FnOnce(&mut dyn Stream) -> io::Result<T>,
    ) -> io::Result<T> {
        let stream = LazyCell::new(|| self.unclaimed_stream(archive));
        let read_archive = |buffer: &mut [u8], offset| stream.read_exact_at(buffer, offset);
        scan(&mut Replay::new(&self.headers, &read_archive, monitor)?)
    }

    /// The tar in `archive`, read by this index's seek table.
    pub(super) fn unclaimed_stream(&self, archive: &Input) -> Decompressed {
        Decompressed::new(archive, Arc::new(self.table.clone()), Spill::default(), &BlockCache::new(None))
    }

    pub fn claims(&self) -> Arc<dyn Claims> {
        Arc::new(HeaderClaims::new(self.headers.clone(), self.digests.clone()))
    }
}

/// The offsets of the first and the last byte of `input`.
fn ends(input: &Input) -> [u64; 2] {
    [0, input.len().saturating_sub(1)]
}

/// All of `input`. Memory is taken as the bytes come, and not on anyone's word.
pub(super) fn read_all(input: &Input) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Reader::new(input, 0..u64::MAX).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The summary of the index in `file`, and the body before that.
fn read_summary(file: &Input) -> io::Result<(Summary, Input)> {
    const FOOTER: usize = size_of::<Footer>();
    let footer_start = file.len().saturating_sub(FOOTER as u64);
    let footer = Footer::read_from_bytes(&file.peek(footer_start, FOOTER)?).ok().filter(|footer| footer.magic == MAGIC);
    let footer = footer.ok_or_else(|| Disagreement("the index is cut short, or is no index".into()))?;
    let summary_len = u64::from(footer.summary_len.get());
    let body_len = footer_start.checked_sub(summary_len).filter(|_| summary_len <= limits::INDEX_SUMMARY);
    let body_len = body_len.ok_or_else(|| damaged("the length of its summary is wrong"))?;
    let stored = file.slice(body_len..footer_start);
    stored.advise(Advice::Soon(0..summary_len));
    let bytes = read_all(&stored)?;
    if Footer::new(&bytes, footer.version.get()).as_bytes() != footer.as_bytes() {
        return Err(damaged("its summary does not match its hash"));
    }
    if footer.version.get() != VERSION {
        return Err(io::Error::other(LaterVersion(footer.version.get())));
    }
    let summary = postcard::from_bytes(&bytes).map_err(|_| damaged("its summary is malformed"))?;
    Ok((summary, file.prefix(body_len)))
}

/// The seek table in `summary` for a tar of `len` bytes, if it is one that is safe to use.
fn seek_table(summary: &Summary, len: u64, apart: &Apart) -> Option<SeekTable> {
    let Some(number) = summary.codec.checked_sub(1) else {
        return (len == summary.stored_len && summary.points.is_empty()).then(|| SeekTable::plain(len));
    };
    let codec = *CODECS.get(usize::from(number))?;
    let points: Vec<SeekPoint> = summary.points.iter().map(PointRow::to_point).collect();
    let is_sound = |point: &SeekPoint| {
        let has_window = point.window.len() <= 2 * LONGEST_WINDOW && point.window.end as u64 <= apart.windows.len();
        point.start < len && has_window && codec::is_sound_point(codec, point, summary.stored_len)
    };
    let is_in_order = points.first()?.start == 0 && points.is_sorted_by(|one, next| one.start < next.start);
    if !is_in_order || !points.iter().all(is_sound) {
        return None;
    }
    let mut table = SeekTable::plain(len).with_parts(apart.clone());
    table.codec = Some(codec);
    table.stored_len = summary.stored_len;
    table.has_checksums = summary.has_checksums;
    table.points = points;
    Some(table)
}
