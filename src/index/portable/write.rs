//! Making a portable index.

use super::format::{CODECS, Footer, PointRow, Sections, Summary, VERSION, too_large};
use super::record::Recording;
use crate::blob::pieces::{Hashes, PieceHasher};
use crate::compress::seek_table::SeekTable;
use crate::model::limits;
use std::io;
use zerocopy::IntoBytes;

/// The index of a file that has these `hashes`, and whose scan gave the `recording` and the `table`.
pub fn encode(recording: Recording, table: &SeekTable, hashes: &Hashes) -> io::Result<Vec<u8>> {
    let Recording { frames, headers, digests } = recording;
    let [windows, cell_checksums] = table.stored_parts();
    let len = |section: &[u8]| section.len() as u64;
    let sections = Sections {
        windows: len(&windows),
        cell_checksums: len(&cell_checksums),
        digests: len(&digests),
        piece_hashes: len(&hashes.of_pieces),
        headers: len(&headers),
    };
    let mut index = [&windows[..], &cell_checksums, &digests, &hashes.of_pieces, &headers].concat();
    let mut body = PieceHasher::default();
    body.update(&index);
    let summary = Summary {
        stored_len: hashes.len,
        sha256: hashes.sha256,
        codec: CODECS.iter().position(|&codec| Some(codec) == table.codec).map_or(0, |place| place as u8 + 1),
        has_checksums: table.has_checksums,
        sections,
        body_hashes: body.finish().of_pieces,
        frames,
        points: table.points.iter().map(PointRow::new).collect::<Option<_>>().ok_or_else(too_large)?,
    };
    let summary = postcard::to_stdvec(&summary).map_err(io::Error::other)?;
    if len(&summary) > limits::INDEX_SUMMARY {
        return Err(too_large());
    }
    index.extend(&summary);
    index.extend(Footer::new(&summary, VERSION).as_bytes());
    Ok(index)
}
