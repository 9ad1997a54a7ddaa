//! The private directory in which a run keeps its changes, and which outlasts it only if those have yet to be saved.
//!
//! Besides the overlay's own directories, it holds the files that are named here. A process that uses it has a shared
//! lock on it, so one that can be locked exclusively has been left behind.

use super::shell;
use crate::cli::failure::{Failure, Result};
use crate::cli::report;
use crate::cli::server_log::state_directory;
use crate::host::overlay::{LOWER, Mounter, SCRATCH, UPPER};
use crate::host::{self, temp_file};
use crate::model::acl;
use crate::model::error::WithPath;
use crate::model::path::{self, escaped};
use crate::model::record::Text;
use crate::snapshot::Snapshot;
use filetime::FileTime;
use rustix::fs::AtFlags;
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PREFIX: &str = "tarview-run-";
/// An empty directory, on which the keeper puts a shadow together.
pub const STAGING: &str = "staging";
/// An empty file that is there until the command has started. Removing it works on a full disk too.
const PENDING: &str = "pending";
/// The [`Unsaved`] record, as JSON.
const UNSAVED: &str = "unsaved.json";
/// The directories that were made for `--at`, from the deepest up. Each ends in a NUL.
const MADE: &str = "made";

/// What it takes to save the changes in a work directory.
#[derive(Serialize, Deserialize)]
pub struct Unsaved {
    /// The [`outline`] of the snapshot that was changed.
    snapshot: String,
    /// The absolute paths that the view had.
    pub roots: Vec<Text>,
    /// The shell command of the run that made them, up to its `--`.
    command: String,
}

/// A work directory that this process uses. Dropping it removes it, unless it has changes that are to be saved.
pub struct WorkDir {
    pub path: PathBuf,
    pub mounter: Mounter,
    is_kept: bool,
    _lock: File,
}

/// Where work directories go, in the order of preference. In a container, only the last may be no overlay itself.
fn parents() -> Vec<PathBuf> {
    [Some(temp_file::directory()), state_directory(), Some("/dev/shm".into())].into_iter().flatten().collect()
}

impl WorkDir {
    /// Makes one for an overlay on `snapshot`.
    pub fn create(snapshot: &Snapshot) -> Result<WorkDir> {
        let mut first_cause = None;
        for parent in parents() {
            match WorkDir::create_in(&parent) {
                Ok(work) => {
                    work.fill(snapshot).with_path(path::bytes(&work.path))?;
                    return Ok(work);
                }
                Err(error) => _ = first_cause.get_or_insert(format!("{}: {error}", escaped(&parent))),
            }
        }
        let cause = first_cause.unwrap_or_default();
        Err(Failure::unmet(format!("there is no place for the changes: {cause}; set TMPDIR to a local directory")))
    }

