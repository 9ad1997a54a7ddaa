//! The on-disk cache of a scan. It holds facts about one exact file, and losing it costs time only.
//!
//! An entry is a checksummed header and then the tables, each chunk with a checksum of its own in the header. Chunks are
//! read when first used. If one is damaged, the archive is scanned again, which gives the same bytes.

use crate::compress::Layout;
use crate::host::accounts::Accounts;
use crate::host::{self, FileState, Fingerprint, NewFile};
use crate::model::finding::Findings;
use crate::model::path;
use crate::model::record::PackRecord;
use crate::model::table::Column;
use crate::tree::{Summary, Tree};
use etcetera::BaseStrategy;
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

/// Starts every entry. The number goes up with any change to what a scan yields or how it is stored, and is in the
/// machine's byte order, as the tables are.
const MAGIC: [u8; 8] = u64::to_ne_bytes(0x7476_6978_0000_0008);
/// The magic, then the header's length and checksum.
const PREAMBLE: usize = 16;
/// The most that the cache takes on disk. Entries that were used longest ago go first.
const CAP: u64 = 2 << 30;
const SUFFIX: &str = "index";

/// All that reading an archive, or a stack of layers, through has shown.
pub struct Scan {
    pub tree: Tree,
    pub layouts: Vec<Layout>,
    pub findings: Findings,
    /// The names in ACLs that the tree has this machine's ids for.
    pub accounts: Accounts,
    pub record: PackRecord,
}

impl Scan {
    fn columns(&mut self) -> Vec<&mut dyn Column> {
        self.tree
            .columns_mut()
            .into_iter()
            .chain(self.layouts.iter_mut().map(|layout| &mut layout.windows as &mut dyn Column))
            .collect()
    }
}

/// A file that a scan read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub path: Vec<u8>,
    pub fingerprint: Fingerprint,
    /// If the file is an archive that holds what was read, the path of that member.
    pub member: Option<Vec<u8>>,
}

impl Origin {
    /// Whether the file at its path is still in that state.
    fn is_current(&self) -> bool {
        let now = || {
            let file = rustix::fs::open(path::host(&self.path), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
            Fingerprint::of(&file, FileState::of(&file).ok()?)
        };
        now().as_ref() == Some(&self.fingerprint)
    }
}

/// What a scan is of, and how it was made.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key {
    pub origins: Vec<Origin>,
    /// Everything else that the result depends on.
    pub recipe: String,
}

#[derive(Serialize, Deserialize)]
struct Header<Layouts, Seen> {
    version: String,
    key: Key,
    summary: Summary,
    layouts: Layouts,
    findings: Seen,
    accounts: Accounts,
    record: Vec<u8>,
    /// For each table, its rows and the checksum of each chunk.
    columns: Vec<(usize, Vec<u32>)>,
}

type OwnedHeader = Header<Vec<Layout>, Findings>;

/// `$XDG_CACHE_HOME/tarview`.
pub fn directory() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("tarview"))
}

impl Key {
    /// The same for every state of the same files, so that a new entry replaces a stale one.
    fn file_name(&self) -> String {
        let files: Vec<_> =
            self.origins.iter().map(|origin| (origin.fingerprint.identity.file(), &origin.member)).collect();
        format!("{}.{SUFFIX}", hex::encode(&Sha256::digest(format!("{files:?} {}", self.recipe))[..16]))
    }

    fn matches(&self, other: &Key) -> bool {
        fn contents(origin: &Origin) -> (&Fingerprint, &Option<Vec<u8>>) {
            (&origin.fingerprint, &origin.member)
        }
        self.recipe == other.recipe && self.origins.iter().map(contents).eq(other.origins.iter().map(contents))
    }
}

/// Opens an entry of this user's and this version. Returns where its tables start as well.
fn open(entry: &Path) -> Option<(File, OwnedHeader, u64)> {
    let file = File::open(entry).ok()?;
    let metadata = file.metadata().ok().filter(|metadata| metadata.uid() == rustix::process::geteuid().as_raw())?;
    let mut preamble = [0; PREAMBLE];
    file.read_exact_at(&mut preamble, 0).ok()?;
    let ([len, sum], _) = preamble.strip_prefix(&MAGIC)?.as_chunks() else { return None };
    let (len, sum) = (u32::from_le_bytes(*len), u32::from_le_bytes(*sum));
    let mut bytes = vec![0; Some(len).filter(|&len| u64::from(len) <= metadata.len())? as usize];
    file.read_exact_at(&mut bytes, PREAMBLE as u64).ok().filter(|()| crc32fast::hash(&bytes) == sum)?;
    let header: OwnedHeader = postcard::from_bytes(&bytes).ok()?;
    (header.version == env!("CARGO_PKG_VERSION")).then_some((file, header, PREAMBLE as u64 + u64::from(len)))
}

