//! `tarview cat`.

use super::Outcome;
use super::open::{self, Open};
use crate::error::About;
use crate::path;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

/// Print members' contents. Links are followed, inside the snapshot only
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview cat rootfs.tar.xz etc/os-release

Exit codes: 0 all printed; 2 one could not be.")]
pub struct Cat {
    /// The archive, or - for standard input
    archive: PathBuf,
    /// The members to print
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    open: Open,
}

impl Cat {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let snapshot = open::snapshot(&self.archive, &self.open.options(&[])?)?;
        // Not through `Stdout`, which would search every byte for a newline.
        let (mut out, mut buffer) = (File::from(io::stdout().as_fd().try_clone_to_owned()?), vec![0; 256 * 1024]);
        Outcome::of_each(&self.paths, |member| {
            let mut file = snapshot.read(member)?;
            while let count @ 1.. = file.read(&mut buffer).about(path::bytes(member))? {
                out.write_all(&buffer[..count]).about(b"standard output")?;
            }
            Ok(())
        })
    }
}
