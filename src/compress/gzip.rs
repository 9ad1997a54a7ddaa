//! gzip (RFC 1952). Our own pieces, and members that give their length, are decoded on all cores; any other in order.

use super::BLOCK;
use super::codec::{Codec, damage};
use super::feed::{Feed, Job};
use super::gzip_entry::{self, Checkpoint, Finder};
use super::gzip_pieces::PieceTable;
use super::layout::{Entries, SeekPoint};
use crate::blob::{Input, Reader, array};
use crate::work::parallel;
use sirocco::Format;
use sirocco::inflate::{Decoder, Error};
use std::io::{self, BufRead, Read};
use std::ops::Range;

/// How far back DEFLATE copies from.
pub(super) const WINDOW: usize = 32 * 1024;
const TRAILER: usize = 8;
/// The extra field in which each member of a pack of format 1 gives its whole length, as four bytes.
const LENGTH_FIELD: [u8; 2] = *b"TV";

/// A DEFLATE decoder and the buffer that it writes to, which also holds its history.
pub(super) struct Inflater {
    pub decoder: Box<Decoder>,
    pub buffer: Vec<u8>,
    /// Where the output so far ends in the buffer.
    pub end: usize,
}

/// What one call of [`Inflater::step`] did.
pub(super) struct Step {
    pub consumed: usize,
    pub output: Range<usize>,
    pub done: bool,
}

impl Inflater {
    /// One that can give `room` bytes in a step.
    pub fn new(format: Format, room: usize) -> Self {
        Inflater { decoder: Box::new(Decoder::new(format)), buffer: vec![0; WINDOW + room], end: 0 }
    }

    /// Decodes what `input` and the buffer allow. Empty input is the end of the file.
    pub fn step(&mut self, input: &[u8]) -> io::Result<Step> {
        self.decode(input, input.is_empty())
    }

    /// The same, where the caller says whether `input` is the last.
    pub fn decode(&mut self, input: &[u8], is_last: bool) -> io::Result<Step> {
        if self.end == self.buffer.len() {
            self.make_room();
        }
        let progress = self.decoder.decompress(input, &mut self.buffer, is_last).map_err(|error| match error {
            Error::Truncated => io::ErrorKind::UnexpectedEof.into(),
            _ => damage(error),
        })?;
        let output = self.end..self.end + progress.output.len();
        self.end = if progress.done { 0 } else { output.end };
        Ok(Step { consumed: progress.consumed, output, done: progress.done })
    }

    /// Moves the history to the front of the buffer.
    pub fn make_room(&mut self) {
        self.end -= self.decoder.make_room(&mut self.buffer);
    }

    /// The output that what follows may copy from.
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.end.saturating_sub(WINDOW)..self.end]
    }
}

/// The output from a piece's start on, through as many members as follow.
pub(super) struct Members {
    reader: Reader,
    inflater: Inflater,
    unread: Range<usize>,
    between_members: bool,
}

impl Members {
    pub fn open(input: &Input, piece: &SeekPoint, window: &[u8]) -> io::Result<Self> {
        let mut reader = Reader::new(input, piece.input.clone());
        let inflater = match window {
            [] => Inflater::new(Format::Gzip, BLOCK / 2),
            _ => {
                let mut inflater = Inflater::new(Format::Deflate, BLOCK / 2);
                let first = *reader.fill_buf()?.first().ok_or(io::ErrorKind::UnexpectedEof)?;
                reader.consume(gzip_entry::prime(&mut inflater, window, piece.hint, first)?);
                inflater
            }
        };
        Ok(Members { reader, inflater, unread: 0..0, between_members: false })
    }

    /// Decodes some more into `unread`.
    fn step(&mut self) -> io::Result<()> {
        // A decoder that entered in the middle of a member knows nothing of its trailer. That is passed over only now,
        // so that the output before it can be read even if the file ends within it.
        if self.between_members && self.inflater.decoder.format() == Format::Deflate {
            self.reader.read_exact(&mut [0; TRAILER])?;
            *self.inflater.decoder = Decoder::new(Format::Gzip);
            return Ok(());
        }
        let step = self.inflater.step(self.reader.fill_buf()?)?;
        self.reader.consume(step.consumed);
        (self.unread, self.between_members) = (step.output, step.done);
        Ok(())
    }
}

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            if self.between_members && self.reader.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.step()?;
        }
        let count = (&self.inflater.buffer[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }
}

