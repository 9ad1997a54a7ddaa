//! Interrupted downloads into a preallocated file, which end in zeros where the rest should be.

use super::codec;
use super::decoder::BLOCK;
use super::feed::{DecodeOptions, Feed};
use super::format::Codec;
use super::handover::{Chunk, Handover};
use crate::blob::input::Input;
use crate::model::bytes::{clamp_len, is_zero};
use crate::model::code::Code;
use crate::work::monitor::Monitor;
use std::io;
use std::ops::Range;

/// The most zeros that a whole compressed stream ends in: eight in an empty gzip member's trailer, and one before.
const OWN_ZEROS: u64 = 9;
/// An uncompressed LZ4 block can end in the tar's padding. A longer run of zeros than this would have been compressed.
const OWN_ZEROS_OF_LZ4: u64 = 32 * 1024;

/// Whether the compressed `input` ends in more zeros than a writer pads its last block with.
pub fn looks_unfinished(input: &Input) -> io::Result<bool> {
    const MOST_PADDING: usize = 16 * 1024;
    let Some(start) = input.len().checked_sub(MOST_PADDING as u64) else { return Ok(false) };
    Ok(is_zero(&input.peek(start, MOST_PADDING)?))
}

/// Where the zeros at the end of `range` start. That is its end if its last byte is not zero.
pub fn start_of_zeros(range: Range<u64>, read_exact_at: impl Fn(&mut [u8], u64) -> io::Result<()>) -> io::Result<u64> {
    let mut buffer = vec![0; BLOCK];
    let mut end = range.end;
    while end > range.start {
        let bytes = &mut buffer[..clamp_len(BLOCK, range.start..end)];
        let start = end - bytes.len() as u64;
        read_exact_at(bytes, start)?;
        if !is_zero(bytes) {
            let zeros = bytes.iter().rev().take_while(|&&byte| byte == 0).count();
            return Ok(end - zeros as u64);
        }
        end = start;
    }
    Ok(end)
}

/// `input` without the zeros at its end, if its compressed stream runs on into them. They would decode to wrong bytes.
///
/// Zeros after a stream that has ended are padding, and stay. Telling the two apart takes a pass of its own.
pub(super) fn without_unfinished_part(input: &Input, codec: Codec, options: DecodeOptions<'_>) -> io::Result<Input> {
    let start = start_of_zeros(0..input.len(), |buffer, offset| input.read_exact_at(buffer, offset))?;
    let zeros = input.len() - start;
    if zeros <= OWN_ZEROS {
        return Ok(input.clone());
    }
    if codec == Codec::Lz4 && zeros <= OWN_ZEROS_OF_LZ4 && !has_fault(input, codec, options, Code::BadCompression)? {
        return Ok(input.clone());
    }
    let runs_on = has_fault(&input.prefix(start + OWN_ZEROS), codec, options, Code::Truncated)?;
    Ok(if runs_on { input.prefix(start) } else { input.clone() })
}

/// Whether decoding `input` finds a fault of this kind.
fn has_fault(input: &Input, codec: Codec, options: DecodeOptions<'_>, code: Code) -> io::Result<bool> {
    let for_trial = DecodeOptions { monitor: &Monitor::default(), searches_for_seek_points: false, ..options };
    let handover = Handover::default();
    let mut discard = |chunk: Chunk| {
        handover.buffers.give(chunk.bytes);
        chunk.start <= options.size_quota && options.monitor.advance(0).is_ok()
    };
    let mut feed = Feed::new(input, codec, for_trial, &mut discard, &handover);
    let scanned = codec::scan(codec, &mut feed);
    let (_, faults) = feed.finish(scanned)?;
    Ok(faults.iter().any(|fault| fault.code == code))
}
