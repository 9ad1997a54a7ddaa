//! What is to happen to each member. `decide` fills it in, and `write` carries it out.

use super::options::{Existing, RestoreOptions};
use super::report::Action;
use crate::host;
use crate::index::file_cache::{FileCache, Unchanged};
use crate::model::member::Meta;
use crate::model::path;
use crate::model::warning::Warning;
use crate::snapshot::Snapshot;
use crate::tree::{Id, TOP};
use hashbrown::{HashMap, HashSet};
use rustix::fs::Stat;
use std::os::fd::BorrowedFd;
use std::path::Path;

/// The directory to restore into.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    /// Its path as the user gave it, and with every link followed.
    pub given: &'a Path,
    pub real: &'a Path,
    /// A handle on it, if it exists.
    pub top: Option<BorrowedFd<'a>>,
    /// The name for the one member of a snapshot that is a file.
    pub file_name: Option<&'a [u8]>,
}

/// What the destination has under a member's name.
#[derive(Clone, Copy)]
pub struct Found {
    pub meta: Meta,
    /// Its device and its inode.
    pub file: (u64, u64),
    pub has_other_names: bool,
    /// Whether it is a file that the cache knows in its present state.
    pub unchanged: Option<Unchanged>,
}

impl From<Stat> for Found {
    fn from(stat: Stat) -> Found {
        Found {
            meta: host::meta(&stat),
            file: (stat.st_dev, stat.st_ino),
            has_other_names: stat.st_nlink > 1,
            unchanged: None,
        }
    }
}

/// A user and a group. One that is `None` stays as the kernel makes it.
pub type Ownership = (Option<u32>, Option<u32>);

pub enum Owners {
    Stored,
    Fixed(Ownership),
    /// The snapshot records none, so each node has those of what it replaces, or of its directory.
    Inherited(Vec<Ownership>),
    /// An ordinary user cannot give files away, but one that is replaced keeps its group.
    GroupOfReplaced,
}

/// An entry of the destination that is to be removed.
pub struct Extra {
    pub path: Vec<u8>,
    pub is_dir: bool,
    /// The member that cannot be written until it is gone, because it is in a directory that has the member's name.
    pub in_the_way_of: Option<Id>,
}

pub struct Plan<'a> {
    pub snapshot: &'a Snapshot,
    pub options: &'a RestoreOptions,
    pub dest: Destination<'a>,
    /// For each entry; `None` if it was not asked for.
    actions: Vec<Option<Action>>,
    /// For each node, if the destination exists.
    pub found: Vec<Option<Found>>,
    /// The directories that lead to what was asked for, and were not asked for themselves.
    pub on_the_way: HashSet<Id>,
    pub owners: Owners,
    pub top_owner: (u32, u32),
    /// The namespaces, such as `user`, in which any member has an xattr.
    pub xattr_namespaces: HashSet<Vec<u8>>,
    /// The text for each link that is not to have its stored one.
    pub rebased: HashMap<Id, Vec<u8>>,
    /// For each member that is to be a hard link, the one that it is another name for.
    pub first_names: HashMap<Id, Id>,
    /// In a rollback, the directories that are there and are to get other attributes.
    pub updated_dirs: HashSet<Id>,
    /// In a rollback, the directories that are there with just the attributes that they are to have.
    pub matching_dirs: HashSet<Id>,
    /// What the destination holds that is to go, each directory before what is in it.
    pub extras: Vec<Extra>,
    /// The paths in the destination at which something is mounted, if it is to be rolled back or replaced.
    pub mount_points: HashSet<Vec<u8>>,
    /// The files and directories that the snapshot is read from, by device and inode, in the same cases.
    /// In a rollback, the checkpoints beside those count too.
    pub sources: HashSet<(u64, u64)>,
    /// What is known about the files of the destination, if it is to be rolled back.
    pub file_cache: Option<FileCache>,
    pub warnings: Vec<Warning>,
}

impl<'a> Plan<'a> {
    /// A plan in which nothing has been decided yet.
    pub fn empty(snapshot: &'a Snapshot, dest: Destination<'a>, options: &'a RestoreOptions) -> Self {
        Plan {
            snapshot,
            options,
            dest,
            actions: vec![None; snapshot.id_count()],
            found: Vec::new(),
            on_the_way: snapshot.on_the_way().collect(),
            owners: Owners::Stored,
            top_owner: snapshot.top_owner(),
            xattr_namespaces: HashSet::new(),
            rebased: HashMap::new(),
            first_names: HashMap::new(),
            updated_dirs: HashSet::new(),
            matching_dirs: HashSet::new(),
            extras: Vec::new(),
            mount_points: HashSet::new(),
            sources: HashSet::new(),
            file_cache: None,
            warnings: snapshot.losses(),
        }
    }

