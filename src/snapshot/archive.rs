//! Opening tar streams as a snapshot: from the cached index, or else by a scan.

use super::options::OpenOptions;
use super::part::Part;
use super::scan::scan;
use super::validate::Purpose;
use super::{Snapshot, Store};
use crate::compress::{self, BlockCache, Source};
use crate::host;
use crate::index::{self, Key, Scan, Slot};
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::{Code, Findings};
use crate::model::limits;
use crate::model::path::{self, Escaped};
use crate::work::monitor::Monitor;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A scan is worth caching from this many members, this many bytes decoded or hashed, or this much time.
const MANY_MEMBERS: u64 = 20_000;
const MANY_BYTES: u64 = 8 << 20;
const LONG_TIME: Duration = Duration::from_millis(50);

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
        let (parts, options) =
            (parts.clone(), OpenOptions { monitor: Monitor::default(), read_all: false, ..options.clone() });
        index::load(directory, key, move || scan(&parts, layered, &options, Purpose::Read).ok())
    });
    let (mut scan, unsaved) = match cached {
        Some(scan) => (scan, None),
        None => {
            let place = place.filter(|_| parts.iter().all(Part::has_settled));
            let started = Instant::now();
            let scan = scan(&parts, layered, options, purpose)?;
            let is_large = is_large(&scan, &parts, started.elapsed());
            if is_large {
                host::sys::release_memory();
            }
            let place =
                place.filter(|_| is_large && !scan.findings.counts.keys().any(|code| code.refuses(options.salvage)));
            let accounts = scan.accounts.clone();
            (scan, place.map(|(directory, key)| Slot { directory: directory.clone(), key, accounts }))
        }
    };
    // A message that names another file is no fact about this one, so such a scan is not kept.
    let is_split = mention_next_parts(&mut scan.findings, &parts);
    let unsaved = unsaved.filter(|_| !is_split);
    mention_stopped_downloads(&mut scan.findings, &parts, options)?;
    let cache = cache.unwrap_or_else(|| BlockCache::new(options.cache_size));
    let locations = parts.iter().filter_map(|part| part.location.clone()).collect();
    let sources = parts
        .into_iter()
        .zip(scan.layouts)
        .map(|(part, layout)| Source::new(part.input, Arc::new(layout), &cache))
        .collect();
    Ok(Snapshot {
        locations,
        unsaved,
        record: scan.record,
        ..Snapshot::new(scan.tree, Store::Archive(sources), scan.findings, options)
    })
}

/// Adds the likely cause to each refusal of a compressed part that ends in zeros. They decode to all kinds of damage.
fn mention_stopped_downloads(findings: &mut Findings, parts: &[Part], options: &OpenOptions) -> Result<()> {
    for finding in findings.list.iter_mut().filter(|finding| finding.code.refuses(options.salvage)) {
        let part = &parts[finding.layer.unwrap_or(0)];
        if compress::looks_unfinished(&part.input).with_path(&part.name)? {
            finding.cause += "; the file ends in zeros, as where a download or a copy stopped";
        }
    }
    Ok(())
}

/// Says of each part that is cut short that it was split, if the next piece is beside it. Returns whether any was.
fn mention_next_parts(findings: &mut Findings, parts: &[Part]) -> bool {
    let mut is_split = false;
    for cut in findings.list.iter_mut().filter(|finding| matches!(finding.code, Code::Truncated | Code::NoEndMarker)) {
        let name = &parts[cut.layer.unwrap_or(0)].name;
        // `split` counts from `aa` or `00`, and other tools from `01`.
        let ([start @ .., b'a', last @ b'a'] | [start @ .., b'0', last @ (b'0' | b'1')]) = &name[..] else { continue };
        let next = [&name[..=start.len()], &[last + 1]].concat();
        if path::host(&next).exists() {
            let next = Escaped(&next);
            cut.cause += &format!("; it is the first part of a split archive, with {next} next: ");
            cut.cause += "pipe all of them through `cat`, and give - as the archive";
            is_split = true;
        }
    }
    is_split
}

fn key(parts: &[Part], layered: bool, options: &OpenOptions) -> Option<Key> {
    let digests: Vec<_> = parts.iter().map(|part| &part.digests).collect();
    let recipe = format!(
        "{:?}",
        (layered, digests, options.strip_components, options.ignore_zeros, options.salvage, options.quotas)
    );
    Some(Key { origins: parts.iter().map(|part| part.origin.clone()).collect::<Option<_>>()?, recipe })
}

fn is_large(scan: &Scan, parts: &[Part], took: Duration) -> bool {
    let read_through =
        scan.layouts.iter().zip(parts).filter(|(layout, part)| layout.codec.is_some() || part.digests.is_some());
    let bytes: u64 = read_through.map(|(layout, _)| layout.len).sum();
    scan.tree.summary.members >= MANY_MEMBERS || bytes >= MANY_BYTES || took >= LONG_TIME
}
