//! What `stat` says of a file, in the terms of this crate.

use crate::model::member::{Kind, Meta, Time};
use rustix::fs::{FileType, Stat};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::fd::AsFd;

/// One exact state of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileState {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub mtime: (i64, u32),
    pub ctime: (i64, u32),
}

impl FileState {
    pub fn of(file: impl AsFd) -> io::Result<Self> {
        Ok(Self::from(&rustix::fs::fstat(file)?))
    }

    /// Whether the contents look the same. Renaming or deleting a file moves its ctime only.
    pub fn same_contents(&self, other: &FileState) -> bool {
        (self.size, self.mtime) == (other.size, other.mtime)
    }

    /// Which file it is, in whatever state.
    pub fn file(&self) -> (u64, u64) {
        (self.device, self.inode)
    }
}

impl From<&Stat> for FileState {
    fn from(stat: &Stat) -> Self {
        FileState {
            device: stat.st_dev,
            inode: stat.st_ino,
            size: stat.st_size as u64,
            mtime: (stat.st_mtime, stat.st_mtime_nsec as u32),
            ctime: (stat.st_ctime, stat.st_ctime_nsec as u32),
        }
    }
}

/// The host's file type for each [`Kind`], in the same order.
const FILE_TYPES: [FileType; 7] = [
    FileType::RegularFile,
    FileType::Directory,
    FileType::Symlink,
    FileType::CharacterDevice,
    FileType::BlockDevice,
    FileType::Fifo,
    FileType::Socket,
];

pub fn file_type(kind: Kind) -> FileType {
    FILE_TYPES[kind as usize]
}

/// A host file's attributes, as a member's.
pub fn meta(stat: &Stat) -> Meta {
    let found = FileType::from_raw_mode(stat.st_mode);
    let kind = Kind::ALL.into_iter().find(|&kind| file_type(kind) == found).unwrap_or(Kind::Socket);
    Meta {
        kind,
        // Linux ignores a symlink's mode and shows 777; a mount shows the stored one.
        mode: stat.st_mode & 0o7777,
        uid: stat.st_uid,
        gid: stat.st_gid,
        mtime: Time { secs: stat.st_mtime, nanos: stat.st_mtime_nsec as u32 },
        size: if kind == Kind::File { stat.st_size as u64 } else { 0 },
        device: (rustix::fs::major(stat.st_rdev), rustix::fs::minor(stat.st_rdev)),
    }
}

/// Whether a file takes fewer blocks than its length would need.
pub fn may_have_holes(stat: &Stat) -> bool {
    (stat.st_blocks as u64) < meta(stat).size.div_ceil(512)
}
