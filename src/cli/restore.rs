//! `tarview restore`.

use super::json::Object;
use super::open::{self, Exclude, Open};
use super::summary::Summary;
use super::values::{self, Outside, Preserved};
use super::{Outcome, print, progress, report, signals};
use crate::model::path::{Escaped, escaped};
use crate::ops::restore::{Existing, Owner, RestoreOptions, RestoreReport};
use crate::tree::objections::root_hint;
use std::ffi::OsString;
use std::io::Write;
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
    /// The archive, - for standard input, or a directory such as one in a mount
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
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 0..=1, require_equals = true, default_missing_value = "all")]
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
    pub fn run(self) -> anyhow::Result<Outcome> {
        let mut open_options = self.exclude.apply(self.open.options(&self.paths)?);
        open_options.read_all = self.paths.is_empty() && !self.dry_run;
        let snapshot = open::snapshot(&self.archive, &open_options)?;
        let choices = [
            (self.overwrite, Existing::Overwrite),
            (self.skip_existing, Existing::Skip),
            (self.replace, Existing::Replace),
            (self.delete, Existing::Delete),
        ];
        let existing =
            choices.into_iter().find_map(|(chosen, existing)| chosen.then_some(existing)).unwrap_or_default();
        let options = RestoreOptions {
            existing,
            preserve: values::preserve(&self.preserve, &[]),
            outside_links: self.outside_links.map(Into::into),
            dry_run: self.dry_run,
            owner: self.owner,
            touch: self.touch,
            force: self.force,
        };
        signals::cancel_on_signal()?;
        let done = progress::show(|| crate::restore(&snapshot, &self.dest, &options))?;
        if self.summary.json {
            print(|out| self.object(&done).print(out))?;
        } else {
            self.summary.say_notes(&done.remarks);
            if self.dry_run || !self.summary.quiet {
                print(|out| self.write(&done, out))?;
            }
            let has_outside_links = done.remarks.iter().any(|remark| remark.code == "outside-link");
            if let Some(root) = (has_outside_links && !self.summary.quiet).then(|| snapshot.suggested_root()).flatten()
            {
                report::say(format_args!("links were left out{}", root_hint(Some(&root))));
            }
            self.summary.say_exceptions(&done.remarks);
        }
        Ok(Outcome::no_if(done.remarks.iter().any(|remark| remark.is_exception)))
    }

    fn write(&self, done: &RestoreReport, out: &mut impl Write) -> anyhow::Result<()> {
        for (action, _, path) in &done.plan {
            writeln!(out, "{:<9} {}", action.name(), Escaped(path))?;
        }
        for path in &done.deletions {
            writeln!(out, "{:<9} {}", "delete", Escaped(path))?;
        }
        let (members, size, dest) =
            (report::count(done.members, "member"), report::size(done.size), escaped(&self.dest));
        let mut others = String::new();
        if done.updated > 0 {
            others += &format!(", with the attributes of {} more", done.updated);
        }
        if done.deleted > 0 {
            others += &format!(", deleting {}", report::count(done.deleted, "other"));
        }
        if done.kept > 0 {
            others += &format!("; {} already there", done.kept);
        }
        let (verb, place) =
            (if self.dry_run { "would restore" } else { "restored" }, if self.replace { "in place of" } else { "to" });
        Ok(writeln!(out, "{verb} {members} ({size}) {place} {dest}{others}")?)
    }

    fn object(&self, done: &RestoreReport) -> Object {
        let plan = done.plan.iter().map(|(action, kind, path)| {
            Object::default().with("action", action.name()).with("type", kind.name()).name("path", &path[..])
        });
        let object = Object::default()
            .with("dry_run", self.dry_run)
            .with("members", done.members)
            .with("size", done.size)
            .with("kept", done.kept)
            .with("updated", done.updated)
            .with("deleted", done.deleted)
            .remarks(&done.remarks);
        let deletions = done.deletions.iter().map(|path| Object::default().name("path", &path[..]));
        if self.dry_run {
            object.with("plan", plan.collect::<Vec<_>>()).with("deletions", deletions.collect::<Vec<_>>())
        } else {
            object
        }
    }
}
