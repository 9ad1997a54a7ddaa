//! Opening an archive, or a stack of layers: by its portable index, from the cache, or else by a scan.

use super::audit;
use super::by_index::{self, Indexed};
use super::opened::{Context, Opened, Trust};
use super::part::Part;
use super::scan::{self, ScanResult};
use super::validate::{Pass, Stacking};
use crate::blob::identity::{BlobKey, Identity};
use crate::compress::decompressed::Decompressed;
use crate::compress::seek_table::SeekTable;
use crate::compress::spill::Spill;
use crate::host;
use crate::index::key::Key;
use crate::index::load::Index;
use crate::index::portable::claims;
use crate::index::portable::record::Detail;
use crate::index::store::UnsavedIndex;
use crate::model::error::{InvalidOption, Result, WithPath};
use crate::model::finding::{Finding, Findings};
use crate::model::hint::Hint;
use crate::model::limits;
use crate::snapshot::members::{Members, Store};
use crate::snapshot::options::OpenOptions;
use crate::snapshot::select;
use crate::snapshot::source::Source;
use crate::work::monitor::Monitor;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A scan is worth caching from this many members, this many bytes decoded or hashed, or this much time.
const MANY_MEMBERS: u64 = 20_000;
const MANY_BYTES: u64 = 8 << 20;
const LONG_TIME: Duration = Duration::from_millis(50);

/// Opens the archive `source` with the layers that the options put on it.
pub fn open_stack(source: &Source, context: &Context<'_>) -> Result<Opened> {
    let options = context.options;
    let mut parts = vec![Part::open(source, options)?];
    parts.extend(Part::open_layers(options)?);
    let mut as_stored = open_layers(&parts, None, context)?;
    if !as_stored.awaits_stripping {
        return Ok(as_stored);
    }
    let matches = select::find(&as_stored.members.tree, &options.paths, &[])?;
    if matches.iter().any(|found| !found.ids.is_empty()) {
        return Ok(as_stored);
    }
    // No path names a member as it is stored. Layers whose tops differ meet only if they are stripped as they are
    // stacked.
    as_stored.save_index();
    let stripping = Context { strip_components: options.strip_components, ..context.clone() };
    let stripped = open_layers(&parts, None, &stripping)?;
    // A clash may be among members that no path picks.
    Ok(if stripped.require_accepted(&source.name(), options).is_ok() { stripped } else { as_stored })
}

/// Opens `archive` by itself. Of a checkpoint, that gives only what it stores, whiteouts and all.
pub fn open_single(archive: Part, context: &Context<'_>) -> Result<Opened> {
    open_parts(&[archive], Stacking::Single, context, |mut streams| Store::Archive(streams.remove(0)))
}

/// Opens a stack of `layers`, from the lowest up. Those of an image are files of its `holder`.
pub fn open_layers(layers: &[Part], holder: Option<Arc<Members>>, context: &Context<'_>) -> Result<Opened> {
    if layers.len() > limits::LAYERS {
        return Err(InvalidOption::TooManyLayers(layers.len()).into());
    }
    open_parts(layers, Stacking::Layers, context, |streams| Store::Layers { streams, holder })
}

fn open_parts(
    parts: &[Part],
    stacking: Stacking,
    context: &Context<'_>,
    make_store: impl FnOnce(Vec<Decompressed>) -> Store,
) -> Result<Opened> {
    let options = context.options;
    let pass = Pass::new(stacking, context);
    if context.purpose.is_check() {
        return assemble(parts, audit::scan_and_compare(parts, &pass, options)?, &[], context, make_store);
    }
    let mut unused_indexes = Vec::new();
    let mut opened = match by_index::scan_indexes(parts, &pass, options, &mut unused_indexes)? {
        Some(Indexed { parts, scanned, trust }) => {
            let keys = keys_by_index(&parts, &pass, options);
            Opened { trust, ..assemble(&parts, scanned, &keys, context, make_store)? }
        }
        None => open_in_full(parts, &pass, context, make_store)?,
    };
    unused_indexes.into_iter().for_each(|finding| opened.findings.push(finding));
    Ok(opened)
}

/// What the cache of unchanged files may know `parts` by. What rests on an index is kept apart from all else there.
fn keys_by_index(parts: &[Part], pass: &Pass, options: &OpenOptions) -> Vec<BlobKey> {
    let may_be_known = options.cache.is_some() && are_settled(parts);
    let identities = key(parts, pass).filter(|_| may_be_known).into_iter().flat_map(|key| key.identities);
    identities.map(|identity| identity.of_member(b"/by its index").key()).collect()
}

fn are_settled(parts: &[Part]) -> bool {
    parts.iter().all(|part| part.input.blob().is_settled())
}

