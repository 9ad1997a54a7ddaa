//! The variables, the files and the programs of this machine, as the library that finds credentials gets them.

use crate::blob::remote::client::variable;
use crate::blob::remote::retry::Background;
use parking_lot::Mutex;
use reqsign_core::{CommandExecute, CommandOutput, Context, FileRead, StaticEnv};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use rustix::process::{Pid, Signal};
use std::io;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

/// A program gets this many times as long as a server does, since it may have to ask a person.
const PATIENCE: u32 = 3;

#[derive(Clone, Debug)]
pub struct Machine {
    /// Where relative paths start. The server of a mount leaves this directory, and renews its credentials later.
    directory: PathBuf,
    timeout: Duration,
    /// How the last program has failed, until that is asked for.
    failure: Arc<Mutex<Option<String>>>,
}

impl Machine {
    pub fn new(timeout: Duration) -> Machine {
        Machine { directory: std::env::current_dir().unwrap_or_else(|_| "/".into()), timeout, failure: Arc::default() }
    }

    /// All that the library may use, but for the network.
    pub fn context(&self) -> Context {
        // To the AWS tools, a variable that is empty is not set.
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let envs = names.filter_map(|name| variable(&name).map(|value| (name, value))).collect();
        let context = Context::new().with_env(StaticEnv { home_dir: std::env::home_dir(), envs });
        context.with_crypto(RustCryptoProvider::new()).with_file_read(self.clone()).with_command_execute(self.clone())
    }

    /// How a program has failed since this was last asked, if one has.
    pub fn take_failure(&self) -> Option<String> {
        self.failure.lock().take()
    }

    /// Runs a program for a bounded time. An error says what it did in place of succeeding.
    fn run(&self, program: &str, arguments: &[&str]) -> Result<Output, String> {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if self.directory.is_dir() {
            command.current_dir(&self.directory);
        }
        let not_run = |error: io::Error| format!("cannot be run: {error}");
        let child = command.spawn().map_err(not_run)?;
        let pid = Pid::from_child(&child);
        let waiting = Background::start(move || Ok(child.wait_with_output())).map_err(not_run)?;
        let Some(Ok(output)) = waiting.wait_for(PATIENCE * self.timeout) else {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
            return Err("takes too long".into());
        };
        let output = output.map_err(not_run)?;
        if output.status.success() { Ok(output) } else { Err(format!("fails, with {}", output.status)) }
    }
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(std::fs::read(self.directory.join(path))?)
    }
}

impl CommandExecute for Machine {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        args: &'a [&'a str],
    ) -> reqsign_core::Result<CommandOutput> {
        match self.run(program, args) {
            Ok(Output { stdout, stderr, .. }) => Ok(CommandOutput { status: 0, stdout, stderr }),
            Err(failure) => Err(reqsign_core::Error::unexpected(self.failure.lock().insert(failure).clone())),
        }
    }
}
