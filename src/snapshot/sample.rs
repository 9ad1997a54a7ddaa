//! Snapshots for unit tests.

use super::Snapshot;
use super::options::OpenOptions;
use super::source::Source;
use crate::model::member::{Member, Meta};
use crate::tar::block::SIZE;
use crate::tar::write;

/// A plain tar in memory with a small file at each of `paths`.
pub fn of_files(paths: impl Iterator<Item = String>) -> Snapshot {
    let mut tar = Vec::new();
    for path in paths {
        let meta = Meta { size: SIZE as u64, ..Meta::default() };
        write::header(&Member { path: path.into(), meta, ..Member::default() }, None, &mut tar);
        tar.extend([b'x'; SIZE]);
    }
    tar.extend(write::END);
    Snapshot::open(Source::blob(tar), &OpenOptions::default()).unwrap()
}

/// 100 directories of 100 files.
pub fn wide_tree() -> Snapshot {
    of_files((0..10_000).map(|number| format!("{}/{number}", number / 100)))
}
