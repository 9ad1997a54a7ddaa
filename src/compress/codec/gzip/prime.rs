//! Starting a DEFLATE decoder (RFC 1951) in the middle of a stream, where a block starts at any bit.

use super::inflater::Inflater;
use std::io;

/// In place of a bit number from 0 to 7, this says that the input starts at the length of a stored block.
pub const STORED: u32 = 8;

/// Readies a raw decoder to go on after this `window`, at a `bit` of the byte `first`.
/// Returns how much of the input it used.
///
/// The window goes in as a stored block. Empty blocks then bring the decoder to the right bit.
pub fn prime(inflater: &mut Inflater, window: &[u8], bit: u32, first: u8) -> io::Result<usize> {
    inflater.decoder.reset();
    inflater.end = 0;
    let [low, high] = (window.len() as u16).to_le_bytes();
    let mut lead = Bits::default();
    inflater.step(&[0, low, high, !low, !high])?;
    inflater.step(window)?;
    if bit == STORED {
        lead.put(0, 8);
    } else {
        if bit % 2 == 1 {
            lead.empty_dynamic_block();
        }
        while lead.len % 8 != bit {
            // Not final, fixed codes, and the end-of-block code: ten bits.
            lead.put(0b010, 10);
        }
        lead.put(u32::from(first) >> bit, 8 - bit);
    }
    inflater.step(&lead.bytes)?;
    Ok(usize::from(bit != STORED))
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
        for place in 0..19 {
            self.put(u32::from(place == 2 || place == 17), 3);
        }
        // 138 and 118 zeros for the literals, then one bit for the end-of-block code and one for the distance code.
        self.put(1 | (138 - 11) << 1, 8);
        self.put(1 | (118 - 11) << 1, 8);
        self.put(0, 2);
        // The end of the block.
        self.put(0, 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compress::codec::gzip::inflater::WINDOW;
    use sirocco::Format;

    #[test]
    fn a_primed_decoder_enters_at_every_bit_and_copies_from_the_window() {
        let window: Vec<u8> = (0..WINDOW).map(|at| (at % 251) as u8).collect();
        for bit in 0..8 {
            let mut stream = Bits::default();
            stream.put(0xff, bit);
            // A final block with fixed codes: copy 3 bytes from 1 back, then end.
            stream.put(0b011, 3);
            stream.put(0b100_0000, 7);
            stream.put(0, 5 + 7);
            let mut inflater = Inflater::new(Format::Deflate, WINDOW);
            let used = prime(&mut inflater, &window, bit, stream.bytes[0]).unwrap();
            let step = inflater.step(&stream.bytes[used..]).unwrap();
            assert!(step.done);
            assert_eq!(inflater.buffer[step.output], [window[WINDOW - 1]; 3]);
        }
    }
}
