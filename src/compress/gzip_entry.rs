//! Entering a DEFLATE stream (RFC 1951) in the middle.
//!
//! That takes the bit at which a block starts, and the 32 KiB of output before it. Our decoder is the fastest there is
//! but does not say where blocks start, and its state cannot be saved. It can be cloned, though, and it gives no output
//! while it reads a block's header. So a second thread takes a clone, feeds it a few bytes at a time until it falls
//! silent, and tries the bits just before. A bit is accepted only if a fresh decoder, started there, agrees with the clone.

use super::gzip::{Inflater, WINDOW};
use super::layout::{Entries, SeekPoint};
use crate::blob::Input;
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
/// The hint of a piece that starts at the length of a stored block. Other hints are a bit number, 0 to 7.
const STORED: u32 = 8;

/// The scan's decoder at some moment.
pub struct Checkpoint {
    decoder: Box<Decoder>,
    window: Vec<u8>,
    offset: u64,
    out: u64,
}

/// Readies a raw decoder to go on at a piece with this `window` and `hint`, whose input starts with the byte `first`.
/// Returns how much of that input it used.
///
/// The window goes in as a stored block. Empty blocks then bring the decoder to the right bit.
pub fn prime(inflater: &mut Inflater, window: &[u8], hint: u32, first: u8) -> io::Result<usize> {
    inflater.decoder.reset();
    inflater.end = 0;
    let ([low, high], mut lead) = ((window.len() as u16).to_le_bytes(), Bits::default());
    inflater.step(&[0, low, high, !low, !high])?;
    inflater.step(window)?;
    if hint == STORED {
        lead.put(0, 8);
    } else {
        if hint % 2 == 1 {
            lead.empty_dynamic_block();
        }
        while lead.len % 8 != hint {
            // Not final, fixed codes, and the end-of-block code: ten bits.
            lead.put(0b010, 10);
        }
        lead.put(u32::from(first) >> hint, 8 - hint);
    }
    inflater.step(&lead.bytes)?;
    Ok(usize::from(hint != STORED))
}

/// Bits in DEFLATE's order.
#[derive(Default)]
struct Bits {
    bytes: Vec<u8>,
    len: u32,
}

impl Bits {
    fn put(&mut self, value: u32, count: u32) {
        for bit in 0..count {
            self.bytes.resize(self.len as usize / 8 + 1, 0);
            self.bytes[self.len as usize / 8] |= ((value >> bit & 1) as u8) << (self.len % 8);
            self.len += 1;
        }
    }

    /// An empty block of 95 bits: with fixed codes only even lengths can be had.
    fn empty_dynamic_block(&mut self) {
        // Not final, dynamic codes; 257 literal and length codes, 1 distance code, 19 code-length codes.
        self.put(0b100, 3);
        self.put(0, 10);
        self.put(15, 4);
        // Only the code-length symbols 18 (third in the header's order) and 1 (eighteenth) are used, with a bit each.
        (0..19).for_each(|place| self.put(u32::from(place == 2 || place == 17), 3));
        // 138 and 118 zeros for the literals, then one bit for the end-of-block code and one for the distance code.
        self.put(1 | (138 - 11) << 1, 8);
        self.put(1 | (118 - 11) << 1, 8);
        self.put(0, 2);
        // The end of the block.
        self.put(0, 1);
    }
}

/// Turns each checkpoint that the budget allows into a piece, where a block starts soon after it.
pub struct Finder<'a> {
    input: &'a Input,
    entries: Mutex<Entries>,
}

impl<'a> Finder<'a> {
    pub fn new(input: &'a Input) -> Self {
        Finder { input, entries: Mutex::new(Entries::new(input.len())) }
    }

    /// What the search has found only ever makes this stricter, so the result does not depend on how far it has got.
    fn wants(&self, offset: u64, out: u64) -> bool {
        self.entries.lock().can_afford(out + Entries::SPACING / 2, offset)
    }

    /// The state of `inflater`, which has turned `offset` bytes into `out`, if that may be of use.
    pub fn checkpoint(&self, inflater: &mut Inflater, offset: u64, out: u64) -> Option<Checkpoint> {
        // In either case, since it decides where later steps end.
        inflater.make_room();
        let copy = || Checkpoint { decoder: inflater.decoder.clone(), window: inflater.window().to_vec(), offset, out };
        self.wants(offset, out).then(copy)
    }

