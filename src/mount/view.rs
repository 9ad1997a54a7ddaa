//! What a mount shows, with no FUSE in it.

use crate::host::stored::Stored;
use crate::model::member::{Meta, Xattrs};
use crate::tree::Summary;
use std::borrow::Cow;
use std::io;

/// The number by which the kernel knows a file.
pub type Inode = u64;
/// The top directory of every view.
pub const ROOT: Inode = 1;

/// What `stat` gives.
pub struct Attributes {
    pub inode: Inode,
    pub meta: Meta,
    /// The space that it takes, in blocks of 512 bytes.
    pub blocks: u64,
    pub nlink: u32,
}

/// What `lseek` looks for.
#[derive(Clone, Copy, PartialEq)]
pub enum SeekTarget {
    Data,
    Hole,
}

/// A request that got past the kernel's caches.
#[derive(Clone, Copy)]
pub enum Miss {
    /// A reader wanted the start of this file.
    File(Inode),
    /// A reader listed this directory, or found a name in it.
    Directory(Inode),
}

/// Something that a reader is likely to want soon.
pub struct Fetch {
    /// Its path from the top of the view.
    pub path: Vec<u8>,
    /// How many bytes of a file to read. With 0, it is a directory to list.
    pub len: u64,
}

/// A tree that never changes. Every inode that it is asked about is one that it has given out.
pub trait View: Send + Sync {
    /// Totals over the whole tree. The kernel stops asking for what no member has, such as xattrs.
    fn summary(&self) -> Summary;

    /// Whether a read may have to wait for a server.
    fn is_remote(&self) -> bool;

    fn attributes(&self, inode: Inode) -> Attributes;

    /// The entry `name` of the directory `dir`.
    fn lookup(&self, dir: Inode, name: &[u8]) -> Option<Inode>;

    /// The directory that holds `dir`. The top holds itself.
    fn parent(&self, dir: Inode) -> Inode;

    /// The names and the inodes in `dir`, from the `first` on, and always in the same order.
    fn entries(&self, dir: Inode, first: usize) -> Box<dyn Iterator<Item = (&[u8], Inode)> + '_>;

    fn read_link(&self, link: Inode) -> Cow<'_, [u8]>;

    /// Fills `buffer`, stopping short only at the end of the file.
    fn read(&self, file: Inode, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Where the next data, or the next hole, starts from `offset` on. The end of the file counts as a hole.
    fn seek(&self, file: Inode, offset: u64, target: SeekTarget) -> Option<u64>;

    fn xattrs(&self, inode: Inode) -> Xattrs;

    fn xattr(&self, inode: Inode, name: &[u8]) -> Option<Vec<u8>>;

    /// Its path from the top, for a message.
    fn path(&self, inode: Inode) -> Vec<u8>;

    /// What the archive stores for `name`, or `.`, in `dir`. Our own commands ask this of a mount.
    fn stored(&self, dir: Inode, name: &[u8]) -> Option<Stored>;

    /// Takes note of a `miss`, and says what is now worth fetching, in order.
    fn prefetch_after(&self, miss: Miss) -> Vec<Fetch>;
}
