//! Making a checkpoint whole in place, so that the archives before it are no longer needed.

use super::compress::Compression;
use super::options::{PackOptions, PackReport};
use super::output::{Destination, Output};
use crate::compress::format::Codec;
use crate::host;
use crate::model::error::{Error, Result, WithPath};
use crate::model::path;
use crate::model::preserve::Preserve;
use crate::model::record::Consolidation;
use crate::snapshot::Snapshot;
use crate::snapshot::options::OpenOptions;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

/// Replaces the checkpoint at `path`, in one step, by a whole archive of the same tree. Later checkpoints still open.
///
/// It returns `None` if the archive is whole already. Of the `options`, only the quotas, the caches and the monitor
/// count.
pub fn consolidate(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Option<PackReport>> {
    let path = path.as_ref();
    let name = path::bytes(path);
    let impossible = |cause: String| Error::CannotConsolidate { path: name.to_vec(), cause };
    if !path.metadata().with_path(name)?.is_file() {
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
    let options = PackOptions { compression, preserve: Preserve::ALL, quotas: options.quotas, ..Default::default() };
    let consolidation = Consolidation { identity, tree: snapshot.tree_digest()? };
    let old_file = File::open(path).with_path(name)?;
    let meta = host::meta(&rustix::fs::fstat(&old_file).with_path(name)?);
    let xattrs = host::xattr::read_open(old_file.as_fd()).with_path(name)?;
    let destination = Destination::new(Output::File(path))?.like(meta, xattrs);
    let report = super::write(&snapshot, destination, &options, |plan| {
        plan.record.lineage.consolidates = Some(consolidation.clone());
        // These are about links that lead outside, and were given when the checkpoint was made.
        plan.warnings.clear();
        Ok(())
    })?;
    Ok(Some(report))
}
