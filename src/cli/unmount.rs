//! `tarview unmount`.

use super::failure::Result;
use super::outcome::Outcome;
use crate::mount::table::MountEntry;
use crate::mount::unmount::{self, IfBusy};
use std::path::PathBuf;

/// Unmount, wait for the server to end, and remove the directory if mount made it
#[derive(clap::Args)]
#[command(alias = "umount", group = clap::ArgGroup::new("which").required(true), after_help = "\
Examples:
  tarview unmount m
  tarview unmount --label ci

Exit codes: 0 unmounted; 2 one is busy, or is no tarview mount.")]
pub struct Unmount {
    /// The mount points
    #[arg(value_name = "DIR", group = "which")]
    dirs: Vec<PathBuf>,
    /// Every tarview mount of yours; for root, everyone's
    #[arg(long, group = "which")]
    all: bool,
    /// Those of them with this label
    #[arg(long, group = "which")]
    label: Option<String>,
    /// Detach a busy mount now; it goes when its last user does
    #[arg(long)]
    lazy: bool,
}

impl Unmount {
    pub fn run(self) -> Result<Outcome> {
        let if_busy = if self.lazy { IfBusy::Detach } else { IfBusy::Fail };
        if !self.dirs.is_empty() {
            // The newest first, as with `--all`: its archive may be a file in an older one.
            let newest_first: Vec<MountEntry> = MountEntry::all()?.into_iter().rev().collect();
            let mut found: Vec<_> = self.dirs.iter().map(|dir| unmount::find(dir)).collect();
            found.sort_by_key(|mount| {
                newest_first.iter().position(|other| mount.as_ref().is_ok_and(|own| own.is(other)))
            });
            return Outcome::of_each(found, |mount| Ok(unmount::unmount(&mount?, if_busy)?));
        }
        let chosen = unmount::own()?.into_iter().filter(|mount| self.all || mount.record.label == self.label);
        Outcome::of_each(chosen, |mount| Ok(unmount::unmount(&mount, if_busy)?))
    }
}
