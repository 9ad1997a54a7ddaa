//! Compressing each piece on its own, as DEFLATE blocks that end in a full flush, or as one zstd frame.

use super::filling::Filling;
use crate::compress::codec::gzip::pieces::{self, PieceTable};
use crate::model::error::{InvalidOption, Result};
use sirocco::Format;
use sirocco::deflate::{Encoder, Flush, Level, compress_bound};
use std::io;

/// How `pack` compresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// A plain tar.
    None,
    /// gzip, at levels 1 to 9.
    Gzip,
    /// zstd, at levels 1 to 19.
    Zstd,
}

impl Compression {
    /// The bytes of tar in a piece: enough that starting afresh in each costs a few percent at most.
    pub(super) fn piece(self) -> u64 {
        if self == Compression::Zstd { 4 << 20 } else { 1 << 20 }
    }

    /// The level to use, given the one that was asked for.
    pub(super) fn level(self, asked: Option<i32>) -> Result<i32, InvalidOption> {
        let (usual, highest) = match self {
            Compression::None if asked.is_some() => return Err(InvalidOption::LevelWithoutCompression),
            Compression::None | Compression::Gzip => (6, 9),
            Compression::Zstd => (3, 19),
        };
        let level = asked.unwrap_or(usual);
        if (1..=highest).contains(&level) { Ok(level) } else { Err(InvalidOption::LevelOutOfRange(highest)) }
    }
}

/// One piece, compressed.
pub struct Compressed {
    pub bytes: Filling,
    /// For gzip, the checksum of what it holds.
    crc: u32,
}

/// What goes around the pieces. Only gzip has anything there.
pub struct Framing(Option<PieceTable>);

impl Framing {
    pub fn new(compression: Compression) -> Self {
        Framing((compression == Compression::Gzip).then(PieceTable::default))
    }

    pub fn header(&self) -> &'static [u8] {
        if self.0.is_some() { &pieces::HEADER } else { &[] }
    }

    /// Notes the next piece, which holds `len` bytes of the tar.
    pub fn add(&mut self, piece: &Compressed, len: usize) {
        if let Some(table) = &mut self.0 {
            table.push(piece.bytes.len, len, piece.crc);
        }
    }

    pub fn trailer(&self) -> Vec<u8> {
        self.0.as_ref().map(PieceTable::trailer).unwrap_or_default()
    }
}

/// One thread's encoder. It is made on first use, and starts afresh for each piece.
pub struct Compressor {
    compression: Compression,
    level: i32,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub fn new(compression: Compression, level: i32) -> Self {
        Compressor { compression, level, zstd: None }
    }

    /// `None` if the output is the tar itself.
    pub fn compress(&mut self, tar: &[u8], buffer: impl FnOnce() -> Filling) -> io::Result<Option<Compressed>> {
        let (compress, crc): (fn(&mut Self, &[u8], &mut Filling) -> _, _) = match self.compression {
            Compression::None => return Ok(None),
            Compression::Gzip => (Self::deflate, crc32fast::hash(tar)),
            Compression::Zstd => (Self::zstd, 0),
        };
        let mut bytes = buffer();
        bytes.len = compress(self, tar, &mut bytes)?;
        Ok(Some(Compressed { bytes, crc }))
    }

    fn deflate(&mut self, tar: &[u8], out: &mut Filling) -> io::Result<usize> {
        /// Room for the empty block that a flush adds.
        const FLUSH: usize = 16;
        let out = out.grow(compress_bound(Format::Deflate, tar.len()) + FLUSH);
        let progress = Encoder::new(Format::Deflate, Level::new(self.level as u8)).compress(tar, out, Flush::Full);
        if progress.full {
            return Err(io::Error::other("the encoder overran its own bound"));
        }
        Ok(progress.output.len())
    }

    /// A frame with its content's size and checksum.
    fn zstd(&mut self, tar: &[u8], out: &mut Filling) -> io::Result<usize> {
        let compressor = match &mut self.zstd {
            Some(compressor) => compressor,
            empty => empty.insert(zstd::bulk::Compressor::new(self.level)?),
        };
        compressor.include_checksum(true)?;
        compressor.compress_to_buffer(tar, out.grow(zstd::zstd_safe::compress_bound(tar.len())))
    }
}