    fn create_in(parent: &Path) -> io::Result<WorkDir> {
        if Some(parent) == state_directory().as_deref() {
            DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
        }
        let made = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent.canonicalize()?)?;
        let lock = hold(made.path())?;
        // What is made in it must inherit neither a group nor an ACL.
        lock.set_permissions(Permissions::from_mode(0o700))?;
        let _ = rustix::fs::fremovexattr(&lock, acl::DEFAULT);
        let mounter = Mounter::claim(lock.as_fd());
        let mounter =
            mounter.ok_or_else(|| io::Error::other("overlayfs cannot keep its changes on that filesystem"))?;
        Ok(WorkDir { path: made.keep(), mounter, is_kept: false, _lock: lock })
    }

    fn fill(&self, snapshot: &Snapshot) -> io::Result<()> {
        File::create(self.path.join(PENDING))?;
        // Mounting waits for a lock on the parent of the mount point, so that must not be this directory itself.
        for name in [LOWER, UPPER, SCRATCH, STAGING] {
            fs::create_dir_all(self.path.join(name))?;
        }
        // The top of an overlay has the attributes of its upper directory.
        let top = snapshot.top().meta();
        if self.mounter == Mounter::Root {
            std::os::unix::fs::chown(self.upper(), Some(top.uid), Some(top.gid))?;
        }
        if !snapshot.top().is_implied() {
            filetime::set_file_mtime(self.upper(), FileTime::from_unix_time(top.mtime.secs, top.mtime.nanos))?;
        }
        fs::set_permissions(self.upper(), Permissions::from_mode(top.mode | 0o700))
    }

    /// Takes up the one at `path`, in which an earlier run has kept its changes.
    pub fn reopen(path: &Path) -> Result<WorkDir> {
        let name = path::bytes(path);
        let real = path.canonicalize().with_path(name)?;
        let lock = File::open(&real).with_path(name)?;
        if lock.try_lock().is_err() {
            return Err(Failure::unmet(format!("{}: a run is still at work there", escaped(path))));
        }
        read_unsaved(&real)?;
        let mounter = mounter_of(&lock).with_path(name)?;
        Ok(WorkDir { path: real, mounter, is_kept: true, _lock: lock })
    }

    pub fn upper(&self) -> PathBuf {
        self.path.join(UPPER)
    }

    pub fn has_started(&self) -> bool {
        // The keeper may have been killed before it could say so.
        !self.path.join(PENDING).exists() || has_unsaved_changes(&self.path)
    }

    /// Notes that `dirs` are about to be made, so that they go when this does.
    pub fn note_made(&self, dirs: &[&Path]) -> Result<()> {
        let list: Vec<u8> = dirs.iter().flat_map(|dir| [path::bytes(dir), b"\0"].concat()).collect();
        Ok(fs::write(self.path.join(MADE), list).with_path(path::bytes(&self.path))?)
    }

    /// From now on, nothing removes the changes that `command` makes here, in a view of `snapshot` with these `roots`.
    pub fn mark_to_be_saved(&mut self, snapshot: &Snapshot, roots: Vec<Vec<u8>>, command: &str) -> Result<()> {
        let roots = roots.into_iter().map(Text).collect();
        let unsaved = Unsaved { snapshot: outline(snapshot), roots, command: command.into() };
        let json = serde_json::to_vec(&unsaved).map_err(io::Error::from)?;
        Ok(fs::write(self.path.join(UNSAVED), json).with_path(path::bytes(&self.path))?)
    }

    /// What it takes to save the changes. It is an error if they were not made to `snapshot`.
    pub fn unsaved_changes_to(&self, snapshot: &Snapshot) -> Result<Unsaved> {
        let unsaved = read_unsaved(&self.path)?;
        if unsaved.snapshot != outline(snapshot) {
            let cause = "these changes were made to another snapshot";
            return Err(Failure::unmet(format!("{}: {cause}", escaped(&self.path))));
        }
        Ok(unsaved)
    }

    pub fn mark_saved(&mut self) {
        self.is_kept = false;
        let _ = fs::remove_file(self.path.join(UNSAVED));
    }

    /// Leaves it in place, even if nothing was changed.
    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for WorkDir {
    fn drop(&mut self) {
        tidy(&self.path);
        if !self.is_kept
            && !has_unsaved_changes(&self.path)
            && let Err(error) = remove(&self.path)
        {
            report::say(format_args!("{}: warning: it cannot be removed: {error}", escaped(&self.path)));
        }
    }
}

/// Opens the work directory at `path`, which then counts as being in use.
pub fn hold(path: &Path) -> io::Result<File> {
    let dir = File::open(path)?;
    dir.lock_shared()?;
    Ok(dir)
}

/// Who has made the work directory `held`.
pub fn mounter_of(held: &File) -> io::Result<Mounter> {
    Mounter::of_claimed(held.as_fd())
        .ok_or_else(|| io::Error::other("it lacks the xattrs that a run of yours gives it"))
}

/// Notes in the work directory `held` that the command has started.
pub fn mark_started(held: &File) {
    let _ = rustix::fs::unlinkat(held, PENDING, AtFlags::empty());
}

