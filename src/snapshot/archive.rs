//! From tar streams to a tree: scanning them, or taking the scan from the cache.

use super::part::{self, Digest, Part};
use super::{OpenOptions, Snapshot, Store};
use crate::error::{About, Error, Result};
use crate::findings::{self, Severity};
use crate::index::{self, Key, Scan};
use crate::member::Member;
use crate::monitor::Monitor;
use crate::observation::{Code, Observation, Observations};
use crate::source::{self, BlockCache, Layout, Pass, Source, Spill};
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
    List,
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
    let spills: Vec<Spill> = parts.iter().map(|_| Spill::default()).collect();
    let place =
        options.cache.as_ref().filter(|_| !matches!(purpose, Purpose::Check { .. })).zip(key(&parts, layered, options));
    let cached = place.as_ref().and_then(|(directory, key)| {
        let (parts, options) = (parts.clone(), OpenOptions { monitor: Monitor::default(), ..options.clone() });
        index::load(directory, key, move || scan(&parts, None, layered, &options, Purpose::List).ok())
    });
    // Whether the spill fits is found out now, and not under a reader. A fresh scan may find that it does, being holes.
    let require_room = |scan: &Scan| {
        let mut spilled = spills.iter().zip(&scan.layouts).zip(&parts).filter(|_| purpose == Purpose::Read);
        spilled.try_for_each(|((spill, layout), part)| spill.require_room(layout.spilled_len()).about(&part.name))
    };
    let scan = match cached.filter(|scan| require_room(scan).is_ok()) {
        Some(scan) => scan,
        None => {
            let started = Instant::now();
            let mut scan = scan(&parts, (purpose == Purpose::Read).then_some(&spills), layered, options, purpose)?;
            if let Some((directory, key)) =
                place.filter(|_| is_worth_caching(&scan, &parts, started.elapsed(), options))
            {
                index::store(directory, &key, &mut scan)
                    .unwrap_or_else(|error| log::debug!("the index is not cached: {error}"));
            }
            host::sys::release_memory();
            require_room(&scan)?;
            scan
        }
    };
    let cache = cache.unwrap_or_else(|| BlockCache::new(options.cache_size));
    let locations = parts.iter().filter_map(|part| part.location.clone()).collect();
    let source = |((part, layout), spill): ((Part, Layout), Spill)| {
        let codec = layout.codec;
        (Source::new(part.input, Arc::new(layout), spill, &cache), codec)
    };
    let sources = parts.into_iter().zip(scan.layouts).zip(spills).map(source).collect();
    Ok(Snapshot { locations, ..Snapshot::new(scan.tree, Store::Archive(sources), scan.seen, options) })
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

fn scan(
    parts: &[Part],
    spills: Option<&[Spill]>,
    layered: bool,
    options: &OpenOptions,
    purpose: Purpose,
) -> Result<Scan> {
    options.monitor.expect("validating", parts.iter().map(|part| part.input.len()).sum());
    let mut builder = Builder::new(options.quotas.members, options.strip_components);
    let (mut layouts, mut seen) = (Vec::new(), purpose.observations());
    let read = |number: usize, take: &mut dyn FnMut(&Member, &mut Observations) -> bool| {
        let pass =
            Pass { monitor: &options.monitor, salvage: options.salvage, spill: spills.map(|spills| &spills[number]) };
        scan_part(&parts[number], pass, options, purpose, take).about(&parts[number].name)
    };
    if layered {
        let collect = |(): &mut (), number| {
            let mut members = Vec::new();
            let scanned = read(number, &mut |member, _| {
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
        let (layout, found) = read(0, &mut |member, found| builder.add(member, found))?;
        seen.absorb(found, None);
        layouts.push(layout);
    }
    let tree = builder.finish();
    if tree.summary.size > options.quotas.size && !seen.has(Code::QuotaPassed) {
        seen.push(options.quotas.size_passed());
    }
    Ok(Scan { tree, layouts, seen })
}

fn scan_part(
    part: &Part,
    pass: Pass<'_>,
    options: &OpenOptions,
    purpose: Purpose,
    take: &mut dyn FnMut(&Member, &mut Observations) -> bool,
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
                take(member, seen)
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
        wrong_digest = part::mismatch(
            &Source::new(part.input.clone(), shared.clone(), Spill::default(), &BlockCache::new(None)),
            digest,
        );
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