/// Opens `parts` from the cache, or else by reading them through.
fn open_in_full(
    parts: &[Part],
    pass: &Pass,
    context: &Context<'_>,
    make_store: impl FnOnce(Vec<Decompressed>) -> Store,
) -> Result<Opened> {
    let options = context.options;
    let directory = options.cache.as_deref();
    let entry = directory.zip(directory.and_then(|_| key(parts, pass)));
    let cached = entry.as_ref().and_then(|(directory, key)| load(directory, key, parts, pass));
    // This has to be asked before anything is read.
    let entry = entry.filter(|_| cached.is_some() || are_settled(parts));
    let (mut scanned, is_worth_saving) = match cached {
        Some(cached) => (cached, false),
        None => {
            let started = Instant::now();
            let scanned = scan::scan(&to_be_confirmed(parts)?, pass)?;
            let was_costly = was_costly(&scanned.index, parts, started.elapsed());
            if was_costly {
                host::sys::release_memory();
            }
            (scanned, was_costly)
        }
    };

    let keys: Vec<_> = entry.iter().flat_map(|(_, key)| &key.identities).map(Identity::key).collect();
    let accounts = mem::take(&mut scanned.index.accounts);
    let recordings = scanned.index.recordings.clone();
    let mut opened = assemble(parts, scanned, &keys, context, make_store)?;
    let entry = entry.filter(|_| may_be_cached(&opened.findings, options));
    opened.unsaved_index = entry.map(|(directory, key)| UnsavedIndex {
        directory: directory.into(),
        key,
        tree: opened.members.tree.clone(),
        seek_tables: opened.members.streams().iter().map(Decompressed::shared_table).collect(),
        findings: opened.findings.clone(),
        accounts,
        record: opened.record.clone(),
        identity_as_base: opened.identity_as_base.clone(),
        recordings,
        is_worth_saving,
    });
    Ok(opened)
}

/// `parts`, where each plain tar on a server is set to have its headers taken down, and confirmed as it is read.
///
/// Many servers tell versions apart by a time and a length alone, and a plain tar has no checksum that would show
/// another one at its place.
fn to_be_confirmed(parts: &[Part]) -> Result<Vec<Part>> {
    let mut parts = parts.to_vec();
    for part in parts.iter_mut().filter(|part| part.input.is_remote()) {
        if part.codec().with_path(part.name())?.is_none() {
            part.to_record = Some(Detail::Headers);
        }
    }
    Ok(parts)
}

/// Ties what was `scanned` to the bytes of its `parts`. Those are known by `keys`, unless there are none.
fn assemble(
    parts: &[Part],
    scanned: ScanResult,
    keys: &[BlobKey],
    context: &Context<'_>,
    make_store: impl FnOnce(Vec<Decompressed>) -> Store,
) -> Result<Opened> {
    let Index { tree, seek_tables, findings, record, identity_as_base, recordings, .. } = scanned.index;
    let mut streams = Vec::new();
    for ((part, table), spill) in parts.iter().zip(seek_tables).zip(scanned.spills) {
        let mut stream = Decompressed::new(&part.input, Arc::new(table), spill, &context.cache);
        stream.claims = part.index.as_ref().map(|index| index.claims());
        streams.push(stream);
    }
    // What salvage serves is not all that was taken down.
    for ((stream, part), recording) in streams.iter_mut().zip(parts).zip(recordings).filter(|_| !findings.has_errors())
    {
        if let Some(recording) = recording {
            stream.claims = Some(claims::of_recording(recording).with_path(part.name())?);
        }
    }
    for (stream, &key) in streams.iter_mut().zip(keys) {
        stream.key = key;
    }
    Ok(Opened {
        members: Members::new(Arc::new(tree), make_store(streams), context.roots.clone(), Vec::new()),
        findings,
        record,
        locations: parts.iter().filter_map(Part::location).map(PathBuf::from).collect(),
        trust: Trust::Full,
        git_ignores: None,
        awaits_stripping: context.strip_components != context.options.strip_components,
        is_one_file: false,
        unsaved_index: None,
        identity_as_base,
    })
}

/// What the cache knows a scan of `parts` by, if each of them can be known again.
pub fn key(parts: &[Part], pass: &Pass) -> Option<Key> {
    let identities = parts.iter().map(|part| part.input.blob().identity()).collect::<Option<_>>()?;
    let digests: Vec<_> = parts.iter().map(|part| &part.digests).collect();
    Some(Key { identities, recipe: format!("{:?} {digests:?}", pass.recipe) })
}

fn load(directory: &Path, key: &Key, parts: &[Part], pass: &Pass) -> Option<ScanResult> {
    let spills = parts.iter().map(|_| Spill::default()).collect();
    let parts = parts.to_vec();
    let pass = Pass { monitor: Monitor::default(), keeps_long_segments: false, ..pass.clone() };
    let rescan = move || Some(scan::scan(&parts, &pass).ok()?.index);
    Some(ScanResult { index: crate::index::load::load(directory, key, rescan)?, spills })
}

fn was_costly(index: &Index, parts: &[Part], took: Duration) -> bool {
    let was_read_through = |(table, part): &(&SeekTable, &Part)| table.codec.is_some() || part.digests.is_some();
    let bytes: u64 = index.seek_tables.iter().zip(parts).filter(was_read_through).map(|(table, _)| table.len).sum();
    let is_remote = parts.iter().any(|part| part.input.is_remote());
    is_remote || is_worth_caching(index.tree.summary.members, bytes) || took >= LONG_TIME
}

/// Whether the index of a local archive is worth caching, if it has so many `members` and so many `bytes` to decode.
pub fn is_worth_caching(members: u64, bytes: u64) -> bool {
    members >= MANY_MEMBERS || bytes >= MANY_BYTES
}

fn may_be_cached(findings: &Findings, options: &OpenOptions) -> bool {
    // That the next part is beside it is no fact about this file.
    let names_other_file = |finding: &Finding| matches!(finding.hint.as_deref(), Some(Hint::JoinParts(_)));
    !findings.iter().any(|finding| finding.code.refuses(options.salvage) || names_other_file(finding))
}