/// The cached scan for `key` in `directory`. `rescan` is called if a part of it turns out to be damaged.
pub fn load(directory: &Path, key: &Key, rescan: impl FnOnce() -> Option<Scan> + Send + 'static) -> Option<Scan> {
    let entry = directory.join(key.file_name());
    let (file, header, mut offset) = open(&entry)?;
    if !header.key.matches(key) || !header.accounts.are_current() {
        return None;
    }
    let file_len = file.metadata().ok()?.len();
    let _ = file.set_modified(SystemTime::now());
    let fresh = LazyLock::new(move || {
        let _ = fs::remove_file(entry);
        rescan().map(Mutex::new)
    });
    let shared = Arc::new((file, fresh));
    let mut scan = Scan {
        tree: Tree::default(),
        layouts: header.layouts,
        findings: header.findings,
        accounts: header.accounts,
        record: PackRecord::decode(&header.record).ok()?,
    };
    scan.tree.summary = header.summary;
    let columns = Some(scan.columns()).filter(|columns| columns.len() == header.columns.len())?;
    for (number, (column, (rows, sums))) in columns.into_iter().zip(header.columns).enumerate() {
        let ((row_len, chunk_len), start, shared) = (column.sizes(), offset, shared.clone());
        let len = rows.checked_mul(row_len).filter(|len| len.div_ceil(chunk_len) == sums.len())?;
        offset = offset.checked_add(len as u64).filter(|&end| end <= file_len)?;
        let read = move |at: usize, chunk: &mut [u8]| {
            let (file, fresh) = &*shared;
            let is_sound = |chunk: &[u8]| crc32fast::hash(chunk) == sums[at / chunk_len];
            if file.read_exact_at(chunk, start + at as u64).is_err() || !is_sound(chunk) {
                let again = fresh.as_ref().map(|scan| scan.lock().columns()[number].chunk_at(at).to_vec());
                chunk.copy_from_slice(
                    &again
                        .filter(|again| is_sound(again))
                        .expect("the cached index is damaged, and the archive no longer reads as it did"),
                );
            }
        };
        column.attach(rows, Box::new(read));
    }
    Some(scan)
}

/// Where a scan is to be stored, and what it rests on.
pub struct Slot {
    pub directory: PathBuf,
    pub key: Key,
    pub accounts: Accounts,
}

/// Writes an entry, which appears whole or not at all.
pub fn store(
    slot: &Slot,
    tree: &Tree,
    layouts: &[&Layout],
    findings: &Findings,
    record: &PackRecord,
) -> io::Result<()> {
    let Slot { directory, key, accounts } = slot;
    let tables: Vec<&dyn Column> =
        tree.columns().into_iter().chain(layouts.iter().map(|layout| &layout.windows as &dyn Column)).collect();
    let describe = |column: &&dyn Column| {
        (
            column.chunks().map(<[u8]>::len).sum::<usize>() / column.sizes().0,
            column.chunks().map(crc32fast::hash).collect(),
        )
    };
    let columns: Vec<(usize, Vec<u32>)> = tables.iter().map(describe).collect();
    let len: usize = tables.iter().zip(&columns).map(|(column, (rows, _))| rows * column.sizes().0).sum();
    let version = env!("CARGO_PKG_VERSION").into();
    let header = Header {
        version,
        key: key.clone(),
        summary: tree.summary,
        layouts,
        findings,
        accounts: accounts.clone(),
        record: record.encode(),
        columns,
    };
    let header = postcard::to_stdvec(&header).map_err(io::Error::other)?;
    let room = CAP.checked_sub((PREAMBLE + header.len() + len) as u64).ok_or(io::ErrorKind::FileTooLarge)?;
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    shrink(directory, room)?;
    let handle = host::open_dir(directory)?;
    let entry = NewFile::create(handle.as_fd())?;
    let mut out = BufWriter::new(&entry.file);
    out.write_all(
        &[&MAGIC[..], &(header.len() as u32).to_le_bytes(), &crc32fast::hash(&header).to_le_bytes(), &header].concat(),
    )?;
    for column in tables {
        column.chunks().try_for_each(|chunk| out.write_all(chunk))?;
    }
    out.into_inner()?;
    // Not synced: what a crash leaves fails its checksums.
    entry.publish(key.file_name().as_bytes(), true)
}

fn entries(directory: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    Ok(fs::read_dir(directory)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|entry| entry.extension().is_some_and(|suffix| suffix == SUFFIX)))
}

fn shrink(directory: &Path, mut room: u64) -> io::Result<()> {
    let mut newest_first: Vec<_> =
        entries(directory)?.filter_map(|entry| Some((entry.metadata().ok()?, entry))).collect();
    newest_first.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    for (metadata, entry) in newest_first {
        match room.checked_sub(metadata.len()) {
            Some(left) => room = left,
            None => drop(fs::remove_file(entry)),
        }
    }
    Ok(())
}

/// Deletes the entries that can never be used again, their archive being gone or changed. Returns how many.
pub fn prune(directory: &Path) -> usize {
    let is_useless =
        |entry: &PathBuf| !open(entry).is_some_and(|(_, header, _)| header.key.origins.iter().all(Origin::is_current));
    entries(directory)
        .map_or(0, |entries| entries.filter(is_useless).filter(|entry| fs::remove_file(entry).is_ok()).count())
}
