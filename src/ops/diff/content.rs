//! Comparing files of equal length by their bytes.

use super::change::Aspect;
use crate::model::error::{Error, Result};
use crate::model::trouble::is_own_trouble;
use crate::model::url::without_secrets;
use crate::model::{bytes, path};
use crate::snapshot::Snapshot;
use crate::snapshot::compare::{CompareError, Comparer};
use crate::snapshot::content::{Content, Opener};
use crate::snapshot::read_many::{self, SideBySide};
use crate::tree::Id;
use crate::work::monitor::Monitor;
use crate::work::parallel;
use hashbrown::HashMap;
use sha2::{Digest, Sha256};
use std::io::{self, ErrorKind};
use std::mem;

const BUFFER: usize = 256 * 1024;

/// The files of `a`, among `pairs`, whose bytes are not those of their partner in `b`, or may not be read.
pub fn differing(a: &Snapshot, b: &Snapshot, pairs: Vec<(Id, Id)>) -> Result<HashMap<Id, Aspect>> {
    // The names of one file are compared with those of another only once.
    let mut distinct = Vec::new();
    let mut first_names = HashMap::new();
    let mut repeated = Vec::new();
    for (old, new) in pairs {
        let (of_a, of_b) = (a.entry(old), b.entry(new));
        let may_repeat = of_a.is_hard_linked() && of_b.is_hard_linked();
        let first = if may_repeat { *first_names.entry((of_a.inode(), of_b.inode())).or_insert(old) } else { old };
        if first == old { distinct.push((old, new)) } else { repeated.push((old, first)) }
    }
    let total = distinct.iter().map(|&(old, _)| a.entry(old).size()).fold(0, u64::saturating_add);
    a.monitor().expect("comparing", total);

    let mut differing = HashMap::new();
    let mut plan = side_by_side(a, b, &distinct);
    if plan.is_wasteful {
        differing = by_digests(a, b, &mem::take(&mut distinct))?;
        plan.locations.clear();
    }
    let _of_a = a.announce_comparing(distinct.iter().map(|&(old, _)| old));
    let _of_b = b.announce_comparing(distinct.iter().map(|&(_, new)| new));
    let start_thread = || (a.opener(), b.opener(), Comparer::default());
    let compare = |(of_a, of_b, comparer): &mut (Opener<'_>, Opener<'_>, Comparer), number: usize| {
        let (old, new) = distinct[number];
        let mut are_equal = || {
            let first = of_a.open(old).map_err(CompareError::First)?;
            let second = of_b.open(new).map_err(CompareError::Second)?;
            comparer.are_equal(&first, &second, a.monitor())
        };
        match are_equal() {
            Ok(are_equal) => Ok((!are_equal).then_some(Aspect::Content)),
            Err(CompareError::First(error)) => unless_denied(a, old, error),
            Err(CompareError::Second(error)) => unless_denied(b, new, error),
        }
    };
    let aspects = read_many::in_best_order(&plan.locations, start_thread, compare)?;
    differing.extend(distinct.iter().zip(aspects).filter_map(|(&(old, _), aspect)| Some((old, aspect?))));

    for (name, first) in repeated {
        if let Some(&aspect) = differing.get(&first) {
            differing.insert(name, aspect);
        }
    }
    Ok(differing)
}

fn side_by_side(a: &Snapshot, b: &Snapshot, pairs: &[(Id, Id)]) -> SideBySide {
    let locate = |&(old, new): &(Id, Id)| (a.entry(old).location_to_compare(), b.entry(new).location_to_compare());
    let (of_a, of_b): (Vec<_>, Vec<_>) = pairs.iter().map(locate).unzip();
    SideBySide::new(&of_a, &of_b)
}

/// A file that may not be read is reported as that. Any other `error` ends the comparison.
fn unless_denied(snapshot: &Snapshot, id: Id, error: io::Error) -> Result<Option<Aspect>> {
    if error.kind() == ErrorKind::PermissionDenied && !is_own_trouble(&error) {
        return Ok(Some(Aspect::Unreadable));
    }
    Err(read_error(snapshot, id, error))
}

fn read_error(snapshot: &Snapshot, id: Id, error: io::Error) -> Error {
    let source = snapshot.locations().first().map_or(&b""[..], |source| path::bytes(source));
    Error::io(&path::join(&without_secrets(source), &snapshot.path_of(id)), error)
}

/// Finds the `pairs` that differ by reading each side in its own order, and comparing digests.
fn by_digests(a: &Snapshot, b: &Snapshot, pairs: &[(Id, Id)]) -> Result<HashMap<Id, Aspect>> {
    let (old_ids, new_ids): (Vec<Id>, Vec<Id>) = pairs.iter().copied().unzip();
    let (old_digests, new_digests) = parallel::both(|| digests(a, &old_ids), || digests(b, &new_ids));
    let mut differing = HashMap::new();
    for ((old, old_digest), new_digest) in old_ids.into_iter().zip(old_digests?).zip(new_digests?) {
        if old_digest.is_none() || new_digest.is_none() {
            differing.insert(old, Aspect::Unreadable);
        } else if old_digest != new_digest {
            differing.insert(old, Aspect::Content);
        }
    }
    Ok(differing)
}

/// A digest of each of the files `ids`, or `None` for one that may not be read.
///
/// Files of one length have equal digests if their bytes are equal, wherever each has its holes.
pub fn digests(snapshot: &Snapshot, ids: &[Id]) -> Result<Vec<Option<[u8; 32]>>> {
    let locations: Vec<_> = ids.iter().map(|&id| snapshot.entry(id).location()).collect();
    let _announced = snapshot.announce(ids.iter().copied());
    let start_thread = || (snapshot.opener(), vec![0; BUFFER]);
    read_many::in_best_order(&locations, start_thread, |(opener, buffer), number| {
        match opener.open(ids[number]).and_then(|content| digest(&content, buffer, snapshot.monitor())) {
            Ok(digest) => Ok(Some(digest)),
            Err(error) => unless_denied(snapshot, ids[number], error).map(|_| None),
        }
    })
}

/// Hashes each aligned chunk that is not all zeros, with its offset. Holes are not read.
fn digest(content: &Content<'_>, buffer: &mut [u8], monitor: &Monitor) -> io::Result<[u8; 32]> {
    let chunk_len = buffer.len() as u64;
    let mut hasher = Sha256::new();
    let mut hashed_to = 0;
    for range in content.data_ranges()? {
        let start = (range.start - range.start % chunk_len).max(hashed_to);
        hashed_to = range.end.next_multiple_of(chunk_len).min(content.meta.size);
        for (offset, len) in bytes::chunks(start..hashed_to, buffer.len()) {
            let chunk = &mut buffer[..len];
            content.read_exact_at(chunk, offset)?;
            if !bytes::is_zero(chunk) {
                hasher.update(offset.to_le_bytes());
                hasher.update(chunk);
            }
            // Each side is half of the work.
            monitor.advance(len as u64 / 2)?;
        }
    }
    Ok(hasher.finalize().into())
}
