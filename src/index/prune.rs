//! Deleting the entries of the cache that can never be used again.

use super::header::{self, Header};
use super::{directory, file_cache};
use crate::blob::identity::Identity;
use std::fs::{self, File};
use std::path::Path;

/// Deletes the entries whose archive or directory is gone, or whose archive has changed. Returns how many.
pub fn prune(cache: &Path) -> usize {
    let useless = directory::entries(cache).into_iter().flatten().filter(|entry| !is_useful(entry));
    useless.filter(|entry| fs::remove_file(entry).is_ok()).count()
}

fn is_useful(entry: &Path) -> bool {
    let Ok(file) = File::open(entry) else { return false };
    if entry.extension().is_some_and(|suffix| suffix == directory::FILES_SUFFIX) {
        return file_cache::is_useful(&file);
    }
    header::read::<Header>(&file).is_some_and(|(header, _)| !header.key.identities.iter().any(Identity::is_outdated))
}
