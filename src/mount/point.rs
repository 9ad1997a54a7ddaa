//! The directory that a mount goes on: choosing it, claiming it, and removing it if we made it.

use super::table::{self, MountEntry};
use crate::host::{self, FileState};
use crate::model::error::{Result, WithPath};
use crate::model::mount_error::MountError;
use crate::model::path;
use rustix::fs::FlockOperation;
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How long to wait for another server that is making a directory, and for one that is mounting on it. A lock that is
/// held for longer is some other program's.
const MAKING: Duration = Duration::from_millis(200);
const MOUNTING: Duration = Duration::from_secs(5);

/// The real path of `dir`, which may not exist yet, or may be a mount whose server is dead.
pub fn resolve(dir: &Path) -> io::Result<PathBuf> {
    // Opening with `O_PATH` asks nothing of the directory's own filesystem.
    host::open_dir(dir).and_then(|handle| std::fs::read_link(host::proc_path(handle))).or_else(|error| {
        let absolute = std::path::absolute(dir)?;
        let (parent, name) = absolute.parent().zip(absolute.file_name()).ok_or(error)?;
        Ok(parent.canonicalize()?.join(name))
    })
}

/// Where a mount is to go. The path is absolute.
#[derive(Clone)]
pub enum Place {
    /// This directory, which must be empty or new.
    Named(PathBuf),
    /// A new directory with this name or, if that is taken, with a number after it.
    FirstFree(PathBuf),
}

impl Place {
    /// The directory `dir`. It is an error if that is not free to be mounted on.
    pub fn named(dir: &Path) -> Result<Place> {
        let point = resolve(dir).with_path(path::bytes(dir))?;
        Point::require_free(&point)?;
        Ok(Place::Named(point))
    }

    pub fn path(&self) -> &Path {
        let (Place::Named(path) | Place::FirstFree(path)) = self;
        path
    }
}

/// Locks `dir` against other servers, unless it stays locked for longer than `patience` or cannot be locked at all.
fn lock(dir: impl AsFd, patience: Duration) {
    let deadline = Instant::now() + patience;
    while rustix::fs::flock(&dir, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK)
        && Instant::now() < deadline
    {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A mount point that is ready. If it had to be made, dropping it removes it.
pub struct Point {
    pub path: PathBuf,
    /// Held open, so that no later directory of the same name can have the same inode.
    made: Option<OwnedFd>,
    /// Keeps other servers from mounting here until we have.
    lock: Option<File>,
}

impl Point {
    /// Makes the directory if it is missing, and keeps it for this process until [`Point::unlock`].
    pub fn claim(place: &Place) -> Result<Point> {
        let base = match place {
            Place::Named(path) => {
                // Opening a directory that has a mount on it would wait for that mount's server.
                Point::require_free(path)?;
                return Point::make(path).with_path(path::bytes(path))?.locked();
            }
            Place::FirstFree(base) => base,
        };
        for number in 1..10_000 {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            let path = path::host(&[path::bytes(base), suffix.as_bytes()].concat()).to_path_buf();
            if !path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                continue;
            }
            let point = Point::make(&path).with_path(path::bytes(&path))?;
            // Not a name that is taken, even by an empty directory: that is someone else's.
            if point.made.is_some() {
                return point.locked();
            }
        }
        Err(MountError::NoFreeName.into())
    }

    /// Makes `path` if it is missing. Whoever makes it is the first to have its lock.
    fn make(path: &Path) -> io::Result<Point> {
        let parent = path.parent().and_then(|parent| File::open(parent).ok());
        if let Some(parent) = &parent {
            lock(parent, MAKING);
        }
        let mut point = Point { path: path.into(), made: None, lock: None };
        match std::fs::create_dir(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(point),
            made => made?,
        }
        point.made = Some(host::open_dir(path)?);
        lock(point.lock.insert(File::open(path)?), Duration::ZERO);
        Ok(point)
    }

    /// Waits for any server that is mounting here, and checks once more that the directory is free.
    fn locked(mut self) -> Result<Point> {
        // If it cannot be opened, another user's mount is there by now, which the check finds.
        self.lock = self.lock.take().or_else(|| File::open(&self.path).ok());
        if let Some(dir) = &self.lock {
            lock(dir, MOUNTING);
        }
        Point::require_free(&self.path).map(|()| self)
    }

    /// Lets other servers come and find that the directory is taken.
    pub fn unlock(&mut self) {
        self.lock = None;
    }

    fn require_free(point: &Path) -> Result<()> {
        // An automount's trigger is there to be mounted on.
        let covering = table::read()?.into_iter().rfind(|info| info.point == point && info.fs_type != "autofs");
        if let Some(info) = covering {
            let error = match MountEntry::of(info).map(|ours| ours.is_alive()) {
                Some(true) => MountError::AlreadyMounted(point.into()),
                Some(false) => MountError::DeadMount(point.into()),
                None => MountError::ForeignMount(point.into()),
            };
            return Err(error.into());
        }
        match std::fs::read_dir(point).map(|mut entries| entries.next()) {
            Ok(Some(_)) => Err(MountError::NotEmpty(point.into()).into()),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).with_path(path::bytes(point)),
            _ => Ok(()),
        }
    }

    /// The device and the inode of the directory, if we made it.
    pub fn made(&self) -> Option<(u64, u64)> {
        Some(FileState::of(self.made.as_ref()?).ok()?.file())
    }
}

impl Drop for Point {
    fn drop(&mut self) {
        // By the handle, so that a newer mount there is not even looked at. Removing a mount point fails.
        let Some(made) = &self.made else { return };
        if rustix::fs::fstat(made).is_ok_and(|stat| stat.st_nlink > 0) {
            let _ = std::fs::read_link(host::proc_path(made)).and_then(std::fs::remove_dir);
        }
    }
}
