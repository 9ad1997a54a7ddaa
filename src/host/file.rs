//! Reading, closing and asking about single files.

use super::beneath::open_dir_at;
use rustix::fs::{FileExt, SeekFrom};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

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

/// The real path of something that the user named and that may not exist yet. A link there is followed even if it
/// dangles.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut known = std::path::absolute(path)?;
    let mut missing = Vec::new();
    loop {
        match known.canonicalize() {
            Ok(real) => return Ok(missing.iter().rev().fold(real, |real, name| real.join(name))),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            Err(error) => {
                // There is no name if it is `..`, which means nothing after a directory that is missing.
                let name = known.file_name().ok_or(error)?.to_owned();
                let target = known.components().as_path().read_link();
                known.pop();
                target.map_or_else(|_| missing.push(name), |target| known.push(target));
            }
        }
    }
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
