//! Taking a portable index apart as `docs/formats.md` describes it, and sealing it again with hashes that hold.

use serde::{Deserialize, Serialize};

const FOOTER: usize = 48;
const PIECE: usize = 64 * 1024;

#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    pub stored_len: u64,
    pub sha256: [u8; 32],
    pub codec: u8,
    pub has_checksums: bool,
    section_lengths: [u64; 5],
    body_hashes: Vec<u8>,
    /// The stored length, the span and the number of gaps of each frame.
    frames: Vec<(u32, u64, u32)>,
    pub points: Vec<Point>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Point {
    pub start: u64,
    pub input_start: u64,
    pub input_len: u64,
    pub parameters: u32,
    pub window: (u32, u32),
    pub check: Check,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Check {
    ByFormat,
    Stated(u32, u32),
    Cells(u32),
}

/// The headers of one member, and the length of its padded data.
#[derive(Clone)]
pub struct Run {
    pub bytes: Vec<u8>,
    pub gap: u64,
}

#[derive(Clone)]
pub struct Index {
    pub version: u32,
    pub summary: Summary,
    /// The windows, the cell checksums, the digests and the hashes of the pieces.
    pub sections: [Vec<u8>; 4],
    pub runs: Vec<Run>,
}

impl Index {
    pub fn parse(bytes: &[u8]) -> Index {
        let (rest, footer) = bytes.split_at(bytes.len() - FOOTER);
        let number_at = |offset: usize| u32::from_le_bytes(footer[offset..offset + 4].try_into().unwrap());
        let (mut body, summary) = rest.split_at(rest.len() - number_at(32) as usize);
        let summary: Summary = postcard::from_bytes(summary).unwrap();
        let mut take = |len: usize| body.split_off(..len).unwrap();
        let sections = std::array::from_fn(|number| take(summary.section_lengths[number] as usize).to_vec());
        let mut runs = Vec::new();
        for &(stored_len, ..) in &summary.frames {
            let frame = zstd::decode_all(take(stored_len as usize)).unwrap();
            let (rows, mut bytes) = postcard::take_from_bytes::<Vec<(u32, u64)>>(&frame).unwrap();
            for (len, gap) in rows {
                runs.push(Run { bytes: bytes.split_off(..len as usize).unwrap().to_vec(), gap });
            }
        }
        Index { version: number_at(36), summary, sections, runs }
    }

    pub fn seal(&self) -> Vec<u8> {
        self.seal_after(|_| {})
    }

    /// The same, where `edit` may change the bytes of the summary before they are hashed.
    pub fn seal_after(&self, edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
        let rows: Vec<_> = self.runs.iter().map(|run| (run.bytes.len() as u32, run.gap)).collect();
        let mut frame = postcard::to_stdvec(&rows).unwrap();
        frame.extend(self.runs.iter().flat_map(|run| &run.bytes));
        let headers = zstd::bulk::compress(&frame, 1).unwrap();
        let span = rows.iter().fold(0u64, |span, &(len, gap)| span.wrapping_add(gap).wrapping_add(len.into()));
        let gaps = rows.iter().filter(|&&(_, gap)| gap > 0).count();

        let sections: Vec<&[u8]> = self.sections.iter().chain([&headers]).map(Vec::as_slice).collect();
        let mut bytes = sections.concat();
        let summary = Summary {
            section_lengths: std::array::from_fn(|number| sections[number].len() as u64),
            body_hashes: bytes.chunks(PIECE).flat_map(|piece| *blake3::hash(piece).as_bytes()).collect(),
            frames: vec![(headers.len() as u32, span, gaps as u32)],
            ..self.summary.clone()
        };
        let mut summary = postcard::to_stdvec(&summary).unwrap();
        edit(&mut summary);
        let numbers = [(summary.len() as u32).to_le_bytes(), self.version.to_le_bytes()].concat();
        let hash = blake3::hash(&[&summary[..], &numbers].concat());
        bytes.extend([&summary[..], hash.as_bytes(), &numbers, b"tarviewi"].concat());
        bytes
    }
}

impl Run {
    /// Changes its last header, and makes the checksum of that right again.
    pub fn edit_header(&mut self, edit: impl FnOnce(&mut tar::Header)) {
        let Some(block) = self.bytes.last_chunk_mut::<512>() else { return };
        let mut header = tar::Header::from_byte_slice(block).clone();
        edit(&mut header);
        header.set_cksum();
        *block = *header.as_bytes();
    }
}

/// The part of an indexed `.tar.zst` before its index, and that index.
pub fn split_zstd(file: &[u8]) -> (&[u8], &[u8]) {
    let (rest, locator) = file.split_at(file.len() - 24);
    let len = u64::from_le_bytes(locator[16..].try_into().unwrap()) as usize;
    (&rest[..rest.len() - len - 8], &rest[rest.len() - len..])
}

/// A `.tar.zst` that ends in `index`.
pub fn join_zstd(archive: &[u8], index: &[u8]) -> Vec<u8> {
    let frame = |number: u8, data: &[u8]| {
        [&[0x50 + number, 0x2a, 0x4d, 0x18], &(data.len() as u32).to_le_bytes()[..], data].concat()
    };
    let locator = [*b"tvappend", (index.len() as u64).to_le_bytes()].concat();
    [archive, &frame(10, index), &frame(11, &locator)].concat()
}
