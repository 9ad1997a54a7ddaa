//! From tar streams to a tree: scanning them, or taking the scan from the cache.

use super::part::{self, Digest, Part};
use super::{OpenOptions, Snapshot, Store};
use crate::error::{About, Error, Result};
use crate::findings::{self, Severity};
use crate::index::{self, Key, Scan};
use crate::member::Member;
use crate::monitor::Monitor;
use crate::observation::{Code, Observation, Observations};
use crate::source::{self, BlockCache, Layout, Pass, Source};
use crate::tar::{self, ScanOptions};
use crate::tree::Builder;
use crate::{host, limits, parallel, tar_block};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A scan is worth caching from this many members, this many bytes decoded or hashed, or this much time.
const CACHE_FROM: (u64, u64, Duration) = (20_000, 8 << 20, Duration::from_millis(50));

/// What an archive is opened for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    /// The archive itself is read, and all findings are kept.
    Check {
        strict: bool,
    },
}

impl Purpose {
    pub fn observations(self) -> Observations {
        Observations::keeping(if matches!(self, Purpose::Check { .. }) { 100_000 } else { 100 })
    }
}

/// Opens `parts`, as a stack of layers if `layered`. They share `cache` with the archive that holds them, if one does.
pub fn open(
    parts: Vec<Part>,
    layered: bool,
    options: &OpenOptions,
    purpose: Purpose,
    cache: Option<Arc<BlockCache>>,
) -> Result<Snapshot> {
    if parts.len() > limits::LAYERS {
        return Err(Error::Unmet(format!("there are {} layers, and the limit is {}", parts.len(), limits::LAYERS)));
    }
    let place =
        options.cache.as_ref().filter(|_| !matches!(purpose, Purpose::Check { .. })).zip(key(&parts, layered, options));
    let cached = place.as_ref().and_then(|(directory, key)| {
        let (parts, options) = (parts.clone(), OpenOptions { monitor: Monitor::default(), ..options.clone() });
        index::load(directory, key, move || scan(&parts, layered, &options, Purpose::Read).ok())
    });
    let (scan, unsaved) = match cached {
        Some(scan) => (scan, None),
        None => {
            let started = Instant::now();
            let scan = scan(&parts, layered, options, purpose)?;
            host::sys::release_memory();
            let place = place.filter(|_| is_worth_caching(&scan, &parts, started.elapsed(), options));
            (scan, place.map(|(directory, key)| (directory.clone(), key)))
        }
    };
    let cache = cache.unwrap_or_else(|| BlockCache::new(options.cache_size));
    let locations = parts.iter().filter_map(|part| part.location.clone()).collect();
    let sources = parts
        .into_iter()
        .zip(scan.layouts)
        .map(|(part, layout)| Source::new(part.input, Arc::new(layout), &cache))
        .collect();
    Ok(Snapshot { locations, unsaved, ..Snapshot::new(scan.tree, Store::Archive(sources), scan.seen, options) })
}

fn key(parts: &[Part], layered: bool, options: &OpenOptions) -> Option<Key> {
    let digests: Vec<_> = parts.iter().map(|part| &part.digest).collect();
    let recipe = format!(
        "{:?}",
        (layered, digests, options.strip_components, options.ignore_zeros, options.salvage, options.quotas)
    );
    Some(Key { origins: parts.iter().map(|part| part.origin.clone()).collect::<Option<_>>()?, recipe })
}

fn is_worth_caching(scan: &Scan, parts: &[Part], took: Duration, options: &OpenOptions) -> bool {
    let read_through =
        scan.layouts.iter().zip(parts).filter(|(layout, part)| layout.codec.is_some() || part.digest.is_some());
    let bytes: u64 = read_through.map(|(layout, _)| layout.len).sum();
    let is_whole = scan
        .seen
        .counts
        .keys()
        .all(|code| code.severity() < Severity::Error || (options.salvage && code.is_salvageable()));
    is_whole && (scan.tree.summary.members >= CACHE_FROM.0 || bytes >= CACHE_FROM.1 || took >= CACHE_FROM.2)
}

fn scan(parts: &[Part], layered: bool, options: &OpenOptions, purpose: Purpose) -> Result<Scan> {
    options.monitor.expect("validating", parts.iter().map(|part| part.input.len()).sum());
    let mut builder = Builder::new(options.quotas.members, options.strip_components);
    let (mut layouts, mut seen) = (Vec::new(), purpose.observations());
    let read = |number: usize, take: &mut dyn FnMut(&mut Member) -> bool| {
        let pass = Pass { monitor: &options.monitor, salvage: options.salvage };
        scan_part(&parts[number], pass, options, purpose, take).about(&parts[number].name)
    };
    if layered {
        let collect = |(): &mut (), number| {
            let mut members = Vec::new();
            let scanned = read(number, &mut |member| {
                members.push(member.clone());
                true
            });
            scanned.map(|(layout, found)| (members, layout, found))
        };
        let (mut has_room, threads) = (true, parallel::threads());
        parallel::ordered(
            0..parts.len(),
            (threads, limits::LAYERS),
            || (),
            collect,
            |layer| {
                let (members, layout, mut found) = layer?;
                has_room = has_room && builder.add_layer(layouts.len() as u8, &members, &mut found);
                seen.absorb(found, Some(layouts.len()));
                layouts.push(layout);
                Ok::<(), Error>(())
            },
        )?;
    } else {
        let mut placed = purpose.observations();
        let (layout, found) = build_meanwhile(|member| builder.add(member, &mut placed), |take| read(0, take))?;
        seen.absorb(found, None);
        seen.absorb(placed, None);
        layouts.push(layout);
    }
    let tree = builder.finish();
    if tree.summary.size > options.quotas.size && !seen.has(Code::QuotaPassed) {
        seen.push(options.quotas.size_passed());
    }
    Ok(Scan { tree, layouts, seen })
}

