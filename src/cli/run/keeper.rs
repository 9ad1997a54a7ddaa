//! The keeper: the process between `run` and its command. It mounts the view, and sees that no process outlasts that.
//!
//! It is this program again. It ends the command's processes even if `run`, or the whole job, is killed outright.

use super::work_dir::{self, WorkDir};
use crate::cli::child::{self, Relay};
use crate::cli::failure::{Failure, Result};
use crate::cli::outcome::Outcome;
use crate::host::namespace::{self, Namespace};
use crate::host::overlay::Mounter;
use crate::host::{descendants, shadow};
use crate::model::error::WithPath;
use crate::model::path::escaped;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

/// How its command line starts. The id of `run`, the work directory, the place and the command follow.
const ARGUMENTS: [&str; 2] = ["run", "--keep"];

/// Starts a keeper that runs `command` in the view of `work`, which it mounts at `place`.
pub fn start(work: &WorkDir, place: &Path, command: &[OsString]) -> Result<Child> {
    let mut keeper = Command::new("/proc/self/exe");
    keeper.arg0("tarview").args(ARGUMENTS).arg(std::process::id().to_string()).arg(&work.path);
    keeper.arg(place).args(command);
    Ok(keeper.spawn().with_path(b"cannot start the command's keeper")?)
}

/// Whether this process was started with these `arguments` to be a keeper.
pub fn is_keeper(arguments: &[OsString]) -> bool {
    arguments.get(1..3).is_some_and(|given| given == ARGUMENTS)
}

/// The life of a keeper.
pub fn run(arguments: &[OsString]) -> Result<Outcome> {
    let [_, _, _, parent, work, place, command @ ..] = arguments else {
        return Err(Failure::unmet("--keep is for tarview's own use"));
    };
    let is_orphan = || *parent != *Pid::as_raw(rustix::process::getppid()).to_string();
    let mut relay = Relay::new()?;
    rustix::thread::set_name(c"tarview-keeper").map_err(io::Error::from)?;
    // This signal only wakes the loop below, which then finds that the parent has gone.
    rustix::process::set_parent_process_death_signal(Some(Signal::CHILD)).map_err(io::Error::from)?;
    descendants::adopt_orphans()?;

    let (work, place) = (Path::new(work), Path::new(place));
    let held = work_dir::hold(work)?;
    let mounter = work_dir::mounter_of(&held)?;
    mount_view(work, mounter, place).map_err(|error| explain(error, work, place))?;
    if !rustix::process::geteuid().is_root() {
        namespace::stop_lending_privilege()?;
    }
    if is_orphan() {
        return Ok(Outcome::Trouble);
    }
    if let Some(outcome) = relay.interruption() {
        return Ok(outcome);
    }
    let running = match child::start(command, Some(place)) {
        Ok(running) => Pid::from_child(&running),
        Err(outcome) => return Ok(outcome),
    };
    work_dir::mark_started(&held);
    // The command stays in the caller's job. Out of that, the keeper gets only the signals that `run` passes on.
    let _ = rustix::process::setsid();
    let ended = relay.pass_until(running, || if is_orphan() { Ok(Some(Outcome::Trouble)) } else { reap(running) });
    descendants::end_all();
    Ok(ended?)
}

/// Mounts the overlay of `work` at `place`, in a mount table of this process's own.
fn mount_view(work: &Path, mounter: Mounter, place: &Path) -> io::Result<()> {
    Namespace::enter()?;
    // The overlay's options then need no path that would have to be escaped.
    std::env::set_current_dir(work)?;
    if place.parent() == Some(work) {
        return shadow::mount_alone(work, place, |point| mounter.mount(point));
    }
    match place.ancestors().find(|dir| dir.exists()) {
        Some(existing) if existing != place => {
            shadow::mount_below(existing, place, &work.join(work_dir::STAGING), |point| mounter.mount(point))
        }
        _ => mounter.mount(place),
    }
}

fn explain(error: io::Error, work: &Path, place: &Path) -> Failure {
    Failure::unmet(match Errno::from_io_error(&error) {
        Some(Errno::NODEV) => "this kernel has no overlayfs".into(),
        Some(Errno::PERM) => "overlayfs may not be mounted here; in a user namespace, that takes Linux 5.11".into(),
        Some(Errno::INVAL) => {
            format!("overlayfs refuses {}; it takes Linux 5.11, and a TMPDIR on a local filesystem", escaped(work))
        }
        _ => format!("{}: overlayfs cannot be mounted there: {error}", escaped(place)),
    })
}

/// Reaps the children that have ended. If `command` is among them, it returns how that did.
fn reap(command: Pid) -> io::Result<Option<Outcome>> {
    while let Some((child, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
        if child == command {
            return Ok(Some(child::outcome_of(ExitStatus::from_raw(status.as_raw()))));
        }
    }
    Ok(None)
}
