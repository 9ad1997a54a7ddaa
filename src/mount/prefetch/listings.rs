//! Deciding which directories to list ahead of a tool that is going through the tree.
//!
//! A listing gives the kernel every entry's attributes, so it spares `git status` a lookup for each file, and it moves
//! the making of inodes off the core that `find` runs on.

use crate::snapshot::Snapshot;
use crate::tree::Id;
use hashbrown::HashMap;
use std::collections::VecDeque;
use std::ops::Range;

/// Members are planned for in runs of this many.
const RUN: u32 = 256;
/// Misses in a row, each close to an earlier one, that make a walk. Following one path has fewer.
const WALK: u32 = 24;
/// How many members ahead each of those misses earns.
const EARNED: u32 = 32;
/// The most that count, which keeps the reach within 16,384 members.
const LONGEST_STREAK: u32 = 512;
/// Misses remembered: one for each thread of a parallel walker.
const MEMORY: usize = 32;

#[derive(Default)]
pub struct Planner {
    /// What is left of each run that has been started on.
    runs: HashMap<u32, Range<Id>>,
    recent: VecDeque<Id>,
    streak: u32,
}

impl Planner {
    /// Notes that a reader listed `dir`, or found a name in it. Returns the directories to list, in order.
    pub fn missed(&mut self, snapshot: &Snapshot, dir: Id) -> Vec<Id> {
        let reach = self.streak * EARNED;
        let is_near = self.recent.iter().any(|other| other.abs_diff(dir) <= RUN + 2 * reach);
        self.streak = if is_near { (self.streak + 1).min(LONGEST_STREAK) } else { self.streak / 2 };
        self.recent.push_front(dir);
        self.recent.truncate(MEMORY);
        if self.streak < WALK {
            return Vec::new();
        }
        // Entries count as well as distance, since an archive may store its directories first.
        let mut dirs = Vec::new();
        let mut room = reach as usize;
        for run in dir / RUN..=(dir + reach) / RUN {
            let rest = self.runs.entry(run).or_insert(run * RUN..((run + 1) * RUN).min(snapshot.id_count() as Id));
            while room > 0
                && let Some(id) = rest.find(|&id| snapshot.entry(id).is_dir() && !snapshot.entry(id).is_gone())
            {
                room = room.saturating_sub(1 + snapshot.entry(id).child_count());
                dirs.push(id);
            }
        }
        dirs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::sample::wide_tree;
    use hashbrown::HashSet;

    /// How many of the lookups of `members` miss, and how many directories are listed.
    fn run(snapshot: &Snapshot, members: impl Iterator<Item = Id>) -> (usize, usize) {
        let mut planner = Planner::default();
        let mut listed = HashSet::new();
        let mut misses = 0;
        for dir in members.map(|id| snapshot.entry(id).parent_id()) {
            if !listed.contains(&dir) {
                misses += 1;
                listed.extend(planner.missed(snapshot, dir));
            }
        }
        (misses, listed.len())
    }

    #[test]
    fn a_stat_of_every_file_rarely_misses() {
        let snapshot = wide_tree();
        assert!(run(&snapshot, snapshot.ids()).0 < 50);
    }

    #[test]
    fn a_few_lookups_or_scattered_ones_list_nothing() {
        let snapshot = wide_tree();
        assert_eq!(run(&snapshot, snapshot.ids().take(20)).1, 0);
        assert_eq!(run(&snapshot, snapshot.ids().step_by(333)).1, 0);
    }
}
