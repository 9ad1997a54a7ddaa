//! The life of a mount that this process serves: making it, serving it, and leaving nothing behind.

use super::each_view::EachView;
use super::fuse::Server;
use super::kernel::{self, Flags};
use super::options::MountOptions;
use super::point::{Place, Point};
use super::prefetch::helper::Helper;
use super::snapshot_view::SnapshotView;
use super::table::{MountEntry, Record, ServerInfo};
use super::unmount::{self, IfBusy};
use super::view::View;
use crate::model::error::{Error, Result, WithPath};
use crate::model::mount_error::MountError;
use crate::model::path;
use crate::model::url::without_secrets;
use crate::snapshot::Snapshot;
use crate::work::parallel;
use crossbeam_channel::{Receiver, Sender};
use rustix::event::{PollFd, PollFlags, poll};
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// Mounts `snapshot` read-only on `dir`, which must be empty or new, and serves it on threads of this process.
///
/// It returns once the mount answers. The snapshot must be of an archive, and all of it shows, whatever paths and
/// exclusions it was opened with. Call [`enable_prefetch`](crate::enable_prefetch) first to make walks much faster.
///
/// Close this process's own files in the mount before it exits, since its threads are what serves them.
///
/// ```no_run
/// let snapshot = tarview::Snapshot::open("snapshot.tar.zst", &Default::default())?;
/// let mount = tarview::mount(snapshot, "m", &Default::default())?;
/// println!("{}", std::fs::read_to_string(mount.path().join("README.md"))?);
/// mount.unmount()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn mount(snapshot: impl Into<Arc<Snapshot>>, dir: impl AsRef<Path>, options: &MountOptions) -> Result<Mount> {
    let snapshot = snapshot.into();
    let place = Place::named(dir.as_ref())?;
    let name = prepare(&snapshot)?;
    let server = ServerInfo { archive: &name, log: None, is_embedded: true };
    Mount::start(Box::new(SnapshotView::new(snapshot, options)), &place, options, server)
}

/// Mounts several `snapshots` on `dir`, each as a directory of the name that it comes with. See [`mount`].
///
/// Open the checkpoints of a chain with one [`Series`](crate::Series), so that they share their memory.
pub fn mount_each(
    snapshots: impl IntoIterator<Item = (impl AsRef<OsStr>, impl Into<Arc<Snapshot>>)>,
    dir: impl AsRef<Path>,
    options: &MountOptions,
) -> Result<Mount> {
    let place = Place::named(dir.as_ref())?;
    let mut named = Vec::new();
    let mut last_archive = b"no archive".to_vec();
    for (name, snapshot) in snapshots {
        let snapshot = snapshot.into();
        last_archive = prepare(&snapshot)?;
        named.push((name.as_ref().as_encoded_bytes().to_vec(), snapshot));
    }
    let server = ServerInfo { archive: &last_archive, log: None, is_embedded: true };
    Mount::start(Box::new(EachView::new(named, options)?), &place, options, server)
}

/// Makes sure that `snapshot` can be served. Returns what to call it in the mount table.
fn prepare(snapshot: &Snapshot) -> Result<Vec<u8>> {
    let location = snapshot.locations().first().map_or(&b"a blob"[..], |path| path::bytes(path));
    let name = without_secrets(location).into_owned();
    if snapshot.is_directory() {
        return Err(Error::NotAnArchive { path: name, found: "a directory" });
    }
    snapshot.create_spill_files().with_path(&name)?;
    Ok(name)
}

/// A mount that this process serves. Dropping it unmounts, even if it is in use, and removes a directory that was made.
#[must_use = "dropping it unmounts"]
pub struct Mount {
    mounted: Mounted,
    /// Gets a message when the kernel has ended the session.
    ended: Receiver<io::Result<()>>,
}

impl Mount {
    /// The real path of the directory that it is on.
    pub fn path(&self) -> &Path {
        &self.mounted.point.path
    }

