//! The real filesystem: directory handles, atomic publishing, file identity.

pub mod accounts;
mod beneath;
mod fingerprint;
pub mod mountinfo;
mod new_file;
pub mod stored;
#[allow(unsafe_code)]
pub mod sys;
pub mod xattr;

pub use beneath::{Beneath, list, open_dir, open_dir_at, remove_tree};
pub use fingerprint::Fingerprint;
pub use new_file::{NewFile, is_temporary_name, temporary_name, via_temporary_name};

use crate::model::member::{Kind, Meta, Time};
use crate::model::trouble::NoProc;
use rustix::fs::{FileType, SeekFrom, Stat};
use rustix::io::Errno;
use serde::Serialize;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// One exact state of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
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

/// Fills `buffer` from `offset`, stopping short only at the end of the file.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut done = 0;
    while done < buffer.len() {
        match file.read_at(&mut buffer[done..], offset + done as u64) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}

/// The parts of the first `size` bytes of `file` that are not holes.
pub fn data_ranges(file: &File, size: u64) -> io::Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    let mut at = 0;
    while at < size {
        let start = match rustix::fs::seek(file, SeekFrom::Data(at)) {
            Ok(start) if start < size => start,
            Ok(_) | Err(Errno::NXIO) => break,
            Err(error) => return Err(error.into()),
        };
        at = rustix::fs::seek(file, SeekFrom::Hole(start))?.clamp(start + 1, size);
        ranges.push(start..at);
    }
    Ok(ranges)
}

/// The real path of something that the user named and that may not exist yet. A link there is followed even if it dangles.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let (mut known, mut missing) = (std::path::absolute(path)?, Vec::new());
    loop {
        match known.canonicalize() {
            Ok(real) => return Ok(missing.iter().rev().fold(real, |real, name| real.join(name))),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            Err(error) => {
                // There is no name if it is `..`, which means nothing after a directory that is missing.
                let (name, target) =
                    (known.file_name().ok_or(error)?.to_owned(), known.components().as_path().read_link());
                known.pop();
                target.map_or_else(|_| missing.push(name), |target| known.push(target));
            }
        }
    }
}

/// A path for an open descriptor, for the calls that take no descriptor.
pub fn proc_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// The error for a call on a [`proc_path`], which says so if it is `/proc` that is missing and not the file.
pub fn proc_error(error: Errno) -> io::Error {
    if error == Errno::NOENT && !Path::new("/proc/self/fd").exists() { io::Error::other(NoProc) } else { error.into() }
}

/// The contents of `path`, or `None` if no regular file is there. It is an error if they are longer than `limit`.
pub fn read_regular_file(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let metadata = match path.metadata() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        metadata => metadata?,
    };
    if metadata.len() > limit {
        return Err(io::Error::other(format!("it is longer than {limit} bytes")));
    }
    metadata.is_file().then(|| std::fs::read(path)).transpose()
}

/// Makes the entries of `dir` durable, where that can be done.
pub fn sync_directory(dir: impl AsFd) -> io::Result<()> {
    match open_dir_at(dir, b".").and_then(|dir| Ok(rustix::fs::fsync(dir)?)) {
        // A directory that may be written but not read cannot be synced, nor can any on some filesystems.
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::ACCESS | Errno::INVAL)) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(()),
        synced => synced,
    }
}

/// Closes `file`. NFS, and a filesystem with quotas, may tell only now that a write has failed.
pub fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

/// Bytes that an ordinary user may still write to the filesystem that holds `file`.
pub fn free_space(file: impl AsFd) -> io::Result<u64> {
    let space = rustix::fs::fstatvfs(file)?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}

/// Whether `file` is on a FUSE filesystem, of any kind.
pub fn is_on_fuse(file: impl AsFd) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|fs| fs.f_type == libc::FUSE_SUPER_MAGIC)
}

/// Whether `bytes` are all zero.
pub fn is_zero(bytes: &[u8]) -> bool {
    // An `or` over each run compiles to vector code, which an early exit per byte does not.
    bytes.chunks(512).all(|run| run.iter().fold(0, |all, byte| all | byte) == 0)
}
