//! The directory that the view goes on: the one that `--at` names, or else one in the work directory.

use super::work_dir::WorkDir;
use crate::cli::failure::{Failure, Result};
use crate::cli::mount_args::mount_name;
use crate::model::error::WithPath;
use crate::model::path::{self, escaped};
use std::fs::File;
use std::path::{Component, Path, PathBuf};

/// The real path of `at`, which need not exist.
pub fn resolve(at: &Path) -> Result<PathBuf> {
    let refuse = |why: &str| Err(Failure::unmet(format!("--at {}: {why}", escaped(at))));
    let absolute = std::path::absolute(at).with_path(path::bytes(at))?;
    let existing = absolute.ancestors().find(|dir| dir.symlink_metadata().is_ok()).unwrap_or(&absolute);
    if !existing.is_dir() {
        return refuse(&format!("{} is no directory, nor a link to one", escaped(existing)));
    }
    let mut real = existing.canonicalize().with_path(path::bytes(existing))?;
    for component in absolute.components().skip(existing.components().count()) {
        if component == Component::ParentDir {
            return refuse("`..` follows a directory that does not exist");
        }
        real.push(component);
    }
    if real.parent().is_none() {
        return refuse("the view cannot cover the whole machine");
    }
    Ok(real)
}

pub struct Place {
    path: PathBuf,
    /// Keeps another run that has made the directory from removing it, which would unmount our view.
    _lock: Option<File>,
}

impl Place {
    /// Takes the real path `at`, if that is given. What is missing of it is made until `work` is removed, or else left
    /// to the keeper. With no such path, the view is named after `archive`.
    pub fn claim(at: Option<PathBuf>, work: &WorkDir, archive: &Path) -> Result<Place> {
        let Some(path) = at else {
            let name = mount_name(archive);
            return Ok(Place { path: work.path.join(name.file_name().unwrap_or("archive".as_ref())), _lock: None });
        };
        let missing: Vec<&Path> = path.ancestors().take_while(|dir| !dir.exists()).collect();
        if !missing.is_empty() {
            work.note_made(&missing)?;
            let _ = std::fs::create_dir_all(&path);
        }
        let is_empty = path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let lock = File::open(&path).ok().filter(|dir| is_empty && dir.try_lock_shared().is_ok());
        Ok(Place { path, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The absolute paths by which a link may name it, one of which is as it was `given`.
    pub fn roots(&self, given: Option<&Path>) -> Vec<Vec<u8>> {
        let given = given.and_then(|given| std::path::absolute(given).ok());
        given.iter().chain([&self.path]).map(|root| path::bytes(root).to_vec()).collect()
    }
}
