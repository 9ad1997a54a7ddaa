//! The process that fills the kernel's cache, by asking for readahead through the mount like any other reader.
//!
//! The server could push the bytes in itself, but that can wait on a page that a pending read has locked, and a server
//! killed just then can never exit. This process does not hold `/dev/fuse`, so it only gets errors. It works through a
//! private clone of the mount, so it never makes the real one busy, and it exits when there is nothing to do.

use crate::host::{self, Beneath};
use crate::model::path;
use crate::mount::view::Fetch;
use bstr::ByteSlice;
use crossbeam_channel::{Receiver, Sender};
use rustix::fs::{Advice, Mode, OFlags};
use rustix::mount::{MountPropagationFlags, UnmountFlags};
use std::ffi::OsString;
use std::io::{self, BufRead, ErrorKind, Write};
use std::num::NonZeroU64;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// Tells a run of this program to be the helper. It holds the device number of the mount, a colon and the mount point.
const VARIABLE: &str = "TARVIEW_PREFETCH";
/// Its clone keeps an unmounted filesystem alive, so it does not wait long for more work.
const IDLE: Duration = Duration::from_millis(100);
/// The most that the kernel reads for one piece of advice, unless it has been tuned.
const STEP: u64 = 128 * 1024;
/// Windows that may wait for the process. A parallel walker opens many small ones at once.
const QUEUE: usize = 64;

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// Lets this program's mounts fill the kernel's cache ahead of their readers. Call it first in `main`.
///
/// That is done by a helper process, which is this program run again. In that run, this call does the helper's work and
/// exits. Without it, mounts work all the same, but `grep -r` and `find` are several times slower.
pub fn enable_prefetch() {
    let Some(orders) = std::env::var_os(VARIABLE) else {
        return IS_ENABLED.store(true, Relaxed);
    };
    if let Err(error) = run(orders.as_encoded_bytes()) {
        // The server logs this.
        let _ = writeln!(io::stderr(), "{error}");
        std::process::exit(2);
    }
    std::process::exit(0);
}

/// The server's handle on the process, which is started when there is work for it.
pub struct Helper {
    shared: Arc<Shared>,
    queue: OnceLock<Sender<Vec<u8>>>,
}

struct Shared {
    point: PathBuf,
    device: u64,
    pid: AtomicU32,
    /// Set where no clone of the mount can be had. The mount then works without prefetch.
    unavailable: AtomicBool,
}

impl Helper {
    /// For the mount at `point` whose files have this `device` number.
    pub fn new(point: &Path, device: u64) -> Self {
        Helper {
            shared: Arc::new(Shared {
                point: point.into(),
                device,
                pid: AtomicU32::new(u32::MAX),
                unavailable: AtomicBool::new(!IS_ENABLED.load(Relaxed)),
            }),
            queue: OnceLock::new(),
        }
    }

    /// Whether to fetch ahead for the thread `pid`, which it does for all but itself.
    pub fn serves(&self, pid: u32) -> bool {
        !self.is_process(pid) && !self.shared.unavailable.load(Relaxed)
    }

    /// Whether `pid` is the helper itself.
    pub fn is_process(&self, pid: u32) -> bool {
        pid == self.shared.pid.load(Relaxed)
    }

    /// Has these fetched. It never waits: what does not fit the queue is dropped.
    pub fn fetch(&self, fetches: &[Fetch]) {
        if fetches.is_empty() {
            return;
        }
        // Each order is a length, a space, a path and a NUL.
        let mut orders = Vec::new();
        for Fetch { path, len } in fetches {
            let _ = write!(orders, "{len} ");
            orders.extend(path);
            orders.push(0);
        }
        let queue = self.queue.get_or_init(|| {
            let (sender, receiver) = crossbeam_channel::bounded(QUEUE);
            let shared = self.shared.clone();
            let _ = std::thread::Builder::new().name("prefetch".into()).spawn(move || shared.dispatch(&receiver));
            sender
        });
        let _ = queue.try_send(orders);
    }
}