    /// Unmounts it. If it is in use, that is [`MountError::Busy`], and it goes when its last user does.
    pub fn unmount(self) -> Result<()> {
        unmount::detach(&self.mounted.entry, IfBusy::Fail).map(drop)
    }

    /// Serves until some other process unmounts it.
    pub fn wait(self) -> Result<()> {
        self.ended.recv().unwrap_or(Ok(())).with_path(path::bytes(self.path()))
    }

    pub(crate) fn start(
        view: Box<dyn View>,
        place: &Place,
        options: &MountOptions,
        server: ServerInfo<'_>,
    ) -> Result<Mount> {
        let (mounted, device) = Mounted::new(place, options, server).or_else(|error| {
            // The last server at this path may have removed its directory just now.
            let has_vanished = place.path().symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound);
            if has_vanished { Mounted::new(place, options, server) } else { Err(error) }
        })?;
        let point = &mounted.point.path;
        let name = path::bytes(point);
        let helper = Helper::new(point, mounted.entry.info.device);
        let (report_end, ended) = crossbeam_channel::bounded(2);
        if view.is_remote() {
            watch_for_end(device.try_clone().with_path(name)?, report_end.clone()).with_path(name)?;
        }
        let server = match Server::new(view, options, device, helper).map_err(io::Error::downcast::<MountError>) {
            Ok(server) => server,
            Err(Ok(refusal)) => return Err(refusal.into()),
            Err(Err(error)) => return Err(Error::io(name, error)),
        };
        let serve = move || report_end.send(server.run());
        thread::Builder::new().spawn(serve).map_err(parallel::no_thread).with_path(name)?;
        // This is answered by the server, so the mount works when it returns.
        rustix::fs::statfs(point).with_path(name)?;
        Ok(Mount { mounted, ended })
    }

    pub(crate) fn ended(&self) -> &Receiver<io::Result<()>> {
        &self.ended
    }
}

/// Reports when the kernel has ended the session on `device`. The threads that serve it say so only once each has
/// finished its read, and a read may be waiting for a server.
fn watch_for_end(device: OwnedFd, report_end: Sender<io::Result<()>>) -> io::Result<()> {
    const PAUSE: Duration = Duration::from_millis(200);
    // It does not wait in `poll`, where each request would wake it.
    let has_ended = move || poll(&mut [PollFd::new(&device, PollFlags::empty())], Some(&Default::default())) == Ok(1);
    let watch = move || {
        while !has_ended() {
            thread::sleep(PAUSE);
        }
        let _ = report_end.send(Ok(()));
    };
    thread::Builder::new().spawn(watch).map(drop).map_err(parallel::no_thread)
}

/// Our entry in the mount table, and the directory under it.
struct Mounted {
    entry: MountEntry,
    point: Point,
}

impl Mounted {
    /// Returns the device that requests come from as well.
    fn new(place: &Place, options: &MountOptions, server: ServerInfo<'_>) -> Result<(Mounted, OwnedFd)> {
        let nosymfollow = options.nosymfollow || options.exact_links;
        let flags = Flags { allow_other: options.allow_other, nosymfollow, noexec: options.noexec };
        let mut point = Point::claim(place)?;
        let record = Record::new(server, options.label.clone(), point.made());
        let device = kernel::mount(&point.path, &record.encode(), flags)?;
        point.unlock();
        let entry = MountEntry::all()?.into_iter().rfind(|entry| entry.record == record).ok_or(MountError::Vanished)?;
        let mounted = Mounted { entry, point };
        // Older kernels and helpers drop a flag that they do not know, and the stored texts would then be followed.
        if nosymfollow && !mounted.entry.info.options.split(',').any(|option| option == "nosymfollow") {
            return Err(MountError::NosymfollowUnsupported.into());
        }
        Ok((mounted, device))
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        // Whoever still uses it gets errors either way once this process is gone.
        if let Err(error) = unmount::detach(&self.entry, IfBusy::Detach) {
            log::error!("{error}");
        }
    }
}
