//! The glue to the kernel, and the only file that knows `fuser`.
//!
//! The tree never changes, so everything is cached for ever, and each request that the kernel says it can do without is
//! answered once with `ENOSYS`, after which it stops asking.

use super::linger::Linger;
use super::prefetch::Prefetch;
use super::prefetch::helper::Helper;
use super::{Attributes, Fs, inode_number};
use crate::host::stored::{self, Stored};
use crate::host::{self};
use crate::model::limits;
use crate::model::member::{Kind, Time};
use crate::model::mount_error::MountError;
use crate::model::path::Escaped;
use crate::tree::Id;
use crate::work::parallel;
use fuser::{
    AccessFlags, Config, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    IoctlFlags, KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyDirectoryPlus,
    ReplyEmpty, ReplyEntry, ReplyIoctl, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyXattr, Request, Session, SessionACL,
    Whence,
};
use std::cell::RefCell;
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

const FOREVER: Duration = Duration::from_secs(u32::MAX as u64);
const GENERATION: Generation = Generation(0);
/// Reads that may wait on the server at once. The default, 12, would stall the prefetch.
const BACKGROUND: u16 = 1024;
/// A little under what `fuser` allocates for each thread, to hold writes that never come.
const REQUEST_BUFFER: i32 = 15 << 20;
/// Failed reads that are logged, so that a reader in a loop cannot fill the disk.
const LOGGED: u32 = 1000;
/// If this variable is set, the server acts as on a kernel that needs `open` and `opendir`, such as gVisor's.
const ANSWER_OPEN: &str = "TARVIEW_ANSWER_OPEN";

fn id(ino: INodeNo) -> Id {
    (ino.0 - 1) as Id
}

/// A session that has answered the kernel's first request.
pub struct Server(Session<Glue>);

impl Server {
    /// `device` is `/dev/fuse`, already mounted. `helper` reads ahead through that mount.
    pub fn new(fs: Fs, device: OwnedFd, helper: Helper) -> io::Result<Server> {
        host::sys::map_allocations_from(REQUEST_BUFFER);
        let mut config = Config::default();
        // More than there are cores, so that one slow decode does not hold up a listing.
        config.n_threads = Some(parallel::threads() + 2);
        let glue = Glue {
            prefetch: Prefetch::new(helper, fs.snapshot.is_compressed()),
            linger: Linger::new(device.try_clone()?),
            fs,
            failures: AtomicU32::new(0),
            dispensable: InitFlags::empty(),
        };
        // The kernel decides who may enter, by the mount's options.
        Session::from_fd(glue, device, SessionACL::All, config).map(Server)
    }

    /// Serves until the filesystem is unmounted.
    pub fn run(self) -> io::Result<()> {
        // Waking a thread then does not preempt the waker, so requests gather and are served in runs.
        host::sys::schedule_as_batch();
        self.0.run()
    }
}

struct Glue {
    fs: Fs,
    prefetch: Prefetch,
    linger: Linger,
    failures: AtomicU32,
    /// Which of `open` and `opendir` the kernel can do without.
    dispensable: InitFlags,
}

