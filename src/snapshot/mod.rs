//! A snapshot: an archive, an image or a directory as one tree with readable contents.
//!
//! Verbs see a [`Snapshot`] and its [`Entry`]s, and never what it was opened from. [`open`] has a file for each kind of
//! source, and [`read_many`] is the one way to read many files.

pub mod announce;
pub mod compare;
mod confirm;
pub mod content;
pub mod entry;
mod member_blob;
mod members;
pub mod omit;
mod omitted;
pub mod open;
pub mod options;
pub mod read_many;
pub mod recognize;
mod roots;
#[cfg(test)]
pub mod sample;
pub mod select;
pub mod source;
mod tree_digest;

use crate::compress::decompressed::Decompressed;
use crate::compress::seek_table::SeekTable;
use crate::host::temp_file;
use crate::index::file_cache::FileCache;
use crate::model::code::{Code, Severity};
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::{Finding, Findings};
use crate::model::hint::Hint;
use crate::model::path::{self, Escaped};
use crate::model::record::PackRecord;
use crate::model::warning::{Warning, WarningCode};
use crate::tree::links::{self, Graph, Verdict};
use crate::tree::walk::Walk;
use crate::tree::{Id, Summary, TOP};
use crate::work::monitor::Monitor;
use announce::Announced;
use content::{FileReader, Opener};
use entry::Entry;
use members::{Members, Store};
use omit::{GitIgnores, HostRepository};
use open::opened::Trust;
use read_many::PrefetchLimits;
use roots::Roots;
use select::Choice;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::{io, iter};

/// A validated, immutable tree, and the way to its contents. It can be shared between threads.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let (workspace, archive) = (scratch.path().join("ws"), scratch.path().join("ws.tar.gz"));
/// # std::fs::create_dir_all(workspace.join("etc"))?;
/// # std::fs::write(workspace.join("etc/motd"), "hello")?;
/// # std::process::Command::new("tar").arg("czf").arg(&archive).arg("-C").arg(&workspace).arg("etc").status()?;
/// use tarview::{OpenOptions, Snapshot};
///
/// let snapshot = Snapshot::open(&archive, &OpenOptions::default())?;
/// let paths: Vec<_> = snapshot.walk().map(|entry| entry.path().to_vec()).collect();
/// assert_eq!(paths, [&b"etc"[..], b"etc/motd"]);
/// assert_eq!(std::io::read_to_string(snapshot.read("etc/motd")?)?, "hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Snapshot {
    members: Members,
    /// The members that walks and jobs take.
    choice: Choice,
    findings: Findings,
    /// What its source says of itself.
    record: PackRecord,
    /// The files and the directories that it is read from, where they have paths or URLs.
    locations: Vec<PathBuf>,
    trust: Trust,
    /// Whether a file was taken as the top. It is then the only member.
    is_one_file: bool,
    cache_directory: Option<PathBuf>,
    monitor: Monitor,
}

