//! One member, as verbs and the library's users see it.

use super::content::{FileReader, Opener};
use super::members::Members;
use super::read_many::Location;
use crate::index::file_cache::Origin;
use crate::model::error::{Error, Result, WithPath};
use crate::model::member::{Extent, Kind, Meta, Xattrs};
use crate::tree::links::Verdict;
use crate::tree::{Id, Node};
use bstr::ByteSlice;
use std::fmt;
use std::sync::OnceLock;

/// One member of a [`Snapshot`](crate::Snapshot). It is a handle, and is cheap to make.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # std::fs::create_dir(dir.path().join("src"))?;
/// # std::fs::write(dir.path().join("src/main.rs"), "fn main() {}")?;
/// use std::io::{Seek, SeekFrom};
///
/// let snapshot = tarview::Snapshot::open(&dir, &Default::default())?;
/// let main = snapshot.get("src").unwrap().children().next().unwrap();
/// assert_eq!(main.path(), b"src/main.rs");
///
/// let mut file = main.read()?;
/// file.seek(SeekFrom::End(-2))?;
/// assert_eq!(std::io::read_to_string(file)?, "{}");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Entry<'a> {
    members: &'a Members,
    id: Id,
    /// It is put together when it is first asked for.
    path: OnceLock<Vec<u8>>,
}

impl<'a> Entry<'a> {
    /// Its path from the top, with no `./` and no slash at either end. That of the top itself is empty.
    pub fn path(&self) -> &[u8] {
        self.path.get_or_init(|| self.members.tree.path(self.id))
    }

    /// The last component of its path.
    pub fn name(&self) -> &'a [u8] {
        self.members.tree.name(self.id)
    }

    /// Its type and attributes.
    pub fn meta(&self) -> Meta {
        self.node().meta()
    }

    /// Its link count.
    pub fn links(&self) -> u32 {
        self.node().nlink
    }

    /// Whether it is a directory that no member of the archive names.
    pub fn is_implied(&self) -> bool {
        self.node().is_implied()
    }

    /// A symlink's stored target, and where it leads.
    pub fn link(&self) -> Option<(&'a [u8], Verdict)> {
        (self.kind() == Kind::Symlink).then(|| (self.target(), self.verdict()))
    }

    /// The layer that it came from, counting from 0, where there are layers.
    pub fn layer(&self) -> Option<usize> {
        self.members.layer_of(self.id)
    }

    /// A directory's entries, sorted by name. Unlike a walk, this does not pass over an archive's excluded members.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = Entry<'a>> + use<'a> {
        let members = self.members;
        members.tree.sorted(self.id).map(move |id| Entry::new(members, id))
    }

    /// The entry of a directory that has this `name`.
    pub fn child(&self, name: &[u8]) -> Option<Entry<'a>> {
        self.child_id(name).map(|id| Entry::new(self.members, id))
    }

    /// Its extended attributes, ACLs among them, as names and values in the order of the names.
    pub fn xattrs(&self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        Opener::new(self.members).xattrs(self.id).with_path(self.path())
    }

    /// Opens a regular file for reading.
    pub fn read(&self) -> Result<FileReader<'a>> {
        if self.kind() != Kind::File {
            return Err(Error::NotAFile { path: self.path().to_vec(), kind: self.kind() });
        }
        let content = Opener::new(self.members).open(self.id).with_path(self.path())?;
        Ok(FileReader::new(content))
    }
}

impl<'a> Entry<'a> {
    pub(super) fn new(members: &'a Members, id: Id) -> Self {
        Entry { members, id, path: OnceLock::new() }
    }

    pub(super) fn with_path(members: &'a Members, id: Id, path: Vec<u8>) -> Self {
        Entry { members, id, path: path.into() }
    }

