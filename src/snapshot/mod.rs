//! The one way in: an archive, an image or a directory becomes a tree with readable contents.

mod archive;
mod check;
mod content;
mod digest;
mod directory;
mod entry;
mod image;
pub mod omit;
mod omitted;
mod open;
pub mod options;
pub mod part;
mod roots;
mod scan;
mod select;
mod strip;
mod validate;

pub(crate) use check::is_other_than_archive;
pub use check::{Report, check};
pub(crate) use content::{Content, Opener};
pub use entry::Entry;
pub(crate) use image::is_image_directory;
pub use options::OpenOptions;

use crate::compress::Source;
use crate::index::{self, Slot};
use crate::model::code::{Code, Severity};
use crate::model::finding::{Finding, Findings};
use crate::model::record::PackRecord;
use crate::model::warning::{Warning, WarningCode};
use crate::tree::links::{self, Resolver, Verdict};
use crate::tree::{Id, TOP, Tree};
use crate::work::monitor::Monitor;
use parking_lot::Mutex;
use roots::Roots;
use select::{Match, Selection};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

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
    pub(crate) tree: Tree,
    store: Store,
    findings: Findings,
    /// What could not be captured of a directory.
    pub(crate) missed: Vec<Warning>,
    /// What its source says of itself.
    pub(crate) record: PackRecord,
    pub(crate) roots: Roots,
    /// For an image, the archive or the directory that holds its layers.
    holder: Option<Arc<Snapshot>>,
    /// Whether a file was taken as the top. It is then the only member.
    pub(crate) is_one_file: bool,
    /// Whether its names are still as stored, although components are to be stripped.
    awaits_stripping: bool,
    selection: Selection,
    /// What each path that was asked for names.
    matches: Vec<Match>,
    /// The members that were asked for, none below another.
    chosen: Vec<Id>,
    unmatched: Vec<Vec<u8>>,
    resolver: Mutex<Resolver>,
    /// The files or the directory that it is read from, where they have paths.
    pub(crate) locations: Vec<PathBuf>,
    pub(crate) monitor: Monitor,
    /// Where its index belongs, if it was scanned and is worth caching.
    unsaved: Option<Slot>,
}

enum Store {
    /// A source for each layer.
    Archive(Vec<Source>),
    Directory(OwnedFd),
}

impl Snapshot {
    pub(crate) fn save_index(&self) {
        if let Some(slot) = &self.unsaved {
            let layouts: Vec<_> = self.sources().iter().map(|source| &*source.layout).collect();
            index::store(slot, &self.tree, &layouts, &self.findings, &self.record)
                .unwrap_or_else(|error| log::debug!("the index is not cached: {error}"));
        }
    }

    fn sources(&self) -> &[Source] {
        match &self.store {
            Store::Archive(sources) => sources,
            Store::Directory(_) => &[],
        }
    }

    /// Makes every temporary file that reading it may come to need, and fails unless there is room to fill them.
    pub(crate) fn prepare_spills(&self) -> std::io::Result<()> {
        let of_holder = self.holder.iter().flat_map(|holder| holder.sources());
        Source::prepare_spills(self.sources().iter().chain(of_holder))
    }

    /// Whether some of it can only be decoded in order, so that readers who drift apart would have it spilled.
    pub(crate) fn is_one_way(&self) -> bool {
        self.sources().iter().any(|source| source.layout.unspilled_len() > 0)
    }

    fn new(tree: Tree, store: Store, findings: Findings, options: &OpenOptions) -> Snapshot {
        Snapshot {
            tree,
            store,
            findings,
            missed: Vec::new(),
            record: PackRecord::default(),
            roots: Roots::default(),
            holder: None,
            is_one_file: false,
            awaits_stripping: false,
            selection: Selection::default(),
            matches: Vec::new(),
            chosen: vec![TOP],
            unmatched: Vec::new(),
            resolver: Mutex::default(),
            locations: Vec::new(),
            monitor: options.monitor.clone(),
            unsaved: None,
        }
    }

    pub(crate) fn verdict(&self, link: Id) -> Verdict {
        self.resolver.lock().verdict(&self.tree, link)
    }

    /// The texts that mean what `link` does: the stored one, and its rebased form.
    pub(crate) fn spellings(&self, link: Id) -> impl Iterator<Item = Vec<u8>> {
        let rebased = if let Verdict::Rebased(text) = self.verdict(link) { Some(text) } else { None };
        std::iter::once(self.tree.target(link).to_vec()).chain(rebased)
    }

    /// The member at `path`, with every link on the way followed inside the snapshot.
    pub(crate) fn follow(&self, path: &[u8]) -> Option<Id> {
        self.resolver.lock().follow(&self.tree, path)
    }

    /// The warnings about the archive and, with `salvage`, what was left out: the first hundred of each kind.
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.code.severity() > Severity::Note)
    }

    /// How many findings of one kind there are in all.
    pub fn count(&self, code: Code) -> u64 {
        self.findings.counts().get(&code).copied().unwrap_or(0)
    }

    /// What a copy of it will lack: what could not be captured, what salvage gave up on, and what dumps only list.
    pub(crate) fn losses(&self) -> Vec<Warning> {
        let salvaged =
            Warning::exception(b".", WarningCode::Salvaged, "the archive is damaged, so members may be missing");
        let incomplete = Warning::note(b".", WarningCode::IncompleteDump, "the dumps lack files that they list");
        let mut losses = self.missed.clone();
        losses.extend(self.findings.has_errors().then_some(salvaged));
        losses.extend(self.findings.has(Code::IncompleteDump).then_some(incomplete));
        losses
    }

    pub(crate) fn incomplete_dump(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.code == Code::IncompleteDump)
    }

    pub(crate) fn is_salvaged(&self) -> bool {
        self.findings.has_errors()
    }

    /// The user and the group of the top. If no member names it, those of its only directory stand in.
    pub(crate) fn top_owner(&self) -> (u32, u32) {
        let owner = |id: Id| (self.tree.node(id).meta().uid, self.tree.node(id).meta().gid);
        if !self.tree.node(TOP).is_implied() {
            return owner(TOP);
        }
        let only_dir = self.tree.only_entry(TOP).filter(|&id| self.tree.node(id).is_dir());
        self.record.top_owner.or(only_dir.map(owner)).unwrap_or((0, 0))
    }

    /// The paths of the files and directories that it is read from.
    pub(crate) fn all_locations(&self) -> impl Iterator<Item = &PathBuf> {
        self.locations.iter().chain(self.holder.iter().flat_map(|holder| &holder.locations))
    }

    /// How many links a mount makes inert.
    pub(crate) fn outside_links(&self) -> usize {
        self.tree.doubtful_links().filter(|&link| matches!(self.verdict(link), Verdict::Outside(_))).count()
    }

    /// A root that would make absolute links resolve, if none is known.
    pub(crate) fn suggested_root(&self) -> Option<Vec<u8>> {
        if self.roots.given.is_some() {
            return None;
        }
        links::suggest_root(&self.tree).filter(|root| !self.roots.all().contains(root))
    }

    /// Whether it was made of layers.
    pub(crate) fn is_layered(&self) -> bool {
        self.holder.is_some() || self.sources().len() > 1
    }

    pub(crate) fn is_directory(&self) -> bool {
        matches!(self.store, Store::Directory(_))
    }

    /// Whether reading its files out of order costs more than reading them in order.
    pub(crate) fn is_compressed(&self) -> bool {
        self.sources().iter().any(|source| source.layout.codec.is_some())
    }
}
