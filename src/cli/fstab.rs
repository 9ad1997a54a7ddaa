//! Being run by `mount -t fuse.tarview`, or for an fstab line.
//!
//! `mount.fuse3` calls `tarview ARCHIVE DIR -o OPTIONS`, but mount(8) passes on no `PATH`, so only the shell's default
//! directories are searched. From anywhere else, a link called `mount.fuse.tarview` has mount(8) call us directly.

use super::failure::{Failure, Result};
use super::{secrets, server};
use crate::model::path::Escaped;
use bstr::ByteSlice;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// Options that are `mount`'s own business, that we set anyway, or that `mount` adds and we never grant.
const IGNORED: &str = "ro rw defaults auto noauto user nouser users owner group nofail _netdev \
                       dev nodev suid nosuid exec symfollow default_permissions \
                       async sync dirsync iversion noiversion mand nomand silent loud \
                       atime noatime relatime norelatime strictatime nostrictatime diratime nodiratime \
                       lazytime nolazytime";

/// How mount(8) calls a helper.
#[derive(clap::Parser)]
struct Helper {
    archive: OsString,
    dir: OsString,
    #[arg(short, default_value = "")]
    options: OsString,
    /// Do everything but mount
    #[arg(short)]
    fake: bool,
    /// Pass over options that are not known
    #[arg(short)]
    sloppy: bool,
    #[arg(short = 't')]
    _type: Option<OsString>,
    #[arg(short = 'n')]
    _no_mtab: bool,
    #[arg(short = 'v')]
    _verbose: bool,
}

/// Whether `arguments` are those of a mount helper. `command` gives the definition of our own.
pub fn is_helper_call(arguments: &[OsString], command: impl FnOnce() -> clap::Command) -> bool {
    let program = arguments.first().and_then(|program| Path::new(program).file_name());
    if program.is_some_and(|name| name.as_bytes().starts_with(b"mount.")) {
        return true;
    }
    let [_, archive, _, flag, _] = arguments else { return false };
    flag == "-o" && !archive.as_bytes().starts_with(b"-") && command().find_subcommand(archive).is_none()
}

/// The `tarview mount` command that a helper's `arguments` stand for, or `None` if there is nothing to do.
pub fn to_mount_command(arguments: &[OsString], command: &clap::Command) -> Result<Option<Vec<OsString>>> {
    let Helper { archive, dir, options, fake, sloppy, .. } = secrets::parse(arguments);
    // `mount -a` does not know our entry in the mount table for its own, and asks again.
    if fake || is_mounted(Path::new(&archive), Path::new(&dir)) {
        return Ok(None);
    }
    let mut words: Vec<OsString> = vec!["tarview".into(), "mount".into(), "--silent".into()];
    for option in options.as_bytes().split_str(",") {
        match translate(option, command) {
            Ok(word) => words.extend(word),
            Err(_) if sloppy => {}
            Err(failure) => return Err(failure),
        }
    }
    words.extend(["--".into(), archive, dir]);
    Ok(Some(words))
}

fn is_mounted(archive: &Path, dir: &Path) -> bool {
    let Ok(entry) = crate::mount::unmount::find(dir) else { return false };
    entry.is_alive() && server::recorded_name(archive) == entry.record.archive
}

/// Turns `strip_components=1` into `--strip-components=1`, and an option that is not ours into nothing.
fn translate(option: &[u8], command: &clap::Command) -> Result<Option<OsString>> {
    let (key, value) = option.split_at(option.find_byte(b'=').unwrap_or(option.len()));
    let name = String::from_utf8_lossy(key).replace('_', "-");
    if option.is_empty()
        || name.to_ascii_lowercase().starts_with("x-")
        || name == "user"
        || name == "comment"
        || IGNORED.split(' ').any(|ignored| ignored.as_bytes() == option)
    {
        return Ok(None);
    }
    let is_known = command.find_subcommand("mount").is_some_and(|mount| {
        mount.get_arguments().any(|known| !known.is_hide_set() && known.get_long() == Some(&name))
    });
    if !is_known {
        let advice = "the options are those of `tarview mount --help`, without their dashes";
        return Err(Failure::unmet(format!("unknown mount option {}; {advice}", Escaped(option))));
    }
    Ok(Some(OsString::from_vec([b"--", name.as_bytes(), value].concat())))
}
