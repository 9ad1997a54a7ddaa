//! Filling the kernel's caches ahead of a reader: two planners decide what, and a helper process fetches it.

mod files;
pub mod helper;
mod listings;
#[cfg(test)]
mod sample;

use crate::tree::{Id, Tree};
use helper::Helper;
use parking_lot::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// How much of one file is fetched. The kernel reads ahead through the rest by itself.
const HEAD: u64 = 4 << 20;
/// The most entries in a directory that is listed on a guess.
const SMALL_DIR: usize = 4096;
/// After a pause this long a reader starts anew, since the kernel may have dropped what was fetched.
const PAUSE: Duration = Duration::from_secs(2);

/// Takes note of what readers miss. Each call names the thread that asked, so that the helper's own misses do not count.
pub struct Prefetch {
    helper: Helper,
    compressed: bool,
    planners: Mutex<Planners>,
}

struct Planners {
    files: files::Planner,
    listings: listings::Planner,
    last_miss: Instant,
}

impl Planners {
    fn new(compressed: bool) -> Self {
        Planners { files: files::Planner::new(compressed), listings: Default::default(), last_miss: Instant::now() }
    }
}

impl Prefetch {
    pub fn new(helper: Helper, compressed: bool) -> Self {
        Prefetch { helper, compressed, planners: Mutex::new(Planners::new(compressed)) }
    }

    /// A reader wanted the start of `file`.
    pub fn missed_file(&self, tree: &Tree, file: Id, pid: u32) {
        if self.helper.serves(pid) {
            let window = self.planners().files.missed(tree, file);
            self.helper.fetch(tree, &window);
        }
    }

    /// A reader listed `dir`, or found a name in it.
    pub fn missed_dir(&self, tree: &Tree, dir: Id, pid: u32) {
        if self.helper.serves(pid) {
            let window = self.planners().listings.missed(tree, dir);
            self.helper.fetch(tree, &window);
        }
    }

    fn planners(&self) -> MutexGuard<'_, Planners> {
        let mut planners = self.planners.lock();
        if std::mem::replace(&mut planners.last_miss, Instant::now()).elapsed() > PAUSE {
            *planners = Planners::new(self.compressed);
        }
        planners
    }
}
