//! Holding an archive against the headers in its index, as its members are read.

use super::format::LONGEST_RUN;
use super::headers::{Headers, Run};
use super::record::Recording;
use crate::blob::input::Input;
use crate::blob::pieces::Disagreement;
use crate::compress::decompressed::{Claims, Decompressed};
use crate::model::data_digest::DataDigest;
use crate::tar::block;
use hashbrown::HashSet;
use parking_lot::Mutex;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// A member with more data than this is read in many parts, so it is worth remembering that its headers were right.
const LONG_DATA: u64 = 64 * 1024;

pub struct HeaderClaims {
    headers: Arc<Headers>,
    digests: Input,
    /// Where the runs of long members start that have been confirmed.
    confirmed: Mutex<HashSet<u64>>,
}

impl HeaderClaims {
    /// The claims of `headers`, with `digests` for their gaps unless that is empty.
    pub fn new(headers: Arc<Headers>, digests: Input) -> HeaderClaims {
        HeaderClaims { headers, digests, confirmed: Mutex::default() }
    }

    /// Confirms `run`, and the runs before it if the headers of its member are too long for one.
    fn confirm_own(&self, run: &Run, stream: &Decompressed) -> io::Result<()> {
        let is_long = run.gap().end - run.gap().start > LONG_DATA;
        if is_long && self.confirmed.lock().contains(&run.start()) {
            return Ok(());
        }
        confirm_run(run, stream)?;
        let mut start = run.start();
        while start > 0
            && let Some(earlier) = self.headers.run_at(start - 1)?
            && earlier.bytes().len() == LONGEST_RUN
            && earlier.gap().is_empty()
        {
            confirm_run(&earlier, stream)?;
            start = earlier.start();
        }
        if is_long {
            self.confirmed.lock().insert(run.start());
        }
        Ok(())
    }
}

fn confirm_run(run: &Run, stream: &Decompressed) -> io::Result<()> {
    let mut found = vec![0; run.bytes().len()];
    stream.read_unconfirmed(&mut found, run.start())?;
    if found != run.bytes() {
        return Err(other_header(run.start()));
    }
    Ok(())
}

pub fn other_header(offset: u64) -> io::Error {
    Disagreement(format!("the header at byte {offset} of the tar is not the one that was indexed")).into()
}

impl Claims for HeaderClaims {
    /// The headers before the data always count. Those after it do once it is read to its end, unless that would take
    /// another segment.
    fn confirm(&self, range: Range<u64>, stream: &Decompressed) -> io::Result<()> {
        let Some(run) = self.headers.run_at(range.start)? else { return Err(other_header(range.start)) };
        self.confirm_own(&run, stream)?;
        let gap = run.gap();
        let is_read_to_end = range.end + block::SIZE as u64 > gap.end;
        match self.headers.run_after(run)? {
            Some(next) if is_read_to_end && stream.is_in_one_segment(gap.end - 1, gap.end) => {
                confirm_run(&next, stream)
            }
            _ => Ok(()),
        }
    }

    fn has_digests(&self) -> bool {
        self.digests.len() > 0
    }

    fn digest_at(&self, offset: u64) -> io::Result<Option<DataDigest>> {
        let is_claimed = |run: &Run| self.has_digests() && run.gap().start == offset;
        let Some(run) = self.headers.run_at(offset)?.filter(is_claimed) else { return Ok(None) };
        self.digests.read_array(run.gaps_before() * size_of::<DataDigest>() as u64).map(Some)
    }
}

/// The claims of a `recording` that was made of an archive earlier.
pub fn of_recording(recording: Recording) -> io::Result<Arc<dyn Claims>> {
    let headers = Headers::new(&recording.frames, recording.headers)?;
    Ok(Arc::new(HeaderClaims::new(Arc::new(headers), Input::new(Arc::new(Vec::new())))))
}