/// Finding members, and reading them.
impl Snapshot {
    /// The directory that holds everything.
    pub fn top(&self) -> Entry<'_> {
        self.entry(TOP)
    }

    /// The member at `path`, if there is one. No link is followed.
    pub fn get(&self, path: impl AsRef<Path>) -> Option<Entry<'_>> {
        self.id_of(path::bytes(path.as_ref())).map(|id| self.entry(id))
    }

    /// The members that were asked for and are not excluded: depth first, with each directory's names sorted bytewise.
    pub fn walk(&self) -> impl Iterator<Item = Entry<'_>> {
        self.choice.chosen.iter().flat_map(move |&start| {
            let own = (start != TOP).then(|| self.entry(start));
            let mut walk = Walk::new(&self.members.tree, start);
            own.into_iter().chain(iter::from_fn(move || self.next_included(&mut walk)))
        })
    }

    fn next_included(&self, walk: &mut Walk<'_>) -> Option<Entry<'_>> {
        loop {
            let id = walk.next()?;
            // What is excluded from a directory has not been captured.
            if self.is_directory() || !self.choice.selection.excludes(walk.path(), self.entry(id).is_dir()) {
                return Some(Entry::with_path(&self.members, id, walk.path().to_vec()));
            }
            walk.skip_below();
        }
    }

    /// Opens the file at `path` for reading. Links are followed, inside the snapshot only.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<FileReader<'_>> {
        let path = path::bytes(path.as_ref());
        Entry::with_path(&self.members, self.members.resolve(path)?, path.to_vec()).read()
    }

    /// Runs `read` on each of the regular files `entries`, and returns the results in the same order.
    ///
    /// The files are read on several threads and in the order of the archive, which in a compressed one is much faster
    /// than reading them one by one.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # std::fs::write(dir.path().join("a.txt"), "one\ntwo\n")?;
    /// use tarview::{Kind, OpenOptions, Snapshot};
    ///
    /// let snapshot = Snapshot::open(&dir, &OpenOptions::default())?;
    /// let files: Vec<_> = snapshot.walk().filter(|entry| entry.meta().kind == Kind::File).collect();
    /// let lines = snapshot.read_many(&files, |_, file| Ok(std::io::read_to_string(file)?.lines().count()))?;
    /// assert_eq!(lines, [2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read_many<'a, T: Send>(
        &self,
        entries: &[Entry<'a>],
        read: impl Fn(&Entry<'a>, FileReader<'a>) -> io::Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let locations: Vec<_> = entries.iter().map(Entry::location).collect();
        let _announced = self.announce(entries.iter().filter(|entry| entry.is_of(&self.members)).map(Entry::id));
        let read_one = |(): &mut (), number: usize| {
            let entry = &entries[number];
            self.monitor.advance(0).with_path(entry.path())?;
            read(entry, entry.read()?).with_path(entry.path())
        };
        read_many::in_best_order(&locations, || (), read_one)
    }

    pub(crate) fn entry(&self, id: Id) -> Entry<'_> {
        Entry::new(&self.members, id)
    }

    pub(crate) fn path_of(&self, id: Id) -> Vec<u8> {
        self.members.tree.path(id)
    }

    /// The member at `path`. No link is followed.
    pub(crate) fn id_of(&self, path: &[u8]) -> Option<Id> {
        self.members.tree.lookup(path)
    }

    /// The member that [`Snapshot::read`] would open for `path`.
    pub(crate) fn id_behind(&self, path: &[u8]) -> Option<Id> {
        self.members.resolve(path).ok()
    }

    /// Every member below the top, asked for or not, in the order of the archive. A directory comes before its entries.
    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = Id> + '_ {
        self.members.tree.ids()
    }

    /// One more than the highest id, which is the length for a table with a row for each member.
    pub(crate) fn id_count(&self) -> usize {
        self.members.tree.len()
    }

    /// Every member below the top, asked for or not, in the order of a walk.
    pub(crate) fn walk_all(&self) -> Walk<'_> {
        Walk::new(&self.members.tree, TOP)
    }

    pub(crate) fn opener(&self) -> Opener<'_> {
        Opener::new(&self.members)
    }

    /// Says that the files `ids` are about to be read in this order, which is not the archive's.
    pub(crate) fn expect_reads(&self, ids: impl Iterator<Item = Id>) {
        let streams = self.members.streams();
        let is_compressed = streams.iter().any(|stream| stream.table().codec.is_some());
        if is_compressed && read_many::is_scattered(ids.map(|id| self.entry(id).location())) {
            streams.iter().for_each(Decompressed::expect_scattered_reads);
        }
    }

    /// Says that the files `ids` are about to be read, so that a remote archive fetches those.
    pub(crate) fn announce(&self, ids: impl Iterator<Item = Id>) -> Announced<'_> {
        announce::announce(&self.members, ids)
    }

    /// Says that they are about to be compared with others, which reads only those whose digests are not known.
    pub(crate) fn announce_comparing(&self, ids: impl Iterator<Item = Id>) -> Announced<'_> {
        self.announce(ids.filter(|&id| !self.entry(id).has_stated_digest()))
    }

    /// Fails if a link, a directory or an empty file that was asked for is not as a separate index has said.
    pub(crate) fn confirm_headers(&self) -> Result<()> {
        let name = self.locations.first().map_or(&b"the archive"[..], |location| path::bytes(location));
        confirm::confirm_headers(&self.members, self.walk().map(|entry| entry.id())).with_path(name)
    }

    /// How far it pays to fetch files ahead of a reader.
    pub(crate) fn prefetch_limits(&self) -> PrefetchLimits {
        PrefetchLimits::for_streams(self.members.streams())
    }

    /// Makes every temporary file that reading it may come to need, and fails unless there is room to fill them.
    pub(crate) fn create_spill_files(&self) -> io::Result<()> {
        temp_file::require_room(self.members.create_spill_files()?)
    }
}

