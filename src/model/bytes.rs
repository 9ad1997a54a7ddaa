//! Small facts about runs of bytes.

use std::ops::Range;

/// How many of `wanted` bytes fit in `range`. None do if it is empty or backwards.
pub fn clamp_len(wanted: usize, range: Range<u64>) -> usize {
    range.end.saturating_sub(range.start).min(wanted as u64) as usize
}

/// Cuts `range` into parts of at most `len` bytes, and gives the start and the length of each.
pub fn chunks(range: Range<u64>, len: usize) -> impl Iterator<Item = (u64, usize)> {
    let end = range.end;
    range.step_by(len).map(move |start| (start, clamp_len(len, start..end)))
}

/// Whether `bytes` are all zero.
pub fn is_zero(bytes: &[u8]) -> bool {
    // An `or` over each run compiles to vector code, which an early exit per byte does not.
    bytes.chunks(512).all(|run| run.iter().fold(0, |all, byte| all | byte) == 0)
}

/// A SHA-256 `digest` as images and checkpoints write it.
pub fn sha256_text(digest: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(digest))
}

/// Joins those of the sorted `ranges` that touch or overlap, and leaves out the empty ones.
pub fn merge_ranges(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut merged: Vec<Range<u64>> = Vec::new();
    for range in ranges.filter(|range| !range.is_empty()) {
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}
