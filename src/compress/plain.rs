//! An uncompressed archive as a stream, of which only the headers are read.
//!
//! That is a system call for each member, and where the next lies is known only from the one before. So in a long
//! archive, scouts on other threads each take a stripe, look for a header in it, and hop on from there, keeping what
//! they read. They only fill a cache: a scout that is misled costs time, and the scanner reads what it lacks.

use super::stream::Stream;
use crate::blob::Input;
use crate::model::tar_block::{self, RECORD, SIZE, parse_number};
use crate::work::monitor::Monitor;
use crate::work::parallel;
use crossbeam_channel::Receiver;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const BLOCK: u64 = SIZE as u64;
const STRIPE: u64 = 4 << 20;
/// How far into its stripe a scout looks for a header.
const SEARCH: u64 = 96 * 1024;
/// The bytes read at a time: from a header, with a short pax header and its records before it, up to many small members.
const LEAST_READ: usize = 3 * SIZE;
const MOST_READ: usize = 128 * 1024;
/// Copying this many bytes costs about as much as one more system call.
const WORTH_COPYING: u64 = 4096;

/// Reads blocks, more at a time the closer together they are asked for.
struct Window<'a> {
    input: &'a Input,
    buffer: Vec<u8>,
    /// Where the buffer starts in the input, and how much of it is filled.
    held: (u64, usize),
    read_size: usize,
    last: u64,
}

impl<'a> Window<'a> {
    fn new(input: &'a Input) -> Self {
        Window { input, buffer: vec![0; MOST_READ], held: (0, 0), read_size: LEAST_READ, last: 0 }
    }

    /// Some bytes from `offset` on; none at the end.
    fn at(&mut self, offset: u64) -> io::Result<&[u8]> {
        if std::mem::replace(&mut self.last, offset).abs_diff(offset) > WORTH_COPYING {
            self.read_size = LEAST_READ;
        }
        if !(self.held.0..self.held.0 + self.held.1 as u64).contains(&offset) {
            self.held = (offset, self.input.read_at(&mut self.buffer[..self.read_size], offset)?);
            self.read_size = (self.read_size * 2).min(MOST_READ);
        }
        Ok(&self.buffer[(offset - self.held.0) as usize..self.held.1])
    }
}

/// The blocks that a scout kept of one stripe, in order.
#[derive(Default)]
struct Stripe {
    end: u64,
    offsets: Vec<u64>,
    blocks: Vec<[u8; SIZE]>,
}

fn scout(window: &mut Window<'_>, stripe: &mut Stripe, scanner: &AtomicU64) -> Option<()> {
    let start = stripe.end - STRIPE;
    let mut at = start.max(scanner.load(Relaxed) / BLOCK * BLOCK);
    let mut extension_end = at;
    while at < stripe.end {
        let block = window.at(at).ok()?.first_chunk::<SIZE>()?;
        // The first find has to be sure. After that, a wrong guess only ends the hopping.
        let is_first = stripe.offsets.is_empty();
        if is_first && !(block[257..].starts_with(b"ustar") && tar_block::is_header(block)) {
            at = Some(at + BLOCK).filter(|at| at - start < SEARCH)?;
            continue;
        }
        // Among small members the scanner reads many at a time, and needs no help.
        if stripe.offsets.len() as u64 > 256 + (at - start) / WORTH_COPYING {
            return None;
        }
        stripe.offsets.push(at);
        stripe.blocks.push(*block);
        at += BLOCK;
        if at > extension_end {
            let data =
                u64::try_from(parse_number(&block[124..136]).filter(|_| block[0] != 0)?).ok()?.next_multiple_of(BLOCK);
            if b"xLK".contains(&block[156]) { extension_end = at + data } else { at = at.checked_add(data)? }
        }
    }
    Some(())
}

/// Gives `read` the stream of `input`.
pub fn scan<T>(input: &Input, monitor: &Monitor, read: impl FnOnce(&mut dyn Stream) -> T) -> T {
    let ((scouted, stripes), shared, threads) = (crossbeam_channel::bounded(2), AtomicU64::new(0), parallel::threads());
    let mut plain = Plain {
        window: Window::new(input),
        len: input.len(),
        monitor,
        position: 0,
        shared: &shared,
        stripes,
        stripe: Stripe::default(),
        next: 0,
    };
    if threads == 1 || input.len() < 4 * STRIPE {
        drop(scouted);
        return read(&mut plain);
    }
    let ends =
        (1..=input.len().div_ceil(STRIPE)).map(|number| number * STRIPE).filter(|&end| end > shared.load(Relaxed));
    let work = |window: &mut Window<'_>, end| {
        let mut stripe = Stripe { end, ..Stripe::default() };
        scout(window, &mut stripe, &shared);
        stripe
    };
    let scouts =
        || parallel::ordered(ends, (threads, threads), || Window::new(input), work, move |stripe| scouted.send(stripe));
    // The stream moves in, so that the scouts stop when it is dropped.
    parallel::with_helper(scouts, move || read(&mut { plain })).1
}

struct Plain<'a> {
    window: Window<'a>,
    len: u64,
    monitor: &'a Monitor,
    position: u64,
    /// The position when the last stripe was taken up, so that scouts pass over a long member too.
    shared: &'a AtomicU64,
    stripes: Receiver<Stripe>,
    stripe: Stripe,
    /// The first block of the stripe that is not behind us.
    next: usize,
}

impl Plain<'_> {
    fn ahead(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.stripe.end {
            self.monitor.advance(self.position - self.shared.swap(self.position, Relaxed))?;
            let unscouted = Stripe { end: self.position + STRIPE, ..Stripe::default() };
            (self.stripe, self.next) =
                (self.stripes.iter().find(|stripe| stripe.end > self.position).unwrap_or(unscouted), 0);
        }
        self.next += self.stripe.offsets[self.next..].iter().take_while(|&&offset| offset < self.position).count();
        if self.stripe.offsets.get(self.next) == Some(&self.position) {
            Ok(&self.stripe.blocks[self.next])
        } else {
            self.window.at(self.position)
        }
    }
}

impl Stream for Plain<'_> {
    fn position(&self) -> u64 {
        self.position
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            let count @ 1.. = io::Read::read(&mut self.ahead()?, &mut buffer[done..])? else { break };
            done += count;
            self.position += count as u64;
        }
        Ok(done)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        let count = count.min(self.len - self.position);
        self.position += count;
        Ok(count)
    }

    fn repeats_last_record(&mut self, block: &[u8; SIZE]) -> io::Result<bool> {
        match self.position.checked_sub(RECORD + BLOCK) {
            Some(earlier) => Ok(self.window.input.peek(earlier, SIZE)? == block),
            None => Ok(false),
        }
    }
}
