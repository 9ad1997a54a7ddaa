//! The directory that a mount goes on: choosing it, making it, and removing it if we made it.

use super::{Mount, table};
use crate::error::{About, Error, Result};
use crate::host;
use crate::path::{self, shown};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

const SUFFIXES: [&str; 12] = ["gz", "zst", "zstd", "xz", "bz2", "lz4", "tgz", "tzst", "txz", "tbz", "tbz2", "tar"];

/// The real path of `dir`, which may not exist yet, or may be a mount whose server is dead.
pub fn resolve(dir: &Path) -> io::Result<PathBuf> {
    // Opening with `O_PATH` asks nothing of the directory's own filesystem.
    host::open_dir(dir).and_then(|handle| std::fs::read_link(host::proc_path(handle))).or_else(|error| {
        let absolute = std::path::absolute(dir)?;
        let (parent, name) = absolute.parent().zip(absolute.file_name()).ok_or(error)?;
        Ok(parent.canonicalize()?.join(name))
    })
}

/// A mount point that is ready. If it had to be made, dropping it removes it.
pub struct Point {
    pub path: PathBuf,
    /// Held open, so that no later directory of the same name can have the same inode.
    made: Option<OwnedFd>,
}

impl Point {
    /// The absolute path to mount on: `dir`, or else a free name in the current directory, after the archive's.
    pub fn choose(archive: &Path, dir: Option<&Path>) -> Result<PathBuf> {
        if let Some(dir) = dir {
            let point = resolve(dir).about(path::bytes(dir))?;
            return Point::require_free(&point).map(|()| point);
        }
        let base = std::env::current_dir().about(b"the current directory")?.join(Point::stem(archive));
        let numbered = (2..10_000)
            .map(|number| path::host(&[path::bytes(&base), format!("-{number}").as_bytes()].concat()).to_path_buf());
        // Not a name that is taken, even by an empty directory: that is someone else's.
        let is_free =
            |point: &PathBuf| point.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        std::iter::once(base.clone())
            .chain(numbered)
            .find(is_free)
            .ok_or_else(|| Error::Unmet("no mount point can be made here; name one".into()))
    }

    /// The archive's name without its suffixes.
    pub fn stem(archive: &Path) -> PathBuf {
        let is_named = archive != Path::new("-") && !archive.starts_with("/dev") && !archive.starts_with("/proc");
        let mut stem = PathBuf::from(archive.file_name().filter(|_| is_named).unwrap_or("archive".as_ref()));
        while stem
            .extension()
            .is_some_and(|extension| SUFFIXES.iter().any(|suffix| extension.eq_ignore_ascii_case(suffix)))
        {
            stem.set_extension("");
        }
        stem
    }

    fn require_free(point: &Path) -> Result<()> {
        let refuse = |why: &str| Err(Error::Unmet(format!("{}: {why}", shown(point))));
        // An automount's trigger is there to be mounted on.
        let covering = table::read()?.into_iter().rfind(|info| info.point == point && info.fs_type != "autofs");
        if let Some(info) = covering {
            return refuse(match Mount::of(info).map(|ours| ours.is_alive()) {
                Some(true) => "an archive is mounted there already; `tarview unmount` removes it",
                Some(false) => "a mount whose server is dead is there; `tarview prune` clears it",
                None => "this is a mount point already; name another directory",
            });
        }
        match std::fs::read_dir(point).map(|mut entries| entries.next()) {
            Ok(Some(_)) => refuse("the directory has entries, which a mount would hide; name an empty or a new one"),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).about(path::bytes(point)),
            _ => Ok(()),
        }
    }

    /// Makes `path` if it is missing, and checks once more that it is free.
    pub fn prepare(path: &Path) -> Result<Point> {
        let made = match std::fs::create_dir(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => None,
            made => Some(made.and_then(|()| host::open_dir(path)).about(path::bytes(path))?),
        };
        let point = Point { path: path.into(), made };
        Point::require_free(path).map(|()| point)
    }

    pub fn is_ours(&self) -> bool {
        self.made.is_some()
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
