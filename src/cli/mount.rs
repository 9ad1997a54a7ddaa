//! `tarview mount`.

use super::failure::{Failure, Result};
use super::json::{self, Name};
use super::launch::{Launched, Request, Tie};
use super::mount_args::{MountArgs, mount_name};
use super::open;
use super::outcome::Outcome;
use super::output::print;
use super::server::{self, Job, Logging};
use crate::model::error::WithPath;
use crate::model::path::{self, escaped};
use crate::model::url::is_url;
use crate::mount::kernel;
use crate::mount::point::Place;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

/// Validate an archive and mount it read-only
///
/// Prints the mount point once the mount answers, and leaves a server behind, which logs to
/// $XDG_STATE_HOME/tarview/servers.log. A link that leads outside the archive reads as [outside]/… and leads nowhere.
#[derive(clap::Args)]
#[command(override_usage = "\
tarview mount [OPTIONS] <ARCHIVE> [DIR]
       tarview mount [OPTIONS] --each <ARCHIVE>... <DIR>")]
#[command(after_help = "\
Examples:
  tarview mount snapshot.tar.gz m
  tarview mount --each step-*.tar.zst steps
  cd \"$(tarview mount --root /workspace --timeout 1h snapshot.tar.zst)\"

Exit codes: 0 mounted; 2 not mounted, and nothing is left behind.")]
pub struct Mount {
    /// The archive: a file, a URL, or - for standard input
    archive: PathBuf,
    /// An empty or new directory [default: one named after the archive]
    dir: Option<PathBuf>,
    #[arg(hide = true, requires = "each")]
    more: Vec<PathBuf>,
    /// Show each of several archives as a directory of DIR, which comes last
    #[arg(long, requires = "dir")]
    each: bool,
    /// Stay in front, and unmount on Ctrl-C
    #[arg(short, long)]
    foreground: bool,
    /// Print the mount point, or the failure, as JSON
    #[arg(long)]
    pub json: bool,
    /// Do not print the mount point, as suits a helper of mount(8)
    #[arg(long, hide = true)]
    silent: bool,
    #[command(flatten)]
    args: MountArgs,
}

impl Mount {
    pub fn run(self) -> Result<Outcome> {
        // These come before the archive is read, which can take long.
        kernel::open_device()?;
        if let Some(dir) = self.more.last().or(self.dir.as_ref()).filter(|dir| is_url(path::bytes(dir))) {
            return Err(Failure::unmet(format!("{}: this is a URL; the directory comes last", escaped(dir))));
        }
        let job = if self.each { self.job_for_each()? } else { self.job_for_one()? };
        if self.foreground {
            server::serve(&job, Logging::Stderr, |point| self.announce(point))?;
            return Ok(Outcome::Done);
        }
        let mut server = Launched::start(Request { job, tie: Tie::UntilReady, json: self.json })?;
        let Some(point) = server.wait_until_ready()? else { return Ok(Outcome::Trouble) };
        self.announce(&point)?;
        server.release();
        Ok(Outcome::Done)
    }

    fn job_for_one(&self) -> Result<Job> {
        let place = match &self.dir {
            Some(dir) => Place::named(dir)?,
            None => {
                let here = std::env::current_dir().with_path(b"the current directory")?;
                Place::FirstFree(here.join(mount_name(&self.archive)))
            }
        };
        Ok(Job::new(&self.archive, &place, self.args.for_source(0, 1)?))
    }

    fn job_for_each(&self) -> Result<Job> {
        let arguments: Vec<PathBuf> = [&self.archive].into_iter().chain(&self.dir).chain(&self.more).cloned().collect();
        let [archives @ .., dir] = &arguments[..] else { unreachable!("ARCHIVE is required") };
        if dir.is_file() {
            return Err(Failure::unmet(format!(
                "{}: this is a file; with --each, the directory comes last",
                escaped(dir)
            )));
        }
        open::require_one_stdin(archives)?;
        let last = archives.last().unwrap_or(&self.archive);
        Ok(Job::new(last, &Place::named(dir)?, self.args.clone()).with_each(archives))
    }

    fn announce(&self, point: &Path) -> Result<()> {
        if self.silent {
            Ok(())
        } else if self.json {
            print(|out| json::write_document(out, &Name::new("mountpoint", path::bytes(point))))
        } else if io::stdout().is_terminal() {
            print(|out| writeln!(out, "{}", escaped(point)))
        } else {
            // A script needs the very bytes.
            print(|out| out.write_all(&[path::bytes(point), b"\n"].concat()))
        }
    }
}
