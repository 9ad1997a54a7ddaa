//! Comparing files of equal length by their bytes, reading each compressed side in its own order.

use super::Aspect;
use crate::blob::fit;
use crate::model::error::{Error, Result, WithPath};
use crate::model::path;
use crate::snapshot::{Content, Opener, Snapshot};
use crate::tree::Id;
use crate::work::parallel;
use hashbrown::HashMap;
use sha2::{Digest, Sha256};
use std::io::ErrorKind;
use std::ops::Range;

const BUFFER: usize = 256 * 1024;
/// Files handed to a thread at a time, and how many bytes end such a batch early.
const BATCH_FILES: usize = 256;
const BATCH_BYTES: u64 = 1 << 20;
/// A step back this long is past what the block cache is sure to hold.
const FAR: u64 = 4 << 20;

type Pair = (Id, Id);

fn place(snapshot: &Snapshot, id: Id) -> (u8, u64) {
    (snapshot.tree.node(id).source, snapshot.tree.node(id).data)
}

/// The files of `a`, among `pairs`, whose bytes are not those of their partner in `b`, or may not be read.
pub fn differing(a: &Snapshot, b: &Snapshot, mut pairs: Vec<Pair>) -> Result<HashMap<Id, Aspect>> {
    let size = |&(old, _): &Pair| a.tree.node(old).size();
    let total: u64 = pairs.iter().map(size).fold(0, u64::saturating_add);
    a.monitor.expect("comparing", total);
    pairs
        .sort_by_key(|&(old, new)| if b.is_compressed() && !a.is_compressed() { place(b, new) } else { place(a, old) });
    let is_jump = |two: &&[Pair]| {
        let (from, to) = (place(b, two[0].1), place(b, two[1].1));
        from.0 != to.0 || from.1.abs_diff(to.1) > FAR + size(&two[0])
    };
    // A jump costs about a block, and hashing both sides about as much as decoding one.
    let is_in_step = !a.is_compressed()
        || !b.is_compressed()
        || pairs.windows(2).filter(is_jump).count() as u64 <= total / (16 * FAR);
    // Hashing would go through every hole.
    let (direct, hashed): (Vec<Pair>, Vec<Pair>) = pairs
        .into_iter()
        .partition(|&(old, new)| is_in_step || a.tree.node(old).is_sparse() || b.tree.node(new).is_sparse());

    let readers = || (Reader::new(a), Reader::new(b));
    let direct_verdicts =
        map(&direct, a.is_one_way() || b.is_one_way(), size, readers, |(one, other), &(old, new)| {
            match are_equal((one, old), (other, new)) {
                Err(Error::Io { error, .. }) if error.kind() == ErrorKind::PermissionDenied => {
                    Ok(Some(Aspect::Unreadable))
                }
                equal => Ok((!equal?).then_some(Aspect::Content)),
            }
        })?;
    let (old_sums, new_sums) = parallel::both(
        || digests(a, hashed.iter().map(|pair| pair.0)),
        || digests(b, hashed.iter().map(|pair| pair.1)),
    );
    let (old_sums, new_sums) = (old_sums?, new_sums?);
    let hashed_verdicts = old_sums.iter().zip(&new_sums).map(|(old, new)| (old != new).then_some(Aspect::Content));
    let verdicts = direct.iter().zip(direct_verdicts).chain(hashed.iter().zip(hashed_verdicts));
    Ok(verdicts.filter_map(|(&(old, _), verdict)| Some((old, verdict?))).collect())
}

/// `work` for each of `items`, in order: on all cores, unless what it reads `is_one_way`.
fn map<T: Sync, S, R: Send>(
    items: &[T],
    is_one_way: bool,
    size: impl Fn(&T) -> u64 + Send,
    init: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut results = Vec::with_capacity(items.len());
    let batches = parallel::batches(items.iter(), BATCH_FILES, BATCH_BYTES, move |item| size(item));
    let work =
        |state: &mut S, batch: Vec<&T>| batch.into_iter().map(|item| work(state, item)).collect::<Result<Vec<R>>>();
    let threads = if is_one_way { 1 } else { parallel::threads() };
    parallel::ordered(batches, (threads, 64), init, work, |batch| batch.map(|batch| results.extend(batch)))?;
    Ok(results)
}

struct Reader<'a> {
    snapshot: &'a Snapshot,
    opener: Opener<'a>,
    buffer: Vec<u8>,
}

impl<'a> Reader<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        Reader { snapshot, opener: snapshot.opener(), buffer: vec![0; BUFFER] }
    }

    fn with_path<T>(&self, id: Id, result: std::io::Result<T>) -> Result<T> {
        let source = self.snapshot.locations.first().map_or(&b""[..], |source| path::bytes(source));
        result.or_else(|error| Err(error).with_path(&path::join(source, &self.snapshot.tree.path(id))))
    }

    fn open(&mut self, id: Id) -> Result<(Content<'a>, Vec<Range<u64>>)> {
        let opened = self.opener.open(id).and_then(|content| content.data_ranges().map(|ranges| (content, ranges)));
        self.with_path(id, opened)
    }

    /// As much of the start of `range` as the buffer holds.
    fn read(&mut self, id: Id, content: &Content<'_>, range: Range<u64>) -> Result<&[u8]> {
        let len = fit(BUFFER, range.start, range.end);
        let read = content
            .read_exact_at(&mut self.buffer[..len], range.start)
            .and_then(|()| self.snapshot.monitor.advance(len as u64 / 2));
        self.with_path(id, read).map(|()| &self.buffer[..len])
    }
}

fn are_equal((one, old): (&mut Reader<'_>, Id), (other, new): (&mut Reader<'_>, Id)) -> Result<bool> {
    let ((old_content, mut ranges), (new_content, more)) = (one.open(old)?, other.open(new)?);
    if old_content.meta.size != new_content.meta.size {
        return Ok(false);
    }
    // Where both have a hole there is nothing to read.
    ranges.extend(more);
    ranges.sort_by_key(|range| range.start);
    let mut done = 0;
    for range in ranges {
        for at in (range.start.max(done)..range.end).step_by(BUFFER) {
            if one.read(old, &old_content, at..range.end)? != other.read(new, &new_content, at..range.end)? {
                return Ok(false);
            }
        }
        done = done.max(range.end);
    }
    Ok(true)
}

/// The SHA-256 of each of `ids`, in their order but read in the archive's.
fn digests(snapshot: &Snapshot, ids: impl Iterator<Item = Id>) -> Result<Vec<[u8; 32]>> {
    let mut files: Vec<(usize, Id)> = ids.enumerate().collect();
    files.sort_by_key(|&(_, id)| place(snapshot, id));
    let digest = |reader: &mut Reader<'_>, &(number, id): &(usize, Id)| {
        let ((content, _), mut hasher) = (reader.open(id)?, Sha256::new());
        for at in (0..content.meta.size).step_by(BUFFER) {
            hasher.update(reader.read(id, &content, at..content.meta.size)?);
        }
        Ok((number, hasher.finalize().into()))
    };
    let mut sums: Vec<(usize, [u8; 32])> =
        map(&files, snapshot.is_one_way(), |&(_, id)| snapshot.tree.node(id).size(), || Reader::new(snapshot), digest)?;
    sums.sort_unstable_by_key(|&(number, _)| number);
    Ok(sums.into_iter().map(|(_, sum)| sum).collect())
}
