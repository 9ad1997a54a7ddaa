//! The options that `mount` and `with` share.

use super::failure::Result;
use super::open::Open;
use super::values;
use crate::model::{path, url};
use crate::mount::options::MountOptions;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
enum Links {
    /// No link leads outside the archive
    Confined,
    /// Links show their stored text and cannot be followed, for `cp -a` or `rsync -a`
    Exact,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
enum ShownOwner {
    Stored,
    Me,
}

#[derive(clap::Args, Clone, Serialize, Deserialize)]
pub struct MountArgs {
    /// How symlinks show
    #[arg(long, value_name = "MODE", default_value = "confined")]
    links: Links,
    /// Whose the members show as
    #[arg(long, value_name = "WHO", default_value = "stored")]
    owner: ShownOwner,
    /// Let other users in, and have the kernel enforce the stored modes and ACLs
    #[arg(long)]
    allow_other: bool,
    /// Let no program run from the mount
    #[arg(long)]
    noexec: bool,
    /// Let the kernel follow no symlink in the mount
    #[arg(long)]
    nosymfollow: bool,
    /// Tag the mount, for `unmount --label`
    #[arg(long, value_parser = label)]
    label: Option<String>,
    /// Unmount after this long, as in 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub timeout: Option<Duration>,
    #[command(flatten)]
    pub open: Open,
}

fn label(text: &str) -> Result<String, &'static str> {
    if (1..=255).contains(&text.len()) { Ok(text.into()) } else { Err("a label is 1 to 255 bytes") }
}

impl MountArgs {
    /// The arguments for one of `count` archives.
    pub fn for_source(&self, number: usize, count: usize) -> Result<MountArgs> {
        Ok(MountArgs { open: self.open.for_source(number, count)?, ..self.clone() })
    }

    /// The same, with every member shown as the user's own.
    pub fn owned_by_me(&self) -> MountArgs {
        MountArgs { owner: ShownOwner::Me, ..self.clone() }
    }

    pub fn options(&self) -> MountOptions {
        let own_ids = || (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        MountOptions {
            exact_links: self.links == Links::Exact,
            owner: (self.owner == ShownOwner::Me).then(own_ids),
            allow_other: self.allow_other,
            noexec: self.noexec,
            nosymfollow: self.nosymfollow,
            label: self.label.clone(),
        }
    }
}

const SUFFIXES: [&str; 12] = ["gz", "zst", "zstd", "xz", "bz2", "lz4", "tgz", "tzst", "txz", "tbz", "tbz2", "tar"];

/// A name for the mount point of `archive`: its own, without its suffixes.
pub fn mount_name(archive: &Path) -> PathBuf {
    let in_url = url::file_name(path::bytes(archive));
    let archive = in_url.as_deref().map_or(archive, path::host);
    let is_named = archive != Path::new("-") && !archive.starts_with("/dev") && !archive.starts_with("/proc");
    let mut stem = PathBuf::from(archive.file_name().filter(|_| is_named).unwrap_or("archive".as_ref()));
    while stem.extension().is_some_and(|extension| SUFFIXES.iter().any(|suffix| extension.eq_ignore_ascii_case(suffix)))
    {
        stem.set_extension("");
    }
    stem
}
