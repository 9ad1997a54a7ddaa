//! Comparing two snapshots.

pub mod change;
mod content;
pub mod patch;

use crate::model::error::{Error, Result};
use crate::model::member::{Kind, Time};
use crate::model::path;
use crate::snapshot::Snapshot;
use crate::snapshot::entry::Entry;
use crate::tree::links::Verdict;
use change::{Aspect, Change, Side};
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::iter;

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
    let unreadable: BTreeSet<&[u8]> =
        a.unreadable().iter().chain(b.unreadable()).map(|warning| &warning.path[..]).collect();
    let has_gaps = !unreadable.is_empty() || a.git_ignores().is_some() || b.git_ignores().is_some();
    let pairs = || pairs(a, b).filter(|pair| !has_gaps || is_comparable(a, b, pair, &unreadable));

    let needs_reading = |pair: Pair<'_>| match pair {
        Pair::Both(old, new) if old.size() > 0 && old.size() == new.size() => Some((old.id(), new.id())),
        _ => None,
    };
    let differing = content::differing(a, b, pairs().filter_map(needs_reading).collect())?;

    let mut changes = Vec::new();
    for pair in pairs() {
        let (aspects, old, new) = match &pair {
            Pair::OnlyOld(old) => (vec![Aspect::Removed], Some(old), None),
            Pair::OnlyNew(new) => (vec![Aspect::Added], None, Some(new)),
            Pair::Both(old, new) => (compare(old, new, differing.get(&old.id()), options), Some(old), Some(new)),
        };
        if !aspects.is_empty() {
            let old = old.map(|entry| Side::of(a, entry.id()));
            let new = new.map(|entry| Side::of(b, entry.id()));
            changes.push(Change { path: pair.either().path().to_vec(), aspects, old, new });
        }
    }
    if !unreadable.is_empty() {
        for path in &unreadable {
            changes.push(Change { path: path.to_vec(), aspects: vec![Aspect::Unreadable], old: None, new: None });
        }
        changes.sort_by(|one, other| path::components(&one.path).cmp(path::components(&other.path)));
    }
    Ok(changes)
}

/// What the two snapshots have at one path.
enum Pair<'a> {
    OnlyOld(Entry<'a>),
    OnlyNew(Entry<'a>),
    Both(Entry<'a>, Entry<'a>),
}

impl<'a> Pair<'a> {
    /// The old entry, or else the new one.
    fn either(&self) -> &Entry<'a> {
        let (Pair::OnlyOld(entry) | Pair::OnlyNew(entry) | Pair::Both(entry, _)) = self;
        entry
    }
}

/// The pair for each path, in the order of a walk.
fn pairs<'a>(a: &'a Snapshot, b: &'a Snapshot) -> impl Iterator<Item = Pair<'a>> {
    // Two files that were each taken as the top are compared whatever their names.
    let are_files = a.is_one_file() && b.is_one_file();
    let mut of_a = a.walk().peekable();
    let mut of_b = b.walk().peekable();
    iter::from_fn(move || {
        let order = match (of_a.peek(), of_b.peek()) {
            (Some(old), Some(new)) if are_files || old.path() == new.path() => Ordering::Equal,
            (Some(old), Some(new)) => path::components(old.path()).cmp(path::components(new.path())),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        Some(match order {
            Ordering::Less => Pair::OnlyOld(of_a.next()?),
            Ordering::Greater => Pair::OnlyNew(of_b.next()?),
            Ordering::Equal => Pair::Both(of_a.next()?, of_b.next()?),
        })
    })
}

/// Whether both snapshots say something about the path of `pair`.
fn is_comparable(a: &Snapshot, b: &Snapshot, pair: &Pair<'_>, unreadable: &BTreeSet<&[u8]>) -> bool {
    let path = pair.either().path();
    if path::prefixes(path).any(|prefix| unreadable.contains(prefix)) {
        return false;
    }
    let (holding, lacking) = match pair {
        Pair::Both(..) => return true,
        Pair::OnlyOld(_) => (a, b),
        Pair::OnlyNew(_) => (b, a),
    };
    let is_tracked = holding.git_ignores().is_some_and(|ignores| ignores.tracks(path));
    is_tracked || !is_ignored(lacking, path, pair.either().is_dir())
}

/// Whether `snapshot` would have left `path` out for git's rules, so that its lack of it means nothing.
fn is_ignored(snapshot: &Snapshot, path: &[u8], is_dir: bool) -> bool {
    let Some(ignores) = snapshot.git_ignores() else { return false };
    !ignores.tracks(path) && path::prefixes(path).any(|prefix| ignores.ignores(prefix, is_dir || prefix != path))
}

/// How two members differ, given what reading their bytes has shown.
fn compare(old: &Entry<'_>, new: &Entry<'_>, of_bytes: Option<&Aspect>, options: DiffOptions) -> Vec<Aspect> {
    let one = old.meta();
    let other = new.meta();
    if of_bytes == Some(&Aspect::Unreadable) {
        return vec![Aspect::Unreadable];
    }
    if one.kind != other.kind {
        return vec![Aspect::Type];
    }
    let has_attributes = !old.is_implied() && !new.is_implied();
    let has_modes = has_attributes && one.kind != Kind::Symlink;
    let aspects = [
        (Aspect::Content, of_bytes.is_some() || one.size != other.size || one.device != other.device),
        (Aspect::Link, old.target() != new.target() && !have_one_meaning(old, new)),
        (Aspect::Mode, has_modes && !options.ignore_modes && one.mode != other.mode),
        (Aspect::Owner, has_attributes && options.owners && (one.uid, one.gid) != (other.uid, other.gid)),
        (Aspect::Time, has_attributes && options.times && times_differ(one.mtime, other.mtime)),
    ];
    aspects.into_iter().filter_map(|(aspect, differs)| differs.then_some(aspect)).collect()
}

/// A fraction of a second counts only if both sides have one.
fn times_differ(one: Time, other: Time) -> bool {
    one.secs != other.secs || (one.nanos != other.nanos && one.nanos != 0 && other.nanos != 0)
}

/// Whether two symlinks have a text in common, counting the rebased form of each.
fn have_one_meaning(one: &Entry<'_>, other: &Entry<'_>) -> bool {
    let texts = |link: &Entry<'_>| match link.verdict() {
        Verdict::Rebased(text) => vec![link.target().to_vec(), text],
        _ => vec![link.target().to_vec()],
    };
    let of_other = texts(other);
    texts(one).iter().any(|text| of_other.contains(text))
}
