//! Finding and removing mounts. The kernel's mount table is the only registry.

use super::table::{MountEntry, Record};
use super::{kernel, point};
use crate::host::FileState;
use crate::model::error::{Result, WithPath};
use crate::model::mount_error::MountError;
use crate::model::path;
use rustix::process::{Pid, Signal};
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

/// How long a server gets to end by itself, before it is killed.
const GRACE: Duration = Duration::from_secs(5);

/// What to do about a mount that is in use.
#[derive(Clone, Copy, PartialEq)]
pub enum IfBusy {
    Fail,
    /// Take it out of the table now. It goes when its last user does.
    Detach,
}

/// Our mounts that this user may remove, newest first.
pub fn own() -> Result<Vec<MountEntry>> {
    let user = rustix::process::getuid();
    Ok(MountEntry::all()?
        .into_iter()
        .rev()
        .filter(|mount| user.is_root() || mount.user() == Some(user.as_raw()))
        .collect())
}

/// The mount of ours at `dir`, found without asking its server, which may be dead.
pub fn find(dir: &Path) -> Result<MountEntry> {
    let point = point::resolve(dir).with_path(path::bytes(dir))?;
    let mount = MountEntry::all()?.into_iter().rfind(|mount| mount.point() == point);
    mount.ok_or_else(|| MountError::NotMounted(dir.into()).into())
}

/// Unmounts, and then removes the directory if we made it.
///
/// Unless it was in use, or is mounted in another place too, its server has ended when this returns.
pub fn unmount(mount: &MountEntry, if_busy: IfBusy) -> Result<()> {
    let was_idle = detach(mount, if_busy)?;
    // A program that mounts through the library has other things to do, and is never told to end.
    if was_idle && !mount.record.is_embedded && !MountEntry::all()?.iter().any(|other| other.record == mount.record) {
        end_server(&mount.record);
    }
    Ok(())
}

/// Takes `mount` out of the table, and removes its directory if we made it. Returns whether nothing was using it.
pub fn detach(mount: &MountEntry, if_busy: IfBusy) -> Result<bool> {
    // As it is now: its server may have unmounted it this moment, and a directory above it may have been renamed.
    let Some(mount) = MountEntry::all()?.into_iter().find(|other| other.is(mount)) else { return Ok(false) };
    let point = mount.point();
    let unless_gone =
        |error| if MountEntry::all()?.iter().any(|other| other.is(&mount)) { Err(error) } else { Ok(false) };
    if !mount.is_on_top()? {
        return unless_gone(MountError::Covered(point.into()).into());
    }
    let unmounted = match kernel::unmount(point, false) {
        Err(error) if error.kind() != ErrorKind::ResourceBusy => Err(error),
        Err(_) if if_busy == IfBusy::Detach => kernel::unmount(point, true).map(|()| false),
        Err(_) => return Err(MountError::Busy(point.into()).into()),
        Ok(()) => Ok(true),
    };
    let was_idle = unmounted.with_path(path::bytes(point)).or_else(unless_gone)?;
    // A bind mount has the same record, and a directory that is the user's.
    let is_ours = |made| rustix::fs::lstat(point).is_ok_and(|stat| FileState::from(&stat).file() == made);
    if mount.record.made_dir.is_some_and(is_ours) {
        // Its server does the same, and someone may have put it to other use.
        let _ = std::fs::remove_dir(point);
    }
    Ok(was_idle)
}

/// Waits for the server of a mount that is gone from our table.
///
/// It is told to end, because a copy of the mount in some other mount namespace would keep it serving. If the server
/// is in such a namespace itself, then ours was the copy, and it is left alone.
fn end_server(record: &Record) {
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
    let is_elsewhere = namespace(&record.pid().to_string()).is_some_and(|theirs| Some(theirs) != namespace("self"));
    if let Some(pid) = Pid::from_raw(record.pid() as i32).filter(|_| !is_elsewhere && record.has_visible_server()) {
        stop_server(pid, || !record.has_visible_server());
    }
}

/// Has the server `pid` unmount and end, even if it is stopped, and waits until it `has_ended`.
pub fn stop_server(pid: Pid, mut has_ended: impl FnMut() -> bool) {
    for signals in [&[Signal::TERM, Signal::CONT][..], &[Signal::KILL]] {
        if signals.iter().any(|&signal| rustix::process::kill_process(pid, signal).is_err()) {
            return;
        }
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline {
            if has_ended() {
                return;
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}
