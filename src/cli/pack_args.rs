//! The options that say how to pack, which `pack` and `run --save` share.

use super::failure::{Failure, Result};
use super::open::Exclude;
use super::summary::Summary;
use super::values::{self, Outside, Preserved};
use crate::model::limits::Quotas;
use crate::ops::pack::compress::Compression;
use crate::ops::pack::options::{OnChange, PackOptions};
use std::num::NonZeroUsize;
use std::path::Path;

#[derive(clap::Args)]
pub struct PackArgs {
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
    /// Replace an OUTPUT that is no archive or is a checkpoint's base, and write to a name that promises another format
    #[arg(long)]
    pub force: bool,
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
    pub exclude: Exclude,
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

/// The last suffix of `output`, in lower case.
pub fn extension(output: &Path) -> String {
    output.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

impl PackArgs {
    pub fn names_compression(&self) -> bool {
        self.compress.is_some()
    }

    fn compression(&self, output: &Path) -> Compression {
        match (self.compress, &*extension(output)) {
            (Some(Compress::Gzip), _) | (None, "gz" | "gzip" | "tgz") => Compression::Gzip,
            (Some(Compress::Zstd), _) | (None, "zst" | "zstd" | "tzst") => Compression::Zstd,
            _ => Compression::None,
        }
    }

    pub fn options(&self, output: &Path, quotas: Quotas) -> Result<PackOptions> {
        let clamp_mtime = match self.mtime {
            Some(time) => Some(time),
            None => source_date_epoch()?,
        };
        Ok(PackOptions {
            compression: self.compression(output),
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
}

/// The time that reproducible builds clamp to, if it is set.
fn source_date_epoch() -> Result<Option<i64>> {
    let Some(text) = std::env::var("SOURCE_DATE_EPOCH").ok().filter(|text| !text.is_empty()) else { return Ok(None) };
    match text.parse() {
        Ok(seconds) => Ok(Some(seconds)),
        Err(error) => Err(Failure::unmet(format!("SOURCE_DATE_EPOCH is not a number of seconds: {error}"))),
    }
}
