//! Deciding which files to put in the kernel's cache ahead of a reader that is going through a directory.
//!
//! The server sees only misses. So each window leaves out one file near its start, the marker; when the reader comes to
//! that, the next window is due. This keeps one window ahead, as the kernel's own readahead does within a file.

use crate::model::member::Kind;
use crate::snapshot::Snapshot;
use crate::snapshot::read_many::PrefetchLimits;
use crate::tree::Id;
use std::collections::VecDeque;

/// The first window, in bytes. Each later one is twice as large, up to the snapshot's limit.
const FIRST_WINDOW: u64 = 256 << 10;
/// The most entries in a directory that is listed on a guess.
pub const SMALL_DIR: usize = 4096;
/// What a member costs of a window, beyond its length.
const OVERHEAD: u64 = 4096;
/// Two files are neighbours if they are this close in the archive, or share a directory of at most `SMALL_DIR` entries.
const NEAR: u32 = 32;
/// Misses remembered, and markers outstanding.
const MEMORY: usize = 16;

/// Where a run of windows goes on.
#[derive(Clone, Copy)]
struct Stream {
    marker: Id,
    frontier: Id,
    /// Some tools work through a directory from its end.
    backward: bool,
}

pub struct Planner {
    /// A bit for each node that was read or asked for.
    taken: Vec<u64>,
    recent: VecDeque<Id>,
    streams: VecDeque<Stream>,
    window: u64,
    limits: PrefetchLimits,
}

impl Planner {
    pub fn new(limits: PrefetchLimits) -> Self {
        Planner { taken: Vec::new(), recent: VecDeque::new(), streams: VecDeque::new(), window: 0, limits }
    }

    /// Marks `id`. Returns whether it was not marked before.
    fn take(&mut self, id: Id) -> bool {
        let word = id as usize / 64;
        let bit = 1 << (id % 64);
        self.taken.resize(self.taken.len().max(word + 1), 0);
        let was_free = self.taken[word] & bit == 0;
        self.taken[word] |= bit;
        was_free
    }

    /// Notes that a reader wanted the start of `file`. Returns the directories to list and the files to fetch, in
    /// order.
    pub fn missed(&mut self, snapshot: &Snapshot, file: Id) -> Vec<Id> {
        if let Some(stream) =
            self.streams.iter().position(|stream| stream.marker == file).and_then(|at| self.streams.remove(at))
        {
            return self.plan(snapshot, None, stream);
        }
        if !self.take(file) {
            return Vec::new();
        }
        let dir = snapshot.entry(file).parent_id();
        let small_dir = Some(dir).filter(|&dir| snapshot.entry(dir).child_count() <= SMALL_DIR);
        let is_near =
            |&other: &Id| other.abs_diff(file) <= NEAR || Some(snapshot.entry(other).parent_id()) == small_dir;
        let mut near = self.recent.iter().copied().filter(is_near);
        let earlier = near.next().zip(near.next());
        self.recent.push_front(file);
        self.recent.truncate(MEMORY);
        // One or two files are what `cat` and `diff` read. A third neighbour is a pattern.
        let Some((last, before)) = earlier else { return Vec::new() };
        self.plan(snapshot, small_dir, Stream { marker: file, frontier: file, backward: file < last && last < before })
    }

    /// The next window: the files of `dir`, which may be read in any order, and then on through the archive.
    fn plan(&mut self, snapshot: &Snapshot, dir: Option<Id>, mut stream: Stream) -> Vec<Id> {
        self.window = (self.window * 2).clamp(FIRST_WINDOW, self.limits.window);
        let from = stream.frontier;
        let backward = stream.backward;
        let has_data = |id: Id| snapshot.entry(id).size() > 0;
        let onward = (1..).map_while(|step| {
            if backward {
                from.checked_sub(step)
            } else {
                Some(from + step).filter(|&id| (id as usize) < snapshot.id_count())
            }
        });
        let behind = dir
            .into_iter()
            .flat_map(|dir| snapshot.entry(dir).listed(0))
            .filter(|&id| (id < from) != backward && has_data(id));
        let mut window = Vec::new();
        let mut marker = None;
        let mut room = self.window;
        // The search is bounded too, for a window that runs into what was fetched before.
        for (id, is_onward) in behind.map(|id| (id, false)).chain(onward.map(|id| (id, true)).take(4 * SMALL_DIR)) {
            let entry = snapshot.entry(id);
            if room == 0 {
                break;
            }
            stream.frontier = if is_onward { id } else { stream.frontier };
            if entry.is_gone() || !(has_data(id) || entry.kind() == Kind::Dir) || !self.take(id) {
                continue;
            }
            room = room.saturating_sub(entry.size() + OVERHEAD);
            // Going past a long file before the reader has been through it would take a decoder away from under it.
            if is_onward && entry.size() > self.limits.longest_passed {
                window.extend(marker.take());
                break;
            }
            if is_onward && marker.is_none() && has_data(id) && entry.links() == 1 {
                marker = Some(id);
            } else {
                window.push(id);
            }
            // Listing a directory spares a lookup for each of its files.
            if self.take(entry.parent_id()) {
                window.push(entry.parent_id());
            }
        }
        if let Some(marker) = marker {
            self.streams.push_front(Stream { marker, ..stream });
            self.streams.truncate(MEMORY);
        }
        // Listings first: each is a round trip, which would otherwise wait behind the reads before it.
        window.sort_unstable_by_key(|&id| (has_data(id), id));
        window
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A wide tree, and its files in order.
    fn sample() -> (Snapshot, Vec<Id>) {
        let snapshot = crate::snapshot::sample::wide_tree();
        let files = snapshot.ids().filter(|&id| !snapshot.entry(id).is_dir()).collect();
        (snapshot, files)
    }

    /// How many of `reads` miss, and how many members are fetched.
    fn run(snapshot: &Snapshot, reads: impl Iterator<Item = Id>) -> (usize, usize) {
        let mut planner = Planner::new(snapshot.prefetch_limits());
        let mut fetched = std::collections::HashSet::new();
        let mut misses = 0;
        for file in reads {
            if !fetched.contains(&file) {
                misses += 1;
                fetched.extend(planner.missed(snapshot, file));
            }
        }
        (misses, fetched.len())
    }

    #[test]
    fn a_walk_in_either_direction_rarely_misses() {
        let (snapshot, files) = sample();
        assert!(run(&snapshot, files.iter().copied()).0 < 40);
        assert!(run(&snapshot, files.iter().rev().copied()).0 < 40);
    }

    #[test]
    fn single_and_scattered_reads_fetch_nothing() {
        let (snapshot, files) = sample();
        assert_eq!(run(&snapshot, files[50..52].iter().copied()).1, 0);
        assert_eq!(run(&snapshot, files.iter().step_by(333).copied()).1, 0);
    }
}
