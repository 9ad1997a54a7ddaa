//! The one way to read many files. It decides their order, their batches and their threads.
//!
//! A verb says which files it wants and what to do with each. All that matters about the source is in each file's
//! [`Location`], and above all in its *seek cost*: how much has to be decoded to get there.

use crate::compress::decompressed::Decompressed;
use crate::compress::seek_table;
use crate::compress::segments::{FREE_WASTE, MOST_WASTE};
use crate::model::error::Result;
use crate::work::budget;
use crate::work::parallel::{self, Workers};
use parking_lot::RwLock;
use std::iter;

/// A batch is what a thread takes at a time. It ends at this many files, or at this many bytes.
const BATCH_FILES: usize = 128;
const BATCH_BYTES: u64 = 2 << 20;
/// How many finished batches may wait for an earlier one.
const BATCHES_AHEAD: usize = 1024;
/// Threads that share one decoder must stay this few and this close together, so that the cache holds all their blocks.
const SHARING_THREADS: usize = 3;
const SHARING_BATCHES_AHEAD: usize = 4;
/// A step back this long is past what the block cache is sure to hold.
const FAR: u64 = 4 << 20;

/// Where a file's bytes are. In a directory all files have the same offset, and no seek cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Location {
    /// The layer that holds them.
    pub stream: u8,
    pub offset: u64,
    pub len: u64,
    pub seek_cost: u64,
}

/// Runs `work` on the number of each of the files at `locations`. Returns the results in the order of those numbers.
///
/// The files are taken in the order of the archive, on several threads, each with a state of its own from `init`.
/// The first error ends it all.
pub fn in_best_order<S, R: Send>(
    locations: &[Location],
    init: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, usize) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let order = archive_order(locations);
    let len_of = |number: &usize| locations[*number].len;
    let batches: Vec<&[usize]> = batches(&order, len_of).collect();
    let shares_decoder = locations.iter().any(|location| seek_table::is_long(location.seek_cost));
    let workers = match batches.len() {
        0 | 1 => Workers::per_core(1).at_most(0),
        _ if shares_decoder => Workers::per_core(SHARING_BATCHES_AHEAD).at_most(SHARING_THREADS),
        count => Workers::per_core(BATCHES_AHEAD).at_most(count),
    };

    // A long file has the shared decoder to itself. Any other thread would leap ahead of it or fall behind, and all
    // that follows would then be spilled.
    let decoder = RwLock::new(());
    let turns = batches.into_iter().map(|batch| {
        let needs_decoder_alone = shares_decoder && batch.iter().any(|number| len_of(number) > BATCH_BYTES);
        let turn = if needs_decoder_alone { (Some(decoder.write()), None) } else { (None, Some(decoder.read())) };
        (batch, turn)
    });
    let read_batch = |state: &mut S, (batch, _turn): (&[usize], _)| -> Result<Vec<(usize, R)>> {
        batch.iter().map(|&number| Ok((number, work(state, number)?))).collect()
    };
    let mut results = Vec::with_capacity(locations.len());
    parallel::ordered(turns, workers, init, read_batch, |batch| batch.map(|batch| results.extend(batch)))?;
    results.sort_unstable_by_key(|&(number, _)| number);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// Runs `work` on `batches` whose order and cuts are fixed, as those of an archive that is being written are. Hands the
/// results to `sink` in that order. `threads` is how many the user has asked for.
///
/// The results may be large, so only a few wait. Call [`Snapshot::expect_reads`](crate::Snapshot::expect_reads) first.
pub fn in_given_order<B: Iterator + Send, S, R: Send, E>(
    batches: B,
    threads: Option<usize>,
    init: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, B::Item) -> R + Sync,
    sink: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let workers = match threads {
        Some(threads) => Workers::exactly(threads, threads + 2),
        None => Workers::per_core(budget::cores() + 2),
    };
    parallel::ordered(batches, workers, init, work, sink)
}

fn archive_order(locations: &[Location]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..locations.len()).collect();
    order.sort_by_key(|&number| (locations[number].stream, locations[number].offset));
    order
}

fn batches(mut files: &[usize], len_of: impl Fn(&usize) -> u64) -> impl Iterator<Item = &[usize]> {
    iter::from_fn(move || {
        let mut bytes = 0u64;
        let is_full = |file: &usize| {
            bytes = bytes.saturating_add(len_of(file));
            bytes >= BATCH_BYTES
        };
        let most = files.len().min(BATCH_FILES);
        let count = files[..most].iter().position(is_full).map_or(most, |last| last + 1);
        files.split_off(..count).filter(|batch| !batch.is_empty())
    })
}

