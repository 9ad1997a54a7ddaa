//! What the builder remembers of GNU incremental dumps, and reading their listings. `dumps` describes those.

use crate::model::path;
use crate::tree::Id;
use hashbrown::{HashMap, HashSet};

/// What is known of the dumps so far.
#[derive(Default)]
pub struct Dumps {
    /// The path of each directory of the dump that is being added, and its listing.
    pub listings: Vec<(Vec<u8>, Vec<u8>)>,
    /// Where renames of that dump have put a directory, and where they could not.
    pub moved: Paths,
    pub misplaced: Paths,
    /// Where those of the dump before it put one.
    pub moved_before: Paths,
    pub has_renames: bool,
    pub unheld: Unheld,
}

impl Dumps {
    /// Notes the listing of the directory `dir`, which is `None` if stripping leaves nothing of it.
    pub fn note_listing(&mut self, dir: Option<&[u8]>, listing: &[u8]) {
        self.has_renames |= renames(listing).next().is_some();
        self.listings.extend(dir.map(|dir| (dir.to_vec(), listing.to_vec())));
    }
}

#[derive(Default)]
pub struct Paths(pub HashSet<Vec<u8>>);

impl Paths {
    /// Whether `path`, or a directory above it, is among them.
    pub fn cover(&self, path: &[u8]) -> bool {
        !self.0.is_empty() && path::prefixes(path).chain([&[][..]]).any(|prefix| self.0.contains(prefix))
    }
}

/// The letter and the name of each entry.
pub fn entries(listing: &[u8]) -> impl Iterator<Item = (u8, &[u8])> + Clone {
    listing.split(|&byte| byte == 0).map_while(|entry| entry.split_first().map(|(&letter, name)| (letter, name)))
}

/// The old and the new path of each rename.
pub fn renames(listing: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    entries(listing).zip(entries(listing).skip(1)).filter_map(|pair| match pair {
        ((b'R', from), (b'T', to)) => Some((from, to)),
        _ => None,
    })
}

/// The files that dumps have listed as unchanged, and that none before them held.
#[derive(Default)]
pub struct Unheld {
    /// By directory and name.
    pub files: HashMap<(Id, Vec<u8>), Sighting>,
    /// Names that tar meant to hold and could not, such as those of sockets.
    undumpable: HashSet<Vec<u8>>,
    /// Whether the first dump is plainly not a full one.
    pub starts_late: bool,
    /// How many files the first dump holds.
    pub held_at_first: usize,
}

#[derive(Clone, Copy)]
pub struct Sighting {
    /// The first dump that listed it.
    pub layer: u8,
    /// Whether a rename should have brought it.
    pub is_misplaced: bool,
}

impl Unheld {
    pub fn note(&mut self, dir: Id, name: &[u8], layer: u8) {
        if !self.undumpable.contains(name) {
            self.files.entry((dir, name.to_vec())).or_insert(Sighting { layer, is_misplaced: false });
        }
    }

    pub fn note_misplaced(&mut self, dir: Id, name: &[u8], layer: u8) {
        self.files.insert((dir, name.to_vec()), Sighting { layer, is_misplaced: true });
    }

    /// Forgets the files that renames should have brought, and returns them.
    pub fn take_misplaced(&mut self) -> HashSet<(Id, Vec<u8>)> {
        self.files.extract_if(|_, sighting| sighting.is_misplaced).map(|(file, _)| file).collect()
    }

    pub fn note_undumpable(&mut self, name: &[u8]) {
        self.undumpable.insert(name.to_vec());
    }
}
