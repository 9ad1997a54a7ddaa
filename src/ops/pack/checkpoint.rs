//! Writing a checkpoint: an archive of only what differs from a base.

use super::delta;
use super::options::{PackOptions, PackReport};
use super::output::{Destination, Output};
use crate::host;
use crate::model::error::{Error, InvalidOption, Result, WithPath};
use crate::model::path;
use crate::model::record::{BaseReference, Text};
use crate::snapshot::Snapshot;
use crate::snapshot::options::OpenOptions;
use std::path::Path;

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
}

impl Base {
    /// Opens the archive at `path`. Of the `options`, only the quotas, the caches and the monitor count.
    pub fn open(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Base> {
        let path = path.as_ref();
        let (snapshot, identity) = Snapshot::open_as_base(&path.into(), options)?;
        if let Some(finding) = snapshot.incomplete_dump() {
            return Err(Error::refused(path::bytes(path), finding.clone()));
        }
        let name = snapshot.locations().first().and_then(|real| real.file_name());
        let name = name.ok_or_else(|| Error::BaseNotBeside(path::bytes(path).to_vec()))?;
        let reference = BaseReference { name: Text(name.as_encoded_bytes().to_vec()), identity };
        Ok(Base { snapshot, reference })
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

/// Fails unless `base` is a regular file, and `output` is or will be another one in the same directory.
pub fn require_beside(base: &Path, output: &Path) -> Result<()> {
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

/// Writes what `snapshot` has other than `base` to the file `output`, which must be in the same directory as `base`.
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
    require_beside(&base.snapshot.locations()[0], output.as_ref())?;
    let destination = Destination::new(Output::File(output.as_ref()))?;
    destination.require_not_among(base.snapshot.bases())?;
    if base.is_chain_complete() {
        return super::write(snapshot, destination, options, |_| Ok(()));
    }
    super::write(snapshot, destination, options, |plan| delta::reduce(plan, &base.snapshot, &base.reference))
}
