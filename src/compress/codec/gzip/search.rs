//! Searching for seek points in the middle of a gzip member.
//!
//! A seek point takes the bit at which a DEFLATE block starts, and the 32 KiB of output before it. Our decoder is the
//! fastest there is, but it does not say where blocks start, and its state cannot be saved. It can be cloned, though,
//! and it gives no output while it reads a block's header. So a second thread takes a clone, feeds it a few bytes at a
//! time until it falls silent, and tries the bits just before. A bit is accepted only if a fresh decoder, started
//! there, agrees with the clone.
//!
//! That is still a guess, so nothing rests on it: the scan takes a CRC-32 of each cell of its own output, and all that
//! is later decoded from such a point is held against those.

use super::cells::CellPosition;
use super::inflater::{Inflater, WINDOW};
use super::members::Entry;
use super::prime::{STORED, prime};
use crate::blob::input::Input;
use crate::compress::seek_table::{CELL, Check, SeekPoint, SeekTableBuilder};
use crossbeam_channel::Receiver;
use parking_lot::Mutex;
use sirocco::Format;
use sirocco::inflate::Decoder;
use std::io;

/// Bytes fed at a time. A block header with its own codes is nearly always more than twice as long.
const STRIDE: usize = 12;
/// Input searched from one checkpoint. zlib's blocks are far shorter, and a later checkpoint may have better luck.
const SEARCH: usize = 384 * 1024;
/// Input past a header on which both decoders must agree.
const PROOF: usize = 256;
/// Room for output. Half of it holds all that a stride can give.
const ROOM: usize = 80 * 1024;

/// The scan's decoder at some moment.
pub struct Checkpoint {
    decoder: Box<Decoder>,
    window: Vec<u8>,
    /// How far it is in the input, and in the output.
    offset: u64,
    output_len: u64,
    cell: CellPosition,
}

impl Checkpoint {
    /// The seek point for a block that starts at this `bit` of the `byte` after the checkpoint, and at `block_start` of
    /// the output. The point itself starts with the cell around that, so it gives the end of its window first.
    fn seek_point(&self, byte: usize, bit: u32, block_start: u64) -> SeekPoint {
        let cells = (block_start - self.cell.start) / CELL as u64;
        let start = self.cell.start + cells * CELL as u64;
        let entry = Entry { bit, lead: (block_start - start) as usize };
        let point = SeekPoint::new(self.offset + byte as u64..u64::MAX, entry.to_parameters());
        SeekPoint { start, check: Check::Cells(self.cell.row + cells as usize), ..point }
    }
}

/// Turns checkpoints into seek points, where a block starts soon after them and there is room for their windows.
pub struct Finder<'a> {
    input: &'a Input,
    found: Mutex<SeekTableBuilder>,
}

impl<'a> Finder<'a> {
    pub fn new(input: &'a Input) -> Self {
        Finder { input, found: Mutex::new(SeekTableBuilder::new(input.len())) }
    }

    /// What the search has found only ever makes this stricter, so the result does not depend on how far it has got.
    fn wants(&self, offset: u64, output_len: u64) -> bool {
        self.found.lock().can_afford(output_len + SeekTableBuilder::SPACING / 2, offset)
    }

    /// The state of `inflater`, which has turned `offset` bytes into `output_len`, if that may be of use.
    pub fn checkpoint(
        &self,
        inflater: &mut Inflater,
        offset: u64,
        output_len: u64,
        cell: CellPosition,
    ) -> Option<Checkpoint> {
        // This is done in either case, since it decides where later steps end.
        inflater.make_room();
        if !self.wants(offset, output_len) {
            return None;
        }
        Some(Checkpoint {
            decoder: inflater.decoder.clone(),
            window: inflater.window().to_vec(),
            offset,
            output_len,
            cell,
        })
    }