    fn node(&self) -> &'a Node {
        self.members.tree.node(self.id)
    }

    pub(crate) fn id(&self) -> Id {
        self.id
    }

    pub(crate) fn kind(&self) -> Kind {
        self.node().kind()
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.node().is_dir()
    }

    /// Whether a later member or an upper layer has taken it out of the tree. Its id is then unused.
    pub(crate) fn is_gone(&self) -> bool {
        self.node().is_gone()
    }

    /// A file's length. It is 0 for other kinds.
    pub(crate) fn size(&self) -> u64 {
        self.node().size()
    }

    /// Whether it is a file that has holes or, in a directory, may have.
    pub(crate) fn is_sparse(&self) -> bool {
        self.node().is_sparse()
    }

    /// The bytes of an archived file that are not holes.
    pub(crate) fn stored_len(&self) -> u64 {
        self.members.tree.stored_len(self.id)
    }

    /// The first run of data in an archived file that ends after `offset`.
    pub(crate) fn next_extent(&self, offset: u64) -> Option<Extent> {
        self.members.tree.extents(self.id, offset).next()
    }

    /// Where its bytes are, for reading many files in a good order.
    pub(crate) fn location(&self) -> Location {
        let node = self.node();
        let stream = self.members.stream_of(self.id).filter(|_| node.size() > 0);
        let seek_cost = stream.map_or(0, |stream| stream.seek_cost(node.data));
        Location { stream: node.source, offset: node.data, len: node.size(), seek_cost }
    }

    /// The same for a comparison, which does not decode a file whose digest is in a portable index.
    pub(crate) fn location_to_compare(&self) -> Location {
        let location = self.location();
        if self.has_stated_digest() { Location { seek_cost: 0, ..location } } else { location }
    }

    pub(super) fn has_stated_digest(&self) -> bool {
        let claims = self.members.stream_of(self.id).and_then(|stream| stream.claims.as_ref());
        !self.is_sparse() && claims.is_some_and(|claims| claims.has_digests())
    }

    pub(super) fn is_of(&self, members: &Members) -> bool {
        self.members.serial == members.serial
    }

    /// Where its bytes are stored, if it is a file in an archive.
    pub(crate) fn origin(&self) -> Option<Origin> {
        self.members.origin(self.id)
    }

    /// Whether it is known, without reading either, that it and `other` are files with the same bytes.
    pub(crate) fn is_known_to_equal(&self, other: &Entry<'_>) -> bool {
        let has_bytes_of = |live: &Entry<'_>, origin: Origin| {
            live.members.unchanged(live.id).is_some_and(|(cache, file)| cache.has_bytes_of(file, origin))
        };
        let has_same_origin = match (self.origin(), other.origin()) {
            (Some(one), Some(another)) => one == another,
            (Some(origin), None) => has_bytes_of(other, origin),
            (None, Some(origin)) => has_bytes_of(self, origin),
            (None, None) => false,
        };
        has_same_origin && self.size() == other.size()
    }

    /// The first of the names of its file. Hard links have the same one.
    pub(crate) fn inode(&self) -> Id {
        self.node().inode
    }

    /// Whether it is one of several names of a file.
    pub(crate) fn is_hard_linked(&self) -> bool {
        self.links() > 1 && !self.is_dir()
    }

    /// A symlink's stored target. It is empty for other kinds.
    pub(crate) fn target(&self) -> &'a [u8] {
        self.members.tree.target(self.id)
    }

    /// Where a symlink leads.
    pub(crate) fn verdict(&self) -> Verdict {
        self.members.verdict(self.id)
    }

    /// The xattrs that an archive has for it. Those of a directory's members are not captured, so there are none here.
    pub(crate) fn archived_xattrs(&self) -> Xattrs {
        self.members.tree.xattrs(self.id)
    }

    /// The value of one of those.
    pub(crate) fn archived_xattr(&self, name: &[u8]) -> Option<Vec<u8>> {
        self.members.tree.xattr(self.id, name)
    }

    /// The directory that holds it. The top holds itself.
    pub(crate) fn parent_id(&self) -> Id {
        self.node().parent
    }

    pub(crate) fn child_id(&self, name: &[u8]) -> Option<Id> {
        self.members.tree.child(self.id, name)
    }

    pub(crate) fn child_count(&self) -> usize {
        self.listed(0).len()
    }

    /// What a directory holds, if that is exactly one entry.
    pub(crate) fn only_child(&self) -> Option<Entry<'a>> {
        self.members.tree.only_entry(self.id).map(|id| Entry::new(self.members, id))
    }

    /// A directory's entries in the order of the archive, from the `first` on.
    pub(crate) fn listed(&self, first: usize) -> impl ExactSizeIterator<Item = Id> + use<'a> {
        self.members.tree.listed(self.id, first)
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("path", &self.path().as_bstr()).field("meta", &self.meta()).finish()
    }
}
