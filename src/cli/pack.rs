//! `tarview pack`.

use super::failure::{Failure, Result};
use super::index;
use super::json::{self, Name, WarningJson};
use super::open::{self, Exclude, Open};
use super::outcome::Outcome;
use super::output::print;
use super::summary::Summary;
use super::values::{self, Outside, Preserved};
use super::{progress, report, signals};
use crate::blob::store::Remote;
use crate::host::FileState;
use crate::model::bytes::sha256_text;
use crate::model::limits::Quotas;
use crate::model::path::{self, Escaped, escaped};
use crate::model::url::bucket_and_key;
use crate::ops::check::is_other_than_archive;
use crate::ops::pack::checkpoint::{self, Base};
use crate::ops::pack::compress::Compression;
use crate::ops::pack::options::{OnChange, PackOptions, PackReport};
use crate::ops::pack::output::Output;
use crate::snapshot::Snapshot;
use crate::snapshot::options::OpenOptions;
use crate::work::parallel;
use serde::Serialize;
use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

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
    /// The compression [default: by OUTPUT's name]
    #[arg(long, value_name = "KIND")]
    compress: Option<Compress>,
    /// The compression level [default: 6 for gzip, 3 for zstd]
    #[arg(long, value_name = "N")]
    level: Option<i32>,
    /// Keep what is otherwise normalized
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "all")]
    preserve: Vec<Preserved>,
    /// Normalize what is otherwise kept, as in --no-preserve nanoseconds
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    no_preserve: Vec<Preserved>,
    /// What to do about a file that keeps changing while it is read
    #[arg(long, value_name = "HOW", default_value = "keep")]
    on_change: Changing,
    /// Replace an OUTPUT that is no archive, and write to a name that promises another format
    #[arg(long)]
    force: bool,
    /// Make later times this one: @SECONDS, 2025-06-30 or 2025-06-30T12:00:00Z [default: $SOURCE_DATE_EPOCH]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    mtime: Option<i64>,
    /// What to do with a link that leads outside
    #[arg(long, value_name = "HOW", default_value = "keep")]
    outside_links: Outside,
    /// Write only an archive that passes `check --strict`
    #[arg(long)]
    strict: bool,
    /// Give the SHA-256 of the uncompressed tar
    #[arg(long)]
    digest: bool,
    /// Leave out the index with which a .tar.gz or .tar.zst can be opened without reading it
    #[arg(long)]
    no_index: bool,
    /// Threads that read and compress; the output is the same for any number [default: one a core, up to 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    pub summary: Summary,
    #[command(flatten)]
    exclude: Exclude,
    #[command(flatten)]
    open: Open,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Compress {
    None,
    #[value(alias = "gz")]
    Gzip,
    #[value(alias = "zst")]
    Zstd,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Changing {
    /// Store it as last read, and mark it so
    Keep,
    /// Leave it out
    Skip,
    /// Write no archive
    Fail,
}

impl Pack {
    fn extension(&self) -> String {
        self.output.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
    }

    fn compression(&self) -> Compression {
        match (self.compress, &*self.extension()) {
            (Some(Compress::Gzip), _) | (None, "gz" | "gzip" | "tgz") => Compression::Gzip,
            (Some(Compress::Zstd), _) | (None, "zst" | "zstd" | "tzst") => Compression::Zstd,
            _ => Compression::None,
        }
    }

    /// Refuses an OUTPUT whose name promises what it would not be, or that is a file of another kind.
    fn require_no_slip(&self, remote: Option<&Remote>) -> Result<()> {
        // Nothing is asked of a server that could not be written to.
        let remote = remote.filter(|_| bucket_and_key(path::bytes(&self.output)).is_some());
        let is_file = self.writes_regular_file();
        let why = match &*self.extension() {
            "gpg" | "pgp" | "asc" | "age" | "enc" if is_file => {
                "pack does not encrypt; pipe `tarview pack SOURCE -` into the tool that does"
            }
            other @ ("xz" | "txz" | "bz2" | "tbz" | "tbz2" | "lz4" | "lz" | "lzma" | "lzo" | "z" | "br" | "zip"
            | "7z" | "rar")
                if self.compress.is_none() || matches!(other, "zip" | "7z" | "rar") =>
            {
                "pack writes .tar, .tar.gz and .tar.zst; for another format, pipe `tarview pack SOURCE -` into its tool"
            }
            _ if is_file && is_other_than_archive(&self.output, remote) => {
                "this file is no archive; the source comes first, then the archive to write, and then any paths"
            }
            _ => return Ok(()),
        };
        Err(Failure::new("slip", format!("{}: {why}. --force writes the tar under that name", escaped(&self.output))))
    }

    pub fn writes_to_stdout(&self) -> bool {
        let named = rustix::fs::stat(&self.output).ok().map(|stat| FileState::from(&stat).file());
        self.output == Path::new("-")
            || named.is_some_and(|named| FileState::of(std::io::stdout()).is_ok_and(|own| own.file() == named))
    }

    pub fn run(self) -> Result<Outcome> {
        self.pack().inspect_err(|failure| {
            // Standard output is taken, so the document goes where the summary would have.
            if self.summary.json && self.writes_to_stdout() {
                let _ = failure.write_json(&mut io::stderr());
            }
        })
    }

    fn pack(&self) -> Result<Outcome> {
        if open::is_directory(&self.output) && self.output != Path::new("-") {
            let advice = "the source comes first, and then the archive to write";
            return Err(Failure::unmet(format!("{}: this is a directory; {advice}", escaped(&self.output))));
        }
        let to_stdout = self.writes_to_stdout();
        let mut open_options = self.exclude.apply(self.open.options(&self.paths)?);
        open_options.read_all = self.paths.is_empty();
        let remote = open_options.remote.as_ref();
        if let Some(base) = &self.base {
            if to_stdout || base == Path::new("-") {
                let cause = "a checkpoint must be a file in the same directory as its base, so neither can be a stream";
                return Err(Failure::unmet(cause));
            }
            checkpoint::require_beside(base, &self.output, remote)?;
        }
        if !self.force && !to_stdout {
            self.require_no_slip(remote)?;
        }
        let options = self.pack_options(open_options.quotas)?;
        let (snapshot, base) = self.open_inputs(&open_options)?;
        // A stream has nothing to clear up, and a write to one may block for ever.
        if !to_stdout && self.writes_regular_file() {
            signals::cancel_on_signal()?;
        }
        let output = if to_stdout { Output::Stdout } else { Output::named(&self.output, remote) };
        let write = || match &base {
            Some(base) => crate::checkpoint(&snapshot, base, &self.output, &options),
            None => crate::pack(&snapshot, output, &options),
        };
        let packed = progress::show(write).map_err(Failure::from);
        // A closed pipe is quiet only on standard output. Anywhere else, a backup is cut short.
        let report = packed.map_err(|failure| failure.ignore_closed_pipe_if(to_stdout))?;
        if !to_stdout && self.writes_regular_file() {
            index::renew_beside(&self.output, &open_options.for_stored_archive());
        }
        self.summarize(&report, to_stdout)?;
        Ok(Outcome::negative_if(report.remarks.iter().any(|warning| warning.is_exception)))
    }

    /// Opens the source and, at the same time, any base.
    fn open_inputs(&self, options: &OpenOptions) -> Result<(Snapshot, Option<Base>)> {
        let Some(base) = &self.base else { return Ok((open::snapshot(&self.source, options)?, None)) };
        let (base, snapshot) = parallel::both(|| Base::open(base, options), || open::snapshot(&self.source, options));
        let base = base?;
        Ok((snapshot?, Some(base)))
    }

    fn writes_regular_file(&self) -> bool {
        self.output.metadata().map_or(true, |existing| existing.is_file())
    }

    fn pack_options(&self, quotas: Quotas) -> Result<PackOptions> {
        let clamp_mtime = match self.mtime {
            Some(time) => Some(time),
            None => source_date_epoch()?,
        };
        Ok(PackOptions {
            compression: self.compression(),
            level: self.level,
            preserve: values::preserve(&self.preserve, &self.no_preserve),
            clamp_mtime,
            outside_links: self.outside_links.into(),
            strict: self.strict,
            digest: self.digest,
            index: !self.no_index,
            quotas,
            threads: self.threads.map(|threads| threads.get().min(256)),
            on_change: match self.on_change {
                Changing::Keep => OnChange::Keep,
                Changing::Skip => OnChange::Skip,
                Changing::Fail => OnChange::Fail,
            },
        })
    }

    /// Prints the warnings and the summary. That goes to standard error if the archive went `to_stdout`.
    fn summarize(&self, report: &PackReport, to_stdout: bool) -> Result<()> {
        let mut summary = Vec::new();
        if self.summary.json {
            json::write_document(&mut summary, &self.to_json(report))?;
        } else {
            self.summary.say_notes(&report.remarks);
            self.write_summary(report, &mut summary)?;
        }
        if to_stdout {
            io::stderr().write_all(&summary)?;
        } else {
            print(|out| out.write_all(&summary))?;
        }
        if !self.summary.json {
            self.summary.say_exceptions(&report.remarks);
        }
        Ok(())
    }

    fn write_summary(&self, report: &PackReport, out: &mut impl Write) -> io::Result<()> {
        if !self.summary.quiet {
            let members = report::count(report.members, "member");
            let size = report::size(report.size);
            let written = report::size(report.output_size);
            write!(out, "packed {members} ({size}) into {} ({written})", escaped(&self.output))?;
            match (&report.base, report.removed) {
                (Some(base), 0) => writeln!(out, ", as a checkpoint on {}", Escaped(base))?,
                (Some(base), removed) => writeln!(
                    out,
                    ", as a checkpoint on {} that removes {}",
                    Escaped(base),
                    report::count(removed, "path")
                )?,
                (None, _) if self.base.is_some() => {
                    writeln!(out, ", as a whole snapshot, since the chain has grown long")?
                }
                (None, _) => writeln!(out)?,
            }
        }
        if let Some(digest) = report.digest {
            writeln!(out, "{}", sha256_text(digest))?;
        }
        Ok(())
    }

    fn to_json<'a>(&'a self, report: &'a PackReport) -> PackJson<'a> {
        PackJson {
            output: Name::of_file("output", &self.output),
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

/// The time that reproducible builds clamp to, if it is set.
fn source_date_epoch() -> Result<Option<i64>> {
    let Some(text) = std::env::var("SOURCE_DATE_EPOCH").ok().filter(|text| !text.is_empty()) else { return Ok(None) };
    match text.parse() {
        Ok(seconds) => Ok(Some(seconds)),
        Err(error) => Err(Failure::unmet(format!("SOURCE_DATE_EPOCH is not a number of seconds: {error}"))),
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
