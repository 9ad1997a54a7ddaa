//! The life of a server: mounting, telling the caller, serving, and leaving nothing behind.

use super::fs::Fs;
use super::fs::fuse::Server;
use super::fs::prefetch::helper::Helper;
use super::kernel::{self, Flags};
use super::point::{Place, Point};
use super::table::{MountEntry, Record};
use crate::host;
use crate::model::error::{Error, Result, WithPath};
use crate::model::mount_error::MountError;
use crate::model::path;
use crate::work::parallel;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

/// The log starts anew when it is longer than this, and one old one is kept.
const LOG_SIZE: u64 = 1 << 20;

pub struct Settings<'a> {
    pub archive: &'a [u8],
    pub place: &'a Place,
    /// Where a server in the background logs.
    pub log: Option<&'a Log>,
    pub label: Option<String>,
    pub timeout: Option<Duration>,
    pub flags: Flags,
}

/// A mount of this process. Dropping it unmounts, if it is still there, and then removes a directory that we made.
struct Mounted {
    mount: MountEntry,
    point: Point,
}

impl Drop for Mounted {
    fn drop(&mut self) {
        // Lazily, since whoever still uses it gets errors either way once this process is gone.
        if let Err(error) = super::detach(&self.mount, true) {
            log::error!("{error}");
        }
    }
}

fn mount(settings: &Settings<'_>) -> Result<(Mounted, OwnedFd)> {
    let mut point = Point::claim(settings.place)?;
    let log = settings.log.map(|log| path::bytes(&log.path));
    let record = Record::new(settings.archive, settings.label.clone(), point.made(), log);
    let device = kernel::mount(&point.path, &record.encode(), settings.flags)?;
    point.unlock();
    let found = MountEntry::all().and_then(|all| {
        all.into_iter().rfind(|mount| mount.record == record).ok_or_else(|| MountError::Vanished.into())
    });
    let mounted = Mounted { mount: found?, point };
    // Older kernels and helpers drop a flag that they do not know, and the stored texts would then be followed.
    if settings.flags.nosymfollow && !mounted.mount.info.options.split(',').any(|option| option == "nosymfollow") {
        return Err(MountError::NosymfollowUnsupported.into());
    }
    Ok((mounted, device))
}

/// Mounts `fs`, gives `ready` the mount point once it answers, and serves until an unmount, signal or timeout.
pub fn serve(fs: Fs, settings: &Settings<'_>, ready: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    let wanted = settings.place.path();
    // Before the mount, so that there is no moment at which a signal would leave it behind.
    let hangup = (!host::sys::is_ignored(SIGHUP)).then_some(SIGHUP);
    let mut signals =
        Signals::new([SIGINT, SIGQUIT, SIGTERM].into_iter().chain(hangup)).with_path(path::bytes(wanted))?;
    let (mounted, device) = mount(settings).or_else(|error| {
        // The last server at this path may have removed its directory just now.
        let vanished = wanted.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
        if vanished { mount(settings) } else { Err(error) }
    })?;
    let point = &mounted.point.path;
    let name = path::bytes(point);
    let server = Server::new(fs, device, Helper::new(point, mounted.mount.info.device));
    let server = server
        .map_err(|error| error.downcast::<MountError>().map_or_else(|error| Error::io(name, error), Error::from))?;
    let (ended, endings) = crossbeam_channel::unbounded();
    let signalled = ended.clone();
    let finish = move |how: io::Result<&'static str>| drop(ended.send(how));
    let run = move || finish(server.run().map(|()| "unmounted"));
    let await_signal = move || signals.forever().try_for_each(|_| signalled.send(Ok("unmounting on a signal")));
    thread::Builder::new().spawn(run).map_err(parallel::no_thread).with_path(name)?;
    thread::Builder::new().spawn(await_signal).map_err(parallel::no_thread).with_path(name)?;
    rustix::fs::statfs(point).map_err(io::Error::from).and_then(|_| ready(point)).with_path(name)?;
    log::info!("mounted {}", path::Escaped(settings.archive));
    let ending = endings
        .recv_timeout(settings.timeout.unwrap_or(Duration::MAX))
        .unwrap_or(Ok("unmounting: the timeout has passed"));
    log::info!("{}", ending.with_path(name)?);
    Ok(())
}

/// Leaves the caller's session and directory, and swaps its pipes for the log, if there is one.
pub fn detach(log: Option<&Log>) -> io::Result<()> {
    let _ = rustix::process::setsid();
    std::env::set_current_dir("/")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stderr(log.map_or(&null, |log| &log.file))?;
    Ok(())
}

/// `$XDG_STATE_HOME/tarview/servers.log`, where servers in the background write.
pub struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    /// `None` if it cannot be written, which is no error.
    pub fn open() -> Option<Log> {
        use etcetera::BaseStrategy;
        let path = etcetera::choose_base_strategy().ok()?.state_dir()?.join("tarview/servers.log");
        DirBuilder::new().recursive(true).mode(0o700).create(path.parent()?).ok()?;
        if path.metadata().is_ok_and(|log| log.len() > LOG_SIZE) {
            let _ = std::fs::rename(&path, path.with_extension("log.old"));
        }
        let file = File::options().append(true).create(true).mode(0o600).open(&path).ok()?;
        Some(Log { path, file })
    }
}
