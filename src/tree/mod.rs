//! The immutable member graph: a flat table of nodes, with names in one arena.

pub mod build;
mod id_map;
pub mod links;
pub mod revise;
pub mod walk;
mod xattrs;

use crate::model::member::{Extent, Kind, Meta, Time, Xattrs};
use crate::model::path;
use crate::model::table::{Column, Table};
use crate::tar::block;
use id_map::IdMap;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A node's place in the table. Nodes are numbered in the order in which the archive first names them.
pub type Id = u32;
/// The top directory.
pub const TOP: Id = 0;

/// One name in the tree. Hard links are nodes with the same attributes and the same `inode`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Node {
    /// Where the member's data starts in its source.
    pub data: u64,
    /// A file's length, a link target's, or a directory's count of entries.
    size: u64,
    mtime: i64,
    nanos: u32,
    uid: u32,
    gid: u32,
    pub parent: Id,
    name: u32,
    /// The first node that names the same file.
    pub inode: Id,
    pub nlink: u32,
    /// Its row among the extras, counting from 1. Most nodes have none.
    extra: u32,
    /// One number whose meaning depends on the kind: see `first_entry`, `target_start` and `device`.
    by_kind: u32,
    /// How many blocks before `data` the member's first header starts.
    header_blocks: u16,
    /// A bit for each of the first 16 components of the stored name that was a `.`. Stripping counts those.
    dots: u16,
    mode: u16,
    name_len: u16,
    kind: u8,
    flags: u8,
    /// The layer that it came from, and the one that holds its data. A hard link can part them.
    pub layer: u8,
    pub source: u8,
}

impl Node {
    const IMPLIED: u8 = 1;
    /// Deleted or replaced by an upper layer.
    const GONE: u8 = 2;
    const LINKED: u8 = 4;
    const SPARSE: u8 = 8;
    /// A file that an incremental dump lists and none holds. Such a node is also gone.
    const MISSING: u8 = 16;
    /// An entry of an overlay's upper directory, in a tree whose other members are archived.
    const UPPER: u8 = 32;

    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub fn kind(&self) -> Kind {
        Kind::ALL[usize::from(self.kind)]
    }

    pub fn is_gone(&self) -> bool {
        self.has(Node::GONE)
    }

    pub fn is_dir(&self) -> bool {
        self.kind() == Kind::Dir
    }

    /// Whether it is a directory that no member names.
    pub fn is_implied(&self) -> bool {
        self.has(Node::IMPLIED)
    }

    /// Whether it is a file that has holes or, in a directory, may have.
    pub fn is_sparse(&self) -> bool {
        self.has(Node::SPARSE)
    }

    /// Whether it is in the upper directory of an overlay, and so in no `source`.
    pub fn is_upper(&self) -> bool {
        self.has(Node::UPPER)
    }

    /// A file's length; 0 for other kinds.
    pub fn size(&self) -> u64 {
        if self.kind() == Kind::File { self.size } else { 0 }
    }

    /// Where the member's first header starts in its source.
    pub fn offset(&self) -> u64 {
        self.data - u64::from(self.header_blocks) * block::SIZE as u64
    }

    /// For a directory, the row at which its entries start.
    fn first_entry(&self) -> usize {
        self.by_kind as usize
    }

    fn set_first_entry(&mut self, row: usize) {
        self.by_kind = row as u32;
    }

    /// For a directory, the rows of its entries.
    fn entries(&self) -> Range<usize> {
        if self.is_dir() { self.first_entry()..self.first_entry() + self.size as usize } else { 0..0 }
    }

    /// For a symlink, where its target starts in the text.
    fn target_start(&self) -> u32 {
        self.by_kind
    }

    fn set_target(&mut self, start: u32, len: usize) {
        self.by_kind = start;
        self.size = len as u64;
    }

    /// A device's major and minor number, which are packed as Linux packs them.
    fn device(&self) -> (u32, u32) {
        let is_device = matches!(self.kind(), Kind::Char | Kind::Block);
        if is_device { (self.by_kind >> 20, self.by_kind & 0xf_ffff) } else { (0, 0) }
    }

    fn set_device(&mut self, (major, minor): (u32, u32)) {
        self.by_kind = major << 20 | minor;
    }

    pub fn meta(&self) -> Meta {
        Meta {
            kind: self.kind(),
            mode: self.mode.into(),
            uid: self.uid,
            gid: self.gid,
            mtime: Time { secs: self.mtime, nanos: self.nanos },
            size: self.size(),
            device: self.device(),
        }
    }
}

/// Where the parts that few members have are kept.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Extra {
    xattrs: u64,
    extents: u64,
    xattrs_len: u32,
    extents_len: u32,
}