    pub fn search(&self, checkpoints: Receiver<Checkpoint>) -> io::Result<()> {
        let mut search: Option<Search> = None;
        for checkpoint in checkpoints.into_iter().filter(|checkpoint| self.wants(checkpoint.offset, checkpoint.out)) {
            let search = search.get_or_insert_with(Search::new);
            // Most blocks end within the first, shorter, try.
            for len in [SEARCH / 8, SEARCH] {
                let bytes = self.input.peek(checkpoint.offset, len)?;
                if let Some(piece) = search.run(&checkpoint, &bytes) {
                    self.entries.lock().push(piece, search.scout.window())?;
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn into_entries(self) -> Entries {
        self.entries.into_inner()
    }
}

struct Search {
    /// The clone of the scan's decoder.
    scout: Inflater,
    /// A clone of the scout, and a fresh decoder, for a proof.
    witness: Inflater,
    candidate: Inflater,
}

impl Search {
    fn new() -> Self {
        let inflater = || Inflater::new(Format::Deflate, ROOM);
        Search { scout: inflater(), witness: inflater(), candidate: inflater() }
    }

    /// Looks for a block's start in `bytes`, which follow `checkpoint`. Leaves the scout's output there.
    fn run(&mut self, checkpoint: &Checkpoint, bytes: &[u8]) -> Option<SeekPoint> {
        take_state(&mut self.scout, &checkpoint.decoder, &checkpoint.window);
        let (mut at, mut out, mut untried) = (0, checkpoint.out, 0);
        let piece = |out, byte: usize, hint| SeekPoint {
            start: out,
            ..SeekPoint::new(checkpoint.offset + byte as u64..u64::MAX, hint)
        };
        while at + STRIDE + 4 <= bytes.len() {
            // A stored block's header is too short to fall silent on by chance, but it shows: a length and its complement.
            let is_stored = |at: usize| {
                bytes[at] == !bytes[at + 2] && bytes[at + 1] == !bytes[at + 3] && bytes[at..at + 2] != [0, 0]
            };
            let stored = is_stored(at);
            let end =
                if stored { at + 4 } else { (at + 1..at + STRIDE).find(|&at| is_stored(at)).unwrap_or(at + STRIDE) };
            let given = feed(&mut self.scout, &bytes[at..end], |_| {})?;
            out += given as u64;
            if given == 0 && stored {
                let len = usize::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
                if self.agrees(bytes.get(..end + len + PROOF)?, at, STORED, end) {
                    return Some(piece(out, at, STORED));
                }
            } else if given == 0 && end - at == STRIDE {
                let bytes = bytes.get(..end + PROOF)?;
                let bits = untried.max(at.saturating_sub(STRIDE + 8) * 8)..end * 8;
                untried = bits.end;
                if let Some(bit) = bits
                    .into_iter()
                    .find(|&bit| is_dynamic_header(bytes, bit) && self.agrees(bytes, bit / 8, bit as u32 % 8, end))
                {
                    return Some(piece(out, bit / 8, bit as u32 % 8));
                }
            }
            at = end;
        }
        None
    }

    /// Whether a decoder entered at `start` gives the same output for the rest of `bytes` as the scout, which is at `fed`.
    fn agrees(&mut self, bytes: &[u8], start: usize, hint: u32, fed: usize) -> bool {
        self.scout.make_room();
        let window = self.scout.window();
        if window.len() < WINDOW {
            return false;
        }
        take_state(&mut self.witness, &self.scout.decoder, window);
        let (witness, candidate) = (&mut self.witness, &mut self.candidate);
        let found = prime(candidate, window, hint, bytes[start])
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

/// The length and checksum of all the output of `bytes`. In a run of one byte, only the length tells entries apart.
fn outcome(inflater: &mut Inflater, bytes: &[u8]) -> Option<(usize, u32)> {
    let (mut sum, (most, last)) = (crc32fast::Hasher::new(), bytes.split_at(bytes.len() - STRIDE));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_primed_decoder_enters_at_every_bit_and_copies_from_the_window() {
        let window: Vec<u8> = (0..WINDOW).map(|at| (at % 251) as u8).collect();
        for hint in 0..8 {
            let mut stream = Bits::default();
            stream.put(0xff, hint);
            // A final block with fixed codes: copy 3 bytes from 1 back, then end.
            stream.put(0b011, 3);
            stream.put(0b100_0000, 7);
            stream.put(0, 5 + 7);
            let mut inflater = Inflater::new(Format::Deflate, ROOM);
            let used = prime(&mut inflater, &window, hint, stream.bytes[0]).unwrap();
            let step = inflater.step(&stream.bytes[used..]).unwrap();
            assert!(step.done);
            assert_eq!(inflater.buffer[step.output], [window[WINDOW - 1]; 3]);
        }
    }
}
