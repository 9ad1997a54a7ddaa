//! The options that `diff` and `log` share.

use super::changes::Palette;
use crate::ops::diff::options::DiffOptions;
use clap::ColorChoice;

#[derive(clap::Args)]
pub struct CompareArgs {
    /// Count modification times as differences
    #[arg(long)]
    times: bool,
    /// Count owners and groups as differences
    #[arg(long)]
    owners: bool,
    /// Count extended attributes, ACLs and capabilities as differences
    #[arg(long)]
    xattrs: bool,
    /// Do not count modes as differences
    #[arg(long)]
    ignore_modes: bool,
    /// Show a removed file and an added one with the same bytes as a rename
    #[arg(long)]
    renames: bool,
    /// When to colour the output; auto honours NO_COLOR
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

impl CompareArgs {
    pub fn options(&self) -> DiffOptions {
        let CompareArgs { times, owners, xattrs, ignore_modes, renames, .. } = *self;
        DiffOptions { times, owners, ignore_modes, xattrs, renames }
    }

    pub fn palette(&self) -> Palette {
        Palette::new(self.color)
    }
}
