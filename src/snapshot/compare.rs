//! Whether two open files have the same bytes.

use super::content::{Content, Stability};
use crate::index::file_cache::Row;
use crate::model::bytes;
use crate::model::data_digest::{self, DataDigest};
use crate::tar::block;
use crate::work::monitor::Monitor;
use std::io;

const BUFFER: usize = 256 * 1024;

/// Which of the two files could not be read, and why.
pub enum CompareError {
    First(io::Error),
    Second(io::Error),
}

impl From<CompareError> for io::Error {
    fn from((CompareError::First(error) | CompareError::Second(error)): CompareError) -> io::Error {
        error
    }
}

/// The buffers for comparing. Each thread should keep one.
pub struct Comparer {
    of_first: Vec<u8>,
    of_second: Vec<u8>,
}

impl Default for Comparer {
    fn default() -> Self {
        Comparer { of_first: vec![0; BUFFER], of_second: vec![0; BUFFER] }
    }
}

impl Comparer {
    /// If a live file turns out to equal a member of an archive, the file cache learns that.
    pub fn are_equal(
        &mut self,
        first: &Content<'_>,
        second: &Content<'_>,
        monitor: &Monitor,
    ) -> Result<bool, CompareError> {
        let (live, archived) = if first.origin().is_some() { (second, first) } else { (first, second) };
        let Some((cache, origin)) = live.file_cache().zip(archived.origin()) else {
            return self.have_same_bytes(first, second, monitor);
        };
        let stability = live.stability();
        let are_equal = self.have_same_bytes(first, second, monitor)?;
        if are_equal
            && let Stability::Settled(state) = stability
            && let Ok(xattrs) = live.xattrs()
        {
            cache.learn(origin.archive, vec![Row::new(&state, !xattrs.is_empty(), origin.offset)]);
        }
        Ok(are_equal)
    }

    fn have_same_bytes(
        &mut self,
        first: &Content<'_>,
        second: &Content<'_>,
        monitor: &Monitor,
    ) -> Result<bool, CompareError> {
        if first.meta.size != second.meta.size {
            return Ok(false);
        }
        let of_first = first.stated_digest().map_err(CompareError::First)?;
        let of_second = second.stated_digest().map_err(CompareError::Second)?;
        match (of_first, of_second) {
            (Some(one), Some(other)) => return Ok(one == other),
            (Some(stated), None) => return Ok(stated == self.digest(second, monitor).map_err(CompareError::Second)?),
            (None, Some(stated)) => return Ok(stated == self.digest(first, monitor).map_err(CompareError::First)?),
            (None, None) => {}
        }
        // Where both have a hole there is nothing to read.
        let mut ranges = first.data_ranges().map_err(CompareError::First)?;
        ranges.extend(second.data_ranges().map_err(CompareError::Second)?);
        ranges.sort_by_key(|range| range.start);
        let mut compared_to = 0;
        for range in ranges {
            for (offset, len) in bytes::chunks(range.start.max(compared_to)..range.end, BUFFER) {
                first.read_exact_at(&mut self.of_first[..len], offset).map_err(CompareError::First)?;
                second.read_exact_at(&mut self.of_second[..len], offset).map_err(CompareError::Second)?;
                if self.of_first[..len] != self.of_second[..len] {
                    return Ok(false);
                }
                monitor.advance(len as u64).map_err(CompareError::First)?;
            }
            compared_to = compared_to.max(range.end);
        }
        Ok(true)
    }

    /// The digest that the index of a pack would have for a member with these bytes.
    fn digest(&mut self, content: &Content<'_>, monitor: &Monitor) -> io::Result<DataDigest> {
        let mut hasher = blake3::Hasher::new();
        let size = content.meta.size;
        for (offset, len) in bytes::chunks(0..size, BUFFER) {
            let padded_len = len.next_multiple_of(block::SIZE);
            content.read_exact_at(&mut self.of_first[..len], offset)?;
            self.of_first[len..padded_len].fill(0);
            hasher.update(&self.of_first[..padded_len]);
            monitor.advance(len as u64)?;
        }
        Ok(data_digest::finish(&hasher))
    }
}
