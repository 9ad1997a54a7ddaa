//! The decoding half of a scan: what a codec pours its output into, and tells of seek points and checksums.

use super::decoder::{BLOCK, Decoder, Undecodable, decode_while, next_block};
use super::format::Codec;
use super::handover::{Chunk, Handover, Length};
use super::seek_table::{self, SeekPoint, SeekTable, SeekTableBuilder};
use crate::blob::input::Input;
use crate::blob::reader::Reader;
use crate::model::bytes::{clamp_len, is_zero};
use crate::model::code::Code;
use crate::work::budget::{self, Reservation};
use crate::work::buffers::Buffers;
use crate::work::monitor::Monitor;
use crate::work::parallel::{self, Outlet};
use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;

/// No codec gives more than this for a byte of input, so a segment that claims to is damaged in its length too.
const DENSEST: u64 = 32 * 1024;

/// How one pass over a compressed stream should behave.
#[derive(Clone, Copy)]
pub struct DecodeOptions<'a> {
    pub monitor: &'a Monitor,
    /// Go on past a damaged segment where the format allows.
    pub salvage: bool,
    /// Parts of the output will be read afterwards, so seek points are worth a search.
    pub searches_for_seek_points: bool,
    /// Most of it will be, so what can only be decoded in order is worth keeping.
    pub keeps_long_segments: bool,
    /// The output that is of interest ends within this many bytes.
    pub size_quota: u64,
}

/// Something that is wrong with the compression.
pub struct Fault {
    pub code: Code,
    pub cause: String,
    /// Where it is in the output, if it has a place there.
    pub offset: Option<u64>,
}

/// A segment that decodes without any other.
pub struct Job {
    pub point: SeekPoint,
    /// Its decoded length, where the framing gives it.
    pub len: Option<u64>,
    /// Whether a checksum covers all of its output.
    pub has_checksum: bool,
}

/// Starts a decoder at a seek point that needs no window.
pub type OpenDecoder = fn(&Input, &SeekPoint) -> io::Result<Box<dyn Decoder>>;

/// A job that a worker has decoded the start of.
struct Started {
    job: Job,
    blocks: Vec<Vec<u8>>,
    /// The decoder, if it has more to give.
    rest: io::Result<Option<Box<dyn Decoder>>>,
    _memory: Reservation,
}

pub struct Feed<'a> {
    pub input: &'a Input,
    pub options: DecodeOptions<'a>,
    pub table: SeekTableBuilder,
    pub buffers: &'a Buffers,
    /// Decoded bytes so far.
    pub output_len: u64,
    /// Whether a checksum has covered all of the output so far.
    pub has_checksums: bool,
    codec: Codec,
    send: Outlet<'a, Chunk>,
    handover: &'a Handover,
    /// How much of the output a checksum has vouched for.
    sound_len: u64,
    /// Where in the input that ended.
    sound_input_len: u64,
    /// How far into the input the monitor has been told that we are.
    reported: u64,
    damaged: Vec<Range<u64>>,
    faults: Vec<Fault>,
}

