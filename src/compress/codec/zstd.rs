//! Zstandard (RFC 8878). Frames are found by walking their block headers, so a seek table is not needed.

use crate::blob::input::Input;
use crate::blob::reader::Reader;
use crate::compress::decoder::{Decoder, Undecodable, damage, out_of_memory};
use crate::compress::feed::{Feed, Job};
use crate::compress::format::after_skippable;
use crate::compress::handover::Length;
use crate::compress::seek_table::{SeekPoint, SeekTableBuilder};
use crate::model::limits;
use std::io::{self, BufRead, ErrorKind, Read};
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{self, DCtx, DParameter, InBuffer, OutBuffer};

/// How much of a frame is decoded before its turn: the whole of one that `pack` or `pzstd` wrote.
const MOST_AHEAD: usize = 8 << 20;
const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// A frame's end is looked for this far ahead. A longer one is decoded at once, so that the file is read only once.
const WALK: u64 = 16 << 20;
/// The parameters of a segment that is one frame whose end is not known.
const ONE_FRAME: u32 = 1;

/// The output of the frames in a segment.
struct Frames {
    reader: Reader,
    decoder: DCtx<'static>,
    between_frames: bool,
    one_frame: bool,
}

impl Frames {
    fn open(input: &Input, point: &SeekPoint) -> io::Result<Self> {
        let mut decoder = DCtx::try_create().ok_or_else(out_of_memory)?;
        decoder.set_parameter(DParameter::WindowLogMax(limits::WINDOW.ilog2())).map_err(fault)?;
        Ok(Frames {
            reader: Reader::new(input, point.input.clone()),
            decoder,
            between_frames: false,
            one_frame: point.parameters == ONE_FRAME,
        })
    }
}

pub fn open(input: &Input, point: &SeekPoint) -> io::Result<Box<dyn Decoder>> {
    Ok(Box::new(Frames::open(input, point)?))
}

impl Decoder for Frames {
    fn memory(&self) -> usize {
        self.decoder.sizeof()
    }
}

