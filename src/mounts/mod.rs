//! Making, finding and removing mounts. The kernel's mount table is the only registry.

mod kernel;
mod point;
pub mod server;
mod table;

pub use point::Point;
pub use table::{Mount, Record};

use crate::error::{About, Error, Result};
use crate::path::{self, shown};
use std::path::{Path, PathBuf};

/// Our mounts that this user may remove, newest first.
pub fn own() -> Result<Vec<Mount>> {
    let user = rustix::process::getuid();
    Ok(Mount::all()?.into_iter().rev().filter(|mount| user.is_root() || mount.user() == Some(user.as_raw())).collect())
}

/// The mount of ours at `dir`, found without asking its server, which may be dead.
pub fn find(dir: &Path) -> Result<Mount> {
    let point = point::resolve(dir).about(path::bytes(dir))?;
    let mount = Mount::all()?.into_iter().rfind(|mount| mount.point() == point);
    mount.ok_or_else(|| Error::Unmet(format!("{}: no tarview mount is there; `tarview mounts` lists them", shown(dir))))
}

/// Unmounts, and then removes the directory if we made it. `lazy` detaches a mount that is in use.
pub fn unmount(mount: &Mount, lazy: bool) -> Result<()> {
    // As it is now: its server may have unmounted it this moment, and a directory above it may have been renamed.
    let Some(mount) = Mount::all()?.into_iter().find(|other| other.is(mount)) else { return Ok(()) };
    let point = mount.point();
    let unless_gone = |error| if Mount::all()?.iter().any(|other| other.is(&mount)) { Err(error) } else { Ok(()) };
    if !mount.is_on_top()? {
        return unless_gone(Error::Unmet(format!("{}: another mount covers it; unmount that first", shown(point))));
    }
    match kernel::unmount(point, lazy) {
        Err(error) if error.kind() == std::io::ErrorKind::ResourceBusy => {
            return Err(Error::Unmet(format!(
                "{}: the mount is busy; leave or close what uses it, or detach it with --lazy",
                shown(point)
            )));
        }
        unmounted => unmounted.about(path::bytes(point)).or_else(unless_gone)?,
    }
    if mount.record.made_dir {
        // Its server does the same, and someone may have put it to other use.
        let _ = std::fs::remove_dir(point);
    }
    Ok(())
}

/// `$XDG_STATE_HOME/tarview/servers.log`, where servers in the background write.
pub fn log_file() -> Option<PathBuf> {
    use etcetera::BaseStrategy;
    Some(etcetera::choose_base_strategy().ok()?.state_dir()?.join("tarview/servers.log"))
}
