//! The tar as the scanner sees it, from the headers in an index alone.
//!
//! The scanner must read just what the index holds, and pass over just its gaps. So the sizes in the headers fix every
//! offset, and no member can hide between two others.

use super::format::{LONGEST_RUN, damaged};
use super::headers::{Headers, Run};
use crate::blob::stream::Stream;
use crate::model::bytes::clamp_len;
use crate::work::monitor::Monitor;
use std::io::{self, Read};
use std::mem;

pub struct Replay<'a> {
    headers: &'a Headers,
    /// The archive itself, for the rare look at bytes that the index does not hold.
    archive: &'a dyn Fn(&mut [u8], u64) -> io::Result<()>,
    monitor: &'a Monitor,
    /// The run that the position is in, or at the end of.
    run: Option<Run>,
    position: u64,
    /// The position that the monitor has been told of.
    reported: u64,
}

impl<'a> Replay<'a> {
    pub fn new(
        headers: &'a Headers,
        archive: &'a dyn Fn(&mut [u8], u64) -> io::Result<()>,
        monitor: &'a Monitor,
    ) -> io::Result<Self> {
        Ok(Replay { headers, archive, monitor, run: headers.run_at(0)?, position: 0, reported: 0 })
    }

    /// The bytes of the run from the position on. There are none at the end of the tar.
    fn unread(&mut self) -> io::Result<&[u8]> {
        if let Some(spent) = self.run.take_if(|run| run.gap().end == self.position) {
            self.run = self.headers.run_after(spent)?;
            if self.position - self.reported >= LONGEST_RUN as u64 {
                self.monitor.advance(self.position - mem::replace(&mut self.reported, self.position))?;
            }
        }
        match &self.run {
            Some(run) if self.position >= run.gap().start => Err(out_of_step()),
            Some(run) => Ok(&run.bytes()[(self.position - run.start()) as usize..]),
            None => Ok(&[]),
        }
    }
}

fn out_of_step() -> io::Error {
    damaged("its gaps are not the sizes that its headers give")
}

impl Stream for Replay<'_> {
    fn position(&self) -> u64 {
        self.position
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            let count = self.unread()?.read(&mut buffer[done..])?;
            if count == 0 {
                break;
            }
            done += count;
            self.position += count as u64;
        }
        Ok(done)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        let gap = self.run.as_ref().map(Run::gap);
        if gap != Some(self.position..self.position.saturating_add(count)) {
            return Err(out_of_step());
        }
        self.position += count;
        Ok(count)
    }

    fn look_back(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; clamp_len(len, 0..self.position)];
        let start = self.position - bytes.len() as u64;
        (self.archive)(&mut bytes, start)?;
        Ok(bytes)
    }
}
