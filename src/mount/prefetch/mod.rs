//! Filling the kernel's caches ahead of a reader: two planners decide what, and a helper process fetches it.

mod files;
pub mod helper;
mod listings;

use super::view::Fetch;
use crate::snapshot::Snapshot;
use crate::snapshot::read_many::PrefetchLimits;
use crate::tree::Id;
use parking_lot::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

/// How much of one file is fetched. The kernel reads ahead through the rest by itself.
const HEAD: u64 = 4 << 20;
/// After a pause this long a reader starts anew, since the kernel may have dropped what was fetched.
const PAUSE: Duration = Duration::from_secs(2);

/// Takes note of what the readers of one snapshot miss, and says what to fetch for them.
pub struct Planners {
    limits: PrefetchLimits,
    state: Mutex<State>,
}

struct State {
    files: files::Planner,
    listings: listings::Planner,
    last_miss: Instant,
}

impl State {
    fn new(limits: PrefetchLimits) -> Self {
        State { files: files::Planner::new(limits), listings: listings::Planner::default(), last_miss: Instant::now() }
    }
}

impl Planners {
    pub fn new(limits: PrefetchLimits) -> Self {
        Planners { limits, state: Mutex::new(State::new(limits)) }
    }

    /// A reader wanted the start of `file`.
    pub fn missed_file(&self, snapshot: &Snapshot, file: Id) -> Vec<Fetch> {
        let window = self.state().files.missed(snapshot, file);
        to_fetches(snapshot, window)
    }

    /// A reader listed `dir`, or found a name in it.
    pub fn missed_directory(&self, snapshot: &Snapshot, dir: Id) -> Vec<Fetch> {
        let window = self.state().listings.missed(snapshot, dir);
        to_fetches(snapshot, window)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if state.last_miss.elapsed() > PAUSE {
            *state = State::new(self.limits);
        }
        state.last_miss = Instant::now();
        state
    }
}

fn to_fetches(snapshot: &Snapshot, ids: Vec<Id>) -> Vec<Fetch> {
    let is_worth_a_guess = |&id: &Id| snapshot.entry(id).child_count() <= files::SMALL_DIR;
    let to_fetch = |id: Id| Fetch { path: snapshot.path_of(id), len: snapshot.entry(id).size().min(HEAD) };
    ids.into_iter().filter(is_worth_a_guess).map(to_fetch).collect()
}