/// The compressed and decoded length of the member at `offset`, if it is ours or bgzip's and all there.
fn stated_lengths(input: &Input, offset: u64) -> io::Result<Option<(u64, u64)>> {
    let len = match input.peek(offset, 20)?[..] {
        [0x1f, 0x8b, 8, 4, _, _, _, _, _, _, 6, 0, b'B', b'C', 2, 0, low, high, ..] => {
            u64::from(u16::from_le_bytes([low, high])) + 1
        }
        [0x1f, 0x8b, 8, 4, _, _, _, _, _, _, 8, 0, one, two, 4, 0, a, b, c, d] if [one, two] == LENGTH_FIELD => {
            u32::from_le_bytes([a, b, c, d]).into()
        }
        _ => return Ok(None),
    };
    if len < 20 || offset + len > input.len() {
        return Ok(None);
    }
    Ok(Some((len, u32::from_le_bytes(array(input, offset + len - 4)?).into())))
}

/// The members from `offset` on that state their lengths, as many as make a piece.
fn next_job(input: &Input, offset: &mut u64) -> io::Result<Option<Job>> {
    let (from, mut len) = (*offset, 0);
    while len < Entries::SPACING
        && let Some((stored, decoded)) = stated_lengths(input, *offset)?
    {
        *offset += stored;
        len += decoded;
    }
    Ok((*offset > from).then(|| Job { piece: SeekPoint::new(from..*offset, 0), len: Some(len), has_checksum: true }))
}

pub(super) fn scan(feed: &mut Feed<'_>) -> io::Result<u64> {
    let input = feed.input;
    if let Some(table) = PieceTable::read(input)? {
        feed.decode_all(table.into_jobs().map(Ok), 4 << 20)?;
        return Ok(input.len());
    }
    let mut offset = 0;
    if stated_lengths(input, 0)?.is_some() {
        feed.decode_all(std::iter::from_fn(|| next_job(input, &mut offset).transpose()), 4 << 20)?;
    }
    if Codec::at(input, offset)? != Some(Codec::Gzip) {
        return Ok(offset);
    }
    let finder = Finder::new(input);
    let (end, searched) =
        parallel::pipe(8, |send| scan_in_order(feed, offset, &finder, send), |checkpoints| finder.search(checkpoints))?;
    searched?;
    feed.entries.merge(finder.into_entries());
    end
}

fn scan_in_order(
    feed: &mut Feed<'_>,
    offset: u64,
    finder: &Finder<'_>,
    send: parallel::Outlet<'_, Checkpoint>,
) -> io::Result<u64> {
    let mut members = Members::open(feed.input, &SeekPoint::new(offset..u64::MAX, 0), &[])?;
    let mut last_entry = feed.out;
    let mut output = feed.buffers.take(0);
    feed.begin(SeekPoint::new(offset..u64::MAX, 0), &[])?;
    loop {
        if let Err(error) = members.step() {
            feed.push(output)?;
            return Err(error);
        }
        output.extend_from_slice(&members.inflater.buffer[members.unread.clone()]);
        if output.len() < BLOCK && !members.between_members {
            continue;
        }
        feed.push(std::mem::replace(&mut output, feed.buffers.take(0)))?;
        let offset = members.reader.position();
        feed.reached(offset)?;
        if members.between_members {
            feed.checked(offset);
            if Codec::at(feed.input, offset)? != Some(Codec::Gzip) {
                return Ok(offset);
            }
            if feed.entries.is_due(feed.out) {
                feed.begin(SeekPoint::new(offset..u64::MAX, 0), &[])?;
                last_entry = feed.out;
            }
        } else if feed.pass.finds_entries && feed.out - last_entry >= Entries::SPACING {
            last_entry = feed.out;
            // If the search has failed, the scan reports that when it ends.
            finder.checkpoint(&mut members.inflater, offset, feed.out).map(&mut *send);
        }
    }
}
