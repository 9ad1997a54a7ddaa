//! Starting a server in the background: this program again, with a pipe on which it reports where the mount is.

use super::failure::{Failure, Result};
use crate::model::error::WithPath;
use crate::model::path;
use crate::mount::server::{self, Log};
use crate::mount::{self, Place};
use clap::ValueEnum;
use rustix::process::{Pid, Signal};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// How long a server's life depends on that of the process that started it.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tie {
    UntilReady,
    Always,
}

impl Tie {
    /// In the server: from now on the parent's death, even by `kill -9`, is a signal to unmount and go.
    /// If it has died already, reporting to it fails.
    pub fn to_parent(self) -> io::Result<()> {
        // Started through `/proc/self/exe`, it would be called `exe` in `ps` and `pkill`.
        rustix::thread::set_name(c"tarview")?;
        Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
    }

    /// In the server: lets go of all that was the caller's, and tells it the mount point.
    pub fn report_ready(self, point: &Path, log: Option<&Log>) -> io::Result<()> {
        if self == Tie::UntilReady {
            rustix::process::set_parent_process_death_signal(None)?;
        }
        server::detach(log)?;
        io::stdout().write_all(&[path::bytes(point), b"\0"].concat())?;
        io::stdout().flush()?;
        Ok(rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?)
    }
}

/// A server that this process started. Unless it is released, dropping it has it unmount, and waits for that.
pub struct Launched(Option<Child>);

impl Launched {
    /// Until it is ready the server has our standard input and error, so its progress and messages reach the user.
    pub fn start(archive: &Path, place: &Place, options: Vec<OsString>, tie: Tie) -> Result<Launched> {
        let tie = tie.to_possible_value().expect("a tie has a name");
        let mut command = Command::new("/proc/self/exe");
        command.arg0("tarview").args(["mount", "--serve", tie.get_name()]).args(options).arg("--").arg(archive);
        // Given no directory, the server takes a name in the current one as it mounts.
        if let Place::Named(point) = place {
            command.arg(point);
        }
        Ok(Launched(Some(command.stdout(Stdio::piped()).spawn().with_path(b"cannot start the server")?)))
    }

    /// Returns the mount point once the mount answers. If it never does, the server has said why and is gone.
    pub fn wait_until_ready(&mut self) -> Result<Option<PathBuf>> {
        let child = self.0.as_mut().expect("the server is gone");
        let mut report = Vec::new();
        BufReader::new(child.stdout.take().expect("the server has reported already")).read_until(0, &mut report)?;
        if let Some(point) = report.strip_suffix(b"\0") {
            return Ok(Some(path::host(point).into()));
        }
        // With `--json`, that is the document for its failure.
        io::stdout().write_all(&report)?;
        let (pid, status) = (child.id(), child.wait()?);
        self.0 = None;
        clear_mount_of(pid);
        match status.signal() {
            Some(signal) => {
                Err(Failure::unmet(format!("the server was killed by signal {signal} before the mount answered")))
            }
            None => Ok(None),
        }
    }

    /// Leaves the server running.
    pub fn release(mut self) {
        self.0 = None;
    }
}

/// For a server that was killed, and so could not unmount.
fn clear_mount_of(pid: u32) {
    for mount in
        mount::own().into_iter().flatten().filter(|mount| mount.record.pid() == u64::from(pid) && !mount.is_alive())
    {
        let _ = mount::unmount(&mount, true);
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            mount::stop_server(Pid::from_child(child), || !matches!(child.try_wait(), Ok(None)));
            if !child.try_wait().is_ok_and(|status| status.is_some_and(|status| status.success())) {
                clear_mount_of(child.id());
            }
        }
    }
}
