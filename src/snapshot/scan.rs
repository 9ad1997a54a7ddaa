//! Reading tar streams through: the codec, the scanner and the tree's builder, each feeding the next.

use super::OpenOptions;
use super::part::{self, Digest, Part};
use crate::error::{About, Error, Result};
use crate::findings::{self, Severity};
use crate::index::Scan;
use crate::member::Member;
use crate::observation::{Code, Observation, Observations};
use crate::source::{self, BlockCache, Layout, Pass, Source};
use crate::tar::{self, ScanOptions};
use crate::tree::Builder;
use crate::{limits, parallel, tar_block};
use crossbeam_channel::Receiver;
use std::mem::replace;
use std::sync::Arc;

/// Members handed to the builder at a time.
const BATCH: usize = 512;
/// A member that weighs more than this ends its batch, so that few such wait at once.
const HEAVY: usize = 16 * 1024;

/// Takes a member, and returns whether to go on.
type Take<'a> = &'a mut (dyn FnMut(&mut Member) -> bool + Send);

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

/// Scans `parts`, as a stack of layers if `layered`.
pub fn scan(parts: &[Part], layered: bool, options: &OpenOptions, purpose: Purpose) -> Result<Scan> {
    options.monitor.expect("validating", parts.iter().map(|part| part.input.len()).sum());
    let mut builder = Builder::new(options.quotas.members, options.strip_components);
    let (mut layouts, mut seen) = (Vec::new(), purpose.observations());
    let read = |number: usize, take: Take<'_>| {
        // An image's layers are read out of the archive that holds them, even by `check`.
        let finds_entries = purpose == Purpose::Read || options.image.is_some();
        let pass = Pass {
            monitor: &options.monitor,
            salvage: options.salvage,
            finds_entries,
            keeps: options.read_all && !layered,
        };
        scan_part(&parts[number], pass, options, purpose, take).about(&parts[number].name)
    };
    if layered {
        let collect = |number| {
            let mut members = Vec::new();
            let scanned = read(number, &mut |member| {
                members.push(member.clone());
                true
            });
            scanned.map(|(layout, found)| (members, layout, found))
        };
        let mut has_room = true;
        parallel::ordered_map(0..parts.len(), limits::LAYERS, collect, |layer| {
            let (members, layout, mut found) = layer?;
            has_room = has_room && builder.add_layer(layouts.len() as u8, &members, &mut found);
            seen.absorb(found, Some(layouts.len()));
            layouts.push(layout);
            Ok::<(), Error>(())
        })?;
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
fn build_meanwhile<T>(mut add: impl FnMut(&Member) -> bool + Send, scan: impl FnOnce(Take<'_>) -> T) -> T {
    // Batches go round, and their members with them, so that names are not allocated again.
    let (emptied, to_fill) = crossbeam_channel::unbounded();
    let build = move |batches: Receiver<(Vec<Member>, usize)>| {
        batches.into_iter().all(|(batch, count)| {
            let has_room = batch[..count].iter().all(&mut add);
            let _ = emptied.send(batch);
            has_room
        })
    };
    let scan = move |send: parallel::Outlet<'_, _>| {
        let (mut batch, mut count) = (Vec::new(), 0);
        let scanned = scan(&mut |member| {
            batch.resize_with(batch.len().max(count + 1), Member::default);
            batch[count].take_from(member);
            count += 1;
            let has_room = count < BATCH && batch[count - 1].weight() <= HEAVY;
            has_room || send((replace(&mut batch, to_fill.try_recv().unwrap_or_default()), replace(&mut count, 0)))
        });
        send((batch, count));
        scanned
    };
    parallel::pipe(4, scan, build).0
}

fn scan_part(
    part: &Part,
    pass: Pass<'_>,
    options: &OpenOptions,
    purpose: Purpose,
    take: Take<'_>,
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
        && (options.salvage || !seen.has_errors())
    {
        layout.damaged.clear();
        let shared = Arc::new(layout);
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
