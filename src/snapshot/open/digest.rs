//! Holding an image's files against the digests that name them.

use crate::blob::input::Input;
use crate::blob::stream::Stream;
use crate::model::bytes::{clamp_len, sha256_text};
use sha2::{Digest, Sha256, Sha512};
use std::io;

const BUFFER: usize = 128 * 1024;

/// What a layer must hash to, each as `algorithm:hex`.
#[derive(Clone, Debug)]
pub struct Digests {
    /// The file itself, where an OCI manifest lists it.
    pub stored: Option<String>,
    /// The tar in it, from the configuration.
    pub diff_id: String,
}

enum Hasher {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Hasher {
    /// For the algorithm of `expected`. One that is not known never matches.
    fn like(expected: &str) -> Hasher {
        if expected.starts_with("sha512:") { Hasher::Sha512(Sha512::new()) } else { Hasher::Sha256(Sha256::new()) }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Hasher::Sha256(hasher) => hasher.update(bytes),
            Hasher::Sha512(hasher) => hasher.update(bytes),
        }
    }

    fn finish(self) -> String {
        match self {
            Hasher::Sha256(hasher) => sha256_text(hasher.finalize()),
            Hasher::Sha512(hasher) => format!("sha512:{}", hex::encode(hasher.finalize())),
        }
    }
}

/// Whether two digests were made with one algorithm.
pub fn are_comparable(one: &str, other: &str) -> bool {
    one.split(':').next() == other.split(':').next()
}

/// The digest of `input`, in the algorithm of `expected`.
pub fn of(input: &Input, expected: &str) -> io::Result<String> {
    let mut hasher = Hasher::like(expected);
    let mut buffer = vec![0; clamp_len(BUFFER, 0..input.len())];
    let mut offset = 0;
    let _planned = input.plan_whole();
    while let count @ 1.. = input.read_at(&mut buffer, offset)? {
        hasher.update(&buffer[..count]);
        offset += count as u64;
    }
    input.verify().map(|()| hasher.finish())
}

/// A stream that hashes all that is read of it or passed over.
pub struct HashedStream<'a> {
    stream: &'a mut dyn Stream,
    hasher: Hasher,
}

impl<'a> HashedStream<'a> {
    pub fn new(stream: &'a mut dyn Stream, expected: &str) -> Self {
        HashedStream { stream, hasher: Hasher::like(expected) }
    }

    /// The digest of the whole stream, or `None` if more than `most` bytes of it were left.
    pub fn finish(mut self, most: u64) -> io::Result<Option<String>> {
        let rest = self.skip(most.saturating_add(1))?;
        Ok((rest <= most).then(|| self.hasher.finish()))
    }
}

impl Stream for HashedStream<'_> {
    fn position(&self) -> u64 {
        self.stream.position()
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        self.stream.pass(count, &mut |bytes| self.hasher.update(bytes))
    }

    fn look_back(&mut self, len: usize) -> io::Result<Vec<u8>> {
        self.stream.look_back(len)
    }
}