fn system_time(time: Time) -> SystemTime {
    let secs = Duration::from_secs(time.secs.unsigned_abs());
    let whole =
        if time.secs < 0 { SystemTime::UNIX_EPOCH.checked_sub(secs) } else { SystemTime::UNIX_EPOCH.checked_add(secs) };
    whole.and_then(|whole| whole.checked_add(Duration::from_nanos(time.nanos.into()))).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn file_attr(Attributes { inode, meta, blocks, nlink }: Attributes) -> FileAttr {
    let (time, (major, minor)) = (system_time(meta.mtime), meta.device);
    FileAttr {
        ino: INodeNo(inode_number(inode)),
        size: meta.size,
        blocks,
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind: match meta.kind {
            Kind::File => FileType::RegularFile,
            Kind::Dir => FileType::Directory,
            Kind::Symlink => FileType::Symlink,
            Kind::Char => FileType::CharDevice,
            Kind::Block => FileType::BlockDevice,
            Kind::Fifo => FileType::NamedPipe,
            Kind::Socket => FileType::Socket,
        },
        perm: meta.mode as u16,
        nlink,
        uid: meta.uid,
        gid: meta.gid,
        rdev: rustix::fs::makedev(major, minor) as u32,
        blksize: 4096,
        flags: 0,
    }
}

impl Glue {
    /// Keeps a panic in `request` from ending the thread. The reply that it drops goes out as `EIO`.
    fn handle(&self, request: impl FnOnce()) {
        let _ = catch_unwind(AssertUnwindSafe(request));
        self.linger.for_a_request();
    }

    fn attr(&self, id: Id) -> FileAttr {
        file_attr(self.fs.attributes(id))
    }

    /// Gives `add` each entry of `dir` from `offset` on, with the offset after it, until it returns true for full.
    ///
    /// They come in the archive's order, so a tool that walks the mount reads the archive from front to back.
    fn list(&self, dir: Id, offset: u64, mut add: impl FnMut(u64, &OsStr, &FileAttr) -> bool) {
        let (tree, skipped) = (self.fs.tree(), offset as usize);
        let dots = [(&b"."[..], dir), (b"..", tree.node(dir).parent)].into_iter().skip(skipped);
        let entries = dots.chain(tree.listed(dir, skipped.saturating_sub(2)).map(|id| (tree.name(id), id)));
        entries.zip(offset + 1..).any(|((name, id), next)| add(next, OsStr::from_bytes(name), &self.attr(id)));
    }

    fn reply_xattr(reply: ReplyXattr, room: u32, value: &[u8]) {
        match u32::try_from(value.len()) {
            Ok(len) if room == 0 => reply.size(len),
            Ok(len) if len <= room => reply.data(value),
            _ => reply.error(Errno::ERANGE),
        }
    }
}

impl Filesystem for Glue {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let wanted = InitFlags::FUSE_DO_READDIRPLUS
            | InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_CACHE_SYMLINKS
            | InitFlags::FUSE_HAS_IOCTL_DIR
            | InitFlags::FUSE_MAX_PAGES;
        // Asking for one that the kernel lacks would lose them all.
        let _ = config.add_capabilities(wanted & config.capabilities());
        // Without this the kernel shows an ACL and goes by the mode, whose group bits are the ACL's mask.
        if self.fs.enforces_acls() && config.add_capabilities(InitFlags::FUSE_POSIX_ACL).is_err() {
            return Err(io::Error::other(MountError::AclsUnsupported));
        }
        if std::env::var_os(ANSWER_OPEN).is_none() {
            self.dispensable =
                config.capabilities() & (InitFlags::FUSE_NO_OPEN_SUPPORT | InitFlags::FUSE_NO_OPENDIR_SUPPORT);
        }
        let _ = config.set_max_background(BACKGROUND);
        let _ = config.set_congestion_threshold(BACKGROUND);
        Ok(())
    }

    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.handle(|| {
            // Inode 0 is a miss that the kernel may remember.
            let missing = || FileAttr { ino: INodeNo(0), ..self.attr(id(parent)) };
            let child = self.fs.tree().child(id(parent), name.as_bytes());
            reply.entry(&FOREVER, &child.map_or_else(missing, |child| self.attr(child)), GENERATION);
            // A search along a path asks for many names that are not there, and is no walk.
            if child.is_some() {
                self.prefetch.missed_dir(self.fs.tree(), id(parent), request.pid());
            }
        });
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.handle(|| reply.attr(&FOREVER, &self.attr(id(ino))));
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        self.handle(|| reply.data(&self.fs.read_link(id(ino))));
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        if self.dispensable.contains(InitFlags::FUSE_NO_OPEN_SUPPORT) {
            return reply.error(Errno::ENOSYS);
        }
        reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE);
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        if self.dispensable.contains(InitFlags::FUSE_NO_OPENDIR_SUPPORT) {
            return reply.error(Errno::ENOSYS);
        }
        reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_CACHE_DIR);
    }

    fn flush(&self, _: &Request, _: INodeNo, _: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        // No flag says that a kernel can do without this. One that needs `open` may well pass the error on to `close`.
        if self.dispensable.contains(InitFlags::FUSE_NO_OPEN_SUPPORT) {
            return reply.error(Errno::ENOSYS);
        }
        reply.ok();
    }

    fn read(
        &self,
        request: &Request,
        ino: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        self.handle(|| {
            let (tree, file) = (self.fs.tree(), id(ino));
            BUFFER.with_borrow_mut(|buffer| {
                buffer.resize(buffer.len().max(size as usize), 0);
                match self.fs.read(file, &mut buffer[..size as usize], offset) {
                    Ok(count) => reply.data(&buffer[..count]),
                    Err(error) => {
                        if self.failures.fetch_add(1, Relaxed) < LOGGED {
                            log::error!("cannot read {} at byte {offset}: {error}", Escaped(&tree.path(file)));
                        }
                        reply.error(Errno::EIO);
                    }
                }
            });
            if offset == 0 {
                self.prefetch.missed_file(tree, file, request.pid());
            }
        });
    }

    fn readdir(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        self.handle(|| {
            self.list(id(ino), offset, |next, name, attr| reply.add(attr.ino, next, attr.kind, name));
            reply.ok();
        });
    }

    fn readdirplus(&self, request: &Request, ino: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectoryPlus) {
        self.handle(|| {
            self.list(id(ino), offset, |next, name, attr| reply.add(next, name, &FOREVER, attr, GENERATION));
            reply.ok();
            if offset == 0 {
                self.prefetch.missed_dir(self.fs.tree(), id(ino), request.pid());
            }
        });
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let summary = self.fs.tree().summary;
        reply.statfs(summary.blocks, 0, 0, summary.members + 1, 0, 4096, limits::NAME as u32, 512);
    }

    fn getxattr(&self, _: &Request, ino: INodeNo, name: &OsStr, size: u32, reply: ReplyXattr) {
        let tree = self.fs.tree();
        self.handle(|| match tree.xattr(id(ino), name.as_bytes()) {
            Some(value) => Glue::reply_xattr(reply, size, &value),
            None => reply.error(if tree.summary.has_xattrs { Errno::ENODATA } else { Errno::ENOSYS }),
        });
    }

    fn listxattr(&self, _: &Request, ino: INodeNo, size: u32, reply: ReplyXattr) {
        let tree = self.fs.tree();
        if !tree.summary.has_xattrs {
            return reply.error(Errno::ENOSYS);
        }
        self.handle(|| {
            Glue::reply_xattr(
                reply,
                size,
                &tree
                    .xattrs(id(ino))
                    .into_iter()
                    .flat_map(|(name, _)| name.into_iter().chain([0]))
                    .collect::<Vec<u8>>(),
            )
        });
    }

    fn access(&self, _: &Request, ino: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        // Not `ENOSYS`, after which `test -x` would pass for every file.
        self.handle(|| {
            if mask.contains(AccessFlags::X_OK) && !self.fs.may_execute(id(ino)) {
                reply.error(Errno::EACCES)
            } else {
                reply.ok()
            }
        });
    }

    fn lseek(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: u64, whence: Whence, reply: ReplyLseek) {
        self.handle(|| match self.fs.seek(id(ino), offset, whence == Whence::Data) {
            _ if !self.fs.tree().summary.has_holes => reply.error(Errno::ENOSYS),
            Some(found) => reply.offset(found),
            None => reply.error(Errno::ENXIO),
        });
    }

    fn ioctl(
        &self,
        _: &Request,
        ino: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        command: u32,
        question: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        if command != stored::REQUEST {
            return reply.error(Errno::ENOTTY);
        }
        self.handle(|| match self.fs.stored(id(ino), Stored::question(question)).and_then(|stored| stored.answer()) {
            Some(answer) => reply.ioctl(0, &answer),
            None => reply.error(Errno::ENOENT),
        });
    }
}
