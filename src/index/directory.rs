//! The directory of the cache: where it is, and keeping it small.

use super::header;
use super::key::SUFFIX;
use crate::blob::identity::Identity;
use etcetera::BaseStrategy;
use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// The most that the cache takes on disk.
const CAP: u64 = 2 << 30;

/// The directory in which the command keeps its indexes, `$XDG_CACHE_HOME/tarview`, if the user has a home.
///
/// Give it to [`OpenOptions::cache`](crate::OpenOptions::cache) to share those.
pub fn user_cache_directory() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("tarview"))
}

fn entries(directory: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    let paths = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|suffix| suffix == SUFFIX)))
}

/// Deletes the entries that were used longest ago, until one of `len` bytes fits.
pub(super) fn make_room(directory: &Path, len: u64) -> io::Result<()> {
    let mut room = CAP.checked_sub(len).ok_or(ErrorKind::FileTooLarge)?;
    let with_metadata = |entry: PathBuf| Some((entry.metadata().ok()?, entry));
    let mut newest_first: Vec<_> = entries(directory)?.filter_map(with_metadata).collect();
    newest_first.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    for (metadata, entry) in newest_first {
        if metadata.len() <= room {
            room -= metadata.len();
        } else {
            let _ = fs::remove_file(entry);
        }
    }
    Ok(())
}

/// Deletes the entries that can never be used again, because their archive is gone or has changed. Returns how many.
pub fn prune(directory: &Path) -> usize {
    let mut count = 0;
    for entry in entries(directory).into_iter().flatten() {
        let header = File::open(&entry).ok().and_then(|file| header::read(&file));
        let is_useless = header.is_none_or(|(header, _)| header.key.identities.iter().any(Identity::is_outdated));
        if is_useless && fs::remove_file(entry).is_ok() {
            count += 1;
        }
    }
    count
}
