//! Comparing two snapshots.

mod content;
pub mod patch;

pub use patch::{FilePatch, patches};

use crate::model::error::{Error, Result};
use crate::model::member::{Kind, Meta};
use crate::model::path;
use crate::snapshot::Snapshot;
use crate::tree::Id;
use std::cmp::Ordering;
use std::collections::BTreeSet;

/// What counts as a difference. By default, type, content, link target and mode do.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Modification times. Where one side has whole seconds only, so does the comparison.
    pub times: bool,
    /// Owners and groups.
    pub owners: bool,
    /// Leave permission bits out of the comparison.
    pub ignore_modes: bool,
}

/// One way in which a path differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    /// It is only in B.
    Added,
    /// It is only in A.
    Removed,
    /// Its type.
    Type,
    /// A file's bytes, or a device's number.
    Content,
    /// A symlink's target.
    Link,
    /// Its permission bits.
    Mode,
    /// Its owner or group.
    Owner,
    /// Its modification time.
    Time,
    /// Whether it differs is not known, since it cannot be read on one side.
    Unreadable,
}

impl Aspect {
    /// The word for it in listings and JSON.
    pub fn name(self) -> &'static str {
        ["added", "removed", "type", "content", "link", "mode", "owner", "time", "unreadable"][self as usize]
    }
}

/// What one snapshot has at a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    /// Its type and attributes.
    pub meta: Meta,
    /// A symlink's stored target.
    pub target: Vec<u8>,
    id: Id,
}

/// A path at which the snapshots differ.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The path.
    pub path: Vec<u8>,
    /// How it differs; never empty.
    pub aspects: Vec<Aspect>,
    /// What A has there.
    pub old: Option<Side>,
    /// What B has there.
    pub new: Option<Side>,
}

/// The paths at which `a` and `b` differ, in the order of a walk. Contents are compared by their bytes.
///
/// ```
/// # let (old, new) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # std::fs::write(old.path().join("config"), "port=1")?;
/// # std::fs::write(new.path().join("config"), "port=2")?;
/// use tarview::{Aspect, DiffOptions, OpenOptions, Snapshot};
///
/// let (a, b) = (Snapshot::open(&old, &OpenOptions::default())?, Snapshot::open(&new, &OpenOptions::default())?);
/// let changes = tarview::diff(&a, &b, DiffOptions::default())?;
/// assert_eq!((&changes[0].path[..], &changes[0].aspects[..]), (&b"config"[..], &[Aspect::Content][..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn diff(a: &Snapshot, b: &Snapshot, options: DiffOptions) -> Result<Vec<Change>> {
    if let Some(finding) = a.incomplete_dump().or(b.incomplete_dump()) {
        return Err(Error::CannotCompare(Box::new(finding.clone())));
    }
    let unreadable: BTreeSet<&[u8]> = a.missed.iter().chain(&b.missed).map(|missed| &missed.path[..]).collect();
    let has_gaps = !unreadable.is_empty() || a.git_ignores().is_some() || b.git_ignores().is_some();
    let is_comparable = |&(old, new): &(Option<Id>, Option<Id>)| {
        let (snapshot, id) = old.map(|id| (a, id)).or(new.map(|id| (b, id))).expect("one side has the path");
        let path = snapshot.tree.path(id);
        let is_tracked = snapshot.git_ignores().is_some_and(|ignores| ignores.tracks(&path));
        let lacking = if old.is_none() { Some(a) } else { new.is_none().then_some(b) };
        let is_ignored = lacking.is_some_and(|lacking| is_ignored(lacking, &path, snapshot.tree.node(id).is_dir()));
        !path::prefixes(&path).any(|prefix| unreadable.contains(prefix)) && (is_tracked || !is_ignored)
    };
    let pairs = || pairs(a, b).filter(|pair| !has_gaps || is_comparable(pair));
    let undecided = |(old, new): (Option<Id>, Option<Id>)| {
        let (old, new) = old.zip(new)?;
        let (one, other) = (a.tree.node(old), b.tree.node(new));
        (one.size() > 0 && one.size() == other.size()).then_some((old, new))
    };
    let differing = content::differing(a, b, pairs().filter_map(undecided).collect())?;
    let side = |snapshot: &Snapshot, id: Id| Side {
        meta: snapshot.tree.node(id).meta(),
        target: snapshot.tree.target(id).to_vec(),
        id,
    };
    let change = |(old, new): (Option<Id>, Option<Id>)| {
        let aspects = match (old, new) {
            (Some(old), Some(new)) => match differing.get(&old) {
                Some(Aspect::Unreadable) => vec![Aspect::Unreadable],
                difference => compare((a, old), (b, new), difference.is_some(), options),
            },
            (Some(_), None) => vec![Aspect::Removed],
            (None, _) => vec![Aspect::Added],
        };
        let path = aspects.first().and_then(|_| old.map(|id| a.tree.path(id)).or(new.map(|id| b.tree.path(id))))?;
        Some(Change { path, aspects, old: old.map(|id| side(a, id)), new: new.map(|id| side(b, id)) })
    };
    let mut changes: Vec<Change> = pairs().filter_map(change).collect();
    if !unreadable.is_empty() {
        let unknown =
            |path: &[u8]| Change { path: path.to_vec(), aspects: vec![Aspect::Unreadable], old: None, new: None };
        changes.extend(unreadable.iter().copied().map(unknown));
        changes.sort_by(|one, other| path::components(&one.path).cmp(path::components(&other.path)));
    }
    Ok(changes)
}

