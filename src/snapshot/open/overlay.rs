//! Putting together the tree that an overlay showed, from its lower snapshot and its upper directory.
//!
//! What was not changed stays a member of the archive, so a checkpoint knows without reading it that it is the same.

use super::directory;
use super::opened::Opened;
use crate::host::overlay::{self, Merge, Mounter};
use crate::model::error::{Error, Result, WithPath};
use crate::model::member::{Member, Xattrs};
use crate::model::path;
use crate::model::record::PackRecord;
use crate::snapshot::Snapshot;
use crate::snapshot::content::Opener;
use crate::snapshot::members::{Members, Store};
use crate::snapshot::options::OpenOptions;
use crate::snapshot::roots::Roots;
use crate::snapshot::select::Selection;
use crate::tree::build::{AddError, Builder};
use crate::tree::{Id, TOP, Tree, links};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

/// The kernel takes this xattr from a file that is written to.
const CAPABILITY: &[u8] = b"security.capability";

/// What an overlay that is no longer mounted has left.
pub struct Changes<'a> {
    pub upper: &'a Path,
    pub mounter: Mounter,
    /// The absolute paths at which it was mounted. Links that were made in it may start with those.
    pub roots: &'a [Vec<u8>],
}

pub fn open(lower: &Snapshot, changes: &Changes<'_>, options: &OpenOptions) -> Result<Opened> {
    let name = path::bytes(changes.upper);
    let plain = OpenOptions { quotas: options.quotas, monitor: options.monitor.clone(), ..OpenOptions::default() };
    let captured = directory::capture(changes.upper, &Selection::default(), &plain)?;
    let upper = &captured.members;
    let mut merger = Merger {
        name,
        lower: &lower.members.tree,
        upper: &upper.tree,
        opener: Opener::new(upper),
        mounter: changes.mounter,
        top_owner: lower.top_owner(),
        builder: Builder::new(options.quotas.members, 0),
        lower_files: HashMap::new(),
        upper_files: HashMap::new(),
        pending: vec![Directory { merged: TOP, upper: Some(TOP), lower: Some(TOP) }],
    };
    merger.add_lower(TOP, TOP)?;
    while let Some(dir) = merger.pending.pop() {
        merger.fill(dir)?;
    }

    let tree = Arc::new(links::finish_tree(merger.builder));
    let top = crate::host::open_dir(changes.upper).with_path(name)?;
    let store = Store::Overlay { streams: lower.members.streams().to_vec(), upper: top };
    let roots = Roots { own: changes.roots.to_vec(), ..lower.members.roots.clone() };
    Ok(Opened {
        members: Members::new(tree, store, roots, upper.unreadable.clone()),
        findings: lower.findings.clone(),
        record: PackRecord::default(),
        locations: lower.locations.clone(),
        trust: lower.trust,
        ..captured
    })
}

/// What `lower` says of itself, as far as that still holds for the `changed` snapshot.
pub fn record_for(lower: &Snapshot, changed: &Snapshot) -> PackRecord {
    let mut record = PackRecord { top_owner: Some(lower.top_owner()), ..lower.record.clone() };
    let tree = &changed.members.tree;
    record.changing.retain(|path| tree.lookup(&path.0).is_some_and(|id| !tree.node(id).is_upper()));
    record.omitted.retain(|path| tree.lookup(&path.0).is_none_or(|id| tree.node(id).is_dir()));
    record
}

/// A directory of the merged tree, and those whose entries it gets.
#[derive(Clone, Copy)]
struct Directory {
    merged: Id,
    upper: Option<Id>,
    lower: Option<Id>,
}

struct Merger<'a> {
    /// What to call the changes in an error.
    name: &'a [u8],
    lower: &'a Tree,
    upper: &'a Tree,
    /// It reads the xattrs of upper entries.
    opener: Opener<'a>,
    mounter: Mounter,
    top_owner: (u32, u32),
    builder: Builder,
    /// For each file that has several names, by its inode, one that it has been given in the merged tree.
    lower_files: HashMap<Id, Id>,
    upper_files: HashMap<Id, Id>,
    pending: Vec<Directory>,
}

