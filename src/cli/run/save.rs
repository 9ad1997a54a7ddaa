//! `run --save`: making sure before the command that its result can be saved, and packing that afterwards.

use super::work_dir::WorkDir;
use crate::cli::failure::{Failure, Result};
use crate::cli::pack_args::PackArgs;
use crate::cli::pack_job::PackJob;
use crate::cli::{open, progress, report};
use crate::model::path::{self, escaped};
use crate::model::url::without_secrets;
use crate::model::warning::WarningCode;
use crate::ops::pack::checkpoint::Base;
use crate::ops::pack::output::Destination;
use crate::snapshot::Snapshot;
use crate::snapshot::open::overlay::Changes;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::select::Selection;
use std::path::Path;

pub struct Saver<'a> {
    job: PackJob<'a>,
    output: &'a Path,
    base: Option<&'a Path>,
    exclusions: Selection,
    options: &'a OpenOptions,
}

impl<'a> Saver<'a> {
    /// Fails if `output` cannot be written as `args` ask, or not as a checkpoint on `base`.
    pub fn new(args: &'a PackArgs, output: &'a Path, base: Option<&'a Path>, options: &'a OpenOptions) -> Result<Self> {
        if open::is_directory(output) {
            return Err(Failure::unmet(format!("{}: this is a directory; --save takes an archive", escaped(output))));
        }
        let job = PackJob::new(args, output, base, options)?;
        if !job.is_atomic() {
            return Err(Failure::unmet(format!("{}: --save takes a file or an s3:// URL", escaped(output))));
        }
        job.options.compression.level(job.options.level).map_err(crate::Error::from)?;
        Destination::new(job.output())?.require_writable(&options.monitor)?;
        let exclusions = Selection::new(options)?;
        if let Some(base) = base {
            progress::show(|| Base::open(base, options))?;
        }
        Ok(Saver { job, output, base, exclusions, options })
    }

    /// Fails if OUTPUT is one of the archives that `snapshot` is read from, or that another checkpoint rests on.
    pub fn require_apart_from(&self, snapshot: &Snapshot) -> Result<()> {
        let destination = Destination::new(self.job.output())?;
        let is_output = |archive: &Path| destination.path().is_some_and(|output| output.starts_with(archive));
        if snapshot.locations().iter().any(|archive| is_output(archive)) {
            let name = without_secrets(path::bytes(self.output));
            let cause = "the snapshot is read from there, and run never changes it; save to another name";
            return Err(Failure::unmet(format!("{}: {cause}", path::Escaped(&name))));
        }
        self.job.require_no_dependent(&[])
    }

    /// The base as it is now, since it may have been replaced while the command ran. `None` if it has gone.
    fn open_base(&self) -> Option<Base> {
        let base = self.base?;
        let opened = progress::show(|| Base::open(base, self.options));
        opened.inspect_err(|error| report::say(format_args!("warning: {error}; all of the tree is saved"))).ok()
    }

    /// Packs the tree that the changes in `work` have made of `snapshot`.
    pub fn save(self, snapshot: &Snapshot, work: &WorkDir) -> Result<()> {
        if Destination::new(self.job.output())?.path().is_some_and(|output| output.starts_with(&work.path)) {
            return Err(Failure::unmet(format!("{}: that directory goes once it is saved", escaped(self.output))));
        }
        let base = self.open_base();
        let roots: Vec<Vec<u8>> = work.unsaved_changes_to(snapshot)?.roots.into_iter().map(|root| root.0).collect();
        let changes = Changes { upper: &work.upper(), mounter: work.mounter, roots: &roots };
        let changed = progress::show(|| snapshot.with_changes(&changes, self.exclusions, self.options))?;
        let report = self.job.write(&changed, base.as_ref())?;
        // The archive is in place, whether or not anybody reads of it.
        let _ = self.job.summarize(&report, base.is_some(), true);
        if report.remarks.iter().any(|warning| warning.code == WarningCode::Unreadable) && !snapshot.is_salvaged() {
            return Err(Failure::unmet(format!("{}: it lacks files that could not be read", escaped(self.output))));
        }
        Ok(())
    }
}
