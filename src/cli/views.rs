//! Opening the archives that a server is to show, and saying what the user should know about them.

use super::failure::{Failure, Result};
use super::mount_args::{MountArgs, mount_name};
use super::open::Open;
use super::{advice, open, progress, report};
use crate::index::store::UnsavedIndex;
use crate::model::error::WithPath;
use crate::model::path::{self, escaped};
use crate::mount::each_view::EachView;
use crate::mount::snapshot_view::SnapshotView;
use crate::mount::view::View;
use crate::snapshot::Snapshot;
use crate::snapshot::open::Series;
use rustix::process::{Resource, Rlimit};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

const BY_PIECE: &str = "each piece is checked when it is read, and --validate full reads them all first";

/// The view of `archive`, and its index if that has yet to be saved.
pub fn of_one(archive: &Path, args: &MountArgs) -> Result<(Box<dyn View>, Option<UnsavedIndex>)> {
    let (snapshot, index) = open_archive(&mut Series::default(), archive, &args.open)?;
    let options = args.options();
    mention_index(archive, &snapshot);
    if !options.exact_links {
        warn_of_outside_links(archive, &snapshot);
    }
    Ok((Box::new(SnapshotView::new(Arc::new(snapshot), &options)), index))
}

/// The view with a directory for each of `archives`.
pub fn of_each(archives: &[OsString], args: &MountArgs) -> Result<Box<dyn View>> {
    // Every archive stays open. The usual soft limit is low only for the sake of `select`, which nothing here calls.
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });

    let options = args.options();
    let mut series = Series::default();
    let mut snapshots = Vec::new();
    let mut has_warned = options.exact_links;
    // The last checkpoint brings its whole chain with it, so the others are then open already.
    for (number, archive) in archives.iter().map(Path::new).enumerate().rev() {
        let (snapshot, index) = open_archive(&mut series, archive, &args.open.for_source(number, archives.len())?)?;
        if let Some(index) = index {
            index.save();
        }
        has_warned = has_warned || warn_of_outside_links(archive, &snapshot);
        snapshots.push(Arc::new(snapshot));
    }
    let by_index = snapshots.iter().filter(|snapshot| snapshot.is_validated_by_index()).count();
    if by_index > 0 {
        report::say(format_args!(
            "{by_index} of {} validated by index; {BY_PIECE}",
            report::count(snapshots.len() as u64, "archive")
        ));
    }
    let named = directory_names(archives).into_iter().zip(snapshots.into_iter().rev()).collect();
    Ok(Box::new(EachView::new(named, &options)?))
}

/// The name of each archive without its suffixes. One that is taken gets `-2`, `-3` and so on.
fn directory_names(archives: &[OsString]) -> Vec<Vec<u8>> {
    let stems: Vec<_> = archives.iter().map(|archive| path::bytes(&mount_name(Path::new(archive))).to_vec()).collect();
    // No numbered name may be what another archive is called by itself.
    let mut taken: HashSet<Vec<u8>> = stems.iter().cloned().collect();
    let mut counts = HashMap::new();
    let mut names = Vec::new();
    for stem in &stems {
        let count = counts.entry(stem).or_insert(0);
        let name = loop {
            *count += 1;
            let numbered = [stem, format!("-{count}").as_bytes()].concat();
            if *count == 1 {
                break stem.clone();
            } else if taken.insert(numbered.clone()) {
                break numbered;
            }
        };
        names.push(name);
    }
    names
}

/// Opens an `archive` that is to be mounted. Returns its index too, if that has yet to be saved.
pub fn open_archive(series: &mut Series, archive: &Path, open: &Open) -> Result<(Snapshot, Option<UnsavedIndex>)> {
    let options = open.options(&[])?;
    if options.image.is_none() && open::is_directory(archive) {
        let advice = "a mount takes an archive, or an OCI layout with --image";
        return Err(Failure::unmet(format!("{}: this is a directory; {advice}", escaped(archive))));
    }
    let (snapshot, index) = progress::show(|| series.open_unsaved(&archive.into(), &options))?;
    report::findings(archive, &snapshot);
    report::unused_index(archive, &snapshot, &options);
    snapshot.create_spill_files().with_path(path::bytes(archive))?;
    Ok((snapshot, index))
}

fn mention_index(archive: &Path, snapshot: &Snapshot) {
    if snapshot.is_validated_by_index() {
        report::say(format_args!("{}: validated by its index; {BY_PIECE}", escaped(archive)));
    }
}

/// Warns if any link of `snapshot` is inert, and returns whether it did.
fn warn_of_outside_links(archive: &Path, snapshot: &Snapshot) -> bool {
    let links = match snapshot.outside_links() {
        0 => return false,
        1 => "1 link leads".into(),
        count => format!("{count} links lead"),
    };
    report::say(format_args!(
        "{}: warning: {links} outside the archive. Copies carry an inert [outside]/… text; \
         `tarview ls -l` or --links exact gives the stored one{}",
        escaped(archive),
        advice::root_suffix(snapshot.suggested_root().as_deref()),
    ));
    true
}
