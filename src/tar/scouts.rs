//! Reading the headers of a plain tar ahead of the scanner.
//!
//! Each header costs a system call, and where the next one lies is known only from the one before. So scouts on other
//! threads each take a stripe of the file, look for a header in it, and hop on from there, keeping what they read.
//! They only fill a cache: a scout that is misled costs time, and the scanner reads what the cache lacks.
//!
//! Without scouts, `check` of the Linux source takes 22% longer.

use super::block::{self, SIZE};
use crate::blob::input::Input;
use std::io;
use std::ops::Range;

const BLOCK: u64 = SIZE as u64;
pub const STRIPE: u64 = 4 << 20;
/// How far into its stripe a scout looks for a header.
const SEARCH: u64 = 96 * 1024;
/// The bytes read at a time. The least is a header, with a short pax header and its records before it.
const LEAST_READ: usize = 3 * SIZE;
const MOST_READ: usize = 128 * 1024;
/// Copying this many bytes costs about as much as one more system call.
const WORTH_COPYING: u64 = 4096;
/// A scout keeps this many blocks before it judges whether the members are too small to be worth its help.
const FREE_BLOCKS: u64 = 256;
/// The types of a pax header, a long name and a long link, whose data the scanner reads too.
const EXTENSION_FLAGS: &[u8] = b"xLK";

/// Reads blocks, and reads more at a time the closer together they are asked for.
pub struct BlockReader<'a> {
    input: &'a Input,
    buffer: Vec<u8>,
    /// The part of the input that the buffer holds.
    held: Range<u64>,
    read_size: usize,
    last_offset: u64,
}

impl<'a> BlockReader<'a> {
    pub fn new(input: &'a Input) -> Self {
        BlockReader { input, buffer: vec![0; MOST_READ], held: 0..0, read_size: LEAST_READ, last_offset: 0 }
    }

    /// Some bytes from `offset` on. There are none at the end.
    pub fn bytes_at(&mut self, offset: u64) -> io::Result<&[u8]> {
        if self.last_offset.abs_diff(offset) > WORTH_COPYING {
            self.read_size = LEAST_READ;
        }
        self.last_offset = offset;
        if !self.held.contains(&offset) {
            self.held = 0..0;
            let count = self.input.read_at(&mut self.buffer[..self.read_size], offset)?;
            self.held = offset..offset + count as u64;
            self.read_size = (self.read_size * 2).min(MOST_READ);
        }
        Ok(&self.buffer[(offset - self.held.start) as usize..(self.held.end - self.held.start) as usize])
    }
}

/// The blocks that a scout kept of one stripe, in order.
#[derive(Default)]
pub struct Stripe {
    pub end: u64,
    pub offsets: Vec<u64>,
    pub blocks: Vec<[u8; SIZE]>,
}

/// Collects the headers of the stripe that ends at `end`, but none that lie before the `scanner_position`.
pub fn scout(reader: &mut BlockReader<'_>, end: u64, scanner_position: u64) -> Stripe {
    let mut stripe = Stripe { end, ..Stripe::default() };
    let start = end - STRIPE;
    let mut offset = start.max(scanner_position / BLOCK * BLOCK);
    let mut extension_end = offset;
    while offset < end {
        // An error is left for the scanner to meet.
        let Some(block) = reader.bytes_at(offset).ok().and_then(<[u8]>::first_chunk::<SIZE>) else { break };
        // The first find has to be sure. After that, a wrong guess only ends the hopping.
        if stripe.offsets.is_empty() && !(block[block::MAGIC..].starts_with(b"ustar") && block::is_header(block)) {
            offset += BLOCK;
            if offset - start >= SEARCH {
                break;
            }
            continue;
        }
        // Among small members the scanner reads many at a time, and needs no help.
        if stripe.offsets.len() as u64 > FREE_BLOCKS + (offset - start) / WORTH_COPYING {
            break;
        }
        stripe.offsets.push(offset);
        stripe.blocks.push(*block);
        offset += BLOCK;
        if offset <= extension_end {
            continue;
        }
        let Some(data_end) = stated_size(block).map(|size| offset + size.next_multiple_of(BLOCK)) else { break };
        let is_extension = EXTENSION_FLAGS.contains(&block[block::TYPE_FLAG]);
        if is_extension { extension_end = data_end } else { offset = data_end }
    }
    stripe
}

fn stated_size(header: &[u8; SIZE]) -> Option<u64> {
    let has_name = header[0] != 0;
    block::parse_number(&header[block::SIZE_FIELD]).filter(|_| has_name)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::member::{Member, Meta};
    use crate::tar::write;
    use std::sync::Arc;

    #[test]
    fn a_scout_finds_every_header_of_its_stripe_and_keeps_no_data() {
        const MEMBER: u64 = 64 * 1024;
        let mut tar = vec![1; SIZE];
        for number in 0..2 * STRIPE / MEMBER {
            let meta = Meta { size: MEMBER - BLOCK, ..Meta::default() };
            write::header(&Member { path: number.to_string().into(), meta, ..Member::default() }, None, &mut tar);
            tar.resize(tar.len() + meta.size as usize, b'x');
        }
        let input = Input::new(Arc::new(tar));

        let stripe = scout(&mut BlockReader::new(&input), 2 * STRIPE, 0);

        let headers: Vec<u64> = (STRIPE + BLOCK..2 * STRIPE).step_by(MEMBER as usize).collect();
        assert_eq!(stripe.offsets, headers);
    }
}
