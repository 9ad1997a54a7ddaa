//! The one way in: an archive, an image or a directory becomes a tree with readable contents.

mod archive;
mod check;
mod content;
mod directory;
mod entry;
mod image;
mod options;
mod part;
mod scan;
mod select;

pub use check::{Report, check};
pub(crate) use content::{Content, Opener};
pub use entry::Entry;
pub use options::{ImageChoice, OpenOptions};

use crate::error::{About, Error, Remark, Result};
use crate::findings::Severity;
use crate::index::{self, Key};
use crate::links::{self, Resolver};
use crate::monitor::Monitor;
use crate::observation::{Code, Observation, Observations};
use crate::path;
use crate::source::{self, Source};
use crate::tree::{Id, TOP, Tree};
use parking_lot::Mutex;
use scan::Purpose;
use select::Selection;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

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
    seen: Observations,
    /// What could not be captured of a directory.
    pub(crate) missed: Vec<Remark>,
    /// The paths that the top is known to have had. The first `given_roots` of them came from the user.
    roots: Vec<Vec<u8>>,
    given_roots: usize,
    is_image: bool,
    selection: Selection,
    /// The members that were asked for, none below another.
    chosen: Vec<Id>,
    unmatched: Vec<Vec<u8>>,
    resolver: Mutex<Resolver>,
    /// The files or the directory that it is read from, where they have paths.
    pub(crate) locations: Vec<PathBuf>,
    pub(crate) monitor: Monitor,
    /// Where its index belongs, if it was scanned and is worth caching.
    unsaved: Option<(PathBuf, Key)>,
}

enum Store {
    /// A source for each layer.
    Archive(Vec<Source>),
    Directory(OwnedFd),
}

impl Snapshot {
    /// Reads an archive through and validates it, or captures a directory's members. `-` is standard input.
    pub fn open(source: impl AsRef<Path>, options: &OpenOptions) -> Result<Snapshot> {
        let mut snapshot = Snapshot::open_unsaved(source.as_ref(), options)?;
        snapshot.save_index();
        snapshot.unsaved = None;
        Ok(snapshot)
    }

    /// The same, leaving it to the caller when to [`Snapshot::save_index`].
    pub(crate) fn open_unsaved(source: &Path, options: &OpenOptions) -> Result<Snapshot> {
        Snapshot::load(source, options, Purpose::Read)?.accept(source, options)
    }

    pub(crate) fn save_index(&self) {
        if let Some((directory, key)) = &self.unsaved {
            let layouts: Vec<_> = self.sources().iter().map(|source| &*source.layout).collect();
            index::store(directory, key, &self.tree, &layouts, &self.seen)
                .unwrap_or_else(|error| log::debug!("the index is not cached: {error}"));
        }
    }

    fn sources(&self) -> &[Source] {
        match &self.store {
            Store::Archive(sources) => sources,
            Store::Directory(_) => &[],
        }
    }

    /// Fails unless there is room for all that reading it out of order could spill.
    pub(crate) fn require_room(&self) -> std::io::Result<()> {
        source::require_room(self.sources().iter().map(|source| source.layout.unspilled_len()).sum())
    }

    /// Whether some of it can only be decoded in order, so that readers who drift apart would have it spilled.
    pub(crate) fn is_one_way(&self) -> bool {
        self.sources().iter().any(|source| source.layout.unspilled_len() > 0)
    }

    /// Opens `source` whatever is wrong with it, as far as it goes.
    fn load(source: &Path, options: &OpenOptions, purpose: Purpose) -> Result<Snapshot> {
        if options.root.as_ref().is_some_and(|root| !root.is_absolute()) {
            return Err(Error::Unmet(
                "the root must be an absolute path: the one that the top of the tree had when it was captured".into(),
            ));
        }
        let selection = Selection::new(options)?;
        let is_dir = source != Path::new("-") && source.metadata().about(path::bytes(source))?.is_dir();
        let mut snapshot = match &options.image {
            Some(choice) => image::open(source, is_dir, choice, options, purpose)?,
            None if is_dir && options.layers.is_empty() => directory::capture(source, &selection, options)?,
            None => archive::open(
                part::Part::open_all(std::iter::once(source), options)?,
                !options.layers.is_empty(),
                options,
                purpose,
                None,
            )?,
        };
        if let Some(root) = &options.root {
            snapshot.roots.splice(..snapshot.given_roots, [path::bytes(root).to_vec()]);
            snapshot.given_roots = 1;
        }
        snapshot.selection = selection;
        snapshot.resolver = Mutex::new(Resolver::new(snapshot.roots(true)));
        Ok(snapshot)
    }

    fn new(tree: Tree, store: Store, seen: Observations, options: &OpenOptions) -> Snapshot {
        Snapshot {
            tree,
            store,
            seen,
            missed: Vec::new(),
            roots: Vec::new(),
            given_roots: 0,
            is_image: false,
            selection: Selection::default(),
            chosen: vec![TOP],
            unmatched: Vec::new(),
            resolver: Mutex::default(),
            locations: Vec::new(),
            monitor: options.monitor.clone(),
            unsaved: None,
        }
    }

