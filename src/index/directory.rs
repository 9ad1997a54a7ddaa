//! The directory of the cache: where it is, and keeping it small.

use super::key::SUFFIX;
use crate::host::{self, NewFile};
use etcetera::BaseStrategy;
use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// The most that the cache takes on disk.
const CAP: u64 = 2 << 30;
/// Making room looks at every entry. So of the entries that are at most this long, only one in so many does that.
const SHORT_ENTRY: usize = 64 * 1024;
const SHORT_ENTRIES_FOR_A_LOOK: u32 = 64;
/// What the name of an entry of the file cache ends in.
pub(super) const FILES_SUFFIX: &str = "files";

/// The directory in which the command keeps its indexes, `$XDG_CACHE_HOME/tarview`, if the user has a home.
///
/// Give it to [`OpenOptions::cache`](crate::OpenOptions::cache) to share those.
pub fn user_cache_directory() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("tarview"))
}

pub(super) fn entries(directory: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    let paths = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|suffix| suffix == SUFFIX || suffix == FILES_SUFFIX)))
}

/// Writes the entry `name`, which consists of `parts`. It appears whole or not at all.
pub(super) fn write_entry(directory: &Path, name: &str, parts: &[&[u8]]) -> io::Result<()> {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    if len > SHORT_ENTRY || crc32fast::hash(name.as_bytes()).is_multiple_of(SHORT_ENTRIES_FOR_A_LOOK) {
        make_room(directory, len as u64)?;
    }
    let handle = host::open_dir(directory)?;
    let entry = NewFile::create(handle.as_fd())?;
    let mut out = BufWriter::new(&entry.file);
    for part in parts {
        out.write_all(part)?;
    }
    out.into_inner()?;
    // It is not synced, since what a crash leaves fails its checksums.
    entry.publish(name.as_bytes(), true)
}

/// Deletes the entries that were used longest ago, until one of `len` bytes fits.
fn make_room(directory: &Path, len: u64) -> io::Result<()> {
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
