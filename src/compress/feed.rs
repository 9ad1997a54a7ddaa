//! The decoding half of a scan: what a codec pours its output into.

use super::codec::{Codec, Decoder, Undecodable};
use super::handover::{Chunk, Handover};
use super::layout::{Entries, Layout, SeekPoint, is_long};
use super::{BLOCK, Pass};
use crate::blob::{Input, Reader, fit, read_some};
use crate::host;
use crate::model::code::Code;
use crate::model::finding::Finding;
use crate::work::parallel::{self, Buffers, Outlet};
use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;

/// No codec gives more than this for a byte of input, so a piece that claims to is damaged in its length too.
const DENSEST: u64 = 32 * 1024;

/// A piece that decodes without any other.
pub struct Job {
    pub piece: SeekPoint,
    /// Its decoded length, where the framing gives it.
    pub len: Option<u64>,
    /// Whether a checksum covers all of its output.
    pub has_checksum: bool,
}

pub struct Feed<'a> {
    pub input: &'a Input,
    pub entries: Entries,
    pub buffers: &'a Buffers,
    /// Decoded bytes so far.
    pub out: u64,
    /// Whether the piece being decoded is likely to be a long one.
    pub is_in_long_piece: bool,
    /// Whether a checksum has covered all of the output so far.
    pub has_checksums: bool,
    pub pass: Pass<'a>,
    codec: Codec,
    send: Outlet<'a, Chunk>,
    handover: &'a Handover,
    /// How much of the output a checksum has vouched for.
    sound: u64,
    /// Where in the input that ended.
    sound_input: u64,
    /// How far into the input the monitor has been told that we are.
    reported: u64,
    damaged: Vec<Range<u64>>,
    findings: Vec<Finding>,
}

