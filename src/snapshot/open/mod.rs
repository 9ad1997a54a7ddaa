//! The steps of opening: read the source, refuse what must be refused, and narrow it to what was asked for.
//!
//! Each kind of source has a file that gives an [`Opened`]: `archive`, `directory` and `image`. [`load`] picks one.

mod archive;
mod digest;
mod directory;
mod image;
mod listing;
mod narrow;
pub mod opened;
mod part;
mod scan;
mod strip;
mod validate;

use super::Snapshot;
use super::options::OpenOptions;
use super::select::{Choice, Selection};
use super::source::Source;
use crate::index::store::UnsavedIndex;
use crate::model::error::{InvalidOption, Result};
use opened::{Context, Opened, Purpose};

impl Snapshot {
    /// Reads an archive through and validates it, or captures a directory's members.
    ///
    /// The `source` is a path, or a [`Source`] for a [`Blob`](crate::Blob) of your own.
    pub fn open(source: impl Into<Source>, options: &OpenOptions) -> Result<Snapshot> {
        let (snapshot, index) = Snapshot::open_unsaved(&source.into(), options)?;
        if let Some(index) = index {
            index.save();
        }
        Ok(snapshot)
    }

    /// The same, but leaves it to the caller when to save its index, if that is worth saving.
    pub(crate) fn open_unsaved(source: &Source, options: &OpenOptions) -> Result<(Snapshot, Option<UnsavedIndex>)> {
        let selection = Selection::new(options)?;
        let mut opened = load(source, &selection, options, Purpose::Read)?;
        let index = opened.unsaved_index.take();
        let accepted = accept(opened, selection, source.name(), options);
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

    /// Opens `source` as far as it goes, even if it would be refused. Its findings say what is wrong with it.
    pub(crate) fn open_as_is(source: &Source, options: &OpenOptions, purpose: Purpose) -> Result<Snapshot> {
        let selection = Selection::new(options)?;
        let opened = load(source, &selection, options, purpose)?;
        let (opened, choice) = if opened.require_accepted(source.name(), options).is_ok() {
            narrow::narrow(opened, selection, source.name(), options)?
        } else {
            let everything = Choice::new(selection, &opened.members.tree, Vec::new())?;
            (opened, everything)
        };
        Ok(assemble(opened, choice, options))
    }
}

/// Reads `source` in the way that suits its kind.
fn load(source: &Source, selection: &Selection, options: &OpenOptions, purpose: Purpose) -> Result<Opened> {
    if options.root.as_ref().is_some_and(|root| !root.is_absolute()) {
        return Err(InvalidOption::RelativeRoot.into());
    }
    let context = Context::new(options, purpose);
    if let Some(choice) = &options.image {
        return image::open(source, choice, &context);
    }
    if let Some(dir) = source.as_directory(options)?.filter(|_| options.layers.is_empty()) {
        return directory::open(dir, selection, options);
    }
    archive::open(source, &context)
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
    let Opened { members, findings, record, locations, is_one_file, .. } = opened;
    Snapshot { members, choice, findings, record, locations, is_one_file, monitor: options.monitor.clone() }
}
