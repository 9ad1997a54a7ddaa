//! Writing a snapshot's members into a directory: plan first, then write by handles, never through a link.

mod attributes;
mod extras;
mod guards;
mod links;
mod lock;
mod opened_up;
mod owners;
mod plan;
mod replace;
mod torn;
mod unchanged;
pub mod write;

pub use owners::Owner;

use crate::host;
use crate::model::error::{Error, Result, WithPath};
use crate::model::member::Kind;
use crate::model::path;
use crate::model::preserve::Preserve;
use crate::model::warning::Warning;
use crate::snapshot::Snapshot;
use crate::tree::links::OutsideLinks;
use opened_up::OpenedUp;
use plan::{Destination, Plan};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::path::Path;
use write::Visibility;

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
    /// The destination is rolled back in place: what differs is written, and what the snapshot lacks is removed.
    Delete,
}

/// How to restore.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// What to do about names that are taken.
    pub existing: Existing,
    /// What to bring back beyond modes, times, hard links, holes, ACLs and `user.*` xattrs.
    pub preserve: Preserve,
    /// What to do with links that lead outside. By default each is left out as an exception.
    pub outside_links: Option<OutsideLinks>,
    /// Plan, and change nothing.
    pub dry_run: bool,
    /// Whom the members are to belong to. By default root gives back the stored owners, if the snapshot records any.
    pub owner: Option<Owner>,
    /// Give the files that are written the present time.
    pub touch: bool,
    /// Go ahead with what looks like a slip, and let a member that kept changing replace a file.
    pub force: bool,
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
    /// What has its name has its contents too, and gets its attributes.
    Update,
    /// What has its name is as it should be.
    Unchanged,
}

impl Action {
    /// The word for it in a plan and in JSON.
    pub fn name(self) -> &'static str {
        ["create", "overwrite", "merge", "keep", "leave-out", "update", "unchanged"][self as usize]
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
    /// Members that got only their attributes back, with [`Existing::Delete`].
    pub updated: u64,
    /// Entries that the destination held and the snapshot does not, and which were deleted for that.
    pub deleted: u64,
    /// In a dry run, the path of each of those.
    pub deletions: Vec<Vec<u8>>,
    /// What was left out, or came back incomplete.
    pub remarks: Vec<Warning>,
    /// In a dry run, each member in the order of a walk. With [`Existing::Delete`], only those that would change.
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
    let plan = Plan::new(snapshot, destination, options, &mut opened_up)?;
    if options.existing == Existing::Replace {
        replace::require_possible(&plan)?;
    }
    let outcome = match top {
        _ if options.dry_run => write::Outcome::default(),
        _ if options.existing == Existing::Replace => replace::swap_in(&plan)?,
        Some(top) => write::run(&plan, top, Visibility::Live, opened_up)?,
        None => {
            let top = std::fs::create_dir_all(&real).and_then(|()| host::open_dir(&real)).with_path(name)?;
            write::run(&plan, top.as_fd(), Visibility::Live, OpenedUp::new(Some(top.as_fd())))?
        }
    };
    Ok(plan.into_report(outcome))
}
