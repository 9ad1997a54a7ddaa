//! `tarview cat`.

use super::failure::Result;
use super::open::{self, Open};
use super::outcome::Outcome;
use crate::model::error::{Error, WithPath};
use crate::model::path;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Print members' contents. Links are followed, inside the snapshot only
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  tarview cat rootfs.tar.xz etc/os-release

Exit codes: 0 all printed; 2 one could not be.")]
pub struct Cat {
    /// The archive: a file, a URL, or - for standard input
    archive: PathBuf,
    /// The members to print, as paths or globs
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<OsString>,
    #[command(flatten)]
    open: Open,
}

impl Cat {
    pub fn run(self) -> Result<Outcome> {
        let mut options = self.open.options(&self.paths)?;
        options.allow_unmatched = true;
        // A link may lead to any member, so the paths are given only to say which of two stripped names is meant.
        if options.strip_components == 0 || open::is_directory(&self.archive) {
            options.paths.clear();
        }
        let snapshot = open::snapshot(&self.archive, &options)?;
        // Not through `Stdout`, which would search every byte for a newline.
        let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let mut buffer = vec![0; 256 * 1024];
        let mut members = Vec::new();
        for path in &self.paths {
            members.extend(snapshot.expand(path.as_bytes())?);
        }
        let _announced = snapshot.announce(members.iter().filter_map(|member| snapshot.id_behind(member)));
        Outcome::of_each(&members, |member| {
            let mut file = match snapshot.read(path::host(member)) {
                Err(Error::NoMatch(_)) => return Err(open::no_match(&snapshot, member)),
                opened => opened?,
            };
            while let count @ 1.. = file.read(&mut buffer).with_path(member)? {
                out.write_all(&buffer[..count]).with_path(b"standard output")?;
            }
            Ok(())
        })
    }
}
