//! Writing a checkpoint: an archive of only what differs from a base.

use super::delta;
use super::options::{PackOptions, PackReport};
use super::output::{Destination, Output};
use crate::blob::store::Remote;
use crate::host;
use crate::model::error::{Error, InvalidOption, Result, WithPath};
use crate::model::path;
use crate::model::record::{BaseReference, Text};
use crate::model::url::{bucket_and_key, is_url, without_secrets};
use crate::snapshot::Snapshot;
use crate::snapshot::options::OpenOptions;
use std::path::{Path, PathBuf};

/// A chain ends at this many archives, since each is opened with every later one. Readers take twice as many.
const LONGEST_CHAIN: usize = 128;
/// It also ends once it holds twice as much as its tree needs and this much more, since all of it has to be validated.
const MOST_WASTE: u64 = 1 << 30;
/// About what the headers and the padding of one member take.
const MEMBER_OVERHEAD: u64 = 2048;

/// An archive, opened to have a [`checkpoint`] written on it. It may be a checkpoint itself.
pub struct Base {
    snapshot: Snapshot,
    reference: BaseReference,
    remote: Option<Remote>,
}

impl Base {
    /// Opens the archive at `path`. Of the `options`, only those count that say how to get at an archive: the quotas,
    /// the caches, the monitor, the remote and the validation.
    pub fn open(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Base> {
        let path = path.as_ref();
        let (snapshot, identity) = Snapshot::open_as_base(&path.into(), options)?;
        let shown = without_secrets(path::bytes(path));
        if let Some(finding) = snapshot.incomplete_dump() {
            return Err(Error::refused(&shown, finding.clone()));
        }
        let location = snapshot.locations().first().ok_or_else(|| Error::BaseNotBeside(shown.to_vec()))?;
        let name = Text(path::split(path::bytes(location)).1.to_vec());
        Ok(Base { snapshot, reference: BaseReference { name, identity }, remote: options.remote.clone() })
    }

    /// The paths of the archives that it rests on.
    pub(crate) fn bases(&self) -> &[PathBuf] {
        self.snapshot.bases()
    }

    /// Whether the next archive should be whole, so that its chain stays quick to open.
    fn is_chain_complete(&self) -> bool {
        let summary = self.snapshot.summary();
        let needed = summary.size.saturating_add(summary.members * MEMBER_OVERHEAD);
        let held: u64 = self.snapshot.seek_tables().map(|table| table.len).sum();
        self.snapshot.seek_tables().count() >= LONGEST_CHAIN
            || held > needed.saturating_mul(2).saturating_add(MOST_WASTE)
    }
}

/// Fails unless `output` is or will be another file in the directory of `base`, or another object under its prefix.
pub fn require_beside(base: &Path, output: &Path, remote: Option<&Remote>) -> Result<()> {
    let names = [base, output].map(path::bytes);
    if remote.is_none() || !names.into_iter().any(is_url) {
        return require_file_beside(base, output);
    }
    match names.map(bucket_and_key) {
        [Some(one), Some(other)] if one == other => Err(Error::OutputIsBase(without_secrets(names[1]).into())),
        [Some(one), Some(other)] if path::split(one).0 == path::split(other).0 => Ok(()),
        _ => Err(Error::BaseNotBeside(without_secrets(names[0]).into())),
    }
}

fn require_file_beside(base: &Path, output: &Path) -> Result<()> {
    let real_base = base.canonicalize().with_path(path::bytes(base))?;
    let real_output = host::real_path(output).with_path(path::bytes(output))?;
    if real_base.is_dir() {
        return Err(Error::NotAnArchive { path: path::bytes(base).to_vec(), found: "a directory" });
    }
    if real_base == real_output {
        return Err(Error::OutputIsBase(path::bytes(output).to_vec()));
    }
    let are_files = real_base.is_file() && (real_output.is_file() || !real_output.exists());
    if !are_files || real_base.parent() != real_output.parent() {
        return Err(Error::BaseNotBeside(path::bytes(base).to_vec()));
    }
    Ok(())
}

/// Writes what `snapshot` has other than `base` to the file or the URL `output`, which must be beside `base`.
///
/// [`Snapshot::open`] opens the result as the very tree that [`pack`](crate::pack) would have written. When the chain
/// has grown long, a whole archive is written instead, and [`PackReport::base`] is `None`. If both were opened with a
/// [cache](OpenOptions::cache), unchanged files are not read.
///
/// ```
/// # let (workspace, store) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # std::fs::write(workspace.path().join("kept"), "same")?;
/// # let (first, second) = (store.path().join("1.tar"), store.path().join("2.tar"));
/// use tarview::{Base, OpenOptions, Output, PackOptions, Snapshot};
///
/// let (open, options) = (OpenOptions::default(), PackOptions::default());
/// tarview::pack(&Snapshot::open(&workspace, &open)?, Output::File(&first), &options)?;
/// std::fs::write(workspace.path().join("added"), "new")?;
///
/// let base = Base::open(&first, &open)?;
/// let report = tarview::checkpoint(&Snapshot::open(&workspace, &open)?, &base, &second, &options)?;
/// assert_eq!(report.members, 1);
/// assert_eq!(Snapshot::open(&second, &open)?.walk().count(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn checkpoint(
    snapshot: &Snapshot,
    base: &Base,
    output: impl AsRef<Path>,
    options: &PackOptions,
) -> Result<PackReport> {
    if options.strict {
        return Err(InvalidOption::StrictCheckpoint.into());
    }
    require_beside(&base.snapshot.locations()[0], output.as_ref(), base.remote.as_ref())?;
    let destination = Destination::new(Output::named(output.as_ref(), base.remote.as_ref()))?;
    destination.require_not_among(base.snapshot.bases())?;
    if base.is_chain_complete() {
        return super::write(snapshot, destination, options, |_| Ok(()));
    }
    super::write(snapshot, destination, options, |plan| delta::reduce(plan, &base.snapshot, &base.reference))
}