/// Totals over the tree.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// Names below the top.
    pub members: u64,
    /// The length of all files, each counted once.
    pub size: u64,
    /// The same in blocks of 512 bytes, without holes.
    pub blocks: u64,
    pub has_xattrs: bool,
    pub has_holes: bool,
    pub has_acls: bool,
}

#[derive(Default)]
pub struct Tree {
    nodes: Table<Node>,
    /// Names and link targets.
    text: Table<u8>,
    /// Each directory's entries, by name.
    sorted: Table<Id>,
    /// The same, in the order of the archive.
    listed: Table<Id>,
    extras: Table<Extra>,
    extents: Table<Extent>,
    xattrs: Table<u8>,
    /// Symlinks that lead outside, or would if no root were known.
    doubtful_links: Table<Id>,
    pub summary: Summary,
    /// If it is the tree of a checkpoint, its own tables are empty and this has everything.
    revision: Option<Revision>,
}

/// A tree as the edits to another. The trees of a chain of checkpoints share all that the checkpoints leave alone.
#[derive(Clone)]
struct Revision {
    /// The tree of the whole archive that the chain starts with.
    base: Arc<Tree>,
    edits: IdMap<Edit>,
    /// One more than the highest id.
    len: usize,
}

/// A node that takes the place of the base's, or that the base lacks.
#[derive(Clone)]
struct Edit {
    node: Node,
    /// The tree whose tables hold its name, its target, its xattrs and its extents.
    tables: Arc<Tree>,
    /// A directory's entries by name, unless they are those that it has in the base.
    entries: Option<Arc<Table<Id>>>,
}

/// Every table of a tree, borrowed in the given way.
macro_rules! columns {
    ($($tree:tt)+) => {
        [$($tree)+.nodes, $($tree)+.text, $($tree)+.sorted, $($tree)+.listed, $($tree)+.extras, $($tree)+.extents,
         $($tree)+.xattrs, $($tree)+.doubtful_links]
    };
}

impl Tree {
    /// Every table, for the index cache.
    pub fn columns(&self) -> [&dyn Column; 8] {
        columns!(&self)
    }

    pub fn columns_mut(&mut self) -> [&mut dyn Column; 8] {
        columns!(&mut self)
    }

    /// One more than the highest id.
    pub fn len(&self) -> usize {
        self.revision.as_ref().map_or(self.nodes.len(), |revision| revision.len)
    }

    #[inline]
    pub fn node(&self, id: Id) -> &Node {
        self.node_and_tables(id).0
    }

    /// The node `id`, and the tree whose tables hold its name, its target, its xattrs and its extents.
    #[inline]
    fn node_and_tables(&self, id: Id) -> (&Node, &Tree) {
        let Some(revision) = &self.revision else { return (self.nodes.get(id as usize), self) };
        match revision.edits.get(id) {
            Some(edit) => (&edit.node, &edit.tables),
            None => (revision.base.nodes.get(id as usize), &revision.base),
        }
    }

    /// The table that has the entries of `dir`, and their rows in it. `order` picks one of a tree's two such tables.
    #[inline]
    fn entry_rows(&self, dir: Id, order: impl Fn(&Tree) -> &Table<Id>) -> (&Table<Id>, Range<usize>) {
        let Some(revision) = &self.revision else { return (order(self), self.node(dir).entries()) };
        match revision.edits.get(dir).and_then(|edit| edit.entries.as_deref()) {
            Some(entries) => (entries, 0..entries.len()),
            None => (order(&revision.base), self.node(dir).entries()),
        }
    }

    /// Which components of the stored name of `id` were a `.`. A checkpoint stands for a pack, which has none.
    fn dots(&self, id: Id) -> u16 {
        if self.revision.is_some() { 0 } else { self.node(id).dots }
    }