/// The bytes that reading files in this order decodes on the way to them, and the bytes of the files themselves.
fn waste_and_len(locations: impl Iterator<Item = Location>) -> (u64, u64) {
    let mut waste = 0u64;
    let mut len = 0u64;
    let mut previous: Option<Location> = None;
    for location in locations.filter(|location| location.len > 0) {
        let cost = match previous.filter(|previous| previous.stream == location.stream) {
            // A decoder goes forward from where it is, and what lies just behind it is cached.
            Some(previous) if location.offset + FAR >= previous.offset => {
                let gap = location.offset.saturating_sub(previous.offset.saturating_add(previous.len));
                if gap <= FAR { 0 } else { gap.min(location.seek_cost) }
            }
            _ => location.seek_cost,
        };
        waste = waste.saturating_add(cost);
        len = len.saturating_add(location.len);
        previous = Some(location);
    }
    (waste, len)
}

/// Whether reading files in this order would decode so much on the way that spilling it all is cheaper.
pub fn is_scattered(locations: impl Iterator<Item = Location>) -> bool {
    let (waste, len) = waste_and_len(locations);
    waste > len.saturating_mul(MOST_WASTE).saturating_add(FREE_WASTE)
}

/// How to read pairs of files side by side, where the two of each pair are in different snapshots.
pub struct SideBySide {
    /// What to give [`in_best_order`] for each pair.
    pub locations: Vec<Location>,
    /// Whether one side is then so far out of its own order that reading each side apart would cost less.
    pub is_wasteful: bool,
}

impl SideBySide {
    /// The side that is harder to seek in keeps its order, and the other follows.
    pub fn new(first: &[Location], second: &[Location]) -> SideBySide {
        let total_cost = |side: &[Location]| side.iter().map(|file| file.seek_cost).fold(0, u64::saturating_add);
        let (leader, follower) =
            if total_cost(first) >= total_cost(second) { (first, second) } else { (second, first) };
        let (forced_waste, len) = waste_and_len(archive_order(leader).into_iter().map(|number| follower[number]));
        let (own_waste, _) = waste_and_len(archive_order(follower).into_iter().map(|number| follower[number]));
        let joined = |(lead, follow): (&Location, &Location)| Location {
            seek_cost: lead.seek_cost.max(follow.seek_cost),
            ..*lead
        };
        SideBySide {
            locations: leader.iter().zip(follower).map(joined).collect(),
            is_wasteful: forced_waste.saturating_sub(own_waste) > len,
        }
    }
}

/// How far it pays to fetch files ahead of a reader that goes through them in the order of the archive.
#[derive(Clone, Copy)]
pub struct PrefetchLimits {
    /// The most bytes to be ahead by.
    pub window: u64,
    /// No file is fetched beyond one that is longer than this, until the reader has been through that one.
    pub longest_passed: u64,
}

impl PrefetchLimits {
    pub(super) fn for_streams(streams: &[Decompressed]) -> PrefetchLimits {
        if streams.iter().all(|stream| stream.table().codec.is_none()) {
            return PrefetchLimits { window: 32 << 20, longest_passed: u64::MAX };
        }
        // What the reader comes to should still be in the block cache, and its decoder should not be taken ahead.
        PrefetchLimits { window: FAR + BATCH_BYTES, longest_passed: FAR }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use parking_lot::Mutex;

    const MIB: u64 = 1 << 20;

    /// Files of 1 MiB at these places in a stream with a seek point every 24 MiB.
    fn files(places: impl Iterator<Item = u64>) -> Vec<Location> {
        places.map(|place| Location { stream: 0, offset: place * MIB, len: MIB, seek_cost: place % 24 * MIB }).collect()
    }

    fn shuffled() -> Vec<Location> {
        files((0..200).map(|number| number * 77 % 200))
    }

    #[test]
    fn files_are_read_in_the_order_of_the_archive_and_answered_in_the_order_given() {
        let locations: Vec<_> = shuffled().into_iter().map(|file| Location { len: 1, ..file }).take(100).collect();
        let read = Mutex::new(Vec::new());
        let note = |(): &mut (), number: usize| {
            read.lock().push(locations[number].offset);
            Ok(number)
        };

        let results = in_best_order(&locations, || (), note).unwrap();

        assert!(read.into_inner().is_sorted());
        assert_eq!(results, (0..100).collect::<Vec<_>>());
    }

    #[test]
    fn only_an_order_that_jumps_about_in_a_compressed_stream_is_scattered() {
        assert!(is_scattered(shuffled().into_iter()));
        assert!(!is_scattered(files(0..200).into_iter()));
        assert!(!is_scattered(shuffled().into_iter().map(|file| Location { seek_cost: 0, ..file })));
    }

    #[test]
    fn two_sides_are_read_together_unless_both_are_compressed_in_different_orders() {
        let in_order = files(0..200);
        let plain: Vec<_> = in_order.iter().map(|&file| Location { seek_cost: 0, ..file }).collect();

        assert!(!SideBySide::new(&in_order, &in_order).is_wasteful);
        assert!(!SideBySide::new(&plain, &shuffled()).is_wasteful);
        assert!(SideBySide::new(&in_order, &shuffled()).is_wasteful);
    }
}