impl Shared {
    fn dispatch(&self, queue: &Receiver<Vec<u8>>) {
        for first in queue {
            if let Err(error) = self.burst(first, queue) {
                log::info!("files are not fetched ahead of readers: {error}");
                self.unavailable.store(true, Relaxed);
                return;
            }
        }
    }

    /// Runs one process for as long as orders keep coming.
    fn burst(&self, first: Vec<u8>, queue: &Receiver<Vec<u8>>) -> io::Result<()> {
        let mut command = Command::new("/proc/self/exe");
        std::os::unix::process::CommandExt::arg0(&mut command, "tarview");
        // The mount point is not on its command line, so a search for the server by that finds only the server.
        let mut mount = OsString::from(format!("{}:", self.device));
        mount.push(&self.point);
        command.arg("prefetch").env(VARIABLE, mount);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        self.pid.store(child.id(), Relaxed);
        if let Some(mut pipe) = child.stdin.take() {
            let _ = std::iter::once(first)
                .chain(std::iter::from_fn(|| queue.recv_timeout(IDLE).ok()))
                .try_for_each(|orders| pipe.write_all(&orders));
        }
        let outcome = child.wait_with_output()?;
        self.pid.store(u32::MAX, Relaxed);
        if outcome.status.code().is_some_and(|code| code != 0) {
            Err(io::Error::other(String::from_utf8_lossy(&outcome.stderr).trim().to_string()))
        } else {
            Ok(())
        }
    }
}

/// The process itself. It carries out the orders on standard input in the `mount` that [`VARIABLE`] names.
fn run(mount: &[u8]) -> io::Result<()> {
    rustix::thread::set_name(c"tarview-fetch")?;
    let (device, point) = split_number(mount, ":")?;
    let point = path::host(point);
    let Some(top) = isolate(point, device)? else { return Ok(()) };
    let mut beneath = Beneath::new(top.as_fd());
    for order in io::stdin().lock().split(0) {
        let order = order?;
        let (len, path) = split_number(&order, " ")?;
        // What fails here is left for the reader to meet.
        let _ = fetch(&mut beneath, path, len);
    }
    Ok(())
}

/// The decimal number before the first `separator` in `text`, and what follows that.
fn split_number<'a>(text: &'a [u8], separator: &str) -> io::Result<(u64, &'a [u8])> {
    let (number, rest) = text.split_once_str(separator).ok_or(ErrorKind::InvalidData)?;
    Ok((String::from_utf8_lossy(number).parse().map_err(io::Error::other)?, rest))
}

/// Leaves this process with a copy of the mount as its root, and no hold on any other. `None` if the mount is gone.
fn isolate(point: &Path, device: u64) -> io::Result<Option<OwnedFd>> {
    host::sys::enter_own_mount_namespace()?;
    // A copy that still shared events with the original would make that busy whenever it is.
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    if !rustix::fs::stat(point).is_ok_and(|stat| stat.st_dev == device) {
        return Ok(None);
    }
    // As `pivot_root(2)` describes. Letting go of the rest means that no other unmount has to wait for us.
    rustix::mount::mount_bind(point, point)?;
    std::env::set_current_dir(point)?;
    rustix::process::pivot_root(".", ".")?;
    rustix::mount::unmount(".", UnmountFlags::DETACH)?;
    host::open_dir(Path::new("/")).map(Some)
}

fn fetch(beneath: &mut Beneath<'_>, path: &[u8], len: u64) -> io::Result<()> {
    if len == 0 {
        return host::list(beneath.open_dir(path)?).map(drop);
    }
    let (dir, name) = beneath.parent(path)?;
    let file = rustix::fs::openat(dir, name, OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    for offset in (0..len).step_by(STEP as usize) {
        rustix::fs::fadvise(&file, offset, NonZeroU64::new(STEP), Advice::WillNeed)?;
    }
    Ok(())
}
