//! Walking the LZMA2 chunks of one block, which finds its end and its length without decoding it.

use crate::blob::input::Input;
use std::io;

#[derive(Clone, Copy, PartialEq)]
pub enum Walked {
    Partly,
    ToEnd,
    /// A chunk header is bad, or the file is cut short.
    ToDamage,
}

pub struct Chunks {
    /// Where the next chunk starts, or where the last has ended.
    pub offset: u64,
    /// The output of the chunks so far.
    pub len: u64,
    pub state: Walked,
}

impl Chunks {
    pub fn at(offset: u64) -> Chunks {
        Chunks { offset, len: 0, state: Walked::Partly }
    }

    /// Walks on until it has passed `target`, or can go no further.
    pub fn walk_to(&mut self, input: &Input, target: u64) -> io::Result<()> {
        while self.state == Walked::Partly && self.offset < target {
            // At least the index follows any chunk, so five bytes are there unless the file is cut.
            let [control, a, b, c, d] = input.peek(self.offset, 5)?[..] else {
                self.state = Walked::ToDamage;
                break;
            };
            let first = u64::from(u16::from_be_bytes([a, b])) + 1;
            let second = u64::from(u16::from_be_bytes([c, d])) + 1;
            match control {
                0 => {
                    self.offset += 1;
                    self.state = Walked::ToEnd;
                }
                1 | 2 => self.pass(3 + first, first),
                0x80.. => self.pass(5 + u64::from(control >= 0xc0) + second, (u64::from(control & 0x1f) << 16) + first),
                _ => self.state = Walked::ToDamage,
            }
        }
        Ok(())
    }

    /// Passes a chunk of `stored` bytes that decodes to `len`.
    fn pass(&mut self, stored: u64, len: u64) {
        self.offset += stored;
        self.len += len;
    }
}