fn fault(code: zstd_safe::ErrorCode) -> io::Error {
    // The library returns the number of an error negated.
    let is = |error: ZSTD_ErrorCode| code.wrapping_neg() == error as usize;
    if is(ZSTD_ErrorCode::ZSTD_error_memory_allocation) {
        out_of_memory()
    } else if is(ZSTD_ErrorCode::ZSTD_error_dictionary_wrong) {
        Undecodable::NeedsDictionary.into()
    } else {
        damage(zstd_safe::get_error_name(code))
    }
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let bytes = self.reader.fill_buf()?;
            let ended = bytes.is_empty();
            if self.between_frames && (ended || self.one_frame) {
                return Ok(0);
            }
            let mut input = InBuffer::around(bytes);
            let mut output = OutBuffer::around(&mut *buffer);
            let remaining = self.decoder.decompress_stream(&mut output, &mut input).map_err(fault)?;
            let consumed = input.pos();
            self.reader.consume(consumed);
            self.between_frames = remaining == 0;
            if output.pos() > 0 {
                return Ok(output.pos());
            }
            if ended && !self.between_frames {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

struct FrameHeader {
    len: u64,
    content_size: Option<u64>,
    has_checksum: bool,
}

/// The header of the frame at `offset`, if one starts there.
fn frame_header(input: &Input, offset: u64) -> io::Result<Option<FrameHeader>> {
    let bytes = input.peek(offset, 18)?;
    let Some(bytes) = bytes.strip_prefix(&MAGIC) else { return Ok(None) };
    let descriptor = *bytes.first().ok_or(ErrorKind::UnexpectedEof)?;
    let single_segment = descriptor & 0x20 != 0;
    let size_at = 1 + usize::from(!single_segment) + [0, 1, 2, 4][usize::from(descriptor & 3)];
    let size_len = [usize::from(single_segment), 2, 4, 8][usize::from(descriptor >> 6)];
    let size = bytes.get(size_at..size_at + size_len).ok_or(ErrorKind::UnexpectedEof)?;
    let size = size.iter().rev().fold(0, |size, &byte| size << 8 | u64::from(byte));
    // A size of two bytes counts from 256.
    let size = if size_len == 2 { size + 256 } else { size };
    let window = if single_segment { size } else { (8 + u64::from(bytes[1] & 7)) << (7 + (bytes[1] >> 3)) };
    if window > limits::WINDOW {
        return Err(Undecodable::WindowTooLarge.into());
    }
    Ok(Some(FrameHeader {
        len: (4 + size_at + size_len) as u64,
        content_size: (size_len > 0).then_some(size),
        has_checksum: descriptor & 4 != 0,
    }))
}

/// Where the frame at `offset` ends, if it is whole and not long.
fn frame_end(input: &Input, offset: u64, header: &FrameHeader) -> io::Result<Option<u64>> {
    let mut at = offset + header.len;
    while at - offset < WALK && at + 3 <= input.len() {
        let [a, b, c] = input.read_array(at)?;
        let block = u32::from_le_bytes([a, b, c, 0]);
        let is_run = block >> 1 & 3 == 1;
        at += 3 + if is_run { 1 } else { u64::from(block >> 3) };
        if block & 1 != 0 {
            return Ok(Some(at + if header.has_checksum { 4 } else { 0 }).filter(|&end| end <= input.len()));
        }
    }
    Ok(None)
}

/// The whole frames from `offset` on, as many as make a segment. What stops the walk is left for [`scan`] to meet.
fn next_job(input: &Input, offset: &mut u64) -> Option<Job> {
    let whole_frame = |offset| {
        let start = after_skippable(input, offset).ok()?;
        let header = frame_header(input, start).ok()??;
        Some((frame_end(input, start, &header).ok()??, header))
    };
    let from = *offset;
    let mut len = Some(0u64);
    let mut estimate = 0u64;
    let mut has_checksum = true;
    while estimate < SeekTableBuilder::SPACING
        && let Some((end, header)) = whole_frame(*offset)
    {
        let size = header.content_size;
        has_checksum &= header.has_checksum || size == Some(0);
        estimate = estimate.saturating_add(size.unwrap_or((end - *offset) * 8));
        len = len.zip(size).and_then(|(len, size)| len.checked_add(size));
        *offset = end;
    }
    (*offset > from).then(|| Job { point: SeekPoint::new(from..*offset, 0), len, has_checksum })
}

pub fn scan(feed: &mut Feed<'_>) -> io::Result<u64> {
    let input = feed.input;
    let mut offset = 0;
    loop {
        feed.decode_all(std::iter::from_fn(|| next_job(input, &mut offset).map(Ok)), open, MOST_AHEAD)?;
        offset = after_skippable(input, offset)?;
        let Some(header) = frame_header(input, offset)? else { return Ok(offset) };
        feed.has_checksums &= header.has_checksum;
        let point = SeekPoint::new(offset..u64::MAX, ONE_FRAME);
        let mut frame = Frames::open(input, &point)?;
        feed.add_seek_point(point, &[])?;
        feed.drain(&mut frame, Length::Long, |frame| frame.reader.position())?;
        offset = frame.reader.position();
        feed.mark_sound(offset);
    }
}

/// The jobs that [`scan`] makes of a pack, given the compressed length and the length of each of its `frames`.
pub fn jobs_of_pack(frames: &[(u64, u64)]) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    let mut offset = 0;
    for &(stored_len, len) in frames {
        let input = offset..offset + stored_len;
        offset = input.end;
        match jobs.last_mut() {
            Some(Job { point, len: Some(so_far), .. }) if *so_far < SeekTableBuilder::SPACING => {
                point.input.end = input.end;
                *so_far += len;
            }
            _ => jobs.push(Job { point: SeekPoint::new(input, 0), len: Some(len), has_checksum: true }),
        }
    }
    jobs
}
