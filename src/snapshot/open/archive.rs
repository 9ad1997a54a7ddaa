//! Opening an archive, or a stack of layers: from the cached index, or else by a scan.

use super::opened::{Context, Opened};
use super::part::Part;
use super::scan::{self, ScanResult};
use super::validate::{Pass, Stacking};
use crate::compress::decompressed::Decompressed;
use crate::compress::seek_table::SeekTable;
use crate::compress::spill::Spill;
use crate::host;
use crate::index::key::Key;
use crate::index::load::Index;
use crate::index::store::UnsavedIndex;
use crate::model::error::{InvalidOption, Result};
use crate::model::finding::{Finding, Findings};
use crate::model::hint::Hint;
use crate::model::limits;
use crate::snapshot::members::{Members, Store};
use crate::snapshot::options::OpenOptions;
use crate::snapshot::select;
use crate::snapshot::source::Source;
use crate::work::monitor::Monitor;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A scan is worth caching from this many members, this many bytes decoded or hashed, or this much time.
pub const MANY_MEMBERS: u64 = 20_000;
pub const MANY_BYTES: u64 = 8 << 20;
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
    Ok(if stripped.require_accepted(source.name(), options).is_ok() { stripped } else { as_stored })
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
    let directory = options.cache.as_deref().filter(|_| !context.purpose.is_check());
    let entry = directory.zip(directory.and_then(|_| key(parts, &pass)));
    let cached = entry.as_ref().and_then(|(directory, key)| load(directory, key, parts, &pass));
    // This has to be asked before anything is read.
    let entry = entry.filter(|_| cached.is_some() || parts.iter().all(|part| part.input.blob().is_settled()));
    let (scanned, is_worth_saving) = match cached {
        Some(cached) => (cached, false),
        None => {
            let started = Instant::now();
            let scanned = scan::scan(parts, &pass)?;
            let was_costly = was_costly(&scanned.index, parts, started.elapsed());
            if was_costly {
                host::sys::release_memory();
            }
            (scanned, was_costly)
        }
    };

    let Index { tree, seek_tables, findings, accounts, record, identity_as_base } = scanned.index;
    let tree = Arc::new(tree);
    let seek_tables: Vec<_> = seek_tables.into_iter().map(Arc::new).collect();
    let mut streams = Vec::new();
    for ((part, table), spill) in parts.iter().zip(&seek_tables).zip(scanned.spills) {
        streams.push(Decompressed::new(&part.input, table.clone(), spill, &context.cache));
    }
    for (stream, identity) in streams.iter_mut().zip(entry.iter().flat_map(|(_, key)| &key.identities)) {
        stream.key = identity.key();
    }
    let unsaved_index = entry.filter(|_| may_be_cached(&findings, options)).map(|(directory, key)| UnsavedIndex {
        directory: directory.into(),
        key,
        tree: tree.clone(),
        seek_tables,
        findings: findings.clone(),
        accounts,
        record: record.clone(),
        identity_as_base: identity_as_base.clone(),
        is_worth_saving,
    });
    Ok(Opened {
        members: Members::new(tree, make_store(streams), context.roots.clone(), Vec::new()),
        findings,
        record,
        locations: parts.iter().filter_map(|part| part.input.blob().path()).map(PathBuf::from).collect(),
        git_ignores: None,
        awaits_stripping: context.strip_components != options.strip_components,
        is_one_file: false,
        unsaved_index,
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
    index.tree.summary.members >= MANY_MEMBERS || bytes >= MANY_BYTES || took >= LONG_TIME
}

fn may_be_cached(findings: &Findings, options: &OpenOptions) -> bool {
    // That the next part is beside it is no fact about this file.
    let names_other_file = |finding: &Finding| matches!(finding.hint.as_deref(), Some(Hint::JoinParts(_)));
    !findings.iter().any(|finding| finding.code.refuses(options.salvage) || names_other_file(finding))
}
