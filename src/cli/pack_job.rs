//! Writing one archive for a command: refusing an OUTPUT that is a slip, packing, and saying what came of it.

use super::failure::{Failure, Result};
use super::json::{self, Name, WarningJson};
use super::output::print;
use super::pack_args::{self, PackArgs};
use super::{index, open, progress, report};
use crate::host::FileState;
use crate::model::bytes::sha256_text;
use crate::model::path::{self, Escaped, escaped};
use crate::model::url::bucket_and_key;
use crate::ops::check::is_other_than_archive;
use crate::ops::pack::checkpoint::{self, Base};
use crate::ops::pack::options::{PackOptions, PackReport};
use crate::ops::pack::output::Output;
use crate::snapshot::Snapshot;
use crate::snapshot::open::chain;
use crate::snapshot::options::OpenOptions;
use serde::Serialize;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// An archive that is to be written.
pub struct PackJob<'a> {
    args: &'a PackArgs,
    output: &'a Path,
    open_options: &'a OpenOptions,
    pub options: PackOptions,
}

/// Whether `output` is `-`, or another name for standard output.
pub fn is_stdout(output: &Path) -> bool {
    let named = rustix::fs::stat(output).ok().map(|stat| FileState::from(&stat).file());
    output == Path::new("-")
        || named.is_some_and(|named| FileState::of(std::io::stdout()).is_ok_and(|own| own.file() == named))
}

