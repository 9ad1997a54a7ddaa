//! `tarview consolidate`.

use super::access::Access;
use super::failure::Result;
use super::json::{self, Name};
use super::outcome::Outcome;
use super::output::print;
use super::{progress, report, signals};
use crate::model::path::escaped;
use serde::Serialize;
use std::io::Write;
use std::path::PathBuf;

/// Make a checkpoint a whole archive, in place
///
/// The archives before it can then be deleted, and the checkpoints after it still open.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview consolidate step-40.tar.zst && rm step-{0..39}.tar.zst

Exit codes: 0 it is whole now, or was already; 2 could not make it so, and it is as it was.")]
pub struct Consolidate {
    /// An archive that `pack --base` wrote, as a file or an s3:// URL
    checkpoint: PathBuf,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// Print the summary, or the failure, as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Serialize)]
struct ConsolidateJson<'a> {
    #[serde(flatten)]
    output: Name<'a>,
    was_whole: bool,
    members: Option<u64>,
    output_size: Option<u64>,
}

impl Consolidate {
    pub fn run(self) -> Result<Outcome> {
        let options = self.access.options()?;
        signals::cancel_on_signal()?;
        let written = progress::show(|| crate::consolidate(&self.checkpoint, &options))?;
        if written.is_some() {
            super::index::renew_beside(&self.checkpoint, &options);
        }
        let name = escaped(&self.checkpoint);
        match &written {
            _ if self.json => {
                let document = ConsolidateJson {
                    output: Name::of_file("output", &self.checkpoint),
                    was_whole: written.is_none(),
                    members: written.as_ref().map(|report| report.members),
                    output_size: written.as_ref().map(|report| report.output_size),
                };
                print(|out| json::write_document(out, &document))?;
            }
            _ if self.quiet => {}
            Some(written) => {
                let members = report::count(written.members, "member");
                print(|out| writeln!(out, "{name} is whole now: {members} ({})", report::size(written.output_size)))?;
            }
            None => print(|out| writeln!(out, "{name} is whole already"))?,
        }
        Ok(Outcome::Done)
    }
}
