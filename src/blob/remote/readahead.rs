//! Deciding which blocks of one object to fetch before they are asked for. All ranges here are of blocks.
//!
//! A job that has given its plan gets what comes next in that, and nothing else. Any other reader gets nothing at
//! first, and then twice as much as it has gone forward.

use crate::model::bytes::merge_ranges;
use std::ops::Range;

/// The most blocks in one request. Windows end at multiples of this, so that they move on a request at a time.
pub const REQUEST: u64 = 32;
/// How many readers are followed at once.
const RUNS: usize = 16;
/// A reader may pass over this many blocks, beyond what has been fetched for it, and still be going forward.
const SLACK: u64 = 2;

/// One reader's way forward.
struct Run {
    /// What it has asked for, with any gaps.
    blocks: Range<u64>,
    /// How far it has gone since it first asked.
    advance: u64,
}

#[derive(Default)]
pub struct Readahead {
    /// The sorted ranges that a job has said it will read.
    plan: Vec<Range<u64>>,
    /// The latest comes first.
    runs: Vec<Run>,
}

impl Readahead {
    /// Takes the place of the plan so far. The `ranges` are sorted, and may overlap.
    pub fn set_plan(&mut self, ranges: impl Iterator<Item = Range<u64>>) {
        self.plan = merge_ranges(ranges);
    }

    /// Notes that a reader wants `wanted`, of which some `was_lacking` or none. Returns what to fetch after that, which
    /// is about a `window` at most.
    pub fn after(&mut self, wanted: Range<u64>, window: u64, was_lacking: bool) -> Vec<Range<u64>> {
        match self.follow(wanted.clone(), window, was_lacking) {
            None => Vec::new(),
            Some(_) if !self.plan.is_empty() => self.planned_from(wanted.end, window),
            Some(0) => Vec::new(),
            Some(advance) => {
                let len = window.min(2 * advance);
                let end = (wanted.end + len).next_multiple_of(REQUEST.min(len.next_power_of_two()));
                std::iter::once(wanted.end..end).collect()
            }
        }
    }

    /// The first `window` blocks of the plan from `start` on.
    pub fn planned_from(&self, start: u64, window: u64) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        let mut left = window;
        for range in &self.plan[self.plan.partition_point(|range| range.end <= start)..] {
            if left == 0 {
                break;
            }
            let first = range.start.max(start);
            let end = range.end.min((first + left).next_multiple_of(REQUEST));
            left = left.saturating_sub(end - first);
            ranges.push(first..end);
        }
        ranges
    }

    /// Finds the run that `wanted` belongs to, or starts one. Returns its advance, unless it has been there before.
    fn follow(&mut self, wanted: Range<u64>, window: u64, was_lacking: bool) -> Option<u64> {
        let is_continued = |run: &Run| {
            let reach = run.blocks.end + SLACK + window.min(2 * run.advance);
            // What a run has passed is at hand, so a reader who lacks it is another one.
            let is_another = was_lacking && wanted.end <= run.blocks.end;
            (run.blocks.start..=reach).contains(&wanted.start) && !is_another
        };
        let Some(place) = self.runs.iter().position(is_continued) else {
            self.runs.truncate(RUNS - 1);
            self.runs.insert(0, Run { blocks: wanted, advance: 0 });
            return Some(0);
        };
        self.runs[..=place].rotate_right(1);
        let run = &mut self.runs[0];
        let step = wanted.end.checked_sub(run.blocks.end).filter(|&step| step > 0)?;
        run.advance += step;
        run.blocks = run.blocks.start.max(wanted.start.saturating_sub(window))..wanted.end;
        Some(run.advance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WINDOW: u64 = 256;

    fn count(ranges: Vec<Range<u64>>) -> usize {
        ranges.into_iter().flatten().count()
    }

    #[test]
    fn scattered_reads_fetch_nothing_ahead_and_a_run_earns_the_whole_window() {
        let mut readahead = Readahead::default();
        for start in [9000, 500, 7000, 100] {
            assert_eq!(count(readahead.after(start..start + 10, WINDOW, true)), 0);
        }

        let fetched: Vec<_> = (110..400).map(|block| count(readahead.after(block..block + 1, WINDOW, true))).collect();

        assert!(fetched[0] <= 4);
        assert!((256..256 + REQUEST as usize).contains(&fetched[289]));
    }

    #[test]
    fn with_a_plan_only_what_is_in_it_is_fetched() {
        let mut readahead = Readahead::default();
        readahead.set_plan([0..10, 5..20, 1000..1010, 5000..9000].into_iter());

        assert_eq!(readahead.after(0..1, WINDOW, true), [1..20, 1000..1010, 5000..5248]);
        assert_eq!(readahead.after(1..20, WINDOW, true), [1000..1010, 5000..5248]);
    }
}
