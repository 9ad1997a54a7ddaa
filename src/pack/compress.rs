//! Compressing each piece on its own, as one gzip member or one zstd frame.

use super::PackOptions;
use super::pieces::Filling;
use crate::error::{Error, Result};
use crate::source::LENGTH_FIELD;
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
    pub(super) fn level(self, asked: Option<i32>) -> Result<i32> {
        let (usual, highest) = match self {
            Compression::None if asked.is_some() => {
                return Err(Error::Unmet(
                    "a level needs compression: name the output .tar.gz or .tar.zst, or use --compress".into(),
                ));
            }
            Compression::None | Compression::Gzip => (6, 9),
            Compression::Zstd => (3, 19),
        };
        Some(asked.unwrap_or(usual))
            .filter(|level| (1..=highest).contains(level))
            .ok_or_else(|| Error::Unmet(format!("the level must be from 1 to {highest}")))
    }
}

/// One thread's encoder. It is made on first use, and starts afresh for each piece.
pub struct Compressor {
    compression: Compression,
    level: i32,
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub fn new(options: &PackOptions) -> Self {
        Compressor {
            compression: options.compression,
            level: options.compression.level(options.level).unwrap_or(1),
            zstd: None,
        }
    }

    /// `None` if the output is the tar itself.
    pub fn compress(&mut self, tar: &[u8], buffer: impl FnOnce() -> Filling) -> io::Result<Option<Filling>> {
        let compress = match self.compression {
            Compression::None => return Ok(None),
            Compression::Gzip => Self::gzip,
            Compression::Zstd => Self::zstd,
        };
        let mut out = buffer();
        out.len = compress(self, tar, &mut out)?;
        Ok(Some(out))
    }

    /// A member with no name or time, whose extra field gives its length so that a reader can find the next at once.
    fn gzip(&mut self, tar: &[u8], out: &mut Filling) -> io::Result<usize> {
        const HEADER: usize = 20;
        const TRAILER: usize = 8;
        let out = out.grow(HEADER + compress_bound(Format::Deflate, tar.len()) + TRAILER);
        let progress = Encoder::new(Format::Deflate, Level::new(self.level as u8)).compress(
            tar,
            &mut out[HEADER..],
            Flush::Finish,
        );
        let end = progress
            .done
            .then_some(HEADER + progress.output.len())
            .ok_or_else(|| io::Error::other("the encoder overran its own bound"))?;
        let len = (end + TRAILER) as u32;
        out[..HEADER].copy_from_slice(
            &[&[0x1f, 0x8b, 8, 4, 0, 0, 0, 0, 0, 255, 8, 0][..], &LENGTH_FIELD, &[4, 0], &len.to_le_bytes()].concat(),
        );
        out[end..end + TRAILER]
            .copy_from_slice(&[crc32fast::hash(tar).to_le_bytes(), (tar.len() as u32).to_le_bytes()].concat());
        Ok(end + TRAILER)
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
