//! `tarview restore`.

use super::failure::{Failure, Result};
use super::json::{self, Name, WarningJson};
use super::open::{self, Exclude, Open};
use super::outcome::Outcome;
use super::output::print;
use super::summary::Summary;
use super::values::{self, Outside, Preserved};
use super::{advice, progress, report, signals};
use crate::model::error::Error;
use crate::model::member::Kind;
use crate::model::path::{self, Escaped, escaped};
use crate::model::url::is_url;
use crate::model::warning::{Warning, WarningCode};
use crate::ops::restore::options::{Existing, Owner, RestoreOptions};
use crate::ops::restore::report::{Action, RestoreReport};
use crate::snapshot::Snapshot;
use serde::Serialize;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

/// Write members into a directory, never through a symlink
///
/// Validates and plans first: a refused archive, a PATH that matches nothing, or a name that is taken changes nothing.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview restore --overwrite snapshot.tar.gz . src/main.rs
  tarview restore --from src/main.rs snapshot.tar.gz old.rs
  tarview restore --delete --dry-run snapshot.tar.gz workspace

Exit codes: 0 restored; 1 restored, but for what is named; 2 could not restore.")]
pub struct Restore {
    /// The archive, as a file, a URL or - for standard input, or a directory such as one in a mount
    archive: PathBuf,
    /// The directory to write in; members keep their paths under it. If --from names a file, the file to write
    dest: PathBuf,
    /// Restore only these paths or globs, with what is below them
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    /// Print the plan and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Replace what has a member's name
    #[arg(long, group = "existing")]
    overwrite: bool,
    /// Keep what has a member's name
    #[arg(long, group = "existing")]
    skip_existing: bool,
    /// Make DEST equal to the snapshot, deleting all else in it, in one step
    #[arg(long, group = "existing", conflicts_with = "paths")]
    replace: bool,
    /// Roll DEST back in place: write what differs, and delete what the snapshot lacks but for what was left out of it
    #[arg(long, group = "existing")]
    delete: bool,
    /// Go ahead with what looks like a slip, and let a member that kept changing replace a file
    #[arg(long)]
    force: bool,
    /// Give the files that are written the present time
    #[arg(long)]
    touch: bool,
    #[allow(rustdoc::broken_intra_doc_links)]
    /// Whom members belong to: stored, me, or USER[:GROUP] [default: for root, stored if the archive records owners]
    #[arg(long, value_name = "WHO", value_parser = values::owner)]
    owner: Option<Owner>,
    /// Also restore owners with setuid bits, all xattrs, special files, or every link as stored
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    preserve: Vec<Preserved>,
    /// What to do with a link that leads outside DEST [default: name it, leave it out, and exit 1]
    #[arg(long, value_name = "HOW")]
    outside_links: Option<Outside>,
    #[command(flatten)]
    pub summary: Summary,
    #[command(flatten)]
    exclude: Exclude,
    #[command(flatten)]
    open: Open,
}

impl Restore {
    pub fn run(self) -> Result<Outcome> {
        if is_url(path::bytes(&self.dest)) {
            return Err(Failure::unmet(format!("{}: the destination must be on this machine", escaped(&self.dest))));
        }
        let mut open_options = self.exclude.apply(self.open.options(&self.paths)?);
        open_options.read_all = self.paths.is_empty() && !self.dry_run;
        open_options.ignore_index_beside = self.delete || self.replace;
        let snapshot = open::snapshot(&self.archive, &open_options)?;
        let options = RestoreOptions {
            existing: self.existing(),
            preserve: values::preserve(&self.preserve, &[]),
            outside_links: self.outside_links.map(Into::into),
            dry_run: self.dry_run,
            owner: self.owner,
            touch: self.touch,
            force: self.force,
        };
        let replaces_current_directory = self.replaces_current_directory();
        signals::cancel_on_signal()?;
        let restored = progress::show(|| crate::restore(&snapshot, &self.dest, &options));
        let mut report = restored.map_err(|error| explain(error, &snapshot))?;
        if replaces_current_directory && !snapshot.is_one_file() {
            let message = "the current directory was replaced; `cd .` goes to the new one";
            report.remarks.insert(0, Warning::note(b".", WarningCode::CurrentDirectory, message));
        }
        if self.summary.json {
            print(|out| json::write_document(out, &self.to_json(&report)))?;
        } else {
            self.summarize(&report, &snapshot)?;
        }
        Ok(Outcome::negative_if(report.remarks.iter().any(|warning| warning.is_exception)))
    }

