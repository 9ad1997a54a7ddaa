//! What a mount shows, with no FUSE in it. `fuse` is the glue to the kernel.

pub mod fuse;
mod linger;
pub mod prefetch;

use crate::host::stored::Stored;
use crate::model::member::{Kind, Meta};
use crate::model::path;
use crate::snapshot::Snapshot;
use crate::tree::{Id, TOP, Tree};
use std::borrow::Cow;
use std::io;
use std::sync::Arc;

/// The top of a mount has the number 1.
fn inode_number(id: Id) -> u64 {
    u64::from(id) + 1
}

/// How a mount shows its snapshot.
#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    /// Links answer their stored text. The mount must then be `nosymfollow`.
    pub exact_links: bool,
    /// The owner and group to show for everything.
    pub owner: Option<(u32, u32)>,
    /// Others may enter, so the kernel must hold everyone to the stored permissions.
    pub allow_other: bool,
}

pub struct Fs {
    snapshot: Arc<Snapshot>,
    view: View,
}

/// What `stat` gives.
pub struct Attributes {
    /// The node that stands for the inode.
    pub inode: Id,
    pub meta: Meta,
    pub blocks: u64,
    pub nlink: u32,
}

impl Fs {
    pub fn new(snapshot: Arc<Snapshot>, view: View) -> Self {
        Fs { snapshot, view }
    }

    pub fn tree(&self) -> &Tree {
        &self.snapshot.tree
    }

    /// Whether there are ACLs that the kernel must go by.
    pub fn enforces_acls(&self) -> bool {
        self.view.allow_other && self.tree().summary.has_acls
    }

    pub fn attributes(&self, id: Id) -> Attributes {
        let node = self.tree().node(id);
        let (mut meta, mut inode) = (node.meta(), node.inode);
        (meta.uid, meta.gid) = self.view.owner.unwrap_or((meta.uid, meta.gid));
        match meta.kind {
            Kind::Dir => meta.size = 4096,
            Kind::Symlink => {
                let answer = self.read_link(id);
                meta.size = answer.len() as u64;
                // The kernel keeps one text for an inode.
                if inode != id && self.read_link(inode) != answer {
                    inode = id;
                }
            }
            _ => {}
        }
        Attributes { inode, meta, blocks: self.tree().stored_len(id).div_ceil(512), nlink: node.nlink }
    }

    pub fn read_link(&self, id: Id) -> Cow<'_, [u8]> {
        let stored = self.tree().target(id);
        if self.view.exact_links { stored.into() } else { self.snapshot.verdict(id).answer(stored) }
    }

    /// Fills `buffer`, stopping short only at the end of the file.
    pub fn read(&self, id: Id, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.snapshot.opener().open(id)?.read_at(buffer, offset)
    }

    /// Where the next data, or the next hole, starts from `offset` on, as `lseek` has it.
    pub fn seek(&self, id: Id, offset: u64, wants_data: bool) -> Option<u64> {
        let next = self.tree().extents(id, offset).next();
        match next {
            _ if offset >= self.tree().node(id).size() => None,
            _ if wants_data => next.map(|extent| extent.start.max(offset)),
            Some(extent) if extent.start <= offset => Some(extent.start + extent.len),
            _ => Some(offset),
        }
    }

    /// Whoever may enter may read all, but a file runs only if it has a bit for that.
    pub fn may_execute(&self, id: Id) -> bool {
        let meta = self.tree().node(id).meta();
        meta.kind == Kind::Dir || meta.mode & 0o111 != 0
    }

    /// What the archive stores for `name`, or `.`, in `dir`.
    pub fn stored(&self, dir: Id, name: &[u8]) -> Option<Stored> {
        let tree = self.tree();
        let record = &self.snapshot.record;
        let encoded = || if dir == TOP { record.encode() } else { record.below([tree.path(dir)]).encode() };
        if let Some(part) = Stored::part_of_record(name, encoded) {
            return Some(part);
        }
        let id = if name == b"." { dir } else { tree.child(dir, name)? };
        let (node, meta) = (tree.node(id), tree.node(id).meta());
        Some(Stored {
            uid: meta.uid,
            gid: meta.gid,
            inode: inode_number(node.inode),
            implied: node.is_implied(),
            owners_hidden: self.view.owner.is_some(),
            target: tree.target(id).to_vec(),
            root: self
                .snapshot
                .roots
                .given
                .as_deref()
                .filter(|_| name == b".")
                .map(|root| path::join(root, &tree.path(id))),
        })
    }
}
