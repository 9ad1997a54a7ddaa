//! `tarview index`.

use super::access::Access;
use super::failure::{Failure, Result};
use super::json::{self, Name};
use super::outcome::Outcome;
use super::output::print;
use super::{progress, report, signals};
use crate::index::portable::SUFFIX;
use crate::model::path::{self, escaped};
use crate::model::url::{bucket_and_key, is_url};
use crate::ops::index::IndexReport;
use crate::ops::pack::output::Output;
use crate::snapshot::open::audit::{self, Holding};
use crate::snapshot::options::OpenOptions;
use serde::Serialize;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Validate an archive, and write an index with which it can be opened without reading it
///
/// Keep the index beside the archive on its server. A .tar.gz or .tar.zst from `pack` has one in it already.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview index backup.tar.xz
  tarview index s3://bucket/backup.tar.gz
  tarview index https://example.org/data.tar data.tvi

Exit codes: 0 written; 2 could not write it, and OUTPUT is as it was.")]
pub struct Index {
    /// The archive: a file, a URL, or - for standard input
    archive: PathBuf,
    /// The index to write: a file, an s3:// URL, or - for standard output [default: ARCHIVE.tvi]
    output: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// Print the summary, or the failure, as JSON
    #[arg(long)]
    pub json: bool,
    /// Read on past an end marker, for joined archives
    #[arg(long)]
    ignore_zeros: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Serialize)]
struct IndexJson<'a> {
    #[serde(flatten)]
    output: Name<'a>,
    members: u64,
    output_size: u64,
}

impl Index {
    pub fn run(self) -> Result<Outcome> {
        let options = OpenOptions { ignore_zeros: self.ignore_zeros, dash_is_stdin: true, ..self.access.options()? };
        let name = self.output.clone().map_or_else(|| self.default_output(), Ok)?;
        if name == Path::new("-") {
            if self.json {
                return Err(Failure::unmet("standard output cannot take both the index and JSON"));
            }
            progress::show(|| crate::index(&self.archive, Output::Stdout, &options))?;
            return Ok(Outcome::Done);
        }
        signals::cancel_on_signal()?;
        let output = Output::named(&name, options.remote.as_ref());
        let IndexReport { members, output_size } = progress::show(|| crate::index(&self.archive, output, &options))?;
        if self.json {
            let document = IndexJson { output: Name::of_file("output", &name), members, output_size };
            print(|out| json::write_document(out, &document))?;
        } else if !self.quiet {
            let members = report::count(members, "member");
            print(|out| writeln!(out, "indexed {members} into {} ({})", escaped(&name), report::size(output_size)))?;
        }
        Ok(Outcome::Done)
    }

    fn default_output(&self) -> Result<PathBuf> {
        let name = path::bytes(&self.archive);
        let can_be_beside =
            if is_url(name) { bucket_and_key(name).is_some() } else { name != b"-" && !name.starts_with(b"/dev/") };
        if !can_be_beside {
            return Err(Failure::unmet(format!(
                "{}: nothing can be written beside it; name the OUTPUT",
                escaped(&self.archive)
            )));
        }
        Ok(name_beside(&self.archive))
    }
}

/// Makes the index beside `archive` anew, if there is one, now that the archive has been replaced.
pub fn renew_beside(archive: &Path, options: &OpenOptions) {
    let name = name_beside(archive);
    let output = Output::named(&name, options.remote.as_ref());
    // Whoever may only write to a bucket cannot tell.
    if matches!(audit::examine(&name, options), Ok(Holding::Index))
        && let Err(error) = progress::show(|| crate::index(archive, output, options))
    {
        report::say(format_args!("{}: warning: it is stale now, and cannot be made anew: {error}", escaped(&name)));
    }
}

fn name_beside(archive: &Path) -> PathBuf {
    path::host(&[path::bytes(archive), SUFFIX.as_bytes()].concat()).into()
}
