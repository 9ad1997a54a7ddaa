//! The view of one snapshot.

use super::options::MountOptions;
use super::prefetch::Planners;
use super::view::{Attributes, Fetch, Inode, Miss, ROOT, SeekTarget, View};
use crate::host::stored::{Stored, Topic};
use crate::model::member::{Kind, Xattrs};
use crate::model::path;
use crate::model::url::is_url;
use crate::snapshot::Snapshot;
use crate::snapshot::entry::Entry;
use crate::tree::{Id, Summary};
use std::borrow::Cow;
use std::io;
use std::sync::Arc;

pub struct SnapshotView {
    snapshot: Arc<Snapshot>,
    exact_links: bool,
    owner: Option<(u32, u32)>,
    shows_xattr: fn(&[u8]) -> bool,
    planners: Planners,
}

fn inode_of(id: Id) -> Inode {
    ROOT + u64::from(id)
}

fn id_of(inode: Inode) -> Id {
    (inode - ROOT) as Id
}

impl SnapshotView {
    pub fn new(snapshot: Arc<Snapshot>, options: &MountOptions) -> Self {
        let planners = Planners::new(snapshot.prefetch_limits());
        SnapshotView {
            snapshot,
            exact_links: options.exact_links,
            owner: options.owner,
            shows_xattr: |_| true,
            planners,
        }
    }

    /// The same view, with only those xattrs whose names `shows_xattr` takes.
    pub fn with_xattrs(self, shows_xattr: fn(&[u8]) -> bool) -> Self {
        SnapshotView { shows_xattr, ..self }
    }

    /// The paths of the archives that it is read from.
    pub fn archives(&self) -> impl Iterator<Item = &[u8]> {
        self.snapshot.locations().iter().map(|archive| path::bytes(archive)).filter(|archive| !is_url(archive))
    }

    fn entry(&self, inode: Inode) -> Entry<'_> {
        self.snapshot.entry(id_of(inode))
    }
}

impl View for SnapshotView {
    fn summary(&self) -> Summary {
        self.snapshot.summary()
    }

    fn is_remote(&self) -> bool {
        self.snapshot.is_remote()
    }

    fn attributes(&self, inode: Inode) -> Attributes {
        let entry = self.entry(inode);
        let mut meta = entry.meta();
        let mut shown_inode = inode_of(entry.inode());
        if let Some(owner) = self.owner {
            (meta.uid, meta.gid) = owner;
        }
        match meta.kind {
            Kind::Dir => meta.size = 4096,
            Kind::Symlink => {
                let answer = self.read_link(inode);
                meta.size = answer.len() as u64;
                // The kernel keeps one text for an inode, so a hard link with another answer needs one of its own.
                if shown_inode != inode && self.read_link(shown_inode) != answer {
                    shown_inode = inode;
                }
            }
            _ => {}
        }
        Attributes { inode: shown_inode, meta, blocks: entry.stored_len().div_ceil(512), nlink: entry.links() }
    }

    fn lookup(&self, dir: Inode, name: &[u8]) -> Option<Inode> {
        self.entry(dir).child_id(name).map(inode_of)
    }

    fn parent(&self, dir: Inode) -> Inode {
        inode_of(self.entry(dir).parent_id())
    }

    /// They come in the archive's order, so a tool that walks the mount reads the archive from front to back.
    fn entries(&self, dir: Inode, first: usize) -> Box<dyn Iterator<Item = (&[u8], Inode)> + '_> {
        Box::new(self.entry(dir).listed(first).map(|id| (self.snapshot.entry(id).name(), inode_of(id))))
    }

    fn read_link(&self, link: Inode) -> Cow<'_, [u8]> {
        let link = self.entry(link);
        if self.exact_links { link.target().into() } else { link.verdict().answer(link.target()) }
    }

    fn read(&self, file: Inode, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.snapshot.opener().open(id_of(file))?.read_at(buffer, offset)
    }

    fn seek(&self, file: Inode, offset: u64, target: SeekTarget) -> Option<u64> {
        let file = self.entry(file);
        if offset >= file.size() {
            return None;
        }
        match (target, file.next_extent(offset)) {
            (SeekTarget::Data, next) => next.map(|extent| extent.start.max(offset)),
            (SeekTarget::Hole, Some(extent)) if extent.start <= offset => Some(extent.start + extent.len),
            (SeekTarget::Hole, _) => Some(offset),
        }
    }

    fn xattrs(&self, inode: Inode) -> Xattrs {
        let mut xattrs = self.entry(inode).archived_xattrs();
        xattrs.retain(|(name, _)| (self.shows_xattr)(name));
        xattrs
    }

    fn xattr(&self, inode: Inode, name: &[u8]) -> Option<Vec<u8>> {
        self.entry(inode).archived_xattr(name).filter(|_| (self.shows_xattr)(name))
    }

    fn path(&self, inode: Inode) -> Vec<u8> {
        self.snapshot.path_of(id_of(inode))
    }

    fn stored(&self, dir: Inode, name: &[u8]) -> Option<Stored> {
        let record = self.snapshot.record();
        let about = |topic| match topic {
            Topic::Record if dir == ROOT => record.encode(),
            Topic::Record => record.below([self.path(dir)]).encode(),
            Topic::Archives => self.archives().flat_map(|path| [path, b"\0"].concat()).collect(),
        };
        if let Some(part) = Stored::part_of_topic(name, about) {
            return Some(part);
        }
        let is_dir_itself = name == b".";
        let entry = if is_dir_itself { self.entry(dir) } else { self.entry(dir).child(name)? };
        let given_root = self.snapshot.roots().given.as_deref().filter(|_| is_dir_itself);
        Some(Stored {
            uid: entry.meta().uid,
            gid: entry.meta().gid,
            inode: inode_of(entry.inode()),
            implied: entry.is_implied(),
            owners_hidden: self.owner.is_some(),
            target: entry.target().to_vec(),
            root: given_root.map(|root| path::join(root, entry.path())),
        })
    }

    fn prefetch_after(&self, miss: Miss) -> Vec<Fetch> {
        match miss {
            Miss::File(file) => self.planners.missed_file(&self.snapshot, id_of(file)),
            Miss::Directory(dir) => self.planners.missed_directory(&self.snapshot, id_of(dir)),
        }
    }
}
