//! Compressing each piece on its own, as DEFLATE blocks that end in a full flush, or as one zstd frame.

use super::filling::Filling;
use crate::compress::codec;
use crate::compress::codec::gzip::pieces::{self, PieceTable};
use crate::compress::format::Codec;
use crate::compress::seek_table::SeekTable;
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
    pub(crate) fn level(self, asked: Option<i32>) -> Result<i32, InvalidOption> {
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

/// What goes around the pieces, and where each of them lies.
pub enum Framing {
    Plain,
    Gzip(PieceTable),
    /// The compressed length and the length of each frame. zstd needs nothing around them.
    Zstd(Vec<(u64, u64)>),
}

impl Framing {
    pub fn new(compression: Compression) -> Self {
        match compression {
            Compression::None => Framing::Plain,
            Compression::Gzip => Framing::Gzip(PieceTable::default()),
            Compression::Zstd => Framing::Zstd(Vec::new()),
        }
    }

    pub fn header(&self) -> &'static [u8] {
        if matches!(self, Framing::Gzip(_)) { &pieces::HEADER } else { &[] }
    }

    /// Notes the next piece, which holds `len` bytes of the tar.
    pub fn add(&mut self, piece: &Compressed, len: usize) {
        match self {
            Framing::Plain => {}
            Framing::Gzip(table) => table.push(piece.bytes.len, len, piece.crc),
            Framing::Zstd(frames) => frames.push((piece.bytes.len as u64, len as u64)),
        }
    }

    pub fn trailer(&self) -> Vec<u8> {
        if let Framing::Gzip(table) = self { table.trailer() } else { Vec::new() }
    }

    /// The seek table that a scan would give for the file, which is `stored_len` bytes long.
    pub fn seek_table(&self, stored_len: u64) -> io::Result<SeekTable> {
        match self {
            Framing::Plain => Ok(SeekTable::plain(stored_len)),
            Framing::Gzip(table) => codec::table_of_pack(Codec::Gzip, table.jobs(), stored_len),
            Framing::Zstd(frames) => codec::table_of_pack(Codec::Zstd, codec::zstd::jobs_of_pack(frames), stored_len),
        }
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
