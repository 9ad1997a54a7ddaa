//! A hash for each piece of a blob: taking those while it is read, and holding its bytes against them later.

use super::input::Input;
use super::{Advice, Blob};
use crate::model::bytes::clamp_len;
use lru::LruCache;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

/// The stored bytes that one hash covers. This is a part of the format of the portable index.
pub const PIECE: u64 = 64 * 1024;
/// The length of a hash, which is BLAKE3.
pub const HASH: u64 = 32;
/// How many checked pieces are kept, so that small reads do not hash one piece many times.
const KEPT: NonZeroUsize = NonZeroUsize::new(16).unwrap();

/// The length of the hashes of `len` bytes.
pub fn hashes_len(len: u64) -> u64 {
    len.div_ceil(PIECE) * HASH
}

/// Hashes bytes that come in order: each piece, and all of them.
#[derive(Clone, Default)]
pub struct PieceHasher {
    len: u64,
    hashes: Vec<u8>,
    piece: Vec<u8>,
    whole: Sha256,
}

/// What a [`PieceHasher`] makes of some bytes.
#[derive(PartialEq)]
pub struct Hashes {
    pub len: u64,
    pub of_pieces: Vec<u8>,
    pub sha256: [u8; 32],
}

impl PieceHasher {
    pub fn update(&mut self, mut bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.whole.update(bytes);
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(PIECE as usize - self.piece.len()));
            self.piece.extend_from_slice(part);
            if self.piece.len() == PIECE as usize {
                self.end_piece();
            }
            bytes = rest;
        }
    }

    fn end_piece(&mut self) {
        self.hashes.extend(blake3::hash(&self.piece).as_bytes());
        self.piece.clear();
    }

    pub fn finish(mut self) -> Hashes {
        if !self.piece.is_empty() {
            self.end_piece();
        }
        Hashes { len: self.len, of_pieces: self.hashes, sha256: self.whole.finalize().into() }
    }
}

/// Hashes an input while something else reads it from front to back, so that a remote one is fetched only once.
pub struct Hashing {
    input: Input,
    /// How much of it is hashed.
    len: u64,
    /// A read that starts further than this past what has been hashed is a look at the end, and is not followed.
    longest_leap: u64,
    hasher: Mutex<PieceHasher>,
}

impl Hashing {
    pub fn new(input: Input, len: u64, longest_leap: u64) -> Hashing {
        Hashing { input, len, longest_leap, hasher: Mutex::default() }
    }

    /// The hashes. What has not been read yet is read now.
    pub fn finish(&self) -> io::Result<Hashes> {
        let mut hasher = self.hasher.lock();
        self.hash_up_to(&mut hasher, self.len)?;
        self.input.verify()?;
        Ok(hasher.clone().finish())
    }

    fn hash_up_to(&self, hasher: &mut PieceHasher, end: u64) -> io::Result<()> {
        while hasher.len < end.min(self.len) {
            hasher.update(&self.input.peek(hasher.len, clamp_len(PIECE as usize, hasher.len..self.len))?);
        }
        Ok(())
    }
}

/// An input that gives no byte of a piece before that has matched its hash.
pub struct Checked {
    input: Input,
    hashes: Input,
    covered: Covered,
    kept: Mutex<LruCache<u64, Arc<Vec<u8>>>>,
}

/// What a list of hashes is of.
#[derive(Clone, Copy)]
pub enum Covered {
    Archive,
    Index,
}

/// The cause of an I/O error when an archive is not as its index says.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Disagreement(pub String);

impl From<Disagreement> for io::Error {
    fn from(cause: Disagreement) -> io::Error {
        io::Error::other(cause)
    }
}

impl Checked {
    /// `input`, held against `hashes`, which must be as long as [`hashes_len`] says.
    pub fn wrap(input: &Input, hashes: Input, covered: Covered) -> Input {
        input.through(Arc::new(Checked {
            input: input.clone(),
            hashes,
            covered,
            kept: Mutex::new(LruCache::new(KEPT)),
        }))
    }

    fn piece(&self, number: u64) -> io::Result<Arc<Vec<u8>>> {
        if let Some(piece) = self.kept.lock().get(&number) {
            return Ok(piece.clone());
        }
        let start = number * PIECE;
        // Bytes may have been damaged on their way here, so they get a second chance.
        for _ in 0..2 {
            let piece = self.input.peek(start, PIECE as usize)?;
            if blake3::hash(&piece) == self.hashes.read_array::<{ HASH as usize }>(number * HASH)? {
                return Ok(self.kept.lock().get_or_insert(number, || Arc::new(piece)).clone());
            }
            self.input.advise(Advice::Discard(start..start + PIECE));
        }
        let cause = match self.covered {
            Covered::Archive => format!(
                "the piece at byte {start} of the file does not match its hash: \
                 it is damaged, or the index is of another archive"
            ),
            Covered::Index => format!("the index is damaged: its piece at byte {start} does not match its hash"),
        };
        Err(Disagreement(cause).into())
    }
}

impl Blob for Checked {
    fn name(&self) -> &[u8] {
        self.input.blob().name()
    }

    fn size(&self) -> u64 {
        self.input.len()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if buffer.len() as u64 > PIECE {
            self.advise(Advice::Soon(offset..offset + buffer.len() as u64));
        }
        (&self.piece(offset / PIECE)?[(offset % PIECE) as usize..]).read(buffer)
    }

    fn advise(&self, advice: Advice<'_>) {
        if let Advice::Soon(range) = &advice {
            self.hashes.advise(Advice::Soon(range.start / PIECE * HASH..hashes_len(range.end)));
        }
        let to_whole_pieces = |range: Range<u64>| range.start / PIECE * PIECE..range.end.next_multiple_of(PIECE);
        advice.pass_on(to_whole_pieces, |advice| self.input.advise(advice));
    }
}

impl Blob for Hashing {
    fn name(&self) -> &[u8] {
        self.input.blob().name()
    }

    fn size(&self) -> u64 {
        self.input.len()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut hasher = self.hasher.lock();
        if offset.saturating_sub(hasher.len) <= self.longest_leap {
            self.hash_up_to(&mut hasher, offset + buffer.len() as u64)?;
        }
        drop(hasher);
        self.input.read_at(buffer, offset)
    }

    fn advise(&self, advice: Advice<'_>) {
        self.input.advise(advice);
    }
}
