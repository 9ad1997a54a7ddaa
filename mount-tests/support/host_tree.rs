//! What a real directory holds, as a value to compare.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// With the type. A symlink's permission bits are left out.
    pub mode: u32,
    /// A file's length and checksum.
    pub content: Option<(u64, u32)>,
    pub target: Option<PathBuf>,
    pub mtime: (i64, i64),
    pub owner: (u32, u32),
    /// The first name of the same inode.
    pub first_name: PathBuf,
    pub nlink: u64,
}

pub type HostTree = BTreeMap<PathBuf, Item>;

pub fn read(top: &Path) -> HostTree {
    let (mut found, mut pending) = (BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(dir) = pending.pop() {
        for entry in std::fs::read_dir(top.join(&dir)).unwrap() {
            let path = dir.join(entry.unwrap().file_name());
            let metadata = top.join(&path).symlink_metadata().unwrap();
            pending.extend(metadata.is_dir().then(|| path.clone()));
            found.insert(path, metadata);
        }
    }
    let mut first_names = BTreeMap::new();
    let item = |(path, metadata): (PathBuf, std::fs::Metadata)| {
        let item = Item {
            mode: metadata.mode() & if metadata.is_symlink() { !0o7777 } else { !0 },
            content: metadata
                .is_file()
                .then(|| (metadata.len(), crc32fast::hash(&std::fs::read(top.join(&path)).unwrap()))),
            target: std::fs::read_link(top.join(&path)).ok(),
            mtime: (metadata.mtime(), metadata.mtime_nsec()),
            owner: (metadata.uid(), metadata.gid()),
            first_name: first_names.entry(metadata.ino()).or_insert(path.clone()).clone(),
            nlink: if metadata.is_dir() { 0 } else { metadata.nlink() },
        };
        (path, item)
    };
    found.into_iter().map(item).collect()
}

/// The same without times and owners.
pub fn read_shape(top: &Path) -> HostTree {
    read(top).into_iter().map(|(path, item)| (path, Item { mtime: (0, 0), owner: (0, 0), ..item })).collect()
}