    /// Every member below the top, in archive order. A directory comes before what it holds.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + '_ {
        (1..self.len() as Id).filter(|&id| !self.node(id).is_gone())
    }

    pub fn name(&self, id: Id) -> &[u8] {
        let (node, tables) = self.node_and_tables(id);
        tables.text.slice(node.name as usize, node.name_len.into())
    }

    /// A symlink's stored target; empty for other kinds.
    pub fn target(&self, id: Id) -> &[u8] {
        let (node, tables) = self.node_and_tables(id);
        if node.kind() == Kind::Symlink {
            tables.text.slice(node.target_start() as usize, node.size as usize)
        } else {
            b""
        }
    }

    /// `id` and the directories that hold it, from there up to but without the top.
    pub fn ancestry(&self, id: Id) -> impl Iterator<Item = Id> + '_ {
        std::iter::successors(Some(id), |&id| Some(self.node(id).parent)).take_while(|&id| id != TOP)
    }

    /// What the directory `dir` holds, if that is exactly one entry.
    pub fn only_entry(&self, dir: Id) -> Option<Id> {
        let mut entries = self.sorted(dir);
        entries.next().filter(|_| entries.next().is_none())
    }

    pub fn path(&self, id: Id) -> Vec<u8> {
        let mut names: Vec<_> = self.ancestry(id).map(|id| self.name(id)).collect();
        names.reverse();
        names.join(&b'/')
    }

    /// The entries of `dir`, by name.
    pub fn sorted(&self, dir: Id) -> impl DoubleEndedIterator<Item = Id> + '_ {
        let (table, rows) = self.entry_rows(dir, |tree| &tree.sorted);
        rows.map(|row| *table.get(row))
    }

    /// The entries of `dir` in the order of the archive, from the `first` on.
    pub fn listed(&self, dir: Id, first: usize) -> impl ExactSizeIterator<Item = Id> + '_ {
        let (table, rows) = self.entry_rows(dir, |tree| &tree.listed);
        (rows.start.saturating_add(first)..rows.end).map(|row| *table.get(row))
    }

    pub fn child(&self, dir: Id, name: &[u8]) -> Option<Id> {
        let (table, rows) = self.entry_rows(dir, |tree| &tree.sorted);
        let row = table.partition_point(rows.clone(), |&id| self.name(id) < name);
        rows.contains(&row).then(|| *table.get(row)).filter(|&id| self.name(id) == name)
    }

    /// The member at `path`, following no link.
    pub fn lookup(&self, path: &[u8]) -> Option<Id> {
        path::components(path).try_fold(TOP, |dir, name| self.child(dir, name))
    }

    /// Where the rare parts of `id` are, and in which tree's tables.
    fn extra(&self, id: Id) -> (Extra, &Tree) {
        let (node, tables) = self.node_and_tables(id);
        (node.extra.checked_sub(1).map_or_else(Extra::default, |row| *tables.extras.get(row as usize)), tables)
    }

    fn encoded_xattrs(&self, id: Id) -> Cow<'_, [u8]> {
        let (extra, tables) = self.extra(id);
        tables.xattrs.rows(extra.xattrs as usize, extra.xattrs_len as usize)
    }

    pub fn xattrs(&self, id: Id) -> Xattrs {
        xattrs::decode(&self.encoded_xattrs(id)).map(|(name, value)| (name.to_vec(), value.to_vec())).collect()
    }

    /// The value of one xattr.
    pub fn xattr(&self, id: Id, name: &[u8]) -> Option<Vec<u8>> {
        xattrs::decode(&self.encoded_xattrs(id)).find(|&(stored, _)| stored == name).map(|(_, value)| value.to_vec())
    }

    /// The runs of data in an archived file that end after `offset`.
    pub fn extents(&self, id: Id, offset: u64) -> impl Iterator<Item = Extent> + '_ {
        let node = self.node(id);
        let (extra, tables) = self.extra(id);
        let end = extra.extents as usize + extra.extents_len as usize;
        let first =
            tables.extents.partition_point(extra.extents as usize..end, |extent| extent.start + extent.len <= offset);
        let whole =
            (!node.is_sparse() && offset < node.size()).then_some(Extent { start: 0, len: node.size, stored: 0 });
        whole.into_iter().chain((first..end).map(|row| *tables.extents.get(row)))
    }

    /// The bytes of an archived file that are not holes.
    pub fn stored_len(&self, id: Id) -> u64 {
        let node = self.node(id);
        let (extra, tables) = self.extra(id);
        match extra.extents_len {
            0 if node.is_sparse() => 0,
            0 => node.size(),
            count => {
                let last = tables.extents.get(extra.extents as usize + count as usize - 1);
                last.stored + last.len
            }
        }
    }

    /// The symlinks that cannot keep their stored text without more being known. A revision does not list them.
    fn listed_doubtful_links(&self) -> Option<Vec<Id>> {
        self.revision.is_none().then(|| self.doubtful_links.copy(0, self.doubtful_links.len()))
    }

    /// The same tree, knowing its doubtful links. It takes a finished tree to find them.
    pub fn with_doubtful_links(self, links: Vec<Id>) -> Tree {
        Tree { doubtful_links: Table::Owned(links), ..self }
    }

    /// The paths that make a chain of incremental dumps incomplete.
    pub fn missing_paths(&self) -> impl Iterator<Item = Vec<u8>> + '_ {
        (1..self.len() as Id).filter(|&id| self.node(id).has(Node::MISSING)).map(|id| self.path(id))
    }
}
