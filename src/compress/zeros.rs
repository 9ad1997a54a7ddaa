//! Downloads that stopped in a file whose room was taken beforehand, so that zeros stand for the rest.

use super::Pass;
use super::codec::Codec;
use super::feed::Feed;
use super::handover::{Chunk, Handover};
use crate::blob::{Input, ReadAt, fit};
use crate::host;
use crate::model::code::Code;
use crate::work::monitor::Monitor;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// The most zeros that a whole compressed stream ends in: eight in an empty gzip member's trailer, and one before.
const OWN_ZEROS: u64 = 9;
/// But LZ4 stores a block that does not shrink as it is, with the tar's padding. With more zeros, it would shrink.
const OWN_ZEROS_OF_LZ4: u64 = 32 * 1024;

/// Whether `input` is compressed, and ends in more zeros than a writer pads its last block with.
pub fn looks_unfinished(input: &Input) -> io::Result<bool> {
    const MOST_PADDING: u64 = 16 * 1024;
    let Some(start) = input.len().checked_sub(MOST_PADDING) else { return Ok(false) };
    Ok(Codec::of(input)?.is_some() && start_of_zeros(&**input, start..input.len())? == start)
}

/// Where the zeros at the end of `range` start. That is its end if its last byte is not zero.
pub fn start_of_zeros(input: &dyn ReadAt, range: Range<u64>) -> io::Result<u64> {
    let mut end = range.end;
    while end > range.start {
        let len = fit(super::BLOCK, range.start, end);
        let start = end - len as u64;
        let bytes = input.peek(start, len)?;
        if !host::is_zero(&bytes) {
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
pub fn without_unfinished_part(input: &Input, codec: Codec, pass: Pass<'_>) -> io::Result<Input> {
    let zeros = start_of_zeros(&**input, 0..input.len())?;
    let count = input.len() - zeros;
    if count <= OWN_ZEROS {
        return Ok(input.clone());
    }
    if codec == Codec::Lz4 && count <= OWN_ZEROS_OF_LZ4 && !has_fault(input, codec, pass, Code::BadCompression)? {
        return Ok(input.clone());
    }
    let runs_on = has_fault(&prefix(input, zeros + OWN_ZEROS), codec, pass, Code::Truncated)?;
    Ok(if runs_on { prefix(input, zeros) } else { input.clone() })
}

/// Whether decoding `input` finds a fault of this kind.
fn has_fault(input: &Input, codec: Codec, pass: Pass<'_>, code: Code) -> io::Result<bool> {
    let trial_pass = Pass { monitor: &Monitor::default(), finds_entries: false, keeps: false, ..pass };
    let handover = Handover::default();
    let mut discard = |chunk: Chunk| {
        handover.buffers.give(chunk.bytes);
        chunk.start <= pass.size_quota && pass.monitor.advance(0).is_ok()
    };
    let (_, faults) = Feed::new(input, codec, trial_pass, &mut discard, &handover).run()?;
    Ok(faults.iter().any(|fault| fault.code == code))
}

/// The first `len` bytes of `input`.
pub fn prefix(input: &Input, len: u64) -> Input {
    if len < input.len() { Arc::new(Prefix { input: input.clone(), len }) } else { input.clone() }
}

struct Prefix {
    input: Input,
    len: u64,
}

impl ReadAt for Prefix {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let count = fit(buffer.len(), offset, self.len);
        self.input.read_at(&mut buffer[..count], offset)
    }

    fn verify(&self) -> io::Result<()> {
        self.input.verify()
    }
}
