//! Starting a server in the background, which is this program again.
//!
//! The server's standard output is a socket. It reads one serialized [`Request`] from that, and writes the mount point
//! back. Until then it has our standard input and error, so its progress and its messages reach the user.

use super::failure::{Failure, Result};
use super::outcome::Outcome;
use super::output::print;
use super::server::{self, Job, Logging};
use super::server_log::Log;
use crate::model::error::WithPath;
use crate::model::path;
use crate::model::url::without_secrets;
use crate::mount::unmount::{self, IfBusy};
use rustix::fd::AsFd;
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

/// How the command line of a server starts. The archive and the mount point follow, but only for `ps` to show.
const SERVER_ARGUMENTS: [&str; 2] = ["mount", "--serve"];

/// How long a server's life depends on that of the process that started it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tie {
    UntilReady,
    Always,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub job: Job,
    pub tie: Tie,
    /// Whether a failure is to be written back as JSON.
    pub json: bool,
}

/// Whether this process was started with these `arguments` to be a server.
pub fn is_server(arguments: &[OsString]) -> bool {
    arguments.get(1..3).is_some_and(|given| given == SERVER_ARGUMENTS)
}

/// The life of a server in the background.
pub fn run_server() -> Result<Outcome> {
    // Started through `/proc/self/exe`, it would be called `exe` in `ps` and `pkill`.
    rustix::thread::set_name(c"tarview").map_err(io::Error::from)?;
    // From now on the parent's death, even by `kill -9`, is a signal to unmount and go. If it has died already,
    // reporting to it fails.
    rustix::process::set_parent_process_death_signal(Some(Signal::TERM)).map_err(io::Error::from)?;
    let mut bytes = Vec::new();
    UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?).read_to_end(&mut bytes)?;
    let request: Request = postcard::from_bytes(&bytes).map_err(io::Error::other)?;

    let log = Log::open();
    let ready = |point: &Path| Ok(report_ready(point, request.tie, log.as_ref())?);
    let served = server::serve(&request.job, Logging::Background(log.as_ref()), ready);
    if let Err(failure) = &served
        && request.json
    {
        let _ = print(|out| failure.write_json(out));
    }
    served.map(|()| Outcome::Done)
}

/// Lets go of all that was the caller's, and tells it the mount point.
fn report_ready(point: &Path, tie: Tie, log: Option<&Log>) -> io::Result<()> {
    if tie == Tie::UntilReady {
        rustix::process::set_parent_process_death_signal(None)?;
    }
    let _ = rustix::process::setsid();
    std::env::set_current_dir("/")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stderr(log.map_or(&null, |log| &log.file))?;
    io::stdout().write_all(&[path::bytes(point), b"\0"].concat())?;
    io::stdout().flush()?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}

/// A server that this process started. Unless it is released, dropping it has it unmount, and waits for that.
pub struct Launched {
    child: Option<Child>,
    socket: UnixStream,
}

impl Launched {
    pub fn start(request: Request) -> Result<Launched> {
        let (socket, for_server) = UnixStream::pair()?;
        let mut command = Command::new("/proc/self/exe");
        let archive = without_secrets(request.job.archive.as_encoded_bytes());
        command.arg0("tarview").args(SERVER_ARGUMENTS).arg(path::host(&archive)).arg(&request.job.point);
        let child = command.stdout(OwnedFd::from(for_server)).spawn().with_path(b"cannot start the server")?;
        drop(command);
        let mut server = Launched { child: Some(child), socket };
        // If this fails, the server has died, which waiting for it reports.
        let _ = server.socket.write_all(&postcard::to_stdvec(&request).map_err(io::Error::other)?);
        let _ = server.socket.shutdown(Shutdown::Write);
        Ok(server)
    }

    /// Returns the mount point once the mount answers. If it never does, the server has said why and is gone.
    pub fn wait_until_ready(&mut self) -> Result<Option<PathBuf>> {
        let mut report = Vec::new();
        // An error here means that the server has died.
        let _ = BufReader::new(&self.socket).read_until(0, &mut report);
        if let Some(point) = report.strip_suffix(b"\0") {
            return Ok(Some(path::host(point).into()));
        }
        // With `--json`, that is the document for its failure.
        io::stdout().write_all(&report)?;
        let Some(mut child) = self.child.take() else { return Ok(None) };
        let status = child.wait()?;
        clear_mount_of(child.id());
        match status.signal() {
            Some(signal) => {
                Err(Failure::unmet(format!("the server was killed by signal {signal} before the mount answered")))
            }
            None => Ok(None),
        }
    }

    /// Leaves the server running.
    pub fn release(mut self) {
        self.child = None;
    }
}

/// Unmounts for a server that was killed, and so could not.
fn clear_mount_of(pid: u32) {
    for entry in unmount::own().unwrap_or_default() {
        if entry.record.pid() == u64::from(pid) && !entry.is_alive() {
            let _ = unmount::unmount(&entry, IfBusy::Detach);
        }
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            unmount::stop_server(Pid::from_child(child), || !matches!(child.try_wait(), Ok(None)));
            if !child.try_wait().is_ok_and(|status| status.is_some_and(|status| status.success())) {
                clear_mount_of(child.id());
            }
        }
    }
}
