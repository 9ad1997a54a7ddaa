//! Following one path through a series of snapshots.

use super::diff::change::Change;
use super::diff::options::DiffOptions;
use super::diff::patch::{self, FilePatch};
use crate::model::error::Result;
use crate::model::path;
use crate::snapshot::Snapshot;
use crate::snapshot::open::Series;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::source::Source;
use std::path::Path;
use std::sync::Arc;

/// What happened to a path from one snapshot to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The snapshot before did not have it, or this is the first.
    Added,
    /// It differs, or something below it does.
    Changed,
    /// The snapshot before had it, and this one does not.
    Removed,
}

impl Event {
    /// The word for it in listings and JSON.
    pub fn name(self) -> &'static str {
        ["added", "changed", "removed"][self as usize]
    }
}

/// One snapshot of a [`log()`], compared with the one before it.
pub struct Step {
    /// What happened to the path, if anything did.
    pub event: Option<Event>,
    /// The differences at the path and below it.
    pub changes: Vec<Change>,
    before: Arc<Snapshot>,
    after: Arc<Snapshot>,
}

impl Step {
    /// The snapshot of this step.
    pub fn snapshot(&self) -> &Snapshot {
        &self.after
    }

    /// The patch for each of the changes.
    pub fn patches(&self) -> impl Iterator<Item = Result<FilePatch>> {
        patch::patches(&self.before, &self.after, &self.changes)
    }
}

/// Gives a step for each of `sources` in turn, which says what happened there to the member or the glob `path`.
///
/// Each source is opened when its turn comes. The checkpoints of one chain share all that they have in common, and a
/// file that none of them stores anew is never read.
///
/// ```
/// # let dirs = [tempfile::tempdir()?, tempfile::tempdir()?, tempfile::tempdir()?];
/// # std::fs::write(dirs[0].path().join("config"), "port=1")?;
/// # std::fs::write(dirs[1].path().join("config"), "port=1")?;
/// use tarview::Event;
///
/// let steps = tarview::log("config", &dirs, &Default::default(), Default::default());
/// let events = steps.map(|step| Ok(step?.event)).collect::<tarview::Result<Vec<_>>>()?;
/// assert_eq!(events, [Some(Event::Added), None, Some(Event::Removed)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn log<P: AsRef<Path>, S: IntoIterator<Item: Into<Source>>>(
    path: P,
    sources: S,
    open: &OpenOptions,
    options: DiffOptions,
) -> impl Iterator<Item = Result<Step>> + use<P, S> {
    let open = OpenOptions { paths: vec![path::bytes(path.as_ref()).to_vec()], allow_unmatched: true, ..open.clone() };
    let mut series = Series::default();
    let mut previous: Option<Arc<Snapshot>> = None;
    sources.into_iter().map(move |source| {
        let after = Arc::new(series.open(source, &open)?);
        series.keep_only_chain_of(&after);
        let was_there = previous.as_ref().is_some_and(|before| before.unmatched().is_empty());
        let before = match previous.replace(after.clone()) {
            Some(before) => before,
            None => Arc::new(Snapshot::empty()?),
        };
        let changes = super::diff::diff(&before, &after, options)?;
        let event = match (was_there, after.unmatched().is_empty()) {
            (false, true) => Some(Event::Added),
            (true, false) => Some(Event::Removed),
            _ => (!changes.is_empty()).then_some(Event::Changed),
        };
        Ok(Step { event, changes, before, after })
    })
}
