//! An uncompressed archive as a stream, of which only the headers are read.

use super::scouts::{self, BlockReader, STRIPE, Stripe};
use crate::blob::input::Input;
use crate::blob::stream::Stream;
use crate::model::bytes::clamp_len;
use crate::work::budget;
use crate::work::monitor::Monitor;
use crate::work::parallel::{self, Workers};
use crossbeam_channel::Receiver;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Gives `read` the stream of `input`, while scouts read headers ahead of it.
pub fn scan<T>(input: &Input, monitor: &Monitor, read: impl FnOnce(&mut dyn Stream) -> T) -> T {
    let (sender, stripes) = crossbeam_channel::bounded(2);
    let scanner_position = AtomicU64::new(0);
    let mut stream = PlainStream {
        input,
        reader: BlockReader::new(input),
        monitor,
        position: 0,
        shared_position: &scanner_position,
        stripes,
        stripe: Stripe::default(),
        next_block: 0,
    };
    if budget::cores() == 1 || input.is_remote() || input.len() < 4 * STRIPE {
        drop(sender);
        return read(&mut stream);
    }
    let run_scouts = || {
        let ends = (1..=input.len().div_ceil(STRIPE)).map(|number| number * STRIPE);
        parallel::ordered(
            ends.filter(|&end| end > scanner_position.load(Relaxed)),
            Workers::per_core(budget::cores()),
            || BlockReader::new(input),
            |reader, end| scouts::scout(reader, end, scanner_position.load(Relaxed)),
            move |stripe| sender.send(stripe),
        )
    };
    let run_scanner = move || {
        let result = read(&mut stream);
        // This is what stops the scouts.
        drop(stream);
        result
    };
    let (_, result) = parallel::with_helper(run_scouts, run_scanner);
    result
}

struct PlainStream<'a> {
    input: &'a Input,
    reader: BlockReader<'a>,
    monitor: &'a Monitor,
    position: u64,
    /// The position when the last stripe was taken up, so that scouts pass over a long member too.
    shared_position: &'a AtomicU64,
    stripes: Receiver<Stripe>,
    stripe: Stripe,
    /// The first block of the stripe that is not behind the position.
    next_block: usize,
}

impl PlainStream<'_> {
    /// Some bytes from the position on, from a scout if one has read them.
    fn next_bytes(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.stripe.end {
            self.take_up_next_stripe()?;
        }
        let offsets = &self.stripe.offsets;
        self.next_block += offsets[self.next_block..].iter().take_while(|&&offset| offset < self.position).count();
        if offsets.get(self.next_block) == Some(&self.position) {
            Ok(&self.stripe.blocks[self.next_block])
        } else {
            self.reader.bytes_at(self.position)
        }
    }

    fn take_up_next_stripe(&mut self) -> io::Result<()> {
        let reported = self.shared_position.swap(self.position, Relaxed);
        self.monitor.advance(self.position - reported)?;
        let scouted = self.stripes.iter().find(|stripe| stripe.end > self.position);
        self.stripe = scouted.unwrap_or(Stripe { end: self.position + STRIPE, ..Stripe::default() });
        self.next_block = 0;
        Ok(())
    }
}

impl Stream for PlainStream<'_> {
    fn position(&self) -> u64 {
        self.position
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            let count = io::Read::read(&mut self.next_bytes()?, &mut buffer[done..])?;
            if count == 0 {
                break;
            }
            done += count;
            self.position += count as u64;
        }
        Ok(done)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        let count = count.min(self.input.len() - self.position);
        self.position += count;
        Ok(count)
    }

    fn look_back(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let len = clamp_len(len, 0..self.position);
        self.input.peek(self.position - len as u64, len)
    }
}
