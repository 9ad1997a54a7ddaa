//! Writing a snapshot's members into a directory: plan first, then write by handles, never through a link.

mod attributes;
mod decide;
mod extras;
mod guards;
mod links;
mod lock;
mod opened_up;
pub mod options;
mod owners;
pub mod plan;
mod replace;
pub mod report;
mod summarize;
mod survey;
mod torn;
mod unchanged;
mod write;

use crate::host;
use crate::model::error::{Error, Result, WithPath};
use crate::model::path;
use crate::snapshot::Snapshot;
use opened_up::OpenedUp;
use options::{Existing, RestoreOptions};
use plan::Destination;
use report::RestoreReport;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::path::Path;
use write::Outcome;
use write::writer::Visibility;

/// Writes the members of `snapshot` under `dest`, which is made if it is missing. If a file was taken as the snapshot's
/// top, `dest` is that file.
///
/// ```
/// # let (source, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # std::fs::write(source.path().join("notes.txt"), "keep")?;
/// # std::fs::write(source.path().join("other"), "")?;
/// # let dest = scratch.path().join("back");
/// use tarview::{OpenOptions, RestoreOptions, Snapshot};
///
/// let mut options = OpenOptions::default();
/// options.paths = vec!["*.txt".into()];
/// let report = tarview::restore(&Snapshot::open(&source, &options)?, &dest, &RestoreOptions::default())?;
/// assert_eq!(report.members, 1);
/// assert_eq!(std::fs::read_to_string(dest.join("notes.txt"))?, "keep");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn restore(snapshot: &Snapshot, dest: impl AsRef<Path>, options: &RestoreOptions) -> Result<RestoreReport> {
    let dest = dest.as_ref();
    snapshot.confirm_headers()?;
    if !snapshot.is_one_file() {
        return restore_into(snapshot, dest, None, options);
    }
    let real = host::real_path(dest).with_path(path::bytes(dest))?;
    let is_dir = real.is_dir() || path::bytes(dest).ends_with(b"/");
    let Some((dir, file_name)) = real.parent().zip(real.file_name()).filter(|_| !is_dir) else {
        return Err(Error::DestinationIsDirectory(path::bytes(dest).to_vec()));
    };
    // It is the file that is to be replaced, and not the directory around it.
    let is_for_trees = matches!(options.existing, Existing::Replace | Existing::Delete);
    let existing = if is_for_trees { Existing::Overwrite } else { options.existing };
    restore_into(snapshot, dir, Some(file_name.as_encoded_bytes()), &RestoreOptions { existing, ..*options })
}

/// Restores into the directory `dest`. The one member of the snapshot gets `file_name`, if that is given.
fn restore_into(
    snapshot: &Snapshot,
    dest: &Path,
    file_name: Option<&[u8]>,
    options: &RestoreOptions,
) -> Result<RestoreReport> {
    let name = path::bytes(dest);
    let real = host::real_path(dest).with_path(name)?;
    let existing = match host::open_dir(&real) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) if error.kind() == ErrorKind::NotADirectory => {
            return Err(Error::DestinationIsFile(name.to_vec()));
        }
        opened => Some(opened.with_path(name)?),
    };
    let top = existing.as_ref().map(AsFd::as_fd);
    let destination = Destination { given: dest, real: &real, top, file_name };
    let mut opened_up = OpenedUp::new(top);
    let plan = decide::plan(snapshot, destination, options, &mut opened_up)?;
    if options.existing == Existing::Replace {
        replace::require_possible(&plan)?;
    }
    let outcome = match top {
        _ if options.dry_run => Outcome::default(),
        _ if options.existing == Existing::Replace => replace::swap_in(&plan)?,
        Some(top) => write::run(&plan, top, Visibility::Live, opened_up)?,
        None => {
            let top = std::fs::create_dir_all(&real).and_then(|()| host::open_dir(&real)).with_path(name)?;
            write::run(&plan, top.as_fd(), Visibility::Live, OpenedUp::new(Some(top.as_fd())))?
        }
    };
    Ok(plan.into_report(outcome))
}
