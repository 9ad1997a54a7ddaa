//! Comparing two snapshots.

mod attributes;
pub mod change;
mod content;
pub mod options;
pub mod patch;
mod renames;

use crate::model::error::{Error, Result};
use crate::model::path;
use crate::snapshot::Snapshot;
use crate::snapshot::entry::Entry;
use crate::tree::Id;
use attributes::Judge;
use change::{Aspect, Change, Side};
use options::DiffOptions;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::iter;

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
    let comparable = pairs(a, b).filter(|pair| !has_gaps || is_comparable(a, b, pair, &unreadable));
    let ids: Vec<_> = comparable.map(|pair| pair.ids()).collect();

    let needs_reading = |&(old, new): &(Option<Id>, Option<Id>)| {
        let (old, new) = (a.entry(old?), b.entry(new?));
        (old.size() > 0 && old.size() == new.size() && !old.is_known_to_equal(&new)).then(|| (old.id(), new.id()))
    };
    let differing = content::differing(a, b, ids.iter().filter_map(needs_reading).collect())?;
    [a, b].into_iter().filter_map(Snapshot::file_cache).for_each(|cache| cache.save());

    let mut judge = Judge::new(a, b, options);
    let mut changes = Vec::new();
    for (old, new) in ids {
        let (aspects, entry) = match (old.map(|id| a.entry(id)), new.map(|id| b.entry(id))) {
            (Some(old), Some(new)) => (judge.aspects(&old, &new, differing.get(&old.id()).copied())?, old),
            (Some(old), None) => (vec![Aspect::Removed], old),
            (None, Some(new)) => (vec![Aspect::Added], new),
            (None, None) => continue,
        };
        if !aspects.is_empty() {
            let old = old.map(|id| Side::of(a, id));
            let new = new.map(|id| Side::of(b, id));
            changes.push(Change { path: entry.path().to_vec(), aspects, old, new, renamed_from: None });
        }
    }
    if options.renames {
        changes = renames::join(a, b, changes, &mut judge)?;
    }
    if !unreadable.is_empty() {
        for path in &unreadable {
            changes.push(Change {
                path: path.to_vec(),
                aspects: vec![Aspect::Unreadable],
                old: None,
                new: None,
                renamed_from: None,
            });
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
    /// The id on each side.
    fn ids(&self) -> (Option<Id>, Option<Id>) {
        match self {
            Pair::OnlyOld(old) => (Some(old.id()), None),
            Pair::OnlyNew(new) => (None, Some(new.id())),
            Pair::Both(old, new) => (Some(old.id()), Some(new.id())),
        }
    }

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
