//! `tarview pack`.

use super::failure::Result;
use super::open::{self, Open};
use super::outcome::Outcome;
use super::pack_args::PackArgs;
use super::pack_job::{self, PackJob};
use super::signals;
use crate::ops::pack::checkpoint::Base;
use crate::snapshot::Snapshot;
use crate::snapshot::options::OpenOptions;
use crate::work::parallel;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

/// Write a directory, a mount or an archive as a normalized archive
///
/// One tree gives one archive, byte for byte. Owners become 0, hard links become files, special files are left out,
/// and absolute links into the source become relative, so that strict restorers accept it.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview pack --gitignore . ../snapshot.tar.zst
  tarview pack --gitignore --base ../snapshot.tar.zst . ../step-1.tar.zst
  tarview pack --preserve all /srv backup.tar.gz

Exit codes: 0 packed; 1 packed, but a named file changed or was left out; 2 could not pack, and OUTPUT is as it was.")]
pub struct Pack {
    /// A directory, a mount, an archive or its URL, or - for standard input
    source: PathBuf,
    /// The archive to write or replace (.tar, .tar.gz or .tar.zst), as a file or an s3:// URL, or - for standard output
    output: PathBuf,
    /// Take only these paths or globs, with what is below them
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    /// Write a checkpoint: only what differs from this archive, which must be beside OUTPUT
    #[arg(long, value_name = "PREVIOUS", conflicts_with = "strict")]
    base: Option<PathBuf>,
    #[command(flatten)]
    pub args: PackArgs,
    #[command(flatten)]
    open: Open,
}

impl Pack {
    pub fn writes_to_stdout(&self) -> bool {
        pack_job::is_stdout(&self.output)
    }

    pub fn run(self) -> Result<Outcome> {
        self.pack().inspect_err(|failure| {
            // Standard output is taken, so the document goes where the summary would have.
            if self.args.summary.json && self.writes_to_stdout() {
                let _ = failure.write_json(&mut io::stderr());
            }
        })
    }

    fn pack(&self) -> Result<Outcome> {
        let to_stdout = self.writes_to_stdout();
        let mut open_options = self.args.exclude.apply(self.open.options(&self.paths)?);
        open_options.read_all = self.paths.is_empty();
        let job = PackJob::new(&self.args, &self.output, self.base.as_deref(), &open_options)?;
        let (snapshot, base) = self.open_inputs(&open_options)?;
        job.require_no_dependent(&[snapshot.bases(), base.as_ref().map_or(&[], Base::bases)].concat())?;
        // A stream has nothing to clear up, and a write to one may block for ever.
        if job.is_atomic() {
            signals::cancel_on_signal()?;
        }
        // A closed pipe is quiet only on standard output. Anywhere else, a backup is cut short.
        let report = job.write(&snapshot, base.as_ref()).map_err(|failure| failure.ignore_closed_pipe_if(to_stdout))?;
        job.summarize(&report, base.is_some(), to_stdout)?;
        Ok(Outcome::negative_if(report.remarks.iter().any(|warning| warning.is_exception)))
    }

    /// Opens the source and, at the same time, any base.
    fn open_inputs(&self, options: &OpenOptions) -> Result<(Snapshot, Option<Base>)> {
        let Some(base) = &self.base else { return Ok((open::snapshot(&self.source, options)?, None)) };
        let (base, snapshot) = parallel::both(|| Base::open(base, options), || open::snapshot(&self.source, options));
        let base = base?;
        Ok((snapshot?, Some(base)))
    }
}