impl<'a> Feed<'a> {
    pub fn new(
        input: &'a Input,
        codec: Codec,
        pass: Pass<'a>,
        send: Outlet<'a, Chunk>,
        handover: &'a Handover,
    ) -> Self {
        let entries = Entries::new(input.len());
        Feed {
            input,
            entries,
            buffers: &handover.buffers,
            handover,
            out: 0,
            is_in_long_piece: false,
            has_checksums: true,
            codec,
            pass,
            send,
            sound: 0,
            sound_input: 0,
            reported: 0,
            damaged: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Decodes everything, or until the scanner stops listening.
    pub fn run(mut self) -> io::Result<(Layout, Vec<Finding>)> {
        match self.codec.scan(&mut self) {
            Ok(end) => self.note_trailing_bytes(end)?,
            // This is how `push` says that the scanner has stopped listening.
            Err(error) if error.kind() == ErrorKind::BrokenPipe && error.raw_os_error().is_none() => {}
            Err(error) => self.note_fault(error)?,
        }
        (self.send)(Chunk::end(self.out));
        let layout = Layout {
            stored_len: self.input.len(),
            has_checksums: self.has_checksums,
            ..self.entries.finish(self.codec, self.out, self.damaged)
        };
        Ok((layout, self.findings))
    }

    fn note_trailing_bytes(&mut self, end: u64) -> io::Result<()> {
        let mut rest = Reader::new(self.input, end..u64::MAX);
        // Zeros are padding, as from a writer that fills its last block.
        while let bytes @ [_, ..] = rest.fill_buf()? {
            if !host::is_zero(bytes) {
                let cause = format!(
                    "other bytes follow the {} stream, which ends at byte {end} of the file",
                    self.codec.name()
                );
                self.findings.push(Finding::new(Code::TrailingBytes, cause));
                break;
            }
            let count = bytes.len();
            rest.consume(count);
        }
        Ok(())
    }

    /// Records a fault of the archive. A fault of the host is passed on.
    fn note_fault(&mut self, error: io::Error) -> io::Result<()> {
        let (name, sound, from) = (self.codec.name(), self.sound, self.sound_input);
        let findings = match error.kind() {
            ErrorKind::UnexpectedEof => Finding::new(
                Code::Truncated,
                format!("the {name} stream is cut short: the file ends after {} bytes", self.input.len()),
            )
            .with_offset(self.out),
            ErrorKind::Unsupported => {
                let code = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                    Some(Undecodable::WindowTooLarge) => Code::WindowTooLarge,
                    Some(Undecodable::NeedsDictionary) => Code::NeedsDictionary,
                    None => return Err(error),
                };
                Finding::new(code, format!("the {name} stream {error}")).with_offset(self.out)
            }
            ErrorKind::InvalidData => {
                // Damage shows late or only in the checksum, so all since the last good one is in doubt.
                if sound < self.out {
                    self.damaged.push(sound..self.out);
                }
                Finding::new(
                    Code::BadCompression,
                    format!("the {name} data from byte {from} of the file on is damaged: {error}"),
                )
                .with_offset(sound)
            }
            _ => return Err(error),
        };
        self.findings.push(findings);
        Ok(())
    }

    /// Notes that a checksum holds for all output so far, and that decoding goes on at `offset` of the input.
    pub fn checked(&mut self, offset: u64) {
        (self.sound, self.sound_input) = (self.out, offset);
    }

    /// Notes that the input is used up to `offset`.
    pub fn reached(&mut self, offset: u64) -> io::Result<()> {
        let step = offset.min(self.input.len()).saturating_sub(self.reported);
        self.reported += step;
        self.pass.monitor.advance(step)
    }

    /// Starts a piece here.
    pub fn begin(&mut self, piece: SeekPoint, window: &[u8]) -> io::Result<()> {
        self.entries.push(SeekPoint { start: self.out, ..piece }, window)
    }

    /// Hands on output in a buffer from [`Feed::buffers`].
    pub fn push(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let start = self.out;
        self.out += bytes.len() as u64;
        let chunk = self.handover.offer(start, bytes, self.is_in_long_piece);
        if chunk.is_none_or(&mut self.send) { Ok(()) } else { Err(ErrorKind::BrokenPipe.into()) }
    }

    /// Decodes the rest of the piece last begun. `position` tells how far into the input `decoder` is.
    pub fn drain<D: Read>(&mut self, decoder: &mut D, position: impl Fn(&D) -> u64) -> io::Result<()> {
        loop {
            let (bytes, result) = next_block(decoder, self.buffers);
            let ended = bytes.len() < BLOCK;
            self.push(bytes)?;
            self.reached(position(decoder))?;
            if result.is_err() || ended {
                return result;
            }
        }
    }

    /// Decodes `jobs` on all cores. Each gets `hold` bytes ahead at most, and is finished here if it is longer.
    pub fn decode_all(&mut self, jobs: impl Iterator<Item = io::Result<Job>> + Send, hold: usize) -> io::Result<()> {
        let (codec, input, buffers, threads) = (self.codec, self.input, self.buffers, parallel::threads());
        let start = |job: io::Result<Job>| {
            job.map(|job| {
                let mut blocks = Vec::new();
                let rest = codec
                    .open(input, &job.piece, Vec::new())
                    .and_then(|decoder| decode_up_to(decoder, hold, buffers, &mut blocks));
                (job, blocks, rest)
            })
        };
        parallel::ordered_map(jobs, threads, start, |started| {
            let (job, blocks, rest) = started?;
            let (from, start, end) = (job.piece.input.start, self.out, job.piece.input.end);
            self.checked(from);
            self.has_checksums &= job.has_checksum;
            self.begin(job.piece, &[])?;
            self.is_in_long_piece = job.len.map_or(matches!(rest, Ok(Some(_))), is_long);
            blocks.into_iter().try_for_each(|bytes| self.push(bytes))?;
            let drained = rest.and_then(|rest| rest.map_or(Ok(()), |mut decoder| self.drain(&mut decoder, |_| from)));
            match (drained, job.len) {
                (Err(error), Some(len))
                    if self.pass.salvage && error.kind() == ErrorKind::InvalidData && len / DENSEST <= end - from =>
                {
                    self.step_over(start.saturating_add(len), error)?
                }
                (result, _) => result?,
            }
            self.checked(end);
            self.reached(end)
        })
    }

    /// Fills out a damaged piece to `end`, so that the pieces after it keep their offsets.
    fn step_over(&mut self, end: u64, error: io::Error) -> io::Result<()> {
        if self.out > end {
            return Err(error);
        }
        while self.out < end {
            let mut filler = self.buffers.take(fit(BLOCK, self.out, end));
            // Not zeros, which would read as an end marker.
            filler.fill(0xff);
            self.push(filler)?;
        }
        self.note_fault(error)
    }
}

fn next_block(decoder: &mut dyn Read, buffers: &Buffers) -> (Vec<u8>, io::Result<()>) {
    let mut bytes = buffers.take(BLOCK);
    let (count, result) = read_some(decoder, &mut bytes);
    bytes.truncate(count);
    (bytes, result)
}

/// Decodes about `hold` bytes into `blocks`. Returns the decoder if it may have more.
pub fn decode_up_to(
    mut decoder: Decoder,
    hold: usize,
    buffers: &Buffers,
    blocks: &mut Vec<Vec<u8>>,
) -> io::Result<Option<Decoder>> {
    while blocks.len() <= hold / BLOCK {
        let (bytes, result) = next_block(&mut decoder, buffers);
        let ended = bytes.len() < BLOCK;
        blocks.push(bytes);
        result?;
        if ended {
            return Ok(None);
        }
    }
    Ok(Some(decoder))
}
