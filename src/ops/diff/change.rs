//! One difference between two snapshots.

use crate::model::member::Meta;
use crate::snapshot::Snapshot;
use crate::tree::Id;

/// One way in which a path differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    /// It is only in B.
    Added,
    /// It is only in A.
    Removed,
    /// Its type.
    Type,
    /// A file's bytes, or a device's number.
    Content,
    /// A symlink's target.
    Link,
    /// Its permission bits.
    Mode,
    /// Its owner or group.
    Owner,
    /// Its modification time.
    Time,
    /// Its extended attributes, among which are ACLs and capabilities.
    Xattrs,
    /// It is a file that A has, with the same bytes, under [another path](Change::renamed_from).
    Renamed,
    /// Whether it differs is not known, since it cannot be read on one side.
    Unreadable,
}

impl Aspect {
    /// The word for it in listings and JSON.
    pub fn name(self) -> &'static str {
        ["added", "removed", "type", "content", "link", "mode", "owner", "time", "xattrs", "renamed", "unreadable"]
            [self as usize]
    }
}

/// What one snapshot has at a path.
#[derive(Clone, Debug)]
pub struct Side {
    /// Its type and attributes.
    pub meta: Meta,
    /// A symlink's stored target.
    pub target: Vec<u8>,
    pub(super) id: Id,
    /// Which snapshot that is an id in.
    pub(super) snapshot: u64,
}

impl Side {
    pub(super) fn of(snapshot: &Snapshot, id: Id) -> Side {
        let entry = snapshot.entry(id);
        Side { meta: entry.meta(), target: entry.target().to_vec(), id, snapshot: snapshot.serial() }
    }
}

/// Sides are compared by what they say, whichever snapshots they are from.
impl PartialEq for Side {
    fn eq(&self, other: &Side) -> bool {
        self.meta == other.meta && self.target == other.target
    }
}

impl Eq for Side {}

/// A path at which the snapshots differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The path.
    pub path: Vec<u8>,
    /// How it differs; never empty.
    pub aspects: Vec<Aspect>,
    /// What A has there.
    pub old: Option<Side>,
    /// What B has there.
    pub new: Option<Side>,
    /// The path in A, if it was [renamed](Aspect::Renamed). `old` is then what A has there.
    pub renamed_from: Option<Vec<u8>>,
}
