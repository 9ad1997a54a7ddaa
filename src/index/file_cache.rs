//! The cache of unchanged files: which files of a directory are known to have the same bytes as a member of an archive.
//!
//! A row says that the file with this inode, ctime, mtime and size has the bytes at this offset of that archive. It is
//! written only for a file whose every later change will move its ctime, so a row that matches is still true.

use super::directory::{self, FILES_SUFFIX};
use super::header;
use crate::blob::identity::BlobKey;
use crate::host::{self, FileState, StampingFilesystem};
use crate::model::path;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

/// A file is remembered for this many archives, so that one backup in between does not slow the next checkpoint.
const ARCHIVES_FOR_A_FILE: usize = 3;
/// A file is forgotten once this many jobs have added to the cache without meeting it.
const MOST_ABSENCES: u16 = 16;

/// Where the bytes of a member are stored.
#[derive(Clone, Copy, PartialEq)]
pub struct Origin {
    pub archive: BlobKey,
    /// The offset of its data in the decompressed stream.
    pub offset: u64,
}

/// The numbers of a file that every change moves.
#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Numbers {
    inode: u64,
    size: u64,
    mtime: i64,
    ctime: i64,
    mtime_nanos: u32,
    ctime_nanos: u32,
}

impl From<&FileState> for Numbers {
    fn from(state: &FileState) -> Numbers {
        let FileState { inode, size, mtime: (mtime, mtime_nanos), ctime: (ctime, ctime_nanos), .. } = *state;
        Numbers { inode, size, mtime, ctime, mtime_nanos, ctime_nanos }
    }
}

/// That one state of one file has the bytes at an offset of an archive.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Row {
    numbers: Numbers,
    pub offset: u64,
    /// The archive's place in the list of archives, where the one that was learned about last comes first.
    archive: u32,
    has_xattrs: u16,
    absences: u16,
}

impl Row {
    /// A row whose archive is named when it is [learned](FileCache::learn).
    pub fn new(state: &FileState, has_xattrs: bool, offset: u64) -> Row {
        Row { numbers: state.into(), offset, archive: 0, has_xattrs: has_xattrs.into(), absences: 0 }
    }

    fn order(&self) -> (u64, u32, u64) {
        (self.numbers.inode, self.archive, self.offset)
    }
}

/// A file that is as it was when the cache learned about it. This is the place of its first row.
#[derive(Clone, Copy)]
pub struct Unchanged(u32);

#[derive(Serialize, Deserialize)]
struct Header {
    /// The real path of the directory.
    top: Vec<u8>,
    filesystem: StampingFilesystem,
    archives: Vec<BlobKey>,
    rows: usize,
    checksum: u32,
}

/// What is known about the files below one directory.
pub struct FileCache {
    cache_directory: PathBuf,
    entry_name: String,
    top: Vec<u8>,
    pub filesystem: StampingFilesystem,
    archives: Vec<BlobKey>,
    /// They are in their [order](Row::order). All rows of one inode have the same numbers.
    rows: Vec<Row>,
    /// For the first row of each file, whether this job has met the file in that state.
    is_met: Vec<AtomicBool>,
    learned: Mutex<HashMap<BlobKey, Vec<Row>>>,
}

impl FileCache {
    /// The cache for the directory `top` at `real_path`. It is `None` if the filesystem's numbers cannot be trusted.
    pub fn open(cache_directory: &Path, top: BorrowedFd<'_>, real_path: &Path) -> Option<FileCache> {
        let filesystem = StampingFilesystem::of(top)?;
        let digest = Sha256::digest(format!("{:?}", FileState::of(top).ok()?.file()));
        let entry_name = format!("{}.{FILES_SUFFIX}", hex::encode(&digest[..16]));
        let (archives, rows) = load(&cache_directory.join(&entry_name), &filesystem).unwrap_or_default();
        Some(FileCache {
            cache_directory: cache_directory.into(),
            entry_name,
            top: path::bytes(real_path).to_vec(),
            filesystem,
            archives,
            is_met: rows.iter().map(|_| AtomicBool::new(false)).collect(),
            rows,
            learned: Mutex::default(),
        })
    }

    /// Looks up the regular file that is in this `state` now.
    pub fn find(&self, state: &FileState) -> Option<Unchanged> {
        let first = self.rows.partition_point(|row| row.numbers.inode < state.inode);
        if self.rows.get(first)?.numbers != state.into() || !self.filesystem.holds(state) {
            return None;
        }
        self.is_met[first].store(true, Relaxed);
        Some(Unchanged(first as u32))
    }

    /// Whether `file` is known to have the bytes of the member at `origin`.
    pub fn has_bytes_of(&self, file: Unchanged, origin: Origin) -> bool {
        let rows = &self.rows[file.0 as usize..];
        let is_it = |row: &Row| row.offset == origin.offset && self.archives[row.archive as usize] == origin.archive;
        if is_it(&rows[0]) {
            return true;
        }
        let Some(archive) = self.archives.iter().position(|&key| key == origin.archive) else { return false };
        rows.binary_search_by_key(&(rows[0].numbers.inode, archive as u32, origin.offset), Row::order).is_ok()
    }

