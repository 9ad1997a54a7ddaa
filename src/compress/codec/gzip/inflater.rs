//! A DEFLATE decoder that works in steps, and whose history can be looked at.

use crate::compress::decoder::damage;
use sirocco::Format;
use sirocco::inflate::{Decoder, Error};
use std::io;
use std::ops::Range;

/// How far back DEFLATE copies from.
pub const WINDOW: usize = 32 * 1024;

/// A DEFLATE decoder and the buffer that it writes to, which also holds its history.
pub struct Inflater {
    pub decoder: Box<Decoder>,
    pub buffer: Vec<u8>,
    /// Where the output so far ends in the buffer.
    pub end: usize,
}

/// What one call of [`Inflater::step`] did.
pub struct Step {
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
