//! Decoding gzip members in order, from the start of one or from a searched seek point within one.

use super::inflater::{Inflater, WINDOW};
use super::prime::prime;
use crate::blob::input::Input;
use crate::blob::reader::Reader;
use crate::compress::decoder::{BLOCK, Decoder, damage};
use crate::compress::seek_table::SeekPoint;
use sirocco::{Format, inflate};
use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;

const TRAILER: usize = 8;

/// How to enter a member in the middle. It is stored as the parameters of a seek point.
pub struct Entry {
    /// The bit at which a block starts in the first byte of the input, or [`STORED`](super::prime::STORED).
    pub bit: u32,
    /// How many bytes at the end of the window are the start of the segment.
    pub lead: usize,
}

impl Entry {
    pub fn to_parameters(&self) -> u32 {
        (self.lead as u32) << 8 | self.bit
    }

    pub fn from_parameters(parameters: u32) -> Entry {
        Entry { bit: parameters & 0xff, lead: (parameters >> 8) as usize }
    }
}

/// The output from a seek point on, through as many members as follow.
pub struct Members {
    pub reader: Reader,
    pub inflater: Inflater,
    unread: Range<usize>,
    pub between_members: bool,
}

impl Members {
    pub fn open(input: &Input, point: &SeekPoint, window: &[u8]) -> io::Result<Self> {
        let mut reader = Reader::new(input, point.input.clone());
        if window.is_empty() {
            let inflater = Inflater::new(Format::Gzip, BLOCK / 2);
            return Ok(Members { reader, inflater, unread: 0..0, between_members: false });
        }
        if window.len() > WINDOW {
            return Err(damage("a seek point's window is too long"));
        }
        let Entry { bit, lead } = Entry::from_parameters(point.parameters);
        let mut inflater = Inflater::new(Format::Deflate, BLOCK / 2);
        let first = *reader.fill_buf()?.first().ok_or(ErrorKind::UnexpectedEof)?;
        reader.consume(prime(&mut inflater, window, bit, first)?);
        // Priming has put the window at the start of the buffer.
        let unread = window.len().saturating_sub(lead)..inflater.end;
        Ok(Members { reader, inflater, unread, between_members: false })
    }

    /// The output of the last step.
    pub fn output(&self) -> &[u8] {
        &self.inflater.buffer[self.unread.clone()]
    }

    /// Decodes some more into `unread`.
    pub fn step(&mut self) -> io::Result<()> {
        // A decoder that entered in the middle of a member knows nothing of its trailer. That is passed over only now,
        // so that the output before it can be read even if the file ends within it.
        if self.between_members && self.inflater.decoder.format() == Format::Deflate {
            self.reader.read_exact(&mut [0; TRAILER])?;
            *self.inflater.decoder = inflate::Decoder::new(Format::Gzip);
            return Ok(());
        }
        let step = self.inflater.step(self.reader.fill_buf()?)?;
        self.reader.consume(step.consumed);
        self.unread = step.output;
        self.between_members = step.done;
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
        let count = self.output().read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }
}

impl Decoder for Members {
    fn memory(&self) -> usize {
        BLOCK
    }
}
