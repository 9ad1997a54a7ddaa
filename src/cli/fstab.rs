//! Being run by `mount -t fuse.tarview`, or for an fstab line.
//!
//! `mount.fuse3` calls `tarview ARCHIVE DIR -o OPTIONS`, but mount(8) passes on no `PATH`, so only the shell's default
//! directories are searched. From anywhere else, a link called `mount.fuse.tarview` has mount(8) call us directly.

use super::Cli;
use crate::model::path::{self, Escaped};
use crate::mount;
use anyhow::bail;
use clap::{CommandFactory, Parser};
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

/// The same call as a `tarview mount` command, if `arguments` have that form; `None` within if there is nothing to do.
pub fn rewrite(arguments: &[OsString]) -> Option<anyhow::Result<Option<Vec<OsString>>>> {
    let is_helper = Path::new(arguments.first()?).file_name()?.as_bytes().starts_with(b"mount.");
    let is_from_mount_fuse = matches!(arguments, [_, archive, _, flag, _]
        if flag == "-o" && !archive.as_bytes().starts_with(b"-") && Cli::command().find_subcommand(archive).is_none());
    if !is_helper && !is_from_mount_fuse {
        return None;
    }
    let Helper { archive, dir, options, fake, sloppy, .. } = Helper::parse_from(arguments);
    // `mount -a` does not know our entry in the mount table for its own, and asks again.
    let is_mounted = mount::find(Path::new(&dir)).is_ok_and(|mount| {
        mount.is_alive()
            && Path::new(&archive).canonicalize().is_ok_and(|real| path::bytes(&real) == mount.record.archive)
    });
    if is_mounted || fake {
        return Some(Ok(None));
    }
    let mut command: Vec<OsString> = vec!["tarview".into(), "mount".into(), "--silent".into()];
    for option in options.as_bytes().split(|&byte| byte == b',') {
        match translate(option) {
            Ok(argument) => command.extend(argument),
            Err(_) if sloppy => {}
            Err(error) => return Some(Err(error)),
        }
    }
    command.extend(["--".into(), archive, dir]);
    Some(Ok(Some(command)))
}

/// `strip_components=1` as `--strip-components=1`.
fn translate(option: &[u8]) -> anyhow::Result<Option<OsString>> {
    let (key, value) = option.split_at(memchr::memchr(b'=', option).unwrap_or(option.len()));
    let name = String::from_utf8_lossy(key).replace('_', "-");
    if option.is_empty()
        || name.to_ascii_lowercase().starts_with("x-")
        || name == "user"
        || name == "comment"
        || IGNORED.split(' ').any(|ignored| ignored.as_bytes() == option)
    {
        return Ok(None);
    }
    let is_known = Cli::command().find_subcommand("mount").is_some_and(|mount| {
        mount.get_arguments().any(|known| !known.is_hide_set() && known.get_long() == Some(&name))
    });
    if !is_known {
        bail!(
            "unknown mount option {}; the options are those of `tarview mount --help`, without their dashes",
            Escaped(option)
        );
    }
    Ok(Some(OsString::from_vec([b"--", name.as_bytes(), value].concat())))
}
