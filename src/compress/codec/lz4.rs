//! The LZ4 frame format, and the legacy one of `lz4 -l`. Any block can be entered; a linked one needs a window.

use crate::blob::input::Input;
use crate::compress::decoder::{Decoder, Undecodable, damage};
use crate::compress::feed::Feed;
use crate::compress::format::after_skippable;
use crate::compress::seek_table::SeekPoint;
use crate::work::{budget, parallel};
use std::hash::Hasher;
use std::io::{self, Cursor, Read};
use twox_hash::XxHash32;

const MAGIC: [u8; 4] = 0x184d_2204_u32.to_le_bytes();
const LEGACY_MAGIC: [u8; 4] = 0x184c_2102_u32.to_le_bytes();
const WINDOW: usize = 64 * 1024;

/// A frame's flag byte and, above it, the log of its block size. It is the parameters of a seek point.
#[derive(Clone, Copy, PartialEq)]
struct Frame(u32);

impl Frame {
    const INDEPENDENT: u32 = 0x20;
    const BLOCK_SUMS: u32 = 0x10;
    const SIZED: u32 = 0x08;
    const CONTENT_SUM: u32 = 0x04;
    const DICTIONARY: u32 = 0x01;
    const LEGACY: Frame = Frame(Frame::INDEPENDENT | 23 << 8);

    fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }

    fn block_size(self) -> usize {
        1 << (self.0 >> 8)
    }
}

struct Block {
    frame: Frame,
    offset: u64,
    bytes: Vec<u8>,
    compressed: bool,
}

enum Part {
    Block(Block),
    /// The end of a frame, with the checksum and the length that it gives for its content.
    End {
        sum: Option<u32>,
        len: Option<u64>,
        offset: u64,
    },
}

/// Walks frames and reads their blocks.
struct Walk {
    input: Input,
    offset: u64,
    frame: Option<Frame>,
    stated_len: Option<u64>,
}

impl Walk {
    fn word(&mut self) -> io::Result<u32> {
        self.offset += 4;
        self.input.read_array(self.offset - 4).map(u32::from_le_bytes)
    }

    fn next(&mut self) -> io::Result<Option<Part>> {
        if self.frame.is_none() {
            self.frame = self.enter_frame()?;
        }
        let Some(frame) = self.frame else { return Ok(None) };
        let offset = self.offset;
        // A block can grow a little by being compressed.
        let longest = frame.block_size() + frame.block_size() / 255 + 16;
        // A legacy frame ends with the file, or at a word that is no block's size, such as the next magic.
        let legacy_ends = frame == Frame::LEGACY
            && (offset + 4 >= self.input.len()
                || !(1..=longest).contains(&(u32::from_le_bytes(self.input.read_array(offset)?) as usize)));
        let word = if legacy_ends { 0 } else { self.word()? };
        if word == 0 {
            self.frame = None;
            let sum = frame.has(Frame::CONTENT_SUM).then(|| self.word()).transpose()?;
            return Ok(Some(Part::End { sum, len: self.stated_len.take(), offset: self.offset }));
        }
        let len = (word & 0x7fff_ffff) as usize;
        if len > longest {
            return Err(damage("a block is longer than its frame allows"));
        }
        let mut bytes = vec![0; len];
        self.input.read_exact_at(&mut bytes, self.offset)?;
        self.offset += len as u64;
        if frame.has(Frame::BLOCK_SUMS) && self.word()? != XxHash32::oneshot(0, &bytes) {
            return Err(damage("a block's checksum does not match"));
        }
        Ok(Some(Part::Block(Block { frame, offset, bytes, compressed: word >> 31 == 0 })))
    }

    fn enter_frame(&mut self) -> io::Result<Option<Frame>> {
        self.offset = after_skippable(&self.input, self.offset)?;
        let magic = self.input.peek(self.offset, 4)?;
        if magic != MAGIC && magic != LEGACY_MAGIC {
            return Ok(None);
        }
        self.offset += 4;
        if magic == LEGACY_MAGIC {
            return Ok(Some(Frame::LEGACY));
        }
        let [flags, sizes] = self.input.read_array(self.offset)?;
        let frame = Frame(u32::from(flags) | (8 + 2 * u32::from(sizes >> 4 & 7)) << 8);
        let len = 2 + 8 * usize::from(frame.has(Frame::SIZED)) + 4 * usize::from(frame.has(Frame::DICTIONARY));
        let mut descriptor = vec![0; len + 1];
        self.input.read_exact_at(&mut descriptor, self.offset)?;
        self.offset += descriptor.len() as u64;
        // Version 1, and a block size of 64 KiB to 4 MiB.
        if flags & 0xc2 != 0x40
            || sizes & 0xcf != 0x40
            || descriptor[len] != (XxHash32::oneshot(0, &descriptor[..len]) >> 8) as u8
        {
            return Err(damage("bad frame header"));
        }
        if frame.has(Frame::DICTIONARY) {
            return Err(Undecodable::NeedsDictionary.into());
        }
        self.stated_len = descriptor[2..len].try_into().ok().map(u64::from_le_bytes);
        Ok(Some(frame))
    }
}

