//! The appendix: bytes of our own at the very end of a gzip or a zstd file, which every decoder passes over.
//!
//! It is a run of full [`Carrier`]s and one that may be shorter, and then a last one that says how long the run is.

use super::carrier::Carrier;
use super::format::Codec;
use crate::blob::input::Input;
use crate::blob::{Advice, Blob};
use crate::model::bytes::{chunks, clamp_len};
use std::io;
use std::sync::Arc;

const MAGIC: [u8; 8] = *b"tvappend";
/// The data of the last carrier: the magic, and the length of the appendix's contents.
const LOCATOR: usize = 16;

/// The carriers for the contents and for the locator, in a file of this `codec`.
fn carriers(codec: Codec) -> Option<(Carrier, Carrier)> {
    match codec {
        Codec::Gzip => Some((Carrier::Gzip(*b"TA"), Carrier::Gzip(*b"TE"))),
        Codec::Zstd => Some((Carrier::Zstd(10), Carrier::Zstd(11))),
        _ => None,
    }
}

fn locator(carrier: Carrier, len: u64) -> Vec<u8> {
    carrier.wrap(&[MAGIC, len.to_le_bytes()].concat())
}

/// What to write after a stream of this `codec`, for it to have these `contents` as its appendix.
pub fn encode(codec: Codec, contents: &[u8]) -> Vec<u8> {
    let Some((carrier, last)) = carriers(codec) else { return Vec::new() };
    let mut bytes: Vec<u8> = contents.chunks(carrier.capacity()).flat_map(|data| carrier.wrap(data)).collect();
    bytes.extend(locator(last, contents.len() as u64));
    bytes
}

/// `input`, a file of this `codec`, without its appendix. One that might decode to something is not left out.
pub fn leave_out(input: &Input, codec: Codec) -> io::Result<Input> {
    match Appendix::find(input, codec)? {
        Ending::Appendix(appendix) if appendix.is_well_formed()? => Ok(input.prefix(appendix.start)),
        _ => Ok(input.clone()),
    }
}

/// What a file ends in.
pub enum Ending {
    Other,
    /// Something that is nearly the locator of an appendix.
    Damaged,
    Appendix(Appendix),
}

#[derive(Clone)]
pub struct Appendix {
    file: Input,
    carrier: Carrier,
    /// Where it starts in the file.
    pub start: u64,
    /// The length of its contents.
    len: u64,
}

impl Appendix {
    /// Looks at the last bytes of `file`, as those of a stream of this `codec`.
    pub fn find(file: &Input, codec: Codec) -> io::Result<Ending> {
        let Some((carrier, last)) = carriers(codec) else { return Ok(Ending::Other) };
        let locator_len = LOCATOR + last.overhead();
        let Some(end) = file.len().checked_sub(locator_len as u64) else { return Ok(Ending::Other) };
        let found = file.peek(end, locator_len)?;
        let before = last.before(LOCATOR);
        let ([magic, len, ..], _) = found[before.len()..].as_chunks() else { return Ok(Ending::Other) };
        if *magic != MAGIC && !found.starts_with(&before) {
            return Ok(Ending::Other);
        }
        let len = u64::from_le_bytes(*len);
        let overhead = len.div_ceil(carrier.capacity() as u64) * carrier.overhead() as u64;
        Ok(match end.checked_sub(len.saturating_add(overhead)) {
            Some(start) if found == locator(last, len) => {
                Ending::Appendix(Appendix { file: file.clone(), carrier, start, len })
            }
            _ => Ending::Damaged,
        })
    }

    pub fn contents(&self) -> Input {
        self.file.through(Arc::new(self.clone()))
    }

    /// Whether each carrier is just as [`encode`] writes it, so that no decoder gets anything out of it.
    pub fn is_well_formed(&self) -> io::Result<bool> {
        self.advise(Advice::Soon(0..self.len));
        for (offset, len) in chunks(0..self.len, self.carrier.capacity()) {
            let before = self.carrier.before(len);
            let after = self.carrier.after();
            let data = self.in_file(offset);
            if self.file.peek(data - before.len() as u64, before.len())? != before
                || self.file.peek(data + len as u64, after.len())? != after
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where the byte at `offset` of its contents is in the file.
    fn in_file(&self, offset: u64) -> u64 {
        let carriers_before = offset / self.carrier.capacity() as u64;
        let to_data = self.carrier.overhead() - self.carrier.after().len();
        self.start + offset + carriers_before * self.carrier.overhead() as u64 + to_data as u64
    }
}

impl Blob for Appendix {
    fn name(&self) -> &[u8] {
        self.file.blob().name()
    }

    fn size(&self) -> u64 {
        self.len
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let capacity = self.carrier.capacity() as u64;
        let len = clamp_len(buffer.len(), offset % capacity..capacity);
        self.file.read_at(&mut buffer[..len], self.in_file(offset))
    }

    fn advise(&self, advice: Advice<'_>) {
        advice.pass_on(|range| self.in_file(range.start)..self.in_file(range.end), |advice| self.file.advise(advice));
    }
}
