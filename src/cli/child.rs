//! Running another program in the foreground: it gets our signals, and we end as it did.

use super::outcome::Outcome;
use super::{report, signals};
use crate::model::path::Escaped;
use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

/// Holds the signals that this process gets, to pass them on to a child.
pub struct Relay(SignalsInfo<WithRawSiginfo>);

impl Relay {
    /// From now on, none of the usual signals ends this process.
    pub fn new() -> io::Result<Relay> {
        let passed = signals::not_ignored(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
        SignalsInfo::new(passed.into_iter().chain([SIGCHLD])).map(Relay)
    }

    /// How to end, if a signal has come while there was no child to get it.
    pub fn interruption(&mut self) -> Option<Outcome> {
        let caught = self.0.pending().find(|caught| caught.si_signo != SIGCHLD)?;
        Some(Outcome::ExitCode(128 + caught.si_signo as u8))
    }

    /// Passes signals on to `child` until it has ended.
    pub fn wait_for(&mut self, child: &mut Child) -> io::Result<ExitStatus> {
        self.pass_until(Pid::from_child(child), || child.try_wait())
    }

    /// Passes signals on to `child` until `poll` gives something. That is asked after each one, `SIGCHLD` included.
    pub fn pass_until<T>(&mut self, child: Pid, mut poll: impl FnMut() -> io::Result<Option<T>>) -> io::Result<T> {
        loop {
            if let Some(result) = poll()? {
                return Ok(result);
            }
            for caught in self.0.wait().filter(|caught| caught.si_signo != SIGCHLD) {
                // A key at the terminal signals the whole group, so the command has that one already.
                let is_from_keyboard = caught.si_code == libc::SI_KERNEL && caught.si_signo != SIGHUP;
                if let Some(signal) = Signal::from_named_raw(caught.si_signo).filter(|_| !is_from_keyboard) {
                    let _ = rustix::process::kill_process(child, signal);
                }
            }
        }
    }
}

/// Starts `command`, in `dir` if that is given. If that fails, it says so, and gives the exit code that a shell would.
pub fn start(command: &[OsString], dir: Option<&Path>) -> Result<Child, Outcome> {
    let mut process = Command::new(&command[0]);
    if let Some(dir) = dir {
        process.current_dir(dir).env("PWD", dir);
    }
    process.args(&command[1..]).spawn().map_err(|error| {
        report::say(format_args!("{}: {error}", Escaped(command[0].as_encoded_bytes())));
        Outcome::ExitCode(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
    })
}

/// The exit code of a program that has ended with `status`, or 128 plus the signal that ended it.
pub fn outcome_of(status: ExitStatus) -> Outcome {
    Outcome::ExitCode(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(2) as u8)
}