impl Block {
    /// Decodes in place, into `spare`, which has room for a block of the frame.
    fn decode(&mut self, window: &[u8], spare: impl FnOnce(usize) -> Vec<u8>) -> io::Result<()> {
        if self.compressed {
            let mut output = spare(self.frame.block_size());
            let len = lz4_flex::block::decompress_into_with_dict(&self.bytes, &mut output, window).map_err(damage)?;
            output.truncate(len);
            self.bytes = output;
            self.compressed = false;
        }
        Ok(())
    }

    /// Adds the decoded block to the window of a frame whose blocks are linked.
    fn extend(&self, window: &mut Vec<u8>) {
        if !self.frame.has(Frame::INDEPENDENT) {
            window.drain(..(window.len() + self.bytes.len()).saturating_sub(WINDOW).min(window.len()));
            window.extend_from_slice(&self.bytes[self.bytes.len().saturating_sub(WINDOW)..]);
        }
    }
}

/// The output from a seek point on.
struct Blocks {
    walk: Walk,
    window: Vec<u8>,
    unread: Cursor<Vec<u8>>,
}

pub fn open(input: &Input, point: &SeekPoint, window: Vec<u8>) -> Box<dyn Decoder> {
    let frame = Some(Frame(point.parameters));
    let walk = Walk { input: input.clone(), offset: point.input.start, frame, stated_len: None };
    Box::new(Blocks { walk, window, unread: Cursor::default() })
}

pub fn is_sound_point(point: &SeekPoint) -> bool {
    Frame(point.parameters) == Frame::LEGACY || (16..=22).contains(&(point.parameters >> 8))
}

impl Decoder for Blocks {
    fn memory(&self) -> usize {
        self.window.capacity() + self.unread.get_ref().capacity()
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let count @ 1.. = self.unread.read(buffer)? {
                return Ok(count);
            }
            match self.walk.next()? {
                None => return Ok(0),
                Some(Part::End { .. }) => self.window.clear(),
                Some(Part::Block(mut block)) => {
                    block.decode(&self.window, |len| vec![0; len])?;
                    block.extend(&mut self.window);
                    self.unread = Cursor::new(block.bytes);
                }
            }
        }
    }
}

pub fn scan(feed: &mut Feed<'_>) -> io::Result<u64> {
    let buffers = feed.buffers;
    let threads = budget::cores();
    let mut walk = Walk { input: feed.input.clone(), offset: 0, frame: None, stated_len: None };
    let mut window = Vec::new();
    let mut content = XxHash32::with_seed(0);
    let mut frame_start = 0;
    let work = |mut part: io::Result<Part>| {
        if let Ok(Part::Block(block)) = &mut part {
            if !block.compressed {
                // What the feed takes goes back to the pool, so it must come from there.
                let stored = std::mem::replace(&mut block.bytes, buffers.take(0));
                block.bytes.extend(stored);
            } else if block.frame.has(Frame::INDEPENDENT) {
                block.decode(&[], |len| buffers.take(len))?;
            }
        }
        part
    };
    let parts = std::iter::from_fn(|| walk.next().transpose());
    parallel::ordered_map(parts, threads, work, |part| match part? {
        Part::Block(mut block) => {
            let is_seek_point = if window.is_empty() {
                feed.table.is_due(feed.output_len)
            } else {
                feed.table.can_afford(feed.output_len, block.offset)
            };
            if is_seek_point {
                feed.add_seek_point(SeekPoint::new(block.offset..u64::MAX, block.frame.0), &window)?;
            }
            block.decode(&window, |len| buffers.take(len))?;
            block.extend(&mut window);
            if block.frame.has(Frame::CONTENT_SUM) {
                content.write(&block.bytes);
            }
            feed.has_checksums &= block.frame.has(Frame::CONTENT_SUM | Frame::BLOCK_SUMS);
            feed.push(block.bytes)?;
            if block.frame.has(Frame::BLOCK_SUMS) && !block.frame.has(Frame::CONTENT_SUM) {
                feed.mark_sound(block.offset);
            }
            feed.report_progress(block.offset)
        }
        Part::End { sum, len, offset } => {
            if sum.is_some_and(|sum| sum != content.finish_32())
                || len.is_some_and(|len| len != feed.output_len - frame_start)
            {
                return Err(damage("a frame's checksum or length does not match"));
            }
            content = XxHash32::with_seed(0);
            frame_start = feed.output_len;
            window.clear();
            feed.mark_sound(offset);
            Ok(())
        }
    })?;
    Ok(walk.offset)
}
