//! Deciding how many blocks to decode ahead of a reader.
//!
//! The longer a reader has gone forward, the further ahead it is worth decoding. But each block that is decoded ahead
//! and then evicted unread shrinks the window by one block, and it takes 16 good guesses to earn that back. Without
//! this brake, ten readers of one `.tar.gz` take 24% longer.

use std::ops::Range;

/// How many blocks that are decoded ahead and then read make up for one that is wasted.
const COST_OF_WASTE: usize = 16;
/// The window never shrinks below this, so that it can earn its size back.
const SMALLEST_WINDOW: usize = 3;

/// A reader's way forward up to a block.
#[derive(Clone, Copy, Default)]
pub struct Run {
    /// How many blocks it has read one after another.
    len: usize,
    /// The first block that has not been asked for on its behalf.
    frontier: usize,
}

#[derive(Default)]
pub struct Readahead {
    /// What wasted blocks have cost, less what good guesses have earned.
    debt: usize,
}

impl Readahead {
    /// The run of a reader that has come to `block` after the run `before`, and the blocks to decode ahead of it.
    pub fn extend(&self, before: Run, block: usize, cache_capacity: usize) -> (Run, Range<usize>) {
        let largest = largest_window(cache_capacity).saturating_sub(self.debt / COST_OF_WASTE);
        let window = (2 * before.len.saturating_sub(1)).min(largest);
        let wanted = before.frontier.max(block + 1)..block + 1 + window;
        (Run { len: before.len + 1, frontier: wanted.end.max(before.frontier) }, wanted)
    }

    /// Notes that a block which was decoded ahead has been read.
    pub fn note_hit(&mut self) {
        self.debt = self.debt.saturating_sub(1);
    }

    /// Notes that a block which was decoded ahead has been evicted unread.
    pub fn note_waste(&mut self, cache_capacity: usize) {
        let most = largest_window(cache_capacity).saturating_sub(SMALLEST_WINDOW) * COST_OF_WASTE;
        self.debt = (self.debt + COST_OF_WASTE).min(most);
    }
}

fn largest_window(cache_capacity: usize) -> usize {
    cache_capacity / 3
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPACITY: usize = 30;

    fn window_after(readahead: &Readahead, blocks_in_a_row: usize) -> usize {
        let (_, wanted) = readahead.extend(Run { len: blocks_in_a_row, frontier: 0 }, 100, CAPACITY);
        wanted.len()
    }

    #[test]
    fn the_window_grows_with_the_run_shrinks_with_waste_and_is_earned_back() {
        let mut readahead = Readahead::default();
        assert_eq!([0, 1, 2, 3, 50].map(|run| window_after(&readahead, run)), [0, 0, 2, 4, 10]);

        for _ in 0..100 {
            readahead.note_waste(CAPACITY);
        }
        assert_eq!(window_after(&readahead, 50), SMALLEST_WINDOW);

        for _ in 0..COST_OF_WASTE {
            readahead.note_hit();
        }
        assert_eq!(window_after(&readahead, 50), SMALLEST_WINDOW + 1);
    }
}
