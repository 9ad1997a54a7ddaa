//! `tarview diff`.

use super::changes::{self, ChangeJson};
use super::compare_args::CompareArgs;
use super::failure::Result;
use super::open::{self, Exclude, Open};
use super::outcome::Outcome;
use super::output::{Out, print};
use super::{json, progress, report};
use crate::model::error::WithPath;
use crate::model::path;
use crate::ops::diff::change::Change;
use crate::snapshot::Snapshot;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::recognize::is_image_directory;
use crate::work::parallel;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Compare two archives or directories
///
/// Prints a line for each path that was added or removed, or differs in content, type, link target or mode.
/// --from, --root, --index, --tag, --platform and --strip-components, given twice, mean A and then B.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview diff monday.tar.zst tuesday.tar.zst
  tarview diff --patch snapshot.tar.gz . src/main.rs
  tarview diff --patch --exclude target/ snapshot.tar.gz . > changes.patch

Exit codes: 0 the same; 1 different; 2 could not compare.")]
pub struct Diff {
    /// The older side: an archive, its URL, a directory, or - for standard input
    a: PathBuf,
    /// The newer side
    b: PathBuf,
    /// Compare only these paths or globs, with what is below them
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    /// Print a unified diff that `git apply` takes
    #[arg(short, long, conflicts_with_all = ["stat", "json"])]
    patch: bool,
    /// Print the lines added and removed for each path, and totals
    #[arg(long)]
    stat: bool,
    /// Print an array of JSON objects, which with --stat have the lines added and removed
    #[arg(long)]
    pub json: bool,
    /// Print nothing, and answer by the exit code alone
    #[arg(short, long, conflicts_with_all = ["patch", "stat", "json"])]
    quiet: bool,
    #[command(flatten)]
    compare: CompareArgs,
    #[command(flatten)]
    exclude: Exclude,
    #[command(flatten)]
    open: Open,
}

impl Diff {
    pub fn run(self) -> Result<Outcome> {
        let (a, b) = self.open_both()?;
        let changes = progress::show(|| crate::diff(&a, &b, self.compare.options()))?;
        if !self.quiet {
            print(|out| self.write(out, &a, &b, &changes))?;
        }
        if changes::report_unreadable(&changes) {
            return Ok(Outcome::Trouble);
        }
        Ok(Outcome::negative_if(!changes.is_empty()))
    }

    fn write(&self, out: &mut Out, a: &Snapshot, b: &Snapshot, changes: &[Change]) -> Result<()> {
        let palette = self.compare.palette();
        let patches = || crate::patches(a, b, changes);
        if self.json && self.stat {
            let with_lines =
                changes.iter().zip(patches()).map(|(change, patch)| Ok(ChangeJson::with_lines(change, &patch?)));
            json::write_array(out, with_lines.collect::<Result<Vec<_>>>()?)?;
        } else if self.json {
            json::write_array(out, changes.iter().map(ChangeJson::from))?;
        } else if self.patch {
            changes::write_patches(out, patches(), palette)?;
        } else if self.stat {
            changes::write_stat(out, changes, patches(), palette)?;
        } else {
            changes.iter().try_for_each(|change| changes::write_line(out, change, palette))?;
        }
        Ok(())
    }

    fn open_both(&self) -> Result<(Snapshot, Snapshot)> {
        open::require_one_stdin([&self.a, &self.b])?;
        let for_a = self.open_options(0, &self.a)?;
        let for_b = self.open_options(1, &self.b)?;
        let open_a = || Snapshot::open(&self.a, &for_a);
        let open_b = || Snapshot::open(&self.b, &for_b);
        let (a, b) = progress::show(|| parallel::both(open_a, open_b));
        let a = a?;
        let b = b?;
        let not_in_b: HashSet<_> = b.unmatched().iter().collect();
        if let Some(path) = a.unmatched().iter().find(|path| not_in_b.contains(path)) {
            let with_better_advice = if a.near_match(path).is_some() { &a } else { &b };
            return Err(open::no_match(with_better_advice, path));
        }
        report::findings(&self.a, &a);
        report::findings(&self.b, &b);
        Ok((a, b))
    }

    /// The options for `source`, which is side 0 or side 1.
    fn open_options(&self, side: usize, source: &Path) -> Result<OpenOptions> {
        let mut options = self.exclude.apply(self.open.for_source(side, 2)?.options(&self.paths)?);
        options.read_all = self.paths.is_empty();
        options.allow_unmatched = true;
        // Beside an image or a stack of layers, any other directory stands for itself.
        let is_image = || is_image_directory(source).with_path(path::bytes(source));
        if open::is_directory(source) && !(options.image.is_some() && is_image()?) {
            options.image = None;
            options.layers.clear();
        }
        Ok(options)
    }
}