/// Runs `scan`, while another thread hands the members that it finds to `add`, until that returns false.
fn build_meanwhile<T>(
    mut add: impl FnMut(&Member) -> bool + Send,
    scan: impl FnOnce(&mut dyn FnMut(&mut Member) -> bool) -> T,
) -> T {
    const BATCH: usize = 512;
    let ((filled, to_add), (emptied, to_fill)) =
        (crossbeam_channel::bounded::<(Vec<Member>, usize)>(4), crossbeam_channel::unbounded());
    // Batches go round, and their members with them, so that names are not allocated again.
    let build = move || {
        to_add.into_iter().all(|(batch, count)| {
            let has_room = batch[..count].iter().all(&mut add);
            let _ = emptied.send(batch);
            has_room
        })
    };
    let scan = move || {
        let (mut batch, mut count) = (Vec::new(), 0);
        let scanned = scan(&mut |member| {
            batch.resize_with(batch.len().max(count + 1), Member::default);
            batch[count].take_from(member);
            count += 1;
            count < BATCH
                || filled
                    .send((
                        std::mem::replace(&mut batch, to_fill.try_recv().unwrap_or_default()),
                        std::mem::take(&mut count),
                    ))
                    .is_ok()
        });
        let _ = filled.send((batch, count));
        scanned
    };
    parallel::both(build, scan).1
}

fn scan_part(
    part: &Part,
    pass: Pass<'_>,
    options: &OpenOptions,
    purpose: Purpose,
    take: &mut dyn FnMut(&mut Member) -> bool,
) -> std::io::Result<(Layout, Observations)> {
    let mut seen = purpose.observations();
    let scan_options = ScanOptions {
        ignore_zeros: options.ignore_zeros,
        salvage: options.salvage,
        vouched_for: part.digest.is_some(),
        quotas: options.quotas,
    };
    let mut read = || {
        source::scan(&part.input, pass, |stream| {
            tar::scan(stream, scan_options, &mut seen, |member, seen| {
                if purpose == (Purpose::Check { strict: true }) {
                    findings::strict_objections(member).for_each(|objection| seen.push(objection.at(member.offset)));
                }
                take(member)
            })
        })
    };
    let (mut wrong_digest, scanned) = match &part.digest {
        Some(Digest::Stored(digest)) => parallel::both(|| part::mismatch(&*part.input, digest), read),
        _ => (Ok(None), read()),
    };
    let ((), mut layout, faults) = scanned?;
    let mut seen = explain(seen, faults, &layout, purpose);
    if let Some(Digest::Decompressed(digest)) = &part.digest
        && (options.salvage || seen.counts.keys().all(|code| code.severity() < Severity::Error))
    {
        let shared = Arc::new(Layout { damaged: Vec::new(), ..layout });
        wrong_digest = part::mismatch(&Source::new(part.input.clone(), shared.clone(), &BlockCache::new(None)), digest);
        layout = Layout::clone(&shared);
    }
    if let (Some(found), Some(Digest::Stored(expected) | Digest::Decompressed(expected))) =
        (wrong_digest?, &part.digest)
    {
        // Whatever else seemed wrong with it follows from this.
        seen = purpose.observations();
        seen.push(Observation::new(
            Code::BadDigest,
            format!("the layer's digest is {found}, and the image says {}", crate::path::Shown(expected.as_bytes())),
        ));
        layout.damaged = std::iter::once(0..layout.len).collect();
    }
    Ok((layout, seen))
}

/// Joins what the codec and the scanner saw, so that one fault gives one finding.
fn explain(mut seen: Observations, faults: Vec<Observation>, layout: &Layout, purpose: Purpose) -> Observations {
    let mut all = purpose.observations();
    for mut fault in faults {
        if fault.code.severity() == Severity::Error {
            // To the scanner, a stream that the codec gave up on just ends.
            fault.member = seen
                .list
                .iter()
                .find(|seen| seen.code == Code::Truncated && fault.code == Code::Truncated)
                .and_then(|cut| cut.member.clone());
            seen.forget(Code::Truncated);
            seen.forget(Code::NoEndMarker);
            if layout.len < tar_block::SIZE as u64 {
                seen.forget(Code::NotTar);
            }
        }
        all.push(fault);
    }
    for not_tar in seen.list.iter_mut().filter(|seen| seen.code == Code::NotTar) {
        let subject =
            layout.codec.map_or("it is".into(), |codec| format!("it is {} data, and what that holds is", codec.name()));
        (not_tar.cause, not_tar.offset) = (format!("not a tar archive: {subject} {}", not_tar.cause), None);
    }
    all.absorb(seen, None);
    all
}
