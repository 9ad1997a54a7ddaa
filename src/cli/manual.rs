//! `tarview man` and `tarview completions`, both made from the argument definitions.

use super::failure::Result;
use super::outcome::Outcome;
use super::output::print;
use crate::model::error::WithPath;
use crate::model::path;
use std::io::Write;
use std::path::PathBuf;

/// Print a completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  tarview completions bash > ~/.local/share/bash-completion/completions/tarview
  tarview completions zsh > ~/.zfunc/_tarview    # a directory in $fpath
  tarview completions fish > ~/.config/fish/completions/tarview.fish

Exit codes: 0 printed; 2 could not.")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> Result<Outcome> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "tarview", &mut script);
        print(|out| out.write_all(&script)).map(|()| Outcome::Done)
    }
}

/// Print the man page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview man ~/.local/share/man/man1

Exit codes: 0 written; 2 could not.")]
pub struct Man {
    /// The directory to write tarview.1 and tarview-COMMAND.1 in
    dir: Option<PathBuf>,
}

impl Man {
    pub fn run(self, command: clap::Command) -> Result<Outcome> {
        match &self.dir {
            Some(dir) => std::fs::create_dir_all(dir)
                .and_then(|()| clap_mangen::generate_to(command.disable_help_subcommand(true), dir))
                .with_path(path::bytes(dir))?,
            None => print(|out| clap_mangen::Man::new(command.disable_help_subcommand(true)).render(out))?,
        }
        Ok(Outcome::Done)
    }
}
