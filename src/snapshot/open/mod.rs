//! The steps of opening: read the source, refuse what must be refused, and narrow it to what was asked for.
//!
//! Each kind of source has a file that gives an [`Opened`]: `archive`, `chain`, `directory`, `image` and `overlay`.

pub mod archive;
pub mod audit;
mod by_index;
pub mod chain;
mod digest;
mod directory;
mod image;
mod indexes;
mod listing;
mod narrow;
pub mod opened;
pub mod overlay;
mod part;
mod scan;
mod strip;
mod validate;
pub mod written;

use super::Snapshot;
use super::options::OpenOptions;
use super::select::{Choice, Selection};
use super::source::Source;
use crate::compress::cache::BlockCache;
use crate::index::store::UnsavedIndex;
use crate::model::error::{InvalidOption, Result};
use crate::model::path;
use crate::model::record::{Lineage, PackRecord};
use crate::tar;
use chain::Chains;
use opened::{Context, Opened, Purpose};
use part::Part;
use std::sync::Arc;

impl Snapshot {
    /// Reads an archive through and validates it, or captures a directory's members.
    ///
    /// The `source` is a path, or a [`Source`] for a [`Blob`](crate::Blob) of your own. A checkpoint opens as the whole
    /// tree that it stands for.
    pub fn open(source: impl Into<Source>, options: &OpenOptions) -> Result<Snapshot> {
        Series::default().open(source, options)
    }

    /// Opens `source` as far as it goes, even if it would be refused. Its findings say what is wrong with it.
    pub(crate) fn open_as_is(source: &Source, options: &OpenOptions, purpose: Purpose) -> Result<Snapshot> {
        let selection = Selection::new(options)?;
        let opened = Series::default().load(source, &selection, options, purpose)?;
        let (opened, choice) = if opened.require_accepted(&source.name(), options).is_ok() {
            narrow::narrow(opened, selection, &source.name(), options)?
        } else {
            let everything = Choice::new(selection, &opened.members.tree, Vec::new())?;
            (opened, everything)
        };
        Ok(assemble(opened, choice, options))
    }

    /// Opens all of the archive `source`, as it is stored. Returns the identity that checkpoints know it by as well.
    pub(crate) fn open_as_base(source: &Source, options: &OpenOptions) -> Result<(Snapshot, String)> {
        let options = OpenOptions { ignore_index_beside: true, ..options.for_stored_archive() };
        let context = Context::new(&options, Purpose::Base, BlockCache::new(options.cache_size));
        let opened = Chains::default().open(Part::open(source, &options)?, &context)?;
        let identity = opened.identity_as_base.clone();
        let snapshot = accept(opened, Selection::default(), &source.name(), &options)?;
        Ok((snapshot, identity.expect("every archive that is accepted as a base has been identified")))
    }

    /// What `selection` takes of the tree that an overlay on this snapshot showed, given its `changes`.
    pub(crate) fn with_changes(
        &self,
        changes: &overlay::Changes<'_>,
        selection: Selection,
        options: &OpenOptions,
    ) -> Result<Snapshot> {
        let options = OpenOptions { from: None, paths: Vec::new(), ..options.clone() };
        let opened = overlay::open(self, changes, &options)?;
        let changed = accept(opened, selection, path::bytes(changes.upper), &options)?;
        // This comes last, since the rules of git that it has recorded would take the place of those in the tree.
        let record = overlay::record_for(self, &changed);
        Ok(Snapshot { record, ..changed })
    }

    /// A snapshot with no members.
    pub(crate) fn empty() -> Result<Snapshot> {
        Snapshot::open(Source::blob(tar::write::END.to_vec()), &OpenOptions::default())
    }
}

/// Opens several snapshots so that they share what they have in common.
///
/// The checkpoints of one chain are then read once, and take little more memory than one of them. All snapshots of a
/// series share one cache of decoded blocks. Open them with the same quotas and the same `salvage`.
///
/// ```no_run
/// let mut series = tarview::Series::default();
/// for name in ["step-1.tar.zst", "step-2.tar.zst"] {
///     println!("{name}: {} members", series.open(name, &Default::default())?.walk().count());
/// }
/// # Ok::<(), tarview::Error>(())
/// ```
#[derive(Default)]
pub struct Series {
    chains: Chains,
    cache: Option<Arc<BlockCache>>,
}

impl Series {
    /// Opens one more snapshot, as [`Snapshot::open`] does.
    pub fn open(&mut self, source: impl Into<Source>, options: &OpenOptions) -> Result<Snapshot> {
        let (snapshot, index) = self.open_unsaved(&source.into(), options)?;
        if let Some(index) = index {
            index.save();
        }
        Ok(snapshot)
    }

    /// The same, but leaves it to the caller when to save its index.
    pub(crate) fn open_unsaved(
        &mut self,
        source: &Source,
        options: &OpenOptions,
    ) -> Result<(Snapshot, Option<UnsavedIndex>)> {
        let selection = Selection::new(options)?;
        let mut opened = self.load(source, &selection, options, Purpose::Read)?;
        let index = opened.unsaved_index.take();
        let accepted = accept(opened, selection, &source.name(), options);
        match (accepted, index) {
            (Ok(snapshot), index) => Ok((snapshot, index)),
            (Err(error), None) => Err(error),
            (Err(error), Some(index)) => {
                // A slip in a path should not cost another scan.
                index.save();
                Err(error)
            }
        }
    }

    /// Lets go of the chains that have nothing in common with `snapshot`.
    pub(crate) fn keep_only_chain_of(&mut self, snapshot: &Snapshot) {
        self.chains.keep_only_from(snapshot.locations().last());
    }

    /// Reads `source` in the way that suits its kind.
    fn load(
        &mut self,
        source: &Source,
        selection: &Selection,
        options: &OpenOptions,
        purpose: Purpose,
    ) -> Result<Opened> {
        if options.root.as_ref().is_some_and(|root| !root.is_absolute()) {
            return Err(InvalidOption::RelativeRoot.into());
        }
        let cache = self.cache.get_or_insert_with(|| BlockCache::new(options.cache_size));
        let context = Context::new(options, purpose, cache.clone());
        if let Some(choice) = &options.image {
            return image::open(source, choice, &context);
        }
        if !options.layers.is_empty() {
            return archive::open_stack(source, &context);
        }
        match source.as_directory(options)? {
            Some(dir) => directory::open(dir, selection, options),
            None => self.chains.open(Part::open(source, options)?, &context),
        }
    }
}

/// Makes a snapshot of what was `opened`, unless that has to be refused.
fn accept(opened: Opened, selection: Selection, name: &[u8], options: &OpenOptions) -> Result<Snapshot> {
    opened.require_accepted(name, options)?;
    let (opened, choice) = narrow::narrow(opened, selection, name, options)?;
    // Stripping may have made names clash.
    opened.require_accepted(name, options)?;
    let snapshot = assemble(opened, choice, options);
    match snapshot.unmatched().first() {
        Some(path) if !options.allow_unmatched => Err(snapshot.no_match(path)),
        _ => Ok(snapshot),
    }
}

fn assemble(opened: Opened, choice: Choice, options: &OpenOptions) -> Snapshot {
    let Opened { members, findings, record, locations, trust, is_one_file, .. } = opened;
    Snapshot {
        members,
        choice,
        findings,
        record: PackRecord { lineage: Lineage::default(), ..record },
        locations,
        trust,
        is_one_file,
        cache_directory: options.cache.clone(),
        monitor: options.monitor.clone(),
    }
}
