//! Mounting on a path that does not exist and cannot be made, in a mount table of this process's own.
//!
//! The nearest directory that does exist is covered by its *shadow*: a read-only tmpfs that has the missing path, and a
//! bind mount of each real entry.

use rustix::mount::{MountFlags, MountPropagationFlags, UnmountFlags};
use std::fs::{self, DirEntry, File};
use std::io;
use std::path::Path;

const FLAGS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Has `mount` put a filesystem where it will show at `missing`, which is below the real directory `existing`.
///
/// The shadow is put together on the empty directory `staging`.
pub fn mount_below(
    existing: &Path,
    missing: &Path,
    staging: &Path,
    mount: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<()> {
    mount_tmpfs(staging)?;
    // One of the entries may hold `staging`, whose copy would then hold itself.
    rustix::mount::mount_change(staging, MountPropagationFlags::UNBINDABLE)?;
    for entry in fs::read_dir(existing)? {
        let entry = entry?;
        match bind(&entry, &staging.join(entry.file_name())) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    rustix::mount::mount_change(staging, MountPropagationFlags::PRIVATE)?;
    let point = staging.join(missing.strip_prefix(existing).map_err(io::Error::other)?);
    mount_and_seal(staging, &point, mount)?;
    cover(existing, staging)
}

/// Has `mount` put a filesystem at `point` in `dir`, whose shadow has none of the real entries.
pub fn mount_alone(dir: &Path, point: &Path, mount: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    mount_tmpfs(dir)?;
    mount_and_seal(dir, point, mount)
}

fn mount_tmpfs(dir: &Path) -> io::Result<()> {
    Ok(rustix::mount::mount("tarview", dir, "tmpfs", FLAGS, c"mode=755")?)
}

/// Makes `point` in `shadow`, and has `mount` mount on it.
fn mount_and_seal(shadow: &Path, point: &Path, mount: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    fs::create_dir_all(point)?;
    mount(point)?;
    // A file that was made in the shadow would be lost without a word.
    Ok(rustix::mount::mount_remount(shadow, FLAGS | MountFlags::BIND | MountFlags::RDONLY, "")?)
}

/// Makes `entry` show at `copy` too.
fn bind(entry: &DirEntry, copy: &Path) -> io::Result<()> {
    let kind = entry.file_type()?;
    if kind.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(entry.path())?, copy);
    }
    if kind.is_dir() {
        fs::create_dir(copy)?;
    } else {
        File::create(copy)?;
    }
    Ok(rustix::mount::mount_bind_recursive(entry.path(), copy)?)
}

/// Moves the mount at `staging` over `dir`.
fn cover(dir: &Path, staging: &Path) -> io::Result<()> {
    if dir.parent().is_some() {
        return Ok(rustix::mount::mount_move(staging, dir)?);
    }
    // A mount on `/` is not seen by a process that is there already. This is the way that `pivot_root(2)` describes.
    std::env::set_current_dir(staging)?;
    rustix::process::pivot_root(".", ".")?;
    Ok(rustix::mount::unmount(".", UnmountFlags::DETACH)?)
}