    fn existing(&self) -> Existing {
        match self {
            Restore { overwrite: true, .. } => Existing::Overwrite,
            Restore { skip_existing: true, .. } => Existing::Skip,
            Restore { replace: true, .. } => Existing::Replace,
            Restore { delete: true, .. } => Existing::Delete,
            _ => Existing::Refuse,
        }
    }

    /// Whether the user's shell is about to be left in a directory that has been deleted.
    fn replaces_current_directory(&self) -> bool {
        if !self.replace || self.dry_run {
            return false;
        }
        match (std::env::current_dir(), self.dest.canonicalize()) {
            (Ok(here), Ok(dest)) => here.starts_with(dest),
            _ => false,
        }
    }

    fn summarize(&self, report: &RestoreReport, snapshot: &Snapshot) -> Result<()> {
        self.summary.say_notes(&report.remarks);
        if self.dry_run || !self.summary.quiet {
            print(|out| self.write_summary(report, out))?;
        }
        if !self.summary.quiet
            && report.remarks.iter().any(|warning| warning.code == WarningCode::OutsideLink)
            && let Some(root) = snapshot.suggested_root()
        {
            report::say(format_args!("links were left out{}", advice::root_suffix(Some(&root))));
        }
        self.summary.say_exceptions(&report.remarks);
        Ok(())
    }

    fn write_summary(&self, report: &RestoreReport, out: &mut impl Write) -> io::Result<()> {
        for (action, _, path) in &report.plan {
            writeln!(out, "{:<9} {}", action.name(), Escaped(path))?;
        }
        for path in &report.deletions {
            writeln!(out, "{:<9} {}", "delete", Escaped(path))?;
        }
        let verb = if self.dry_run { "would restore" } else { "restored" };
        let members = report::count(report.members, "member");
        let place = if self.replace { "in place of" } else { "to" };
        write!(out, "{verb} {members} ({}) {place} {}", report::size(report.size), escaped(&self.dest))?;
        if report.updated > 0 {
            write!(out, ", with the attributes of {} more", report.updated)?;
        }
        if report.deleted > 0 {
            write!(out, ", deleting {}", report::count(report.deleted, "other"))?;
        }
        if report.kept > 0 {
            write!(out, "; {} already there", report.kept)?;
        }
        writeln!(out)
    }

    fn to_json<'a>(&self, report: &'a RestoreReport) -> RestoreJson<'a> {
        let step_to_json = |(action, kind, path): &'a (Action, Kind, Vec<u8>)| StepJson {
            action: action.name(),
            r#type: kind.name(),
            path: Name::new("path", path),
        };
        let dry_run_json = || DryRunJson {
            plan: report.plan.iter().map(step_to_json).collect(),
            deletions: report.deletions.iter().map(|path| Name::new("path", path)).collect(),
        };
        RestoreJson {
            dry_run: self.dry_run,
            members: report.members,
            size: report.size,
            kept: report.kept,
            updated: report.updated,
            deleted: report.deleted,
            remarks: report.remarks.iter().map(WarningJson::from).collect(),
            planned: self.dry_run.then(dry_run_json),
        }
    }
}

/// The failure for `error`. Where a whole tree meets a name that is taken, deleting is one more way on.
fn explain(error: Error, snapshot: &Snapshot) -> Failure {
    match error {
        Error::NameTaken { conflict, .. } if snapshot.is_whole() && !snapshot.is_one_file() => {
            let deleting = "or --delete or --replace to delete all that the snapshot lacks too";
            Failure::unmet(format!("{error}; {}, {deleting}. Nothing was changed", advice::for_conflict(conflict)))
        }
        _ => error.into(),
    }
}

#[derive(Serialize)]
struct RestoreJson<'a> {
    dry_run: bool,
    members: u64,
    size: u64,
    kept: u64,
    updated: u64,
    deleted: u64,
    remarks: Vec<WarningJson<'a>>,
    #[serde(flatten)]
    planned: Option<DryRunJson<'a>>,
}

#[derive(Serialize)]
struct DryRunJson<'a> {
    plan: Vec<StepJson<'a>>,
    deletions: Vec<Name<'a>>,
}

#[derive(Serialize)]
struct StepJson<'a> {
    action: &'static str,
    r#type: &'static str,
    #[serde(flatten)]
    path: Name<'a>,
}
