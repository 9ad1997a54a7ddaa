//! What every decoder has in common: how it gives its output, and how it says what went wrong.

use crate::blob::reader::read_some;
use crate::model::code::Code;
use crate::model::limits;
use crate::work::buffers::Buffers;
use std::io::{self, Read};

/// The unit in which decoded bytes are handed on and cached.
pub const BLOCK: usize = 256 * 1024;

/// The output from one seek point on.
///
/// An error is the archive's fault if it is `UnexpectedEof`, for input that is cut short, or if it comes from
/// [`damage`] or [`Undecodable`]. Any other is our own trouble, such as a lack of memory.
pub trait Decoder: Read + Send {
    /// About how many bytes of memory it holds.
    fn memory(&self) -> usize;
}

/// The error for compressed data that is wrong.
pub fn damage(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// Why a stream that may well be sound is not decoded.
#[derive(Debug, thiserror::Error)]
pub enum Undecodable {
    #[error("asks for more history than it may: past the limit of {} bytes", limits::WINDOW)]
    WindowTooLarge,
    #[error("was compressed with a dictionary, which is not in the file")]
    NeedsDictionary,
}

impl Undecodable {
    pub fn code(&self) -> Code {
        match self {
            Undecodable::WindowTooLarge => Code::WindowTooLarge,
            Undecodable::NeedsDictionary => Code::NeedsDictionary,
        }
    }
}

impl From<Undecodable> for io::Error {
    fn from(cause: Undecodable) -> Self {
        io::Error::new(io::ErrorKind::Unsupported, cause)
    }
}

/// The error for a decoder that could not allocate what it needs.
pub fn out_of_memory() -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, "there is not enough memory to decompress it")
}

/// Decodes one block, or less at the end. What came before an error is returned with it.
pub fn next_block(decoder: &mut dyn Read, buffers: &Buffers) -> (Vec<u8>, io::Result<()>) {
    let mut bytes = buffers.take(BLOCK);
    let (count, result) = read_some(decoder, &mut bytes);
    bytes.truncate(count);
    (bytes, result)
}

/// Adds blocks to `blocks`: one, and then more for as long as it `may_go_on`. Returns whether `decoder` has ended.
pub fn decode_while(
    decoder: &mut dyn Read,
    buffers: &Buffers,
    blocks: &mut Vec<Vec<u8>>,
    mut may_go_on: impl FnMut() -> bool,
) -> io::Result<bool> {
    loop {
        let (bytes, result) = next_block(decoder, buffers);
        let has_ended = bytes.len() < BLOCK;
        blocks.push(bytes);
        result?;
        if has_ended || !may_go_on() {
            return Ok(has_ended);
        }
    }
}
