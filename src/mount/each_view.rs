//! The view of several snapshots, each as a directory of the top.

use super::options::MountOptions;
use super::snapshot_view::SnapshotView;
use super::view::{Attributes, Fetch, Inode, Miss, ROOT, SeekTarget, View};
use crate::host::stored::Stored;
use crate::host::stored::Topic;
use crate::model::error::{InvalidOption, Result};
use crate::model::member::{Kind, Meta, Xattrs};
use crate::model::record::PackRecord;
use crate::model::{limits, path};
use crate::snapshot::Snapshot;
use crate::tree::Summary;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

/// An inode has the number of its snapshot, counting from 1, above this many bits for its inode in that.
const INNER_BITS: u32 = 32;

pub struct EachView {
    directories: Vec<Directory>,
    by_name: HashMap<Vec<u8>, usize>,
    owner: Option<(u32, u32)>,
}

/// One snapshot, as a directory of the top.
struct Directory {
    name: Vec<u8>,
    view: SnapshotView,
    /// What is added to its own inodes.
    offset: Inode,
}

impl EachView {
    pub fn new(snapshots: Vec<(Vec<u8>, Arc<Snapshot>)>, options: &MountOptions) -> Result<EachView> {
        let mut each = EachView { directories: Vec::new(), by_name: HashMap::new(), owner: options.owner };
        for (number, (name, snapshot)) in snapshots.into_iter().enumerate() {
            let is_usable = path::is_bare_name(&name) && name.len() <= limits::NAME;
            if !is_usable || each.by_name.insert(name.clone(), number).is_some() {
                return Err(InvalidOption::BadDirectoryName(name).into());
            }
            let offset = (number as Inode + 1) << INNER_BITS;
            each.directories.push(Directory { name, view: SnapshotView::new(snapshot, options), offset });
        }
        Ok(each)
    }

    /// The snapshot that `inode` is in, and its inode there. The top is in none.
    fn split(&self, inode: Inode) -> Option<(&Directory, Inode)> {
        let directory = &self.directories[((inode >> INNER_BITS) as usize).checked_sub(1)?];
        Some((directory, inode - directory.offset))
    }

    fn about_top(&self, topic: Topic) -> Vec<u8> {
        match topic {
            Topic::Record => PackRecord::default().encode(),
            Topic::Archives => {
                let all: BTreeSet<_> =
                    self.directories.iter().flat_map(|directory| directory.view.archives()).collect();
                all.into_iter().flat_map(|path| [path, b"\0"].concat()).collect()
            }
        }
    }

    fn named(&self, name: &[u8]) -> Option<&Directory> {
        self.by_name.get(name).map(|&number| &self.directories[number])
    }
}

impl View for EachView {
    fn summary(&self) -> Summary {
        let mut total = Summary::default();
        for one in self.directories.iter().map(|directory| directory.view.summary()) {
            total.members += one.members + 1;
            total.size = total.size.saturating_add(one.size);
            total.blocks = total.blocks.saturating_add(one.blocks);
            total.has_xattrs |= one.has_xattrs;
            total.has_holes |= one.has_holes;
            total.has_acls |= one.has_acls;
        }
        total
    }

    fn is_remote(&self) -> bool {
        self.directories.iter().any(|directory| directory.view.is_remote())
    }

    fn attributes(&self, inode: Inode) -> Attributes {
        let Some((directory, inner)) = self.split(inode) else {
            let (uid, gid) = self.owner.unwrap_or_default();
            let meta = Meta { kind: Kind::Dir, mode: 0o755, uid, gid, size: 4096, ..Meta::default() };
            return Attributes { inode: ROOT, meta, blocks: 0, nlink: 2 + self.directories.len() as u32 };
        };
        let attributes = directory.view.attributes(inner);
        Attributes { inode: directory.offset + attributes.inode, ..attributes }
    }

    fn lookup(&self, dir: Inode, name: &[u8]) -> Option<Inode> {
        match self.split(dir) {
            Some((directory, inner)) => Some(directory.offset + directory.view.lookup(inner, name)?),
            None => Some(self.named(name)?.offset + ROOT),
        }
    }

    fn parent(&self, dir: Inode) -> Inode {
        match self.split(dir) {
            None | Some((_, ROOT)) => ROOT,
            Some((directory, inner)) => directory.offset + directory.view.parent(inner),
        }
    }

    fn entries(&self, dir: Inode, first: usize) -> Box<dyn Iterator<Item = (&[u8], Inode)> + '_> {
        match self.split(dir) {
            Some((directory, inner)) => {
                Box::new(directory.view.entries(inner, first).map(|(name, inner)| (name, directory.offset + inner)))
            }
            None => Box::new(
                self.directories.iter().skip(first).map(|directory| (&directory.name[..], directory.offset + ROOT)),
            ),
        }
    }

    fn read_link(&self, link: Inode) -> Cow<'_, [u8]> {
        self.split(link).map(|(directory, inner)| directory.view.read_link(inner)).unwrap_or_default()
    }

    fn read(&self, file: Inode, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let (directory, inner) = self.split(file).ok_or(io::ErrorKind::IsADirectory)?;
        directory.view.read(inner, buffer, offset)
    }

    fn seek(&self, file: Inode, offset: u64, target: SeekTarget) -> Option<u64> {
        let (directory, inner) = self.split(file)?;
        directory.view.seek(inner, offset, target)
    }

    fn xattrs(&self, inode: Inode) -> Xattrs {
        self.split(inode).map(|(directory, inner)| directory.view.xattrs(inner)).unwrap_or_default()
    }

    fn xattr(&self, inode: Inode, name: &[u8]) -> Option<Vec<u8>> {
        let (directory, inner) = self.split(inode)?;
        directory.view.xattr(inner, name)
    }

    fn path(&self, inode: Inode) -> Vec<u8> {
        let Some((directory, inner)) = self.split(inode) else { return Vec::new() };
        path::join(&directory.name, &directory.view.path(inner))
    }

    fn stored(&self, dir: Inode, name: &[u8]) -> Option<Stored> {
        let (directory, inner, name) = match self.split(dir) {
            Some((directory, inner)) => (directory, inner, name),
            None if name == b"." => {
                return Some(Stored {
                    inode: ROOT,
                    implied: true,
                    owners_hidden: self.owner.is_some(),
                    ..Stored::default()
                });
            }
            None => match self.named(name) {
                Some(directory) => (directory, ROOT, &b"."[..]),
                None => return Stored::part_of_topic(name, |topic| self.about_top(topic)),
            },
        };
        let stored = directory.view.stored(inner, name)?;
        Some(Stored { inode: directory.offset + stored.inode, ..stored })
    }

    fn prefetch_after(&self, miss: Miss) -> Vec<Fetch> {
        let (Miss::File(inode) | Miss::Directory(inode)) = miss;
        let Some((directory, inner)) = self.split(inode) else { return Vec::new() };
        let miss = if matches!(miss, Miss::File(_)) { Miss::File(inner) } else { Miss::Directory(inner) };
        let from_top = |fetch: Fetch| Fetch { path: path::join(&directory.name, &fetch.path), ..fetch };
        directory.view.prefetch_after(miss).into_iter().map(from_top).collect()
    }
}