    pub fn search(&self, checkpoints: Receiver<Checkpoint>) -> io::Result<()> {
        let mut search = None;
        for checkpoint in checkpoints {
            if !self.wants(checkpoint.offset, checkpoint.output_len) {
                continue;
            }
            let search = search.get_or_insert_with(Search::new);
            // Most blocks end within the first, shorter, try.
            for len in [SEARCH / 8, SEARCH] {
                let bytes = self.input.peek(checkpoint.offset, len)?;
                if let Some(point) = search.run(&checkpoint, &bytes) {
                    self.found.lock().push(point, search.probe.window())?;
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn into_found(self) -> SeekTableBuilder {
        self.found.into_inner()
    }
}

struct Search {
    /// The clone of the scan's decoder.
    probe: Inflater,
    /// A clone of the probe, and a fresh decoder, for a proof.
    witness: Inflater,
    candidate: Inflater,
}

impl Search {
    fn new() -> Self {
        let inflater = || Inflater::new(Format::Deflate, ROOM);
        Search { probe: inflater(), witness: inflater(), candidate: inflater() }
    }

    /// Looks for a block's start in `bytes`, which follow `checkpoint`. Leaves the probe's output there.
    fn run(&mut self, checkpoint: &Checkpoint, bytes: &[u8]) -> Option<SeekPoint> {
        take_state(&mut self.probe, &checkpoint.decoder, &checkpoint.window);
        let mut at = 0;
        let mut output_len = checkpoint.output_len;
        let mut untried = 0;
        while at + STRIDE + 4 <= bytes.len() {
            // A stored block's header is too short to fall silent on by chance, but it shows: a length and its
            // complement.
            let is_stored = |at: usize| {
                bytes[at] == !bytes[at + 2] && bytes[at + 1] == !bytes[at + 3] && bytes[at..at + 2] != [0, 0]
            };
            let stored = is_stored(at);
            let end =
                if stored { at + 4 } else { (at + 1..at + STRIDE).find(|&at| is_stored(at)).unwrap_or(at + STRIDE) };
            let given = feed(&mut self.probe, &bytes[at..end], |_| {})?;
            output_len += given as u64;
            if given == 0 && stored {
                let len = usize::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
                if self.agrees(bytes.get(..end + len + PROOF)?, at, STORED, end) {
                    return Some(checkpoint.seek_point(at, STORED, output_len));
                }
            } else if given == 0 && end - at == STRIDE {
                let bytes = bytes.get(..end + PROOF)?;
                let bits = untried.max(at.saturating_sub(STRIDE + 8) * 8)..end * 8;
                untried = bits.end;
                if let Some(bit) = bits
                    .into_iter()
                    .find(|&bit| is_dynamic_header(bytes, bit) && self.agrees(bytes, bit / 8, bit as u32 % 8, end))
                {
                    return Some(checkpoint.seek_point(bit / 8, bit as u32 % 8, output_len));
                }
            }
            at = end;
        }
        None
    }

    /// Whether a decoder entered at `start` gives the same output for the rest of `bytes` as the probe, which is at
    /// `fed`.
    fn agrees(&mut self, bytes: &[u8], start: usize, bit: u32, fed: usize) -> bool {
        self.probe.make_room();
        let window = self.probe.window();
        if window.len() < WINDOW {
            return false;
        }
        take_state(&mut self.witness, &self.probe.decoder, window);
        let witness = &mut self.witness;
        let candidate = &mut self.candidate;
        let found = prime(candidate, window, bit, bytes[start])
            .ok()
            .and_then(|used| outcome(candidate, &bytes[start + used..]));
        found.is_some_and(|(len, _)| len > 0) && found == outcome(witness, &bytes[fed..])
    }
}

/// Decodes `bytes`. Returns how much output they gave, or `None` at the member's end or at damage.
fn feed(inflater: &mut Inflater, mut bytes: &[u8], mut output: impl FnMut(&[u8])) -> Option<usize> {
    let mut given = 0;
    while !bytes.is_empty() {
        // With this much room, no output of a stride is held back for a later step.
        if inflater.buffer.len() - inflater.end < ROOM / 2 {
            inflater.make_room();
        }
        let step = inflater.step(bytes).ok().filter(|step| !step.done)?;
        given += step.output.len();
        output(&inflater.buffer[step.output]);
        bytes = &bytes[step.consumed..];
    }
    Some(given)
}

/// The length and checksum of all the output of `bytes`. In a run of one byte, only the length tells one bit from
/// another.
fn outcome(inflater: &mut Inflater, bytes: &[u8]) -> Option<(usize, u32)> {
    let mut sum = crc32fast::Hasher::new();
    let (most, last) = bytes.split_at(bytes.len() - STRIDE);
    let len = feed(inflater, most, |output| sum.update(output))? + feed(inflater, last, |output| sum.update(output))?;
    Some((len, sum.finalize()))
}

fn take_state(inflater: &mut Inflater, decoder: &Decoder, window: &[u8]) {
    (*inflater.decoder).clone_from(decoder);
    inflater.buffer[..window.len()].copy_from_slice(window);
    inflater.end = window.len();
}

/// Whether a block that is not the last and has its own codes could start at `bit`: its first code must be complete.
fn is_dynamic_header(bytes: &[u8], bit: usize) -> bool {
    let Some(word) = bytes[bit / 8..].first_chunk() else { return false };
    let bits = u128::from_le_bytes(*word) >> (bit % 8);
    let field = |at: u32, count: u32| (bits >> at) as u32 & ((1 << count) - 1);
    let lengths = (0..field(13, 4) + 4).map(|place| field(17 + 3 * place, 3));
    field(0, 3) == 0b100
        && field(3, 5) <= 29
        && field(8, 5) <= 29
        && lengths.filter(|&len| len > 0).map(|len| 128 >> len).sum::<u32>() == 128
}