impl<'a> Feed<'a> {
    pub(super) fn new(
        input: &'a Input,
        codec: Codec,
        options: DecodeOptions<'a>,
        send: Outlet<'a, Chunk>,
        handover: &'a Handover,
    ) -> Self {
        Feed {
            input,
            options,
            table: SeekTableBuilder::new(input.len()),
            buffers: &handover.buffers,
            output_len: 0,
            has_checksums: true,
            codec,
            send,
            handover,
            sound_len: 0,
            sound_input_len: 0,
            reported: 0,
            damaged: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// Ends the stream, given how the codec's scan ended: at an offset of the input, or with an error.
    pub fn finish(mut self, scanned: io::Result<u64>) -> io::Result<(SeekTable, Vec<Fault>)> {
        match scanned {
            Ok(end) => self.note_trailing_bytes(end)?,
            // This is how `push` says that the reader has stopped listening.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            Err(error) => self.note_fault(error)?,
        }
        (self.send)(Chunk::end(self.output_len));
        let table = self.table.finish(self.codec, self.output_len, self.damaged, self.has_checksums);
        Ok((table, self.faults))
    }

    fn note_trailing_bytes(&mut self, end: u64) -> io::Result<()> {
        let mut rest = Reader::new(self.input, end..u64::MAX);
        // Zeros are padding, as from a writer that fills its last block.
        while let bytes @ [_, ..] = rest.fill_buf()? {
            if !is_zero(bytes) {
                let name = self.codec.name();
                let cause = format!("other bytes follow the {name} stream, which ends at byte {end} of the file");
                self.faults.push(Fault { code: Code::TrailingBytes, cause, offset: None });
                break;
            }
            let count = bytes.len();
            rest.consume(count);
        }
        Ok(())
    }

    /// Records `error` if it is the archive's fault, and passes it on if not.
    fn note_fault(&mut self, error: io::Error) -> io::Result<()> {
        let name = self.codec.name();
        let undecodable = error.get_ref().and_then(|cause| cause.downcast_ref::<Undecodable>());
        let (code, cause, offset) = match (error.kind(), undecodable) {
            (_, Some(why)) => (why.code(), format!("the {name} stream {why}"), self.output_len),
            (ErrorKind::UnexpectedEof, _) => {
                let cause = format!("the {name} stream is cut short: the file ends after {} bytes", self.input.len());
                (Code::Truncated, cause, self.output_len)
            }
            (ErrorKind::InvalidData, _) => {
                // Damage shows late or only in the checksum, so all since the last good one is in doubt.
                if self.sound_len < self.output_len {
                    self.damaged.push(self.sound_len..self.output_len);
                }
                let from = self.sound_input_len;
                let cause = format!("the {name} data from byte {from} of the file on is damaged: {error}");
                (Code::BadCompression, cause, self.sound_len)
            }
            _ => return Err(error),
        };
        self.faults.push(Fault { code, cause, offset: Some(offset) });
        Ok(())
    }

    /// Notes that a checksum holds for all output so far, and that decoding goes on at `offset` of the input.
    pub fn mark_sound(&mut self, offset: u64) {
        self.sound_len = self.output_len;
        self.sound_input_len = offset;
    }

    /// Tells the monitor that the input is used up to `offset`.
    pub fn report_progress(&mut self, offset: u64) -> io::Result<()> {
        let step = offset.min(self.input.len()).saturating_sub(self.reported);
        self.reported += step;
        self.options.monitor.advance(step)
    }

    /// Adds a seek point at the end of the output so far.
    pub fn add_seek_point(&mut self, point: SeekPoint, window: &[u8]) -> io::Result<()> {
        self.table.push(SeekPoint { start: self.output_len, ..point }, window)
    }

    /// Hands on output of a short segment, in a buffer from [`Feed::buffers`].
    pub fn push(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        self.hand_on(bytes, Length::Short)
    }

    fn hand_on(&mut self, bytes: Vec<u8>, segment: Length) -> io::Result<()> {
        let start = self.output_len;
        self.output_len += bytes.len() as u64;
        let Some(chunk) = self.handover.offer(start, bytes, segment) else { return Ok(()) };
        if (self.send)(chunk) { Ok(()) } else { Err(ErrorKind::BrokenPipe.into()) }
    }

    /// Hands on all that `decoder` has left. `position` tells how far into the input it is.
    pub(super) fn drain<D: Read>(
        &mut self,
        decoder: &mut D,
        segment: Length,
        position: impl Fn(&D) -> u64,
    ) -> io::Result<()> {
        loop {
            let (bytes, result) = next_block(decoder, self.buffers);
            let has_ended = bytes.len() < BLOCK;
            self.hand_on(bytes, segment)?;
            self.report_progress(position(decoder))?;
            if result.is_err() || has_ended {
                return result;
            }
        }
    }

    /// Decodes `jobs` on all cores.
    ///
    /// A worker decodes at most `most_ahead` bytes of a job, or less if the budget has no more. The rest is decoded
    /// here.
    pub fn decode_all(
        &mut self,
        jobs: impl Iterator<Item = io::Result<Job>> + Send,
        open: OpenDecoder,
        most_ahead: usize,
    ) -> io::Result<()> {
        let input = self.input;
        let buffers = self.buffers;
        let start = |job: io::Result<Job>| {
            let job = job?;
            let mut blocks = Vec::new();
            let mut memory = Reservation::of_memory();
            let rest = open(input, &job.point).and_then(|mut decoder| {
                let may_go_on = || memory.amount() < most_ahead && memory.try_grow(BLOCK);
                let has_ended = decode_while(&mut *decoder, buffers, &mut blocks, may_go_on)?;
                Ok((!has_ended).then_some(decoder))
            });
            io::Result::Ok(Started { job, blocks, rest, _memory: memory })
        };
        parallel::ordered_map(jobs, budget::cores(), start, |started| self.finish_job(started?))
    }

    fn finish_job(&mut self, started: Started) -> io::Result<()> {
        let Started { job, blocks, rest, _memory } = started;
        let input = job.point.input.clone();
        let output_start = self.output_len;
        let is_long = job.len.map_or(matches!(rest, Ok(Some(_))), seek_table::is_long);
        let length = if is_long { Length::Long } else { Length::Short };
        self.mark_sound(input.start);
        self.has_checksums &= job.has_checksum;
        self.add_seek_point(job.point, &[])?;
        for bytes in blocks {
            self.hand_on(bytes, length)?;
        }
        let decoded = match rest {
            Ok(Some(mut decoder)) => self.drain(&mut decoder, length, |_| input.start),
            Ok(None) => Ok(()),
            Err(error) => Err(error),
        };
        if let Err(error) = decoded {
            let can_salvage = self.options.salvage && error.kind() == ErrorKind::InvalidData;
            match job.len.filter(|len| can_salvage && len / DENSEST <= input.end - input.start) {
                Some(len) => self.step_over(output_start.saturating_add(len), error)?,
                None => return Err(error),
            }
        }
        self.mark_sound(input.end);
        self.report_progress(input.end)
    }

    /// Fills out a damaged segment to `end`, so that the segments after it keep their offsets.
    fn step_over(&mut self, end: u64, error: io::Error) -> io::Result<()> {
        if self.output_len > end {
            return Err(error);
        }
        while self.output_len < end {
            let mut filler = self.buffers.take(clamp_len(BLOCK, self.output_len..end));
            // Zeros would look to the reader like padding, or like the end.
            filler.fill(0xff);
            self.push(filler)?;
        }
        self.note_fault(error)
    }
}