    /// Whether a member that has no xattr of this name is known to have had none.
    pub fn records_xattr(&self, name: &[u8]) -> bool {
        let is_recorded = self.xattr_namespaces.contains(namespace(name));
        // The system labels every file by itself.
        is_recorded && name != b"security.selinux"
    }

    pub fn is_rollback(&self) -> bool {
        self.options.existing == Existing::Delete
    }

    /// Whether what the snapshot lacks is to go.
    pub fn deletes(&self) -> bool {
        matches!(self.options.existing, Existing::Delete | Existing::Replace)
    }

    /// Where the member `id` goes in the destination.
    pub fn path(&self, id: Id) -> Vec<u8> {
        self.dest.file_name.filter(|_| id != TOP).map_or_else(|| self.snapshot.path_of(id), <[u8]>::to_vec)
    }

    /// The same with the destination in front, for a message.
    pub fn shown_path(&self, id: Id) -> Vec<u8> {
        path::join(path::bytes(self.dest.given), &self.path(id))
    }

    pub fn action(&self, id: Id) -> Option<Action> {
        self.actions[id as usize]
    }

    pub fn set(&mut self, id: Id, action: Action) {
        self.actions[id as usize] = Some(action);
    }

    pub fn found(&self, id: Id) -> Option<&Found> {
        self.found.get(id as usize)?.as_ref()
    }

    /// What was found under the member's name, if it is of the member's kind.
    pub fn found_alike(&self, id: Id) -> Option<&Found> {
        self.found(id).filter(|found| found.meta.kind == self.snapshot.entry(id).kind())
    }

    /// The user and the group of the destination.
    pub fn dest_owner(&self) -> (u32, u32) {
        self.found(TOP).map_or((0, 0), |top| (top.meta.uid, top.meta.gid))
    }

    pub fn leave_out(&mut self, id: Id, warning: Warning) {
        self.set(id, Action::LeaveOut);
        self.warnings.push(warning);
    }

    pub fn writes(&self, id: Id) -> bool {
        self.action(id).is_some_and(Action::writes)
    }

    /// The members to write, in archive order.
    pub fn written(&self) -> impl DoubleEndedIterator<Item = Id> + '_ {
        (1..self.actions.len() as Id).filter(|&id| self.writes(id))
    }

    /// The members that get `action`, in archive order.
    pub fn with_action(&self, action: Action) -> impl Iterator<Item = Id> + '_ {
        (1..self.actions.len() as Id).filter(move |&id| self.action(id) == Some(action))
    }

    /// The directories in which an entry is written or removed, which moves their time.
    pub fn changed_directories(&self) -> HashSet<Id> {
        let written_in = self.written().map(|id| self.snapshot.entry(id).parent_id());
        let removed_from = self.extras.iter().filter_map(|extra| self.snapshot.id_of(path::split(&extra.path).0));
        written_in.chain(removed_from).collect()
    }

    /// The directories that get their attributes, each after those in it.
    pub fn finished_directories(&self) -> Vec<Id> {
        let snapshot = self.snapshot;
        let is_finished = |&id: &Id| match self.action(id) {
            _ if id == TOP && self.snapshot.is_partial() => false,
            Some(Action::Merge) if self.on_the_way.contains(&id) || snapshot.entry(id).is_implied() => false,
            Some(Action::Merge) => self.is_rollback() || (self.options.existing == Existing::Overwrite && id != TOP),
            _ => self.writes(id),
        };
        (0..snapshot.id_count() as Id).rev().filter(|&id| snapshot.entry(id).is_dir()).filter(is_finished).collect()
    }

    /// Whether an entry must have its owner when it appears. A second run keeps the owners that it finds.
    pub fn needs_owner_before_name(&self) -> bool {
        self.is_rollback() && matches!(self.owners, Owners::Inherited(_))
    }

    /// The text that the symlink `id` gets.
    pub fn target(&self, id: Id) -> &[u8] {
        self.rebased.get(&id).map_or_else(|| self.snapshot.entry(id).target(), Vec::as_slice)
    }
}

/// The part of an xattr's name before the first dot.
pub fn namespace(xattr_name: &[u8]) -> &[u8] {
    xattr_name.split(|&byte| byte == b'.').next().unwrap_or_default()
}
