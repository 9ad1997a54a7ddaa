//! Deciding whom each member is to belong to.

use super::options::Owner;
use super::plan::{Owners, Ownership, Plan};
use crate::host::accounts::own_groups;
use crate::tree::{Id, TOP};
use rustix::process::{getegid, geteuid};

/// Who is to own the members of `plan`.
pub fn choose(plan: &Plan<'_>) -> Owners {
    match plan.options.owner {
        Some(Owner::Stored) => Owners::Stored,
        Some(Owner::Me) => Owners::Fixed((Some(geteuid().as_raw()), None)),
        Some(Owner::Given(uid, gid)) => Owners::Fixed((Some(uid), gid)),
        None if !plan.snapshot.record().has_owners => Owners::Inherited(inherit(plan)),
        None if geteuid().is_root() || plan.options.preserve.owners => Owners::Stored,
        None => Owners::GroupOfReplaced,
    }
}

fn inherit(plan: &Plan<'_>) -> Vec<Ownership> {
    let snapshot = plan.snapshot;
    let is_root = geteuid().is_root();
    let own_groups = own_groups();
    let as_far_as_we_may =
        |uid: u32, gid: u32| (is_root.then_some(uid), (is_root || own_groups.contains(&gid)).then_some(gid));
    let nearest = plan.dest.real.ancestors().find_map(|dir| rustix::fs::stat(dir).ok());
    let mut owners = vec![(None, None); snapshot.id_count()];
    owners[TOP as usize] = nearest.map_or((None, None), |dir| as_far_as_we_may(dir.st_uid, dir.st_gid));
    for id in snapshot.ids() {
        owners[id as usize] = match plan.found_alike(id) {
            Some(found) => as_far_as_we_may(found.meta.uid, found.meta.gid),
            None => owners[snapshot.entry(id).parent_id() as usize],
        };
    }
    owners
}

impl Plan<'_> {
    pub fn ownership(&self, id: Id) -> Ownership {
        let entry = self.snapshot.entry(id);
        // An id of -1 means that there is none to give.
        let given = |id: u32| (id != u32::MAX).then_some(id);
        match &self.owners {
            Owners::Stored if entry.is_implied() => (None, None),
            Owners::Stored => (given(entry.meta().uid), given(entry.meta().gid)),
            Owners::Fixed(ownership) => *ownership,
            Owners::Inherited(owners) => owners[id as usize],
            Owners::GroupOfReplaced => (None, self.found_alike(id).map(|found| found.meta.gid)),
        }
    }

    /// Whether `id` inherits another group than the top's, which is the one that its stored mode is meant for.
    pub fn inherits_other_group(&self, id: Id) -> bool {
        let Owners::Inherited(owners) = &self.owners else { return false };
        let of_top = owners[TOP as usize].1.unwrap_or_else(|| getegid().as_raw());
        owners[id as usize].1.is_some_and(|group| group != of_top)
    }

    /// Whether the user asked for these owners, so that failing to give them is an exception.
    pub fn are_owners_asked_for(&self) -> bool {
        self.options.owner.is_some() || (self.options.preserve.owners && matches!(self.owners, Owners::Stored))
    }
}
