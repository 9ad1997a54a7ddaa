//! Being run by `mount -t fuse.tarview`, or for an fstab line: `mount.fuse3` calls `tarview ARCHIVE DIR -o OPTIONS`.

use super::Cli;
use crate::mounts;
use crate::path::{self, Shown};
use anyhow::bail;
use clap::CommandFactory;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// Options that are `mount`'s own business, that we set anyway, or that `mount` adds and we never grant.
const IGNORED: &str = "ro rw defaults auto noauto user nouser users owner group nofail _netdev dev nodev suid nosuid exec async sync atime noatime relatime \
                       norelatime strictatime diratime nodiratime lazytime default_permissions";

/// The same call as a `tarview mount` command, if `arguments` have that form; `None` within if there is nothing to do.
pub fn rewrite(arguments: &[OsString]) -> Option<anyhow::Result<Option<Vec<OsString>>>> {
    let [program, archive, dir, flag, options] = arguments else { return None };
    if flag != "-o" || archive.as_bytes().starts_with(b"-") || Cli::command().find_subcommand(archive).is_some() {
        return None;
    }
    // `mount -a` does not know our entry in the mount table for its own, and asks again.
    if mounts::find(Path::new(dir)).is_ok_and(|mount| {
        mount.is_alive()
            && Path::new(archive).canonicalize().is_ok_and(|real| path::bytes(&real) == mount.record.archive)
    }) {
        return Some(Ok(None));
    }
    let translated = options
        .as_bytes()
        .split(|&byte| byte == b',')
        .filter_map(|option| translate(option).transpose())
        .collect::<anyhow::Result<Vec<_>>>();
    Some(translated.map(|options| {
        Some(
            [
                vec![program.clone(), "mount".into(), "--silent".into()],
                options,
                vec!["--".into(), archive.clone(), dir.clone()],
            ]
            .concat(),
        )
    }))
}

/// `strip_components=1` as `--strip-components=1`.
fn translate(option: &[u8]) -> anyhow::Result<Option<OsString>> {
    let (key, value) = option.split_at(memchr::memchr(b'=', option).unwrap_or(option.len()));
    let name = String::from_utf8_lossy(key).replace('_', "-");
    if option.is_empty()
        || name.starts_with("x-")
        || name == "user"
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
            Shown(option)
        );
    }
    Ok(Some(OsString::from_vec([b"--", name.as_bytes(), value].concat())))
}
