//! Serving one mount until it is unmounted, a signal comes, or its time is up.

use super::failure::Result;
use super::mount_args::MountArgs;
use super::server_log::{self, Log};
use super::{signals, views};
use crate::host::sys::Inherited;
use crate::model::error::WithPath;
use crate::model::path::{self, Escaped};
use crate::model::url::{is_url, without_secrets};
use crate::mount::point::Place;
use crate::mount::session::Mount;
use crate::mount::table::ServerInfo;
use crate::mount::view::View;
use crate::work::parallel;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::thread;

/// All that a server is to do.
#[derive(Serialize, Deserialize)]
pub struct Job {
    /// The archive, or the last of several. Paths are `OsString`s, which can be serialized whatever their bytes.
    pub archive: OsString,
    /// All the archives, if each is to be a directory of the mount.
    each: Option<Vec<OsString>>,
    pub point: OsString,
    /// Whether to take another name if that of the mount point is taken.
    takes_first_free: bool,
    args: MountArgs,
}

impl Job {
    pub fn new(archive: &Path, place: &Place, args: MountArgs) -> Job {
        let takes_first_free = matches!(place, Place::FirstFree(_));
        Job { archive: archive.into(), each: None, point: place.path().into(), takes_first_free, args }
    }

    /// The same job, but to show each of `archives` as a directory.
    pub fn with_each(self, archives: &[PathBuf]) -> Job {
        Job { each: Some(archives.iter().map(Into::into).collect()), ..self }
    }

    fn place(&self) -> Place {
        let point = PathBuf::from(&self.point);
        if self.takes_first_free { Place::FirstFree(point) } else { Place::Named(point) }
    }
}

/// Where a server's log goes once the mount answers.
#[derive(Clone, Copy)]
pub enum Logging<'a> {
    /// It stays in front.
    Stderr,
    /// It goes to the background, and has this file if one could be opened.
    Background(Option<&'a Log>),
}

/// Opens the archive, mounts it, gives `ready` the mount point once that answers, and serves.
pub fn serve(job: &Job, logging: Logging<'_>, ready: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let archive = Path::new(&job.archive);
    let inherited = Inherited::find()?;
    server_log::start(if matches!(logging, Logging::Stderr) { "warn" } else { "info" });
    let (view, index) = match &job.each {
        Some(archives) => (views::of_each(archives, &job.args)?, None),
        None => views::of_one(archive, &job.args)?,
    };
    let log = match logging {
        Logging::Stderr => None,
        Logging::Background(log) => {
            // The archive may have been one of these, as with `<(...)` in a shell.
            inherited.close();
            log
        }
    };
    let server =
        ServerInfo { archive: &recorded_name(archive), log: log.map(|log| path::bytes(&log.path)), is_embedded: false };
    let run = || run_mount(view, job, server, ready);
    match index {
        Some(index) if index.is_slow_to_save() => parallel::both(|| index.save(), run).1,
        Some(index) => {
            index.save();
            run()
        }
        None => run(),
    }
}

/// What the mount table and the log call `archive`: its real path, or its URL without any secret.
pub fn recorded_name(archive: &Path) -> Vec<u8> {
    let name = path::bytes(archive);
    match archive.canonicalize() {
        Ok(real) if name != b"-" && !is_url(name) => path::bytes(&real).to_vec(),
        _ => without_secrets(name).into_owned(),
    }
}

/// Call this before mounting. Each serving thread gets a buffer of 16 MiB and uses little of it. If those are cleared,
/// mounting a plain tar of a few thousand members takes about 15% longer.
pub fn spare_clearing_buffers() {
    crate::host::sys::map_allocations_from(8 << 20);
}

fn run_mount(
    view: Box<dyn View>,
    job: &Job,
    server: ServerInfo<'_>,
    ready: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    // This comes before the mount, so that there is no moment at which a signal would leave that behind.
    let mut signals = Signals::new([SIGINT, SIGQUIT, SIGTERM].into_iter().chain(signals::not_ignored(&[SIGHUP])))?;
    spare_clearing_buffers();
    let mount = Mount::start(view, &job.place(), &job.args.options(), server)?;
    let (report_signal, signalled) = crossbeam_channel::unbounded();
    let watch = move || signals.forever().try_for_each(|signal| report_signal.send(signal));
    thread::Builder::new().spawn(watch).map_err(parallel::no_thread)?;
    server_log::set_mount_point(mount.path());
    ready(mount.path())?;
    log::info!("mounted {}", Escaped(server.archive));

    let timeout = job.args.timeout.map_or_else(crossbeam_channel::never, crossbeam_channel::after);
    crossbeam_channel::select! {
        recv(mount.ended()) -> ended => {
            ended.unwrap_or(Ok(())).with_path(path::bytes(mount.path()))?;
            log::info!("unmounted");
        }
        recv(signalled) -> _ => log::info!("unmounting on a signal"),
        recv(timeout) -> _ => log::info!("unmounting: the timeout has passed"),
    }
    Ok(())
}