    /// Refuses what must be refused, and finds the members that were asked for.
    fn accept(mut self, source: &Path, options: &OpenOptions) -> Result<Snapshot> {
        let refuses = |code: Code| code.refuses(options.salvage);
        if let Some(first) = self.seen.list.iter().find(|seen| refuses(seen.code)) {
            let count: u64 = self.seen.counts.iter().filter(|&(&code, _)| refuses(code)).map(|(_, count)| count).sum();
            return Err(Error::Refused {
                archive: path::bytes(source).to_vec(),
                first: Box::new(first.clone()),
                others: count - 1,
            });
        }
        (self.chosen, self.unmatched) = self.selection.choose(&self.tree, &self.roots)?;
        match (self.unmatched.first().filter(|_| !options.allow_unmatched), self.missed.first()) {
            (None, _) => Ok(self),
            (Some(path), None) => Err(Error::NoMatch(path.clone())),
            (Some(path), Some(missed)) => Err(Error::Unmet(format!(
                "{}: no such member; {}: {}",
                path::Shown(path),
                path::Shown(&missed.path),
                missed.message
            ))),
        }
    }

    /// The absolute paths that the top had. `infer` allows `/` for a root filesystem.
    pub(crate) fn roots(&self, infer: bool) -> Vec<Vec<u8>> {
        let inferred = infer && self.given_roots == 0 && (self.is_image || links::is_root_filesystem(&self.tree));
        self.roots.iter().cloned().chain(inferred.then(|| b"/".to_vec())).collect()
    }

    /// The root that the user gave.
    pub(crate) fn given_root(&self) -> Option<&[u8]> {
        self.roots[..self.given_roots].first().map(Vec::as_slice)
    }

    pub(crate) fn verdict(&self, link: Id) -> links::Verdict {
        self.resolver.lock().verdict(&self.tree, link)
    }

    /// The texts that mean what `link` does: the stored one, and its rebased forms.
    pub(crate) fn spellings(&self, link: Id) -> impl Iterator<Item = Vec<u8>> {
        let rebased = if let links::Verdict::Rebased(text) = self.verdict(link) { Some(text) } else { None };
        // What was left out of a directory cannot prove a link, but the link is the same for all that.
        let unproven = (!self.is_whole()).then(|| self.resolver.lock().climbed(&self.tree, link)).flatten();
        [Some(self.tree.target(link).to_vec()), rebased, unproven].into_iter().flatten()
    }

    /// The member at `path`, with every link on the way followed inside the snapshot.
    pub(crate) fn follow(&self, path: &[u8]) -> Option<Id> {
        self.resolver.lock().follow(&self.tree, path)
    }

    /// The warnings about the archive and, with `salvage`, what was left out: the first hundred of each kind.
    pub fn findings(&self) -> impl Iterator<Item = &Observation> {
        self.seen.list.iter().filter(|seen| seen.code.severity() > Severity::Note)
    }

    /// How many findings of one kind there are in all.
    pub fn count(&self, code: Code) -> u64 {
        self.seen.counts.get(&code).copied().unwrap_or(0)
    }

    /// What a copy of it will lack: what could not be captured, or members that salvage gave up on.
    pub(crate) fn losses(&self) -> Vec<Remark> {
        // With those two, salvage serves all that the user was told it would.
        let loses_members = |code: &Code| {
            code.severity() == Severity::Error && !matches!(code, Code::NoEndMarker | Code::MembersAfterEnd)
        };
        let salvaged = !self.is_partial() && self.seen.counts.keys().any(loses_members);
        self.missed
            .iter()
            .cloned()
            .chain(
                salvaged.then(|| Remark::exception(b".", "salvaged", "the archive is damaged, so members are missing")),
            )
            .collect()
    }

    /// How many links lead outside, as far as their stored texts tell with none resolved.
    pub(crate) fn plainly_outside(&self) -> usize {
        let roots = self.roots(true);
        let is_rooted = |target: &[u8]| {
            target.starts_with(b"/") && roots.iter().any(|root| path::strip_prefix(target, root).is_some())
        };
        self.tree.far_links().filter(|&link| !is_rooted(self.tree.target(link))).count()
    }

    /// A root that would make absolute links resolve, if none is known.
    pub(crate) fn suggested_root(&self) -> Option<Vec<u8>> {
        if self.given_roots == 0 {
            links::suggest_root(&self.tree).filter(|root| !self.roots(true).contains(root))
        } else {
            None
        }
    }

    /// Whether this is an image's own archive or layout, opened as a plain tree.
    pub(crate) fn looks_like_image(&self) -> bool {
        !self.is_image && image::is_image(&self.tree)
    }

    /// Whether it was made of layers.
    pub(crate) fn is_layered(&self) -> bool {
        self.is_image || self.sources().len() > 1
    }

    pub(crate) fn is_directory(&self) -> bool {
        matches!(self.store, Store::Directory(_))
    }

    /// Whether reading its files out of order costs more than reading them in order.
    pub(crate) fn is_compressed(&self) -> bool {
        self.sources().iter().any(|source| source.layout.codec.is_some())
    }
}
