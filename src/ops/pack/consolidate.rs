//! Making a checkpoint whole in place, so that the archives before it are no longer needed.

use super::compress::Compression;
use super::options::{PackOptions, PackReport};
use super::output::{Destination, Output};
use crate::compress::format::Codec;
use crate::model::error::{Error, Result, WithPath};
use crate::model::path;
use crate::model::preserve::Preserve;
use crate::model::record::Consolidation;
use crate::model::url::without_secrets;
use crate::snapshot::Snapshot;
use crate::snapshot::options::OpenOptions;
use std::path::Path;

/// Replaces the checkpoint at `path`, in one step, by a whole archive of the same tree. Later checkpoints still open.
///
/// It returns `None` if the archive is whole already. Of the `options`, only those count that do for
/// [`Base::open`](crate::Base::open).
pub fn consolidate(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Option<PackReport>> {
    let path = path.as_ref();
    let name = &*without_secrets(path::bytes(path));
    let remote = options.remote_for(path);
    let impossible = |cause: String| Error::CannotConsolidate { path: name.to_vec(), cause };
    if remote.is_none() && !path.metadata().with_path(name)?.is_file() {
        return Err(impossible("it is not a regular file".into()));
    }
    let (snapshot, identity) = Snapshot::open_as_base(&path.into(), options)?;
    if !snapshot.is_checkpoint() {
        return Ok(None);
    }
    let compression = match snapshot.seek_tables().last().and_then(|table| table.codec) {
        None => Compression::None,
        Some(Codec::Gzip) => Compression::Gzip,
        Some(Codec::Zstd) => Compression::Zstd,
        Some(other) => return Err(impossible(format!("it is compressed with {}, which is only read", other.name()))),
    };
    // The checkpoint has been normalized as far as it was meant to be.
    let pack_options =
        PackOptions { compression, preserve: Preserve::ALL, quotas: options.quotas, ..Default::default() };
    let mut destination = Destination::new(Output::named(path, remote))?;
    if remote.is_none() {
        destination = destination.like(path)?;
    }
    let consolidation = Consolidation { identity, tree: snapshot.tree_digest()? };
    let report = super::write(&snapshot, destination, &pack_options, |plan| {
        plan.record.lineage.consolidates = Some(consolidation.clone());
        // These are about links that lead outside, and were given when the checkpoint was made.
        plan.warnings.clear();
        Ok(())
    })?;
    Ok(Some(report))
}