/// What is known about it as a whole.
impl Snapshot {
    /// The warnings about the archive and, with `salvage`, what was left out: the first hundred of each kind.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.code.severity() > Severity::Note)
    }

    /// How many findings of one kind there are in all.
    pub fn count(&self, code: Code) -> u64 {
        self.findings.counts().get(&code).copied().unwrap_or(0)
    }

    /// The parts of a directory that could not be read, or that vanished, and are therefore missing from the snapshot.
    pub fn unreadable(&self) -> &[Warning] {
        &self.members.unreadable
    }

    /// A value for [`OpenOptions::root`](crate::OpenOptions::root) that would make absolute links resolve, if none was
    /// given.
    pub fn suggested_root(&self) -> Option<Vec<u8>> {
        self.members.suggested_root()
    }

    /// Whether it was opened by a portable index, so that its contents are validated only as they are read.
    pub fn is_validated_by_index(&self) -> bool {
        self.trust != Trust::Full
    }

    pub(crate) fn trust(&self) -> Trust {
        self.trust
    }

    /// Whether reading it may have to wait for a server.
    pub(crate) fn is_remote(&self) -> bool {
        self.members.is_remote()
    }

    pub(crate) fn all_findings(&self) -> &Findings {
        &self.findings
    }

    /// What a copy of it will lack: what could not be captured, what salvage gave up on, and what dumps only list.
    pub(crate) fn losses(&self) -> Vec<Warning> {
        let mut losses = self.unreadable().to_vec();
        if self.is_salvaged() {
            let message = "the archive is damaged, so members may be missing";
            losses.push(Warning::exception(b".", WarningCode::Salvaged, message));
        }
        if self.incomplete_dump().is_some() {
            losses.push(Warning::note(b".", WarningCode::IncompleteDump, "the dumps lack files that they list"));
        }
        losses
    }

    pub(crate) fn incomplete_dump(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.code == Code::IncompleteDump)
    }

    pub(crate) fn is_salvaged(&self) -> bool {
        self.findings.has_errors()
    }

    pub(crate) fn summary(&self) -> Summary {
        self.members.tree.summary
    }

    /// What its source says of itself.
    pub(crate) fn record(&self) -> &PackRecord {
        &self.record
    }

    /// The same, with all that was left out on opening it.
    pub(crate) fn full_record(&self) -> PackRecord {
        let mut record = self.record.clone();
        record.merge(omitted::as_record(&self.members, &self.choice));
        record
    }

    /// The user and the group of the top. If no member names it, those of its only directory stand in.
    pub(crate) fn top_owner(&self) -> (u32, u32) {
        let owner = |entry: Entry<'_>| (entry.meta().uid, entry.meta().gid);
        if !self.top().is_implied() {
            return owner(self.top());
        }
        let only_dir = self.top().only_child().filter(Entry::is_dir);
        self.record.top_owner.or(only_dir.map(owner)).unwrap_or((0, 0))
    }

    /// The paths or the URLs of the files and directories that it is read from. The source itself comes first.
    pub(crate) fn locations(&self) -> &[PathBuf] {
        &self.locations
    }

    /// What is known of the compression of the archive, or of each layer.
    pub(crate) fn seek_tables(&self) -> impl Iterator<Item = &SeekTable> {
        self.members.streams().iter().map(Decompressed::table)
    }

    pub(crate) fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.members.is_directory()
    }

    pub(crate) fn is_one_file(&self) -> bool {
        self.is_one_file
    }

    /// Whether it is an image's own archive or layout, opened as a plain tree, as far as that is cheap to tell.
    pub(crate) fn looks_like_image(&self) -> bool {
        recognize::looks_like_image(&self.members)
    }

    /// A number that no other snapshot of this process has.
    pub(crate) fn serial(&self) -> u64 {
        self.members.serial
    }
}

/// Checkpoints, and the cache of unchanged files.
impl Snapshot {
    pub(crate) fn is_checkpoint(&self) -> bool {
        matches!(self.members.store, Store::Chain(_))
    }