/// The end of a message about the changes that are kept in `work`, with the command that saves them.
pub fn how_to_save(work: &Path) -> String {
    let Ok(unsaved) = read_unsaved(work) else { return String::new() };
    let dir = shell::join(&[path::bytes(work).to_vec()]);
    format!("; this saves them, and takes another --save OUTPUT too: {} --resume {dir}", unsaved.command)
}

fn read_unsaved(work: &Path) -> Result<Unsaved> {
    let unsaved = fs::read(work.join(UNSAVED)).and_then(|json| Ok(serde_json::from_slice(&json)?));
    unsaved.map_err(|error| Failure::unmet(format!("{}: no run has kept changes there: {error}", escaped(work))))
}

/// A digest that tells `snapshot` from others without reading it: of its members' names, attributes and places.
fn outline(snapshot: &Snapshot) -> String {
    let mut bytes = Vec::new();
    for entry in snapshot.ids().map(|id| snapshot.entry(id)) {
        let meta = entry.meta();
        let numbers = [meta.size, meta.mtime.secs as u64, meta.mtime.nanos.into(), meta.mode.into()];
        bytes.extend(numbers.into_iter().chain([entry.parent_id().into()]).flat_map(u64::to_le_bytes));
        bytes.extend(entry.name().iter().chain(b"\0").chain(entry.target()).chain(b"\0"));
    }
    bytes.extend(snapshot.seek_tables().flat_map(|table| table.len.to_le_bytes()));
    blake3::hash(&bytes).to_string()
}

fn has_unsaved_changes(work: &Path) -> bool {
    // An upper directory that cannot be listed may hold anything.
    let is_unchanged = work.join(UPPER).read_dir().is_ok_and(|mut entries| entries.next().is_none());
    work.join(UNSAVED).exists() && !is_unchanged
}

/// Removes what a run no longer needs once its view is gone, whether or not its changes are kept.
fn tidy(work: &Path) {
    // The kernel leaves a directory of mode 0 in there, which would keep `rm -r` from working.
    let _ = remove(&work.join(SCRATCH));
    remove_made_dirs(work);
}

/// Removes the directories that were made for `--at`, unless another run has its view there or they hold anything.
fn remove_made_dirs(work: &Path) {
    let Ok(list) = fs::read(work.join(MADE)) else { return };
    for dir in list.split(|&byte| byte == 0).map(path::host) {
        if let Ok(handle) = File::open(dir)
            && handle.try_lock().is_ok()
        {
            let _ = fs::remove_dir(dir);
        }
    }
    let _ = fs::remove_file(work.join(MADE));
}

fn remove(dir: &Path) -> io::Result<()> {
    let (parent, name) = path::split(path::bytes(dir));
    host::remove_tree(host::open_dir(path::host(parent))?.as_fd(), name)
}

/// A work directory of this user's whose run has been killed, or could not save.
pub struct LeftBehind {
    pub path: PathBuf,
    _lock: File,
}

impl LeftBehind {
    pub fn all() -> Vec<LeftBehind> {
        let entries = parents().into_iter().filter_map(|parent| parent.canonicalize().ok()?.read_dir().ok());
        let is_own_dir = |entry: &fs::DirEntry| {
            entry.metadata().is_ok_and(|meta| meta.is_dir() && meta.uid() == rustix::process::geteuid().as_raw())
        };
        let named_so = entries
            .flatten()
            .flatten()
            .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        named_so.filter(is_own_dir).filter_map(|entry| LeftBehind::lock(entry.path())).collect()
    }

    fn lock(path: PathBuf) -> Option<LeftBehind> {
        // A run has its lock before it sets the xattr. Without that, the directory may be for anything.
        let lock = File::open(&path).ok().filter(|dir| mounter_of(dir).is_ok() && dir.try_lock().is_ok())?;
        Some(LeftBehind { path, _lock: lock })
    }

    /// Removes it, unless it has changes that are to be saved. Returns whether it did.
    pub fn clear(&self) -> Result<bool> {
        tidy(&self.path);
        if has_unsaved_changes(&self.path) {
            return Ok(false);
        }
        remove(&self.path).with_path(path::bytes(&self.path))?;
        Ok(true)
    }
}