impl Merger<'_> {
    /// Adds the entries of `dir`, and queues the directories among them.
    fn fill(&mut self, dir: Directory) -> Result<()> {
        let (lower, upper) = (self.lower, self.upper);
        for id in dir.lower.into_iter().flat_map(|below| lower.listed(below, 0)) {
            let is_hidden = dir.upper.is_some_and(|above| upper.child(above, lower.name(id)).is_some());
            if is_hidden {
                continue;
            }
            let merged = self.add_lower(dir.merged, id)?;
            if lower.node(id).is_dir() {
                self.pending.push(Directory { merged, upper: None, lower: Some(id) });
            }
        }
        for id in dir.upper.into_iter().flat_map(|above| upper.sorted(above)) {
            if !overlay::is_whiteout(&upper.node(id).meta()) {
                self.add_upper(dir, id)?;
            }
        }
        Ok(())
    }

    fn add_lower(&mut self, dir: Id, id: Id) -> Result<Id> {
        let file = linked_file(self.lower, id);
        let same_as = file.and_then(|file| self.lower_files.get(&file).copied());
        let merged = self.builder.add_lower(dir, self.lower, id, same_as).map_err(|error| self.refusal(error))?;
        self.lower_files.extend(file.map(|file| (file, merged)));
        Ok(merged)
    }

    fn add_upper(&mut self, dir: Directory, id: Id) -> Result<()> {
        let xattrs = self.opener.xattrs(id).with_path(&self.upper.path(id))?;
        let original = self.original_of(dir, id, &xattrs);
        let member = self.member_for(id, xattrs, original);
        let file = linked_file(self.upper, id);
        let same_as = file.and_then(|file| self.upper_files.get(&file).copied());
        let merged = self.builder.add_upper(dir.merged, &member, same_as).map_err(|error| self.refusal(error))?;
        self.upper_files.extend(file.map(|file| (file, merged)));
        if self.upper.node(id).is_dir() {
            self.pending.push(Directory { merged, upper: Some(id), lower: original });
        }
        Ok(())
    }

    /// The lower member of which the upper entry `id` in `dir` is a changed version, given the entry's `xattrs`.
    fn original_of(&self, dir: Directory, id: Id, xattrs: &Xattrs) -> Option<Id> {
        let original = match self.mounter.merge_of(xattrs) {
            Merge::Opaque => None,
            Merge::Renamed(from) if from.starts_with(b"/") => self.lower.lookup(&from),
            Merge::Renamed(from) => self.lower.child(dir.lower?, &from),
            Merge::SameName => self.lower.child(dir.lower?, self.upper.name(id)),
        };
        original.filter(|&original| self.lower.node(original).kind() == self.upper.node(id).kind())
    }

    /// The upper entry `id` as a member. What the overlay did not show of its `original` has not been changed.
    fn member_for(&self, id: Id, xattrs: Xattrs, original: Option<Id>) -> Member {
        let node = self.upper.node(id);
        let mut meta = node.meta();
        if self.mounter == Mounter::User {
            let stored = original.map(|original| self.lower.node(original)).filter(|stored| !stored.is_implied());
            (meta.uid, meta.gid) = stored.map_or(self.top_owner, |stored| (stored.meta().uid, stored.meta().gid));
        }
        let mut xattrs = self.mounter.without_marks(xattrs);
        for (name, value) in original.into_iter().flat_map(|original| self.lower.xattrs(original)) {
            let is_set_anew = xattrs.iter().any(|(own, _)| *own == name);
            if !overlay::is_safe_in_lower(&name) && name != CAPABILITY && !is_set_anew {
                xattrs.push((name, value));
            }
        }
        xattrs.sort();
        Member {
            path: self.upper.name(id).to_vec(),
            meta,
            link: self.upper.target(id).to_vec(),
            extents: node.is_sparse().then(Vec::new),
            xattrs,
            ..Member::default()
        }
    }

    fn refusal(&self, error: AddError) -> Error {
        match error.into_finding() {
            Ok(finding) => Error::refused(self.name, finding),
            Err(error) => Error::io(self.name, error),
        }
    }
}

/// The inode of `id`, if it is one of several names of a file.
fn linked_file(tree: &Tree, id: Id) -> Option<Id> {
    let node = tree.node(id);
    (node.nlink > 1 && !node.is_dir()).then_some(node.inode)
}
