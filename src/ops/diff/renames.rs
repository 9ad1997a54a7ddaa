//! Telling that a removed file and an added one are one file under a new path, because they have the same bytes.

use super::attributes::Judge;
use super::change::{Aspect, Change, Side};
use super::content;
use crate::model::error::Result;
use crate::model::member::Kind;
use crate::model::path;
use crate::snapshot::Snapshot;
use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

/// A removed or an added file that may be one end of a rename.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    /// Its place among the changes.
    number: usize,
    name: &'a [u8],
    /// Its length, and the digest of its bytes.
    contents: (u64, [u8; 32]),
}

/// `changes`, with each such pair made one change, which stands where the added file did.
pub fn join(a: &Snapshot, b: &Snapshot, mut changes: Vec<Change>, judge: &mut Judge<'_>) -> Result<Vec<Change>> {
    for (removed, added) in find(a, b, &changes)? {
        let (Some(old), Some(new)) = (changes[removed].old.take(), &changes[added].new) else { continue };
        let others = judge.aspects(&a.entry(old.id), &b.entry(new.id), None)?;
        changes[added].aspects = [Aspect::Renamed].into_iter().chain(others).collect();
        changes[added].old = Some(old);
        changes[added].renamed_from = Some(changes[removed].path.clone());
    }
    changes.retain(|change| change.old.is_some() || change.new.is_some());
    Ok(changes)
}

/// The places among `changes` of both ends of each rename.
fn find(a: &Snapshot, b: &Snapshot, changes: &[Change]) -> Result<Vec<(usize, usize)>> {
    let removed = files_with(Aspect::Removed, changes);
    let added = files_with(Aspect::Added, changes);
    let mut old = candidates(a, changes, &removed, &added)?;
    let mut new = candidates(b, changes, &added, &removed)?;
    // Among several files with the same bytes, those that have kept their last component go together.
    let mut renames = pair_up(&mut old, &mut new, |file| (file.contents, file.name));
    renames.extend(pair_up(&mut old, &mut new, |file| file.contents));
    Ok(renames)
}

/// The files that are not empty, and were added or removed as `aspect` says, each with its place among `changes`.
fn files_with(aspect: Aspect, changes: &[Change]) -> Vec<(usize, &Side)> {
    let mut files = Vec::new();
    let mut retyped: Option<&[u8]> = None;
    for (number, change) in changes.iter().enumerate() {
        if change.aspects[0] == Aspect::Type {
            retyped = Some(&change.path);
        }
        // Where a directory and a file change places, a patch has to delete all that is old before it makes anything.
        let is_below_retyped = retyped.is_some_and(|above| path::strip_prefix(&change.path, above).is_some());
        let side = change.old.as_ref().or(change.new.as_ref()).filter(|_| change.aspects[0] == aspect);
        let file = side.filter(|side| side.meta.kind == Kind::File && side.meta.size > 0 && !is_below_retyped);
        files.extend(file.map(|side| (number, side)));
    }
    files
}

/// Reads those `files` of `snapshot` that are as long as one of the `others`.
fn candidates<'a>(
    snapshot: &Snapshot,
    changes: &'a [Change],
    files: &[(usize, &Side)],
    others: &[(usize, &Side)],
) -> Result<Vec<Candidate<'a>>> {
    let lengths: HashSet<u64> = others.iter().map(|(_, side)| side.meta.size).collect();
    let files: Vec<_> = files.iter().filter(|(_, side)| lengths.contains(&side.meta.size)).collect();
    let ids: Vec<_> = files.iter().map(|(_, side)| side.id).collect();
    let to_candidate = |(&(number, side), digest): (&(usize, &Side), Option<[u8; 32]>)| {
        Some(Candidate { number, name: path::split(&changes[number].path).1, contents: (side.meta.size, digest?) })
    };
    Ok(files.into_iter().zip(content::digests(snapshot, &ids)?).filter_map(to_candidate).collect())
}

/// Takes out of `old` and `new` as many pairs with an equal `key` as there are, in order.
fn pair_up<'a, K: Eq + Hash>(
    old: &mut Vec<Candidate<'a>>,
    new: &mut Vec<Candidate<'a>>,
    key: impl Fn(&Candidate<'a>) -> K,
) -> Vec<(usize, usize)> {
    let mut waiting: HashMap<K, VecDeque<Candidate<'a>>> = HashMap::new();
    for file in old.drain(..) {
        waiting.entry(key(&file)).or_default().push_back(file);
    }
    let mut pairs = Vec::new();
    for file in std::mem::take(new) {
        match waiting.get_mut(&key(&file)).and_then(VecDeque::pop_front) {
            Some(partner) => pairs.push((partner.number, file.number)),
            None => new.push(file),
        }
    }
    old.extend(waiting.into_values().flatten());
    old.sort_by_key(|file| file.number);
    pairs
}