/// Whether `snapshot` would have left `path` out for git's rules, so that its lack of it means nothing.
fn is_ignored(snapshot: &Snapshot, path: &[u8], is_dir: bool) -> bool {
    let Some(ignores) = snapshot.git_ignores() else { return false };
    !ignores.tracks(path) && path::prefixes(path).any(|prefix| ignores.ignores(prefix, is_dir || prefix != path))
}

/// What each side has at each path.
fn pairs<'a>(a: &'a Snapshot, b: &'a Snapshot) -> impl Iterator<Item = (Option<Id>, Option<Id>)> + 'a {
    // Two files that were each taken as the top are compared whatever their names.
    let are_files = a.is_one_file && b.is_one_file;
    let (mut a, mut b) = (a.walk().peekable(), b.walk().peekable());
    std::iter::from_fn(move || {
        let order = match (a.peek(), b.peek()) {
            (Some(old), Some(new)) if are_files || old.path() == new.path() => Ordering::Equal,
            (Some(old), Some(new)) => path::components(old.path()).cmp(path::components(new.path())),
            (Some(_), None) => Ordering::Less,
            (None, next) => next.map(|_| Ordering::Greater)?,
        };
        Some((a.next_if(|_| order.is_le()).map(|entry| entry.id), b.next_if(|_| order.is_ge()).map(|entry| entry.id)))
    })
}

fn compare(
    (a, old): (&Snapshot, Id),
    (b, new): (&Snapshot, Id),
    bytes_differ: bool,
    options: DiffOptions,
) -> Vec<Aspect> {
    let (one, other) = (a.tree.node(old).meta(), b.tree.node(new).meta());
    if one.kind != other.kind {
        return vec![Aspect::Type];
    }
    let targets = (a.tree.target(old), b.tree.target(new));
    let is_stored = !a.tree.node(old).is_implied() && !b.tree.node(new).is_implied();
    let fractions_differ = one.mtime.nanos != other.mtime.nanos && one.mtime.nanos != 0 && other.mtime.nanos != 0;
    let aspects = [
        (Aspect::Content, bytes_differ || one.size != other.size || one.device != other.device),
        (
            Aspect::Link,
            targets.0 != targets.1 && !a.spellings(old).any(|one| b.spellings(new).any(|other| one == other)),
        ),
        (Aspect::Mode, is_stored && !options.ignore_modes && one.kind != Kind::Symlink && one.mode != other.mode),
        (Aspect::Owner, is_stored && options.owners && (one.uid, one.gid) != (other.uid, other.gid)),
        (Aspect::Time, is_stored && options.times && (one.mtime.secs != other.mtime.secs || fractions_differ)),
    ];
    aspects.into_iter().filter_map(|(aspect, differs)| differs.then_some(aspect)).collect()
}
