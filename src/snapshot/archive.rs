//! Opening tar streams as a snapshot: from the cached index, or else by a scan.

use super::options::OpenOptions;
use super::part::Part;
use super::scan::scan;
use super::validate::Purpose;
use super::{Snapshot, Store};
use crate::compress::{BlockCache, Source};
use crate::host;
use crate::index::{self, Key, Scan, Slot};
use crate::model::error::{InvalidOption, Result};
use crate::model::hint::Hint;
use crate::model::limits;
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
        return Err(InvalidOption::TooManyLayers(parts.len()).into());
    }
    let place =
        options.cache.as_ref().filter(|_| !matches!(purpose, Purpose::Check { .. })).zip(key(&parts, layered, options));
    let cached = place.as_ref().and_then(|(directory, key)| {
        let (parts, options) =
            (parts.clone(), OpenOptions { monitor: Monitor::default(), read_all: false, ..options.clone() });
        index::load(directory, key, move || scan(&parts, layered, &options, Purpose::Read).ok())
    });
    let (scan, unsaved) = match cached {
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
                place.filter(|_| is_large && !scan.findings.counts().keys().any(|code| code.refuses(options.salvage)));
            let accounts = scan.accounts.clone();
            (scan, place.map(|(directory, key)| Slot { directory: directory.clone(), key, accounts }))
        }
    };
    let is_split = scan.findings.iter().any(|finding| matches!(finding.hint.as_deref(), Some(Hint::JoinParts(_))));
    let unsaved = unsaved.filter(|_| !is_split);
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
