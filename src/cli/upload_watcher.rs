//! Removing the parts of an upload whose process is killed outright. A store would keep them, and charge for them.
//!
//! The watcher is this program again. It is told of the upload through a pipe, and acts when that pipe is closed. A
//! process that ends its upload by itself kills the watcher first.

use super::failure::Result;
use super::outcome::Outcome;
use crate::blob::remote::options::RemoteOptions;
use crate::blob::store::Remote;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

const ARGUMENTS: [&str; 2] = ["pack", "--watch-upload"];

/// A watcher that is at work. Dropping it ends that.
struct Watcher(Child);

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Starts a watcher for the upload to `url` with this `id`. The upload does without one if that fails.
pub fn start(url: &str, id: &str) -> Box<dyn std::any::Any> {
    let spawn = || {
        let mut command = Command::new("/proc/self/exe");
        // In a group of its own, it is spared when the whole job is killed.
        command.arg0("tarview").args(ARGUMENTS).process_group(0);
        let mut watcher = Watcher(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        if let Some(pipe) = &mut watcher.0.stdin {
            pipe.write_all(format!("{url}\0{id}").as_bytes())?;
        }
        io::Result::Ok(watcher)
    };
    Box::new(spawn())
}

/// Whether this process was started with these `arguments` to be a watcher.
pub fn is_watcher(arguments: &[OsString]) -> bool {
    arguments.get(1..).is_some_and(|given| given == ARGUMENTS)
}

pub fn run() -> Result<Outcome> {
    let told = io::read_to_string(io::stdin())?;
    if let Some((url, id)) = told.split_once('\0') {
        Remote::new(RemoteOptions::default()).0.abandon(url.as_bytes(), id)?;
    }
    Ok(Outcome::Done)
}
