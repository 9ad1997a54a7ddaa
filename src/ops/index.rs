//! Writing the portable index of an archive as a file of its own.

use super::pack::attempt::AttemptError;
use super::pack::output::{Destination, Output};
use crate::index::portable::SUFFIX;
use crate::model::error::{Error, Result};
use crate::model::path;
use crate::model::url::without_secrets;
use crate::snapshot::open::audit::{self, Holding};
use crate::snapshot::options::OpenOptions;
use crate::snapshot::source::Source;

/// What [`index`] wrote.
#[derive(Debug)]
#[non_exhaustive]
pub struct IndexReport {
    /// The members of the archive, with implied directories.
    pub members: u64,
    /// The length of the index.
    pub output_size: u64,
}

/// Validates `archive` in full, and writes its portable index to `output`.
///
/// A file that is there already is replaced only if it is an index, or its name ends in `.tvi`. The index tells of
/// every name in the archive, so it gets the same owner and mode. Of the `options`, only the quotas, the monitor, the
/// remote and `ignore_zeros` count.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let (archive, index) = (dir.path().join("a.tar"), dir.path().join("a.tar.tvi"));
/// # std::process::Command::new("tar").arg("cf").arg(&archive).arg("Cargo.toml").status()?;
/// use tarview::{OpenOptions, Output, Snapshot, Validation};
///
/// let mut options = OpenOptions::default();
/// tarview::index(&archive, Output::File(&index), &options)?;
/// options.validation = Validation::Index;
/// assert!(Snapshot::open(&archive, &options)?.is_validated_by_index());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn index(archive: impl Into<Source>, output: Output<'_>, options: &OpenOptions) -> Result<IndexReport> {
    let archive = archive.into();
    let name = match output {
        Output::File(name) | Output::Url(name, _) => Some(name),
        _ => None,
    };
    let mut destination = Destination::new(output)?;
    let not_an_index = || Error::OutputIsNoIndex(without_secrets(name.map_or(b"", path::bytes)).into());
    if let Some(name) = name.filter(|name| !path::bytes(name).ends_with(SUFFIX.as_bytes()))
        && audit::examine(name, options)? == Holding::Other
    {
        return Err(not_an_index());
    }
    let made = audit::make_index(&archive, options)?;
    if made.archive.is_some() && made.archive.as_deref() == destination.path() {
        return Err(not_an_index());
    }
    if let Some(file) = made.archive.filter(|archive| archive.is_absolute() && archive.is_file()) {
        destination = destination.like(&file)?;
    }
    match destination.write(&options.monitor, |sink| Ok(sink.write(&made.bytes, 0)?)) {
        Ok(()) => Ok(IndexReport { members: made.members, output_size: made.bytes.len() as u64 }),
        Err(AttemptError::Failed(error)) => Err(error),
        Err(AttemptError::StartOver { .. }) => unreachable!("only a pack starts over"),
    }
}