    pub fn has_xattrs(&self, file: Unchanged) -> bool {
        self.rows[file.0 as usize].has_xattrs != 0
    }

    /// Takes note of `rows`, which are about `archive`.
    pub fn learn(&self, archive: BlobKey, rows: Vec<Row>) {
        if matches!(archive, BlobKey::Lasting(_)) && !rows.is_empty() {
            let mut learned = self.learned.lock();
            let known = learned.entry(archive).or_default();
            if known.is_empty() { *known = rows } else { known.extend(rows) }
        }
    }

    /// Writes its entry anew, if anything has been learned. A failure only costs time later, so it is no error.
    pub fn save(&self) {
        let learned = mem::take(&mut *self.learned.lock());
        if !learned.is_empty()
            && let Err(error) = self.write(learned)
        {
            log::debug!("the unchanged files are not cached: {error}");
        }
    }

    fn write(&self, learned: HashMap<BlobKey, Vec<Row>>) -> io::Result<()> {
        let (archives, rows) = self.merged_with(learned);
        let (archives, rows) = without_unused_archives(archives, rows);
        let header = header::encode(&Header {
            top: self.top.clone(),
            filesystem: self.filesystem.clone(),
            archives,
            rows: rows.len(),
            checksum: crc32fast::hash(rows.as_bytes()),
        })?;
        directory::write_entry(&self.cache_directory, &self.entry_name, &[&header, rows.as_bytes()])
    }

    /// The archives and the rows that are to be stored: those that were `learned`, and the old ones that still count.
    fn merged_with(&self, learned: HashMap<BlobKey, Vec<Row>>) -> (Vec<BlobKey>, Vec<Row>) {
        let mut archives = Vec::new();
        let mut rows = Vec::new();
        for (archive, mut of_archive) in learned {
            of_archive.iter_mut().for_each(|row| row.archive = archives.len() as u32);
            archives.push(archive);
            if rows.is_empty() { rows = of_archive } else { rows.append(&mut of_archive) }
        }
        let mut place_of = |key: &BlobKey| {
            archives.iter().position(|other| other == key).unwrap_or_else(|| {
                archives.push(*key);
                archives.len() - 1
            })
        };
        let places: Vec<usize> = self.archives.iter().map(&mut place_of).collect();
        let mut first = 0;
        for of_file in self.rows.chunk_by(|one, other| one.numbers.inode == other.numbers.inode) {
            let absences = if self.is_met[first].load(Relaxed) { 0 } else { of_file[0].absences + 1 };
            if absences < MOST_ABSENCES {
                rows.extend(of_file.iter().map(|row| Row {
                    archive: places[row.archive as usize] as u32,
                    absences,
                    ..*row
                }));
            }
            first += of_file.len();
        }
        // Of equal rows, the one that was just learned stays first.
        rows.sort_by_key(Row::order);
        drop_outdated(&mut rows);
        (archives, rows)
    }
}

/// Keeps only the rows of each file's latest state, and of those only the ones about its latest few archives.
fn drop_outdated(rows: &mut Vec<Row>) {
    let mut archive_count = 1;
    rows.dedup_by(|row, kept| {
        if row.numbers.inode != kept.numbers.inode {
            archive_count = 1;
            return false;
        }
        if row.numbers != kept.numbers || row.order() == kept.order() {
            return true;
        }
        archive_count += usize::from(row.archive != kept.archive);
        archive_count > ARCHIVES_FOR_A_FILE
    });
}

fn without_unused_archives(archives: Vec<BlobKey>, mut rows: Vec<Row>) -> (Vec<BlobKey>, Vec<Row>) {
    let mut is_used = vec![false; archives.len()];
    rows.iter().for_each(|row| is_used[row.archive as usize] = true);
    let mut used = Vec::new();
    let mut places = Vec::new();
    for (archive, is_used) in archives.into_iter().zip(is_used) {
        places.push(used.len() as u32);
        used.extend(is_used.then_some(archive));
    }
    rows.iter_mut().for_each(|row| row.archive = places[row.archive as usize]);
    (used, rows)
}

/// The archives and the rows of `entry`, if that is sound and is about this `filesystem`.
fn load(entry: &Path, filesystem: &StampingFilesystem) -> Option<(Vec<BlobKey>, Vec<Row>)> {
    let file = File::open(entry).ok()?;
    let (header, start) = header::read::<Header>(&file)?;
    let len = file.metadata().ok()?.len() - start;
    if header.filesystem != *filesystem || header.rows.checked_mul(size_of::<Row>())? as u64 != len {
        return None;
    }
    let mut rows = vec![Row::new_zeroed(); header.rows];
    file.read_exact_at(rows.as_mut_bytes(), start).ok()?;
    // Entries that were used longest ago go first.
    let _ = file.set_modified(std::time::SystemTime::now());
    (crc32fast::hash(rows.as_bytes()) == header.checksum).then_some((header.archives, rows))
}

/// Whether the directory that `entry` is about is still there.
pub(super) fn is_useful(entry: &File) -> bool {
    let Some((header, _)) = header::read::<Header>(entry) else { return false };
    let top = host::open_dir(path::host(&header.top));
    top.is_ok_and(|top| StampingFilesystem::of(top) == Some(header.filesystem))
}