impl<'a> PackJob<'a> {
    /// Fails if `output` looks like a mistake, or cannot be a checkpoint on `base`.
    pub fn new(
        args: &'a PackArgs,
        output: &'a Path,
        base: Option<&Path>,
        open_options: &'a OpenOptions,
    ) -> Result<PackJob<'a>> {
        if open::is_directory(output) && output != Path::new("-") {
            let advice = "the source comes first, and then the archive to write";
            return Err(Failure::unmet(format!("{}: this is a directory; {advice}", escaped(output))));
        }
        if let Some(base) = base {
            if is_stdout(output) || base == Path::new("-") {
                let cause = "a checkpoint must be a file in the same directory as its base, so neither can be a stream";
                return Err(Failure::unmet(cause));
            }
            checkpoint::require_beside(base, output, open_options.remote.as_ref())?;
        }
        let options = args.options(output, open_options.quotas)?;
        let job = PackJob { args, output, open_options, options };
        if !args.force && !is_stdout(output) {
            job.require_no_slip()?;
        }
        Ok(job)
    }

    /// Refuses an OUTPUT whose name promises what it would not be, or that is a file of another kind.
    fn require_no_slip(&self) -> Result<()> {
        // Nothing is asked of a server that could not be written to.
        let remote = self.open_options.remote.as_ref().filter(|_| bucket_and_key(path::bytes(self.output)).is_some());
        let is_file = self.is_atomic();
        let why = match &*pack_args::extension(self.output) {
            "gpg" | "pgp" | "asc" | "age" | "enc" if is_file => {
                "pack does not encrypt; pipe `tarview pack SOURCE -` into the tool that does"
            }
            other @ ("xz" | "txz" | "bz2" | "tbz" | "tbz2" | "lz4" | "lz" | "lzma" | "lzo" | "z" | "br" | "zip"
            | "7z" | "rar")
                if !self.args.names_compression() || matches!(other, "zip" | "7z" | "rar") =>
            {
                "pack writes .tar, .tar.gz and .tar.zst; for another format, pipe `tarview pack SOURCE -` into its tool"
            }
            _ if is_file && is_other_than_archive(self.output, remote) => {
                "this file is no archive; the source comes first, then the archive to write, and then any paths"
            }
            _ => return Ok(()),
        };
        Err(Failure::new("slip", format!("{}: {why}. --force writes the tar under that name", escaped(self.output))))
    }

    /// Refuses to replace a file that a checkpoint beside it rests on. It leaves those in the job's `own_chain` to the
    /// packing itself, which refuses them whatever the options.
    pub fn require_no_dependent(&self, own_chain: &[PathBuf]) -> Result<()> {
        let existing = self.output.canonicalize().ok().filter(|real| real.is_file() && !own_chain.contains(real));
        let Some(real) = existing.filter(|_| !self.args.force && self.is_atomic()) else { return Ok(()) };
        let (dir, name) = path::split(path::bytes(&real));
        // A checkpoint is written after its base. Looking into all older archives would slow each nightly backup.
        let written = |file: &Path| file.metadata().and_then(|metadata| metadata.modified()).ok();
        let is_later = |file: &Path| file != real && written(file) >= written(&real);
        let found = chain::checkpoints_in(path::host(dir), is_later).find(|(_, base)| base == name);
        let Some((dependent, _)) = found else { return Ok(()) };
        let cause = format!("the checkpoint {} rests on it, and would no longer open", escaped(&dependent));
        let advice = "Take another name, consolidate that checkpoint first, or use --force";
        Err(Failure::new("slip", format!("{}: {cause}. {advice}", escaped(self.output))))
    }

    /// Whether it is a regular file or an object, which appears whole or not at all.
    pub fn is_atomic(&self) -> bool {
        !is_stdout(self.output) && self.output.metadata().map_or(true, |existing| existing.is_file())
    }

    pub fn output(&self) -> Output<'a> {
        if is_stdout(self.output) {
            Output::Stdout
        } else {
            Output::named(self.output, self.open_options.remote.as_ref())
        }
    }

    /// Packs `snapshot`, as a checkpoint if there is a `base`.
    pub fn write(&self, snapshot: &Snapshot, base: Option<&Base>) -> Result<PackReport> {
        let report = progress::show(|| match base {
            Some(base) => crate::checkpoint(snapshot, base, self.output, &self.options),
            None => crate::pack(snapshot, self.output(), &self.options),
        })?;
        if self.is_atomic() {
            index::renew_beside(self.output, &self.open_options.for_stored_archive());
        }
        Ok(report)
    }

    /// Prints the warnings and the summary of a pack, which `had_base` or not. That goes to standard error if standard
    /// output `is_taken`.
    pub fn summarize(&self, report: &PackReport, had_base: bool, is_taken: bool) -> Result<()> {
        let wanted = &self.args.summary;
        let mut summary = Vec::new();
        if wanted.json {
            json::write_document(&mut summary, &self.to_json(report))?;
        } else {
            wanted.say_notes(&report.remarks);
            self.write_summary(report, had_base, &mut summary)?;
        }
        if is_taken {
            io::stderr().write_all(&summary)?;
        } else {
            print(|out| out.write_all(&summary))?;
        }
        if !wanted.json {
            wanted.say_exceptions(&report.remarks);
        }
        Ok(())
    }

    fn write_summary(&self, report: &PackReport, had_base: bool, out: &mut impl Write) -> io::Result<()> {
        if !self.args.summary.quiet {
            let members = report::count(report.members, "member");
            let size = report::size(report.size);
            let written = report::size(report.output_size);
            write!(out, "packed {members} ({size}) into {} ({written})", escaped(self.output))?;
            match (&report.base, report.removed) {
                (Some(base), 0) => writeln!(out, ", as a checkpoint on {}", Escaped(base))?,
                (Some(base), removed) => writeln!(
                    out,
                    ", as a checkpoint on {} that removes {}",
                    Escaped(base),
                    report::count(removed, "path")
                )?,
                (None, _) if had_base => writeln!(out, ", as a whole snapshot, since the chain has grown long")?,
                (None, _) => writeln!(out)?,
            }
        }
        if let Some(digest) = report.digest {
            writeln!(out, "{}", sha256_text(digest))?;
        }
        Ok(())
    }

    fn to_json(&self, report: &'a PackReport) -> PackJson<'a> {
        PackJson {
            output: Name::of_file("output", self.output),
            members: report.members,
            size: report.size,
            tar_size: report.tar_size,
            output_size: report.output_size,
            sha256: report.digest.map(hex::encode),
            base: Name::optional("base", report.base.as_deref()),
            removed: report.removed,
            remarks: report.remarks.iter().map(WarningJson::from).collect(),
        }
    }
}

#[derive(Serialize)]
struct PackJson<'a> {
    #[serde(flatten)]
    output: Name<'a>,
    members: u64,
    size: u64,
    tar_size: u64,
    output_size: u64,
    sha256: Option<String>,
    #[serde(flatten)]
    base: Name<'a>,
    removed: u64,
    remarks: Vec<WarningJson<'a>>,
}
