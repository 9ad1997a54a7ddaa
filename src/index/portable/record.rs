//! Taking down what the scanner reads of a tar, while it scans.

use super::format::{FrameRow, LONGEST_RUN, RunRow, too_large};
use crate::blob::stream::Stream;
use crate::model::{data_digest, limits};
use serde::{Deserialize, Serialize};
use std::io;

/// The level at which headers are compressed.
const LEVEL: i32 = 3;

/// Whether a recording has a digest of each member's data, which takes reading that.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Headers,
    HeadersAndDigests,
}

/// The headers of a whole tar, as an index stores them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recording {
    pub(super) frames: Vec<FrameRow>,
    pub(super) headers: Vec<u8>,
    pub(super) digests: Vec<u8>,
}

/// A stream that takes down what is read of it, and how much is passed over.
struct Recorder<'a> {
    stream: &'a mut dyn Stream,
    detail: Detail,
    recording: Recording,
    /// The runs of the frame that is being filled, and their bytes.
    runs: Vec<RunRow>,
    bytes: Vec<u8>,
    /// Whether the last run may still grow. Each member ends with a skip, even if that is of nothing.
    is_in_run: bool,
    compressor: zstd::bulk::Compressor<'static>,
}

/// Runs `scan` on `stream`, and records it in this `detail` if one is given.
pub fn during<T>(
    stream: &mut dyn Stream,
    detail: Option<Detail>,
    scan: impl FnOnce(&mut dyn Stream) -> io::Result<T>,
) -> io::Result<(T, Option<Recording>)> {
    let Some(detail) = detail else { return Ok((scan(stream)?, None)) };
    let compressor = zstd::bulk::Compressor::new(LEVEL)?;
    let (recording, runs, bytes) = Default::default();
    let mut recorder = Recorder { stream, detail, recording, runs, bytes, is_in_run: false, compressor };
    let scanned = scan(&mut recorder)?;
    recorder.end_frame()?;
    Ok((scanned, Some(recorder.recording)))
}

impl Recorder<'_> {
    fn take(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if !self.is_in_run {
                if self.bytes.len() >= LONGEST_RUN {
                    self.end_frame()?;
                }
                self.runs.push(RunRow { len: 0, gap: 0 });
            }
            let last = self.runs.len() - 1;
            let run = &mut self.runs[last];
            let (part, rest) = bytes.split_at(bytes.len().min(LONGEST_RUN - run.len as usize));
            run.len += part.len() as u32;
            self.is_in_run = (run.len as usize) < LONGEST_RUN;
            self.bytes.extend_from_slice(part);
            bytes = rest;
        }
        Ok(())
    }

    fn end_frame(&mut self) -> io::Result<()> {
        if self.runs.is_empty() {
            return Ok(());
        }
        let mut frame = postcard::to_stdvec(&self.runs).map_err(io::Error::other)?;
        frame.extend_from_slice(&self.bytes);
        let stored = self.compressor.compress(&frame)?;
        self.recording.frames.push(FrameRow {
            stored_len: stored.len() as u32,
            span: self.runs.iter().map(|run| u64::from(run.len) + run.gap).sum(),
            gaps: self.runs.iter().filter(|run| run.gap > 0).count() as u32,
        });
        self.recording.headers.extend(stored);
        if self.recording.headers.len() as u64 > limits::INDEX_HEADERS {
            return Err(too_large());
        }
        self.runs.clear();
        self.bytes.clear();
        Ok(())
    }
}

impl Stream for Recorder<'_> {
    fn position(&self) -> u64 {
        self.stream.position()
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.take(&buffer[..count])?;
        Ok(count)
    }

    fn skip(&mut self, count: u64) -> io::Result<u64> {
        let gap = if self.detail == Detail::HeadersAndDigests && count > 0 {
            let mut hasher = blake3::Hasher::new();
            let gap = self.stream.pass(count, &mut |bytes| _ = hasher.update(bytes))?;
            self.recording.digests.extend(data_digest::finish(&hasher));
            gap
        } else {
            self.stream.skip(count)?
        };
        if let Some(run) = self.runs.last_mut() {
            run.gap += gap;
        }
        self.is_in_run = false;
        Ok(gap)
    }

    fn look_back(&mut self, len: usize) -> io::Result<Vec<u8>> {
        self.stream.look_back(len)
    }
}
