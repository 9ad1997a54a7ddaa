//! Deciding which files to put in the kernel's cache ahead of a reader that is going through a directory.
//!
//! The server sees only misses. So each window leaves out one file near its start, the marker; when the reader comes to
//! that, the next window is due. This keeps one window ahead, as the kernel's own readahead does within a file.

use super::{HEAD, SMALL_DIR};
use crate::model::member::Kind;
use crate::tree::{Id, Tree};
use std::collections::VecDeque;

/// The first window and the largest, in bytes.
const FIRST_WINDOW: u64 = 256 << 10;
const PLAIN_WINDOW: u64 = 32 << 20;
/// The largest in a compressed archive, where a marker's block should still be cached when the reader comes to it.
const COMPRESSED_WINDOW: u64 = 6 << 20;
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

#[derive(Default)]
pub struct Planner {
    /// A bit for each node that was read or asked for.
    taken: Vec<u64>,
    recent: VecDeque<Id>,
    streams: VecDeque<Stream>,
    window: u64,
    compressed: bool,
}

impl Planner {
    pub fn new(compressed: bool) -> Self {
        Planner { compressed, ..Planner::default() }
    }

    /// Marks `id`. Returns whether it was not marked before.
    fn take(&mut self, id: Id) -> bool {
        let (word, bit) = (id as usize / 64, 1 << (id % 64));
        self.taken.resize(self.taken.len().max(word + 1), 0);
        let was_free = self.taken[word] & bit == 0;
        self.taken[word] |= bit;
        was_free
    }

    /// Notes that a reader wanted the start of `file`. Returns the directories to list and the files to fetch, in order.
    pub fn missed(&mut self, tree: &Tree, file: Id) -> Vec<Id> {
        if let Some(stream) =
            self.streams.iter().position(|stream| stream.marker == file).and_then(|at| self.streams.remove(at))
        {
            return self.plan(tree, None, stream);
        }
        if !self.take(file) {
            return Vec::new();
        }
        let dir = tree.node(file).parent;
        let small_dir = Some(dir).filter(|&dir| tree.listed(dir, 0).len() <= SMALL_DIR);
        let is_near = |&other: &Id| other.abs_diff(file) <= NEAR || Some(tree.node(other).parent) == small_dir;
        let mut near = self.recent.iter().copied().filter(is_near);
        let earlier = near.next().zip(near.next());
        self.recent.push_front(file);
        self.recent.truncate(MEMORY);
        // One or two files are what `cat` and `diff` read. A third neighbour is a pattern.
        let Some((last, before)) = earlier else { return Vec::new() };
        self.plan(tree, small_dir, Stream { marker: file, frontier: file, backward: file < last && last < before })
    }

    /// The next window: the files of `dir`, which may be read in any order, and then on through the archive.
    fn plan(&mut self, tree: &Tree, dir: Option<Id>, mut stream: Stream) -> Vec<Id> {
        let largest = if self.compressed { COMPRESSED_WINDOW } else { PLAIN_WINDOW };
        self.window = (self.window * 2).clamp(FIRST_WINDOW, largest);
        let (from, backward) = (stream.frontier, stream.backward);
        let has_data = |id: Id| tree.node(id).size() > 0;
        let onward = (1..).map_while(|step| {
            if backward { from.checked_sub(step) } else { Some(from + step).filter(|&id| (id as usize) < tree.len()) }
        });
        let behind =
            dir.into_iter().flat_map(|dir| tree.listed(dir, 0)).filter(|&id| (id < from) != backward && has_data(id));
        let (mut window, mut marker, mut room) = (Vec::new(), None, self.window);
        // The search is bounded too, for a window that runs into what was fetched before.
        for (id, is_onward) in behind.map(|id| (id, false)).chain(onward.map(|id| (id, true)).take(4 * SMALL_DIR)) {
            let node = tree.node(id);
            if room == 0 {
                break;
            }
            stream.frontier = if is_onward { id } else { stream.frontier };
            if node.is_gone() || !(has_data(id) || node.kind() == Kind::Dir) || !self.take(id) {
                continue;
            }
            room = room.saturating_sub(node.size() + OVERHEAD);
            // Going past a long file before the reader has been through it would take a decoder away from under it.
            if is_onward && self.compressed && node.size() > HEAD {
                window.extend(marker.take());
                break;
            }
            if is_onward && marker.is_none() && has_data(id) && node.nlink == 1 {
                marker = Some(id);
            } else {
                window.push(id);
            }
            // Listing a directory spares a lookup for each of its files.
            if self.take(node.parent) {
                window.push(node.parent);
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

    /// The sample tree, and its files in order.
    fn sample() -> (Tree, Vec<Id>) {
        let tree = crate::mount::fs::prefetch::sample::sample();
        let files = tree.ids().filter(|&id| !tree.node(id).is_dir()).collect();
        (tree, files)
    }

    /// How many of `reads` miss, and how many members are fetched.
    fn run(tree: &Tree, reads: impl Iterator<Item = Id>) -> (usize, usize) {
        let (mut planner, mut fetched, mut misses) = (Planner::new(false), std::collections::HashSet::new(), 0);
        for file in reads {
            if !fetched.contains(&file) {
                misses += 1;
                fetched.extend(planner.missed(tree, file));
            }
        }
        (misses, fetched.len())
    }

    #[test]
    fn a_walk_in_either_direction_rarely_misses() {
        let (tree, files) = sample();
        assert!(run(&tree, files.iter().copied()).0 < 40);
        assert!(run(&tree, files.iter().rev().copied()).0 < 40);
    }

    #[test]
    fn single_and_scattered_reads_fetch_nothing() {
        let (tree, files) = sample();
        assert_eq!(run(&tree, files[50..52].iter().copied()).1, 0);
        assert_eq!(run(&tree, files.iter().step_by(333).copied()).1, 0);
    }
}
