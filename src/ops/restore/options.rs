//! How to restore.

use crate::model::preserve::Preserve;
use crate::tree::links::OutsideLinks;

/// What to do about that which the destination holds already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    /// A name that is taken stops the restore before it changes anything.
    #[default]
    Refuse,
    /// The member takes the name.
    Overwrite,
    /// What is there stays.
    Skip,
    /// The whole destination is swapped for the snapshot, in one step.
    Replace,
    /// The destination is rolled back in place: what differs is written, and what the snapshot lacks is removed.
    Delete,
}

/// Whom restored members are to belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The stored user and group, by number.
    Stored,
    /// Whoever runs the restore.
    Me,
    /// This user, and this group if one is given.
    Given(u32, Option<u32>),
}

/// How to restore.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// What to do about names that are taken.
    pub existing: Existing,
    /// What to bring back beyond modes, times, hard links, holes, ACLs and `user.*` xattrs.
    pub preserve: Preserve,
    /// What to do with links that lead outside. By default each is left out as an exception.
    pub outside_links: Option<OutsideLinks>,
    /// Plan, and change nothing.
    pub dry_run: bool,
    /// Whom the members are to belong to. By default root gives back the stored owners, if the snapshot records any.
    pub owner: Option<Owner>,
    /// Give the files that are written the present time.
    pub touch: bool,
    /// Go ahead with what looks like a slip, and let a member that kept changing replace a file.
    pub force: bool,
}
