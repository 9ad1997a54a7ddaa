//! The headers in an index, by where they lie in the tar. They stay compressed, but for the frames that are in use.

use super::format::{FrameRow, LONGEST_FRAME, LONGEST_RUN, RunRow, damaged};
use lru::LruCache;
use parking_lot::Mutex;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;

/// How many frames are kept decoded.
const KEPT: NonZeroUsize = NonZeroUsize::new(4).unwrap();

pub struct Headers {
    stored: Vec<u8>,
    /// One for each frame, and one more for where the last ends.
    starts: Vec<FrameStart>,
    decoded: Mutex<LruCache<usize, Arc<Frame>>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct FrameStart {
    in_stored: usize,
    in_tar: u64,
    gaps_before: u64,
}

pub struct Frame {
    runs: Vec<RunPlace>,
    bytes: Vec<u8>,
}

struct RunPlace {
    start: u64,
    bytes: Range<usize>,
    gap: u64,
    gaps_before: u64,
}

/// The headers of one member, and the gap after them in which its data lies.
#[derive(Clone)]
pub struct Run {
    frame: Arc<Frame>,
    number: usize,
}

impl Run {
    fn place(&self) -> &RunPlace {
        &self.frame.runs[self.number]
    }

    /// Where its bytes start in the tar.
    pub fn start(&self) -> u64 {
        self.place().start
    }

    pub fn bytes(&self) -> &[u8] {
        &self.frame.bytes[self.place().bytes.clone()]
    }

    /// Where its gap lies in the tar.
    pub fn gap(&self) -> Range<u64> {
        let start = self.start() + self.bytes().len() as u64;
        start..start + self.place().gap
    }

    /// How many earlier runs have a gap that is not empty.
    pub fn gaps_before(&self) -> u64 {
        self.place().gaps_before
    }
}

impl Headers {
    pub fn new(frames: &[FrameRow], stored: Vec<u8>) -> io::Result<Headers> {
        let mut next = FrameStart::default();
        let mut starts = vec![next];
        for frame in frames {
            // Offsets stay far from overflowing, as those of any real file do.
            let in_tar = next.in_tar.checked_add(frame.span).filter(|&end| frame.span > 0 && end < 1 << 62);
            next = FrameStart {
                in_stored: next.in_stored.saturating_add(frame.stored_len as usize),
                in_tar: in_tar.ok_or_else(|| damaged("a frame of headers has an impossible length"))?,
                gaps_before: next.gaps_before + u64::from(frame.gaps),
            };
            starts.push(next);
        }
        if next.in_stored != stored.len() {
            return Err(damaged("its frames do not fill their section"));
        }
        Ok(Headers { stored, starts, decoded: Mutex::new(LruCache::new(KEPT)) })
    }

    fn end(&self) -> FrameStart {
        self.starts[self.starts.len() - 1]
    }

    /// The length of the tar.
    pub fn tar_len(&self) -> u64 {
        self.end().in_tar
    }

    /// How many runs have a gap that is not empty.
    pub fn gap_count(&self) -> u64 {
        self.end().gaps_before
    }

    /// The run whose bytes or gap hold `offset`. There is none at the end of the tar.
    pub fn run_at(&self, offset: u64) -> io::Result<Option<Run>> {
        if offset >= self.tar_len() {
            return Ok(None);
        }
        let frame = self.frame(self.starts.partition_point(|start| start.in_tar <= offset) - 1)?;
        let number = frame.runs.partition_point(|run| run.start <= offset) - 1;
        Ok(Some(Run { frame, number }))
    }

    pub fn run_after(&self, run: Run) -> io::Result<Option<Run>> {
        if run.number + 1 < run.frame.runs.len() {
            return Ok(Some(Run { number: run.number + 1, ..run }));
        }
        self.run_at(run.gap().end)
    }

    fn frame(&self, number: usize) -> io::Result<Arc<Frame>> {
        if let Some(frame) = self.decoded.lock().get(&number) {
            return Ok(frame.clone());
        }
        let frame = self.decode(number).ok_or_else(|| damaged("a frame of headers does not decode"))?;
        Ok(self.decoded.lock().get_or_insert(number, || Arc::new(frame)).clone())
    }

    fn decode(&self, number: usize) -> Option<Frame> {
        let (mut next, end) = (self.starts[number], self.starts[number + 1]);
        let bytes = zstd::bulk::decompress(&self.stored[next.in_stored..end.in_stored], LONGEST_FRAME).ok()?;
        let (rows, rest) = postcard::take_from_bytes::<Vec<RunRow>>(&bytes).ok()?;
        let mut used = bytes.len() - rest.len();
        let mut runs = Vec::with_capacity(rows.len());
        for RunRow { len, gap } in rows {
            let len = Some(len as usize).filter(|len| (1..=LONGEST_RUN).contains(len))?;
            runs.push(RunPlace { start: next.in_tar, bytes: used..used + len, gap, gaps_before: next.gaps_before });
            used += len;
            next.in_tar = next.in_tar.checked_add(gap)?.checked_add(len as u64)?;
            next.gaps_before += u64::from(gap > 0);
        }
        let adds_up = used == bytes.len() && next.in_tar == end.in_tar && next.gaps_before == end.gaps_before;
        adds_up.then_some(Frame { runs, bytes })
    }
}
