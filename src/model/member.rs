//! What one member of a snapshot is, wherever it came from.

use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The type of a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A regular file.
    #[default]
    File,
    /// A directory.
    Dir,
    /// A symbolic link.
    Symlink,
    /// A character device.
    Char,
    /// A block device.
    Block,
    /// A named pipe.
    Fifo,
    /// A socket. Only directories hold them: tar has no type for one.
    Socket,
}

impl Kind {
    /// Every kind, in the order of its discriminant.
    pub(crate) const ALL: [Kind; 7] =
        [Kind::File, Kind::Dir, Kind::Symlink, Kind::Char, Kind::Block, Kind::Fifo, Kind::Socket];

    /// The word for it in messages and JSON.
    pub fn name(self) -> &'static str {
        ["file", "dir", "symlink", "char", "block", "fifo", "socket"][self as usize]
    }

    /// Whether it is a device, a FIFO or a socket.
    pub fn is_special(self) -> bool {
        !matches!(self, Kind::File | Kind::Dir | Kind::Symlink)
    }
}

/// A point in time. Before 1970 `secs` is negative, and `nanos` still counts forward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    /// Whole seconds since 1970-01-01 UTC.
    pub secs: i64,
    /// Nanoseconds after that, below one billion.
    pub nanos: u32,
}

/// A member's type and attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    /// Its type.
    pub kind: Kind,
    /// Permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// When it was last modified.
    pub mtime: Time,
    /// The length of a file, holes included. Zero for other kinds.
    pub size: u64,
    /// A device's major and minor number.
    pub device: (u32, u32),
}

/// The setuid and setgid bits of a mode.
pub const SET_ID: u32 = 0o6000;
/// The setgid bit, with which a directory hands its group down.
pub const SET_GROUP_ID: u32 = 0o2000;

/// A run of data in a sparse file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, Serialize, Deserialize)]
#[repr(C)]
pub struct Extent {
    /// Where it starts in the file.
    pub start: u64,
    /// How long it is.
    pub len: u64,
    /// Where it starts in the member's stored data.
    pub stored: u64,
}

/// Extended attributes: names and values, sorted by name.
pub type Xattrs = Vec<(Vec<u8>, Vec<u8>)>;

/// One member, as an archive or a directory listing gives it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    /// The name as stored.
    pub path: Vec<u8>,
    pub meta: Meta,
    /// The target of a symlink or a hard link.
    pub link: Vec<u8>,
    /// Whether it is another name for `link`, in which case `meta` does not count.
    pub hard_link: bool,
    /// Where its first header starts in the decompressed stream.
    pub offset: u64,
    /// Where its data starts there.
    pub data: u64,
    /// The data runs of a sparse file.
    pub extents: Option<Vec<Extent>>,
    pub xattrs: Xattrs,
    /// For a directory of a GNU incremental dump, what it held then: entries that each end in a NUL.
    pub listing: Option<Vec<u8>>,
}

impl Member {
    /// The bytes in its names, xattrs, sparse map and listing.
    pub fn heap_size(&self) -> usize {
        let xattrs: usize = self.xattrs.iter().map(|(name, value)| name.len() + value.len()).sum();
        let extents = self.extents.as_deref().map_or(0, size_of_val);
        self.path.len() + self.link.len() + xattrs + extents + self.listing.as_ref().map_or(0, Vec::len)
    }

    /// Becomes `other`, and reuses its own buffers for the names. `other` keeps only its names and attributes.
    pub fn take_from(&mut self, other: &mut Member) {
        self.path.clone_from(&other.path);
        self.link.clone_from(&other.link);
        self.meta = other.meta;
        self.hard_link = other.hard_link;
        self.offset = other.offset;
        self.data = other.data;
        self.extents = other.extents.take();
        self.xattrs = std::mem::take(&mut other.xattrs);
        self.listing = other.listing.take();
    }
}

impl Meta {
    /// Its mode without the bits that let a program run as someone else. A directory's setgid bit is none of those.
    pub(crate) fn unprivileged_mode(&self) -> u32 {
        if self.kind == Kind::Dir { self.mode } else { self.mode & !SET_ID }
    }
}

/// What the name of a whiteout starts with. The rest is the name that it deletes.
pub const WHITEOUT: &[u8] = b".wh.";
