//! `tarview pack`.

use super::failure::{self, Failure};
use super::json::Object;
use super::open::{self, Exclude, Open};
use super::summary::Summary;
use super::values::{self, Outside, Preserved};
use super::{Outcome, print, progress, report, signals};
use crate::host::FileState;
use crate::model::path::{self, escaped};
use crate::ops::pack::{Compression, OnChange, Output, PackOptions, PackReport};
use crate::snapshot::is_other_than_archive;
use anyhow::{Context, bail, ensure};
use std::ffi::OsString;
use std::io::{ErrorKind, Write};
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
  tarview pack --preserve all /srv backup.tar.gz

Exit codes: 0 packed; 1 packed, but a named file changed or was left out; 2 could not pack, and OUTPUT is as it was.")]
pub struct Pack {
    /// A directory, a mount, an archive, or - for standard input
    source: PathBuf,
    /// The archive to write or replace (.tar, .tar.gz or .tar.zst), or - for standard output
    output: PathBuf,
    /// Take only these paths or globs, with what is below them
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,
    /// The compression [default: by OUTPUT's name]
    #[arg(long, value_name = "KIND")]
    compress: Option<Compress>,
    /// The compression level [default: 6 for gzip, 3 for zstd]
    #[arg(long, value_name = "N")]
    level: Option<i32>,
    /// Keep what is otherwise normalized
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 0..=1, require_equals = true, default_missing_value = "all")]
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
            (Some(Compress::Gzip), _) | (None, "gz" | "tgz") => Compression::Gzip,
            (Some(Compress::Zstd), _) | (None, "zst" | "zstd" | "tzst") => Compression::Zstd,
            _ => Compression::None,
        }
    }

    /// Refuses an OUTPUT whose name promises what it would not be, or that is a file of another kind.
    fn require_no_slip(&self) -> anyhow::Result<()> {
        let is_file = self.output.metadata().map_or(true, |existing| existing.is_file());
        let why = match &*self.extension() {
            "gpg" | "pgp" | "asc" | "age" | "enc" if is_file => {
                "pack does not encrypt; pipe `tarview pack SOURCE -` into the tool that does"
            }
            other @ ("xz" | "txz" | "bz2" | "tbz" | "tbz2" | "lz4" | "lz" | "lzma" | "br" | "zip" | "7z" | "rar")
                if self.compress.is_none() || matches!(other, "zip" | "7z" | "rar") =>
            {
                "pack writes .tar, .tar.gz and .tar.zst; for another format, pipe `tarview pack SOURCE -` into its tool"
            }
            _ if is_file && is_other_than_archive(&self.output) => {
                "this file is no archive; the source comes first, then the archive to write, and then any paths"
            }
            _ => return Ok(()),
        };
        Err(Failure::new("slip", format!("{}: {why}. --force writes it all the same", escaped(&self.output))).into())
    }

    pub fn writes_to_stdout(&self) -> bool {
        let named = rustix::fs::stat(&self.output).ok().map(|stat| FileState::from(&stat).file());
        self.output == Path::new("-")
            || named.is_some_and(|named| FileState::of(std::io::stdout()).is_ok_and(|own| own.file() == named))
    }

    pub fn run(self) -> anyhow::Result<Outcome> {
        self.pack().inspect_err(|error| {
            // Standard output is taken, so the document goes where the summary would have.
            if self.summary.json && self.writes_to_stdout() {
                let _ = failure::object(error).print(&mut std::io::stderr());
            }
        })
    }

    fn pack(&self) -> anyhow::Result<Outcome> {
        ensure!(
            !self.output.is_dir() || self.output == Path::new("-"),
            "{}: this is a directory; the source comes first, and then the archive to write",
            escaped(&self.output)
        );
        let to_stdout = self.writes_to_stdout();
        if !self.force && !to_stdout {
            self.require_no_slip()?;
        }
        let mut open_options = self.exclude.apply(self.open.options(&self.paths)?);
        open_options.read_all = self.paths.is_empty();
        let epoch = std::env::var("SOURCE_DATE_EPOCH").ok().filter(|epoch| !epoch.is_empty() && self.mtime.is_none());
        let options = PackOptions {
            compression: self.compression(),
            level: self.level,
            preserve: values::preserve(&self.preserve, &self.no_preserve),
            clamp_mtime: self.mtime.or(epoch
                .map(|epoch| epoch.parse())
                .transpose()
                .context("SOURCE_DATE_EPOCH is not a number of seconds")?),
            outside_links: self.outside_links.into(),
            strict: self.strict,
            digest: self.digest,
            quotas: open_options.quotas,
            threads: self.threads.map(|threads| threads.get().min(256)),
            on_change: match self.on_change {
                Changing::Keep => OnChange::Keep,
                Changing::Skip => OnChange::Skip,
                Changing::Fail => OnChange::Fail,
            },
        };
        let snapshot = open::snapshot(&self.source, &open_options)?;
        // A stream has nothing to clear up, and a write to one may block for ever.
        if !to_stdout && self.output.metadata().map_or(true, |existing| existing.is_file()) {
            signals::cancel_on_signal()?;
        }
        let done = progress::show(|| {
            crate::pack(&snapshot, if to_stdout { Output::Stdout } else { Output::File(&self.output) }, &options)
        });
        // A closed pipe is quiet only on standard output. Anywhere else, a backup is cut short.
        let done = match done {
            Err(crate::Error::Io { path, error }) if !to_stdout && error.kind() == ErrorKind::BrokenPipe => {
                bail!("{}: {error}", path::Escaped(&path))
            }
            done => done?,
        };
        let mut summary = Vec::new();
        if self.summary.json {
            self.object(&done).print(&mut summary)?;
        } else {
            self.summary.say_notes(&done.remarks);
            self.write(&done, &mut summary)?;
        }
        if to_stdout {
            std::io::stderr().write_all(&summary)?
        } else {
            print(|out| Ok(out.write_all(&summary)?))?
        }
        if !self.summary.json {
            self.summary.say_exceptions(&done.remarks);
        }
        Ok(Outcome::no_if(done.remarks.iter().any(|remark| remark.is_exception)))
    }

    fn write(&self, done: &PackReport, out: &mut impl Write) -> std::io::Result<()> {
        let (members, size, written) =
            (report::count(done.members, "member"), report::size(done.size), report::size(done.output_size));
        if !self.summary.quiet {
            writeln!(out, "packed {members} ({size}) into {} ({written})", escaped(&self.output))?;
        }
        done.digest.map_or(Ok(()), |digest| writeln!(out, "sha256:{}", hex::encode(digest)))
    }

    fn object(&self, done: &PackReport) -> Object {
        let object = Object::default()
            .name("output", path::bytes(&self.output))
            .with("members", done.members)
            .with("size", done.size);
        object
            .with("tar_size", done.tar_size)
            .with("output_size", done.output_size)
            .with("sha256", done.digest.map(hex::encode))
            .remarks(&done.remarks)
    }
}
