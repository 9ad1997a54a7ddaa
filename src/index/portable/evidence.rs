//! Comparing all that an index says with what reading its archive through has shown.

use super::claims::other_header;
use super::headers::Headers;
use super::read::{PortableIndex, read_all};
use super::record::Recording;
use crate::blob::input::Input;
use crate::blob::pieces::{Disagreement, Hashes};
use crate::compress::decompressed::Decompressed;
use crate::model::bytes::chunks;
use crate::model::trouble::{Cancelled, is_caused_by, is_own_trouble};
use std::io;

/// How much of the tar is compared at a time.
const BUFFER: usize = 256 * 1024;

/// What reading an archive through has shown, in the terms of an index.
pub struct Evidence {
    headers: Headers,
    digests: Vec<u8>,
    hashes: Hashes,
    /// The tar, by the seek table of that reading.
    stream: Decompressed,
}

impl Evidence {
    pub fn new(recording: Recording, hashes: Hashes, stream: Decompressed) -> io::Result<Evidence> {
        let headers = Headers::new(&recording.frames, recording.headers)?;
        Ok(Evidence { headers, digests: recording.digests, hashes, stream })
    }

    /// Fails with a [`Disagreement`] unless `index` is in every way that of `archive`.
    pub fn require_agreement(&self, index: &PortableIndex, archive: &Input) -> io::Result<()> {
        let differs = |what: &str| Err(Disagreement(format!("the index has {what} than the archive")).into());
        let (claimed, table) = (&index.table, self.stream.table());
        if claimed.stored_len != self.hashes.len
            || index.sha256 != self.hashes.sha256
            || read_all(&index.piece_hashes)? != self.hashes.of_pieces
        {
            return differs("other hashes");
        }
        self.require_same_headers(&index.headers)?;
        if index.has_digests() && read_all(&index.digests)? != self.digests {
            return differs("other digests of files");
        }
        if (claimed.codec, claimed.has_checksums) != (table.codec, table.has_checksums) {
            return differs("another compression");
        }
        let parts = [read_all(&index.apart.windows)?, read_all(&index.apart.cell_checksums)?];
        let has_same_points = claimed.points == table.points && parts == table.stored_parts();
        if !has_same_points && !self.reads_the_same(&index.unclaimed_stream(archive))? {
            return differs("other seek points");
        }
        Ok(())
    }

    fn require_same_headers(&self, claimed: &Headers) -> io::Result<()> {
        let mut runs = (self.headers.run_at(0)?, claimed.run_at(0)?);
        loop {
            runs = match runs {
                (None, None) => return Ok(()),
                (Some(own), Some(other)) if own.bytes() == other.bytes() && own.gap() == other.gap() => {
                    (self.headers.run_after(own)?, claimed.run_after(other)?)
                }
                (Some(run), _) | (_, Some(run)) => return Err(other_header(run.start())),
            };
        }
    }

    /// Whether `other` gives the same tar. Another release may well have chosen other seek points.
    fn reads_the_same(&self, other: &Decompressed) -> io::Result<bool> {
        let mut own_bytes = vec![0; BUFFER];
        let mut other_bytes = vec![0; BUFFER];
        for (offset, len) in chunks(0..self.stream.table().len, BUFFER) {
            self.stream.read_exact_at(&mut own_bytes[..len], offset)?;
            match other.read_exact_at(&mut other_bytes[..len], offset) {
                Err(error) if is_own_trouble(&error) || is_caused_by::<Cancelled>(&error) => return Err(error),
                Ok(()) if own_bytes[..len] == other_bytes[..len] => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}
