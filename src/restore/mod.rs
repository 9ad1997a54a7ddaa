//! Writing a snapshot's members into a directory: plan first, then write by handles, never through a link.

mod attributes;
mod links;
mod plan;
mod replace;
mod write;

use crate::error::{About, Error, Remark, Result};
use crate::host;
use crate::links::OutsideLinks;
use crate::member::{Kind, Preserve};
use crate::path;
use crate::snapshot::Snapshot;
use plan::Plan;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::path::Path;

/// What to do about that which the destination holds already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    /// A name that is taken stops the restore before it changes anything.
    #[default]
    Refuse,
    /// The member takes the name.
    Overwrite,
    /// What is there stays.
    Skip,
    /// The whole destination is swapped for the snapshot, in one step.
    Replace,
}

/// How to restore.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// What to do about names that are taken.
    pub existing: Existing,
    /// What to bring back beyond modes, times, hard links, holes and `user.*` xattrs.
    pub preserve: Preserve,
    /// What to do with links that lead outside. By default each is left out as an exception.
    pub outside_links: Option<OutsideLinks>,
    /// Plan, and change nothing.
    pub dry_run: bool,
}

/// What is done about one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// It is made under a name that is free.
    Create,
    /// It takes the place of what has its name.
    Overwrite,
    /// It is a directory that is there already, and its members go into that.
    Merge,
    /// What has its name stays.
    Keep,
    /// It is not restored.
    LeaveOut,
}

impl Action {
    /// The word for it in a plan and in JSON.
    pub fn name(self) -> &'static str {
        ["create", "overwrite", "merge", "keep", "leave-out"][self as usize]
    }

    fn writes(self) -> bool {
        matches!(self, Action::Create | Action::Overwrite)
    }
}

/// What a restore did, or in a dry run would do.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RestoreReport {
    /// Members written.
    pub members: u64,
    /// The length of the files among them.
    pub size: u64,
    /// Members passed over because their name was taken.
    pub kept: u64,
    /// Entries that the destination held and the snapshot does not, which [`Existing::Replace`] deletes.
    pub deleted: u64,
    /// In a dry run, the path of each of those.
    pub deletions: Vec<Vec<u8>>,
    /// What was left out, or came back incomplete.
    pub remarks: Vec<Remark>,
    /// In a dry run, each member in the order of a walk.
    pub plan: Vec<(Action, Kind, Vec<u8>)>,
}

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
    if !snapshot.is_one_file {
        return restore_into(snapshot, dest, None, options);
    }
    let real = host::real_path(dest).about(path::bytes(dest))?;
    let is_dir = real.is_dir() || path::bytes(dest).ends_with(b"/");
    let Some((dir, file_name)) = real.parent().zip(real.file_name()).filter(|_| !is_dir) else {
        let cause = "the destination is a directory, but --from names a file; give the path that the file is to have";
        return Err(Error::Unmet(format!("{}: {cause}", path::shown(dest))));
    };
    // It is the file that is to be replaced, and not the directory around it.
    let existing = if options.existing == Existing::Replace { Existing::Overwrite } else { options.existing };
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
    let real = host::real_path(dest).about(name)?;
    let existing = match host::open_dir(&real) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) if error.kind() == ErrorKind::NotADirectory => {
            return Err(Error::Unmet(format!(
                "{}: the destination is not a directory; paths to restore come after it",
                path::Shown(name)
            )));
        }
        opened => Some(opened.about(name)?),
    };
    let replaces = options.existing == Existing::Replace;
    let mut plan =
        Plan::new(snapshot, dest, file_name, existing.as_ref().filter(|_| !replaces).map(AsFd::as_fd), options)?;
    let target = replaces.then(|| replace::Target::new(&real, &plan)).transpose()?;
    let (mut deleted, mut deletions) = (0, Vec::new());
    if let Some(target) = &target {
        target.deletions(&plan, |path| {
            deleted += 1;
            deletions.extend(options.dry_run.then(|| path.to_vec()));
        });
    }
    let mut remarks = match (target, existing) {
        _ if options.dry_run => Vec::new(),
        (Some(target), _) => target.swap_in(&mut plan)?,
        (None, Some(top)) => write::run(&mut plan, top.as_fd(), write::Visibility::Live)?,
        (None, None) => {
            let top = std::fs::create_dir_all(&real).and_then(|()| host::open_dir(&real)).about(name)?;
            write::run(&mut plan, top.as_fd(), write::Visibility::Live)?
        }
    };
    remarks.append(&mut plan.remarks);
    remarks.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(RestoreReport { remarks, deleted, deletions, ..plan.report() })
}
