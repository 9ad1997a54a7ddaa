//! Starting a server in the background: this program again, with a pipe on which it reports that the mount answers.

use crate::mounts::server;
use anyhow::{Context, bail};
use clap::ValueEnum;
use rustix::process::{Pid, Signal};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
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

    /// In the server: lets go of all that was the caller's, and tells it so.
    pub fn report_ready(self) -> io::Result<()> {
        if self == Tie::UntilReady {
            rustix::process::set_parent_process_death_signal(None)?;
        }
        server::detach()?;
        io::stdout().write_all(b"\n")?;
        Ok(rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?)
    }
}

/// A server that this process started. Unless it is released, dropping it has it unmount, and waits for that.
pub struct Launched(Option<Child>);

impl Launched {
    /// Until it is ready the server has our standard input and error, so its progress and messages reach the user.
    pub fn start(archive: &Path, point: &Path, options: Vec<OsString>, tie: Tie) -> anyhow::Result<Launched> {
        let tie = tie.to_possible_value().context("a tie has a name")?;
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("tarview")
            .args(["mount", "--serve", tie.get_name()])
            .args(options)
            .arg("--")
            .args([archive, point]);
        Ok(Launched(Some(command.stdout(Stdio::piped()).spawn().context("cannot start the server")?)))
    }

    /// Returns whether the mount answers. If not, the server has said why and is gone.
    pub fn wait_until_ready(&mut self) -> anyhow::Result<bool> {
        let child = self.0.as_mut().context("the server is gone")?;
        if child.stdout.take().is_some_and(|mut pipe| pipe.read_exact(&mut [0]).is_ok()) {
            return Ok(true);
        }
        let (pid, status) = (child.id(), child.wait()?);
        self.0 = None;
        clear_mount_of(pid);
        match status.signal() {
            Some(signal) => bail!("the server was killed by signal {signal} before the mount answered"),
            None => Ok(false),
        }
    }

    /// Leaves the server running.
    pub fn release(mut self) {
        self.0 = None;
    }
}

/// For a server that was killed, and so could not unmount.
fn clear_mount_of(pid: u32) {
    for mount in crate::mounts::own()
        .into_iter()
        .flatten()
        .filter(|mount| mount.record.pid() == u64::from(pid) && !mount.is_alive())
    {
        let _ = crate::mounts::unmount(&mount, true);
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = rustix::process::kill_process(Pid::from_child(child), Signal::TERM);
            if !child.wait().is_ok_and(|status| status.success()) {
                clear_mount_of(child.id());
            }
        }
    }
}