    /// The paths of the archives that a checkpoint rests on.
    pub(crate) fn bases(&self) -> &[PathBuf] {
        if self.is_checkpoint() { self.locations.get(1..).unwrap_or_default() } else { &[] }
    }

    /// The digest of all its members and their bytes.
    pub(crate) fn tree_digest(&self) -> Result<String> {
        tree_digest::of(&self.members, &self.monitor)
    }

    pub(crate) fn cache_directory(&self) -> Option<&Path> {
        self.cache_directory.as_deref()
    }

    /// What is known about its files, if it is a directory.
    pub(crate) fn file_cache(&self) -> Option<&FileCache> {
        self.members.file_cache()
    }

    /// What is known about the files of another directory, `top` at `real_path`, if it was opened with a cache.
    pub(crate) fn file_cache_of(&self, top: BorrowedFd<'_>, real_path: &Path) -> Option<FileCache> {
        FileCache::open(self.cache_directory.as_deref()?, top, real_path)
    }
}

/// Its symlinks.
impl Snapshot {
    pub(crate) fn roots(&self) -> &Roots {
        &self.members.roots
    }

    /// Its members, for a resolver that is to judge links over only some of them, or over more.
    pub(crate) fn graph(&self) -> &(impl Graph + use<>) {
        &*self.members.tree
    }

    /// The findings about links that lead outside, or that have to be rebased.
    pub(crate) fn link_findings(&self) -> Vec<Finding> {
        self.members.link_findings()
    }

    /// How many links a mount makes inert.
    pub(crate) fn outside_links(&self) -> usize {
        let doubtful = links::doubtful_links(&self.members.tree).into_iter();
        doubtful.filter(|&link| matches!(self.members.verdict(link), Verdict::Outside(_))).count()
    }
}

/// What was asked for.
impl Snapshot {
    /// The paths that were asked for and name nothing, which takes
    /// [`OpenOptions::allow_unmatched`](crate::OpenOptions::allow_unmatched).
    pub fn unmatched(&self) -> &[Vec<u8>] {
        &self.choice.unmatched
    }

    /// The error for a `path` that names nothing.
    pub(crate) fn no_match(&self, path: &[u8]) -> Error {
        let Some(unreadable) = self.unreadable().first() else { return Error::NoMatch(path.to_vec()) };
        let problem = format!("{}: no such member", Escaped(path));
        Error::PartlyUnreadable { problem, unreadable: Box::new(unreadable.clone()) }
    }

    /// What may have been meant by a `path` that names nothing.
    pub(crate) fn near_match(&self, path: &[u8]) -> Option<Hint> {
        select::near_match(&self.members, path)
    }

    /// The paths to [`Snapshot::read`] for `path`: itself, or those of all but directories that it matches as a glob.
    pub(crate) fn expand(&self, path: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.choice.expand(&self.members, path)
    }

    /// What git ignores in it, if it was opened to leave that out.
    pub(crate) fn git_ignores(&self) -> Option<&GitIgnores> {
        self.choice.selection.git.as_ref()
    }

    /// The same for the directory `dir` of this machine, by that directory's own rules.
    pub(crate) fn git_rules_of(&self, dir: &Path) -> io::Result<Option<HostRepository>> {
        let selection = &self.choice.selection;
        selection.git.as_ref().map(|_| HostRepository::around(dir, selection.user_git_config)).transpose()
    }

    /// Whether it was opened with no paths and no exclusions.
    pub(crate) fn is_whole(&self) -> bool {
        !self.is_partial() && !self.choice.selection.has_exclusions()
    }

    /// Whether only some paths were asked for.
    pub(crate) fn is_partial(&self) -> bool {
        self.choice.is_partial()
    }

    /// The directories that lead to what was asked for, and were not asked for themselves.
    pub(crate) fn on_the_way(&self) -> impl Iterator<Item = Id> + '_ {
        self.choice.chosen.iter().flat_map(|&id| self.members.tree.ancestry(id).skip(1))
    }

    /// For each id, whether it is among those of [`Snapshot::walk`] or on the way to one.
    pub(crate) fn selected(&self) -> Vec<bool> {
        let mut selected = vec![false; self.id_count()];
        for id in self.walk().map(|entry| entry.id()).chain(self.on_the_way()).chain([TOP]) {
            selected[id as usize] = true;
        }
        selected
    }
}
