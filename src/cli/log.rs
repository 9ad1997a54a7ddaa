//! `tarview log`.

use super::changes::{self, ChangeJson};
use super::compare_args::CompareArgs;
use super::failure::Result;
use super::json::{self, Name};
use super::open::{self, Exclude, Open};
use super::outcome::Outcome;
use super::output::{Out, print};
use super::{advice, progress, report};
use crate::model::member::Kind;
use crate::model::path::{self, escaped};
use crate::ops::log::{Event, Step};
use clap::builder::styling::AnsiColor;
use serde::Serialize;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Find the archives in which a path was added, changed or removed
///
/// Compares each archive with the one before it, in the order given, and prints a line for each in which PATH differs.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview log src/main.rs step-{0..40}.tar.zst
  tarview log --patch config.toml $(ls -v step-*.tar.zst) .

Exit codes: 0 listed; 1 PATH is in none of the archives; 2 could not compare.")]
pub struct Log {
    /// A file, a directory with what is below it, or a glob
    path: PathBuf,
    /// The archives or directories, oldest first
    #[arg(value_name = "ARCHIVE", required = true)]
    archives: Vec<PathBuf>,
    /// Add the patch for each step
    #[arg(short, long)]
    patch: bool,
    /// Print an array of JSON objects
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    compare: CompareArgs,
    #[command(flatten)]
    exclude: Exclude,
    #[command(flatten)]
    open: Open,
}

#[derive(Serialize)]
struct StepJson<'a> {
    #[serde(flatten)]
    archive: Name<'a>,
    event: &'static str,
    changes: Vec<ChangeJson<'a>>,
    #[serde(flatten)]
    patch: Option<Name<'a>>,
}

impl Log {
    pub fn run(self) -> Result<Outcome> {
        open::require_one_stdin(&self.archives)?;
        let options = self.exclude.apply(self.open.options(&[])?);
        let mut steps = crate::log(&self.path, &self.archives, &options, self.compare.options());
        let mut documents = Vec::new();
        let mut outcome = Outcome::Negative;
        let mut hint = None;
        for archive in &self.archives {
            let Some(step) = progress::show(|| steps.next().transpose())? else { break };
            report::findings(archive, step.snapshot());
            if changes::report_unreadable(&step.changes) {
                outcome = Outcome::Trouble;
            }
            let Some(event) = step.event else {
                if outcome == Outcome::Negative && Some(archive) == self.archives.last() {
                    hint = step.snapshot().near_match(path::bytes(&self.path));
                }
                continue;
            };
            if outcome == Outcome::Negative {
                outcome = Outcome::Done;
            }
            if self.json {
                documents.push(self.to_json(archive, event, &step)?);
            } else {
                print(|out| self.write_step(out, archive, event, &step))?;
            }
        }
        if self.json {
            print(|out| json::write_array(out, documents))?;
        }
        if outcome == Outcome::Negative {
            let hint = advice::hint_suffix(hint.as_ref());
            report::say(format_args!("{}: none of the archives has it{hint}", escaped(&self.path)));
        }
        Ok(outcome)
    }

    fn write_step(&self, out: &mut Out, archive: &Path, event: Event, step: &Step) -> Result<()> {
        let palette = self.compare.palette();
        let style = palette.style(match event {
            Event::Added => AnsiColor::Green,
            Event::Changed => AnsiColor::Yellow,
            Event::Removed => AnsiColor::Red,
        });
        write!(out, "{style}{:<8}{style:#} {}", event.name(), escaped(archive))?;
        if event == Event::Changed {
            write!(out, " ({})", self.summarize(step))?;
        }
        writeln!(out)?;
        if self.patch {
            changes::write_patches(out, step.patches(), palette)?;
        }
        Ok(())
    }

    /// How PATH itself has changed or, if the changes are below it, how many there are.
    fn summarize(&self, step: &Step) -> String {
        let is_directory = || step.snapshot().walk().next().is_some_and(|entry| entry.meta().kind == Kind::Dir);
        match &step.changes[..] {
            [only] if step.snapshot().walk().nth(1).is_none() && !is_directory() => {
                changes::aspect_names(only).join(",")
            }
            several => changes::totals(several),
        }
    }

    fn to_json(&self, archive: &Path, event: Event, step: &Step) -> Result<serde_json::Value> {
        let mut patch = None;
        if self.patch {
            let texts = step.patches().map(|patch| Ok(patch?.text)).collect::<Result<Vec<_>>>()?;
            patch = Some(Name::new("patch", texts.concat()));
        }
        let archive = Name::of_file("archive", archive);
        let changes = step.changes.iter().map(ChangeJson::from).collect();
        Ok(serde_json::to_value(StepJson { archive, event: event.name(), changes, patch })
            .map_err(std::io::Error::from)?)
    }
}
