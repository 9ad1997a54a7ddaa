//! The glue to the kernel, and the only file that knows `fuser`.
//!
//! The tree never changes, so everything is cached for ever, and each request that the kernel says it can do without is
//! answered once with `ENOSYS`, after which it stops asking.

use super::linger::Linger;
use super::options::MountOptions;
use super::prefetch::helper::Helper;
use super::read_queue::ReadQueue;
use super::view::{Attributes, Inode, Miss, SeekTarget, View};
use crate::host;
use crate::host::stored::Stored;
use crate::model::limits;
use crate::model::member::{Kind, Time};
use crate::model::mount_error::MountError;
use crate::model::path::Escaped;
use crate::tree::Summary;
use crate::work::budget;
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
/// Reads that may wait for a remote archive at once.
const REMOTE_READERS: usize = 8;
/// Failed reads that are logged, so that a reader in a loop cannot fill the disk.
const LOGGED: u32 = 1000;
/// If this variable is set, the server acts as on a kernel that needs `open` and `opendir`, such as gVisor's.
const ANSWER_OPEN: &str = "TARVIEW_ANSWER_OPEN";

/// A session that has answered the kernel's first request.
pub struct Server(Session<Glue>);

impl Server {
    /// `device` is `/dev/fuse`, already mounted with `options`. `helper` reads ahead through that mount.
    pub fn new(view: Box<dyn View>, options: &MountOptions, device: OwnedFd, helper: Helper) -> io::Result<Server> {
        let mut config = Config::default();
        // More than there are cores, so that one slow decode does not hold up a listing.
        let readers = if view.is_remote() { REMOTE_READERS } else { budget::cores() };
        config.n_threads = Some(readers + 2);
        let summary = view.summary();
        let glue = Glue {
            remote_reads: view.is_remote().then(|| ReadQueue::new(readers)),
            view,
            summary,
            enforces_acls: options.allow_other && summary.has_acls,
            helper,
            linger: Linger::new(device.try_clone()?),
            failures: AtomicU32::new(0),
            dispensable: InitFlags::empty(),
        };
        // The kernel decides who may enter, by the mount's options.
        Session::from_fd(glue, device, SessionACL::All, config).map(Server)
    }

    /// Serves until the filesystem is unmounted.
    pub fn run(self) -> io::Result<()> {
        // Requests then gather, and are served in runs. Without this, `grep -r` in a plain tar takes 33% longer.
        host::sys::schedule_as_batch();
        self.0.run()
    }
}

struct Glue {
    view: Box<dyn View>,
    summary: Summary,
    /// Whether there are ACLs that the kernel must hold other users to.
    enforces_acls: bool,
    helper: Helper,
    linger: Linger,
    remote_reads: Option<ReadQueue<ReadRequest>>,
    failures: AtomicU32,
    /// Which of `open` and `opendir` the kernel can do without.
    dispensable: InitFlags,
}

struct ReadRequest {
    file: Inode,
    offset: u64,
    len: usize,
    /// The process that asks.
    pid: u32,
    reply: ReplyData,
}

fn system_time(time: Time) -> SystemTime {
    let secs = Duration::from_secs(time.secs.unsigned_abs());
    let whole =
        if time.secs < 0 { SystemTime::UNIX_EPOCH.checked_sub(secs) } else { SystemTime::UNIX_EPOCH.checked_add(secs) };
    whole.and_then(|whole| whole.checked_add(Duration::from_nanos(time.nanos.into()))).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn file_attr(Attributes { inode, meta, blocks, nlink }: Attributes) -> FileAttr {
    let time = system_time(meta.mtime);
    let (major, minor) = meta.device;
    FileAttr {
        ino: INodeNo(inode),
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

    fn attr(&self, inode: Inode) -> FileAttr {
        file_attr(self.view.attributes(inode))
    }

    /// Has the helper fetch what is likely to follow a `miss`, unless the miss is its own.
    fn prefetch_after(&self, miss: Miss, pid: u32) {
        if self.helper.serves(pid) {
            self.helper.fetch(&self.view.prefetch_after(miss));
        }
    }

    fn serve_read(&self, ReadRequest { file, offset, len, pid, reply }: ReadRequest) {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        BUFFER.with_borrow_mut(|buffer| {
            buffer.resize(buffer.len().max(len), 0);
            match self.view.read(file, &mut buffer[..len], offset) {
                Ok(count) => reply.data(&buffer[..count]),
                Err(error) => {
                    // What fails ahead of a reader is asked for again if the reader gets there.
                    if !self.helper.is_process(pid) && self.failures.fetch_add(1, Relaxed) < LOGGED {
                        log::error!("cannot read {} at byte {offset}: {error}", Escaped(&self.view.path(file)));
                    }
                    reply.error(Errno::EIO);
                }
            }
        });
        if offset == 0 {
            self.prefetch_after(Miss::File(file), pid);
        }
    }

    /// Gives `add` each entry of `dir` from `offset` on, with the offset after it, until it returns true for full.
    fn list(&self, dir: Inode, offset: u64, mut add: impl FnMut(u64, &OsStr, &FileAttr) -> bool) {
        let dots = [(&b"."[..], dir), (b"..", self.view.parent(dir))];
        let skipped = offset as usize;
        let entries = dots.into_iter().skip(skipped).chain(self.view.entries(dir, skipped.saturating_sub(dots.len())));
        for (next_offset, (name, inode)) in (offset + 1..).zip(entries) {
            let is_full = add(next_offset, OsStr::from_bytes(name), &self.attr(inode));
            if is_full {
                break;
            }
        }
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
        if self.enforces_acls && config.add_capabilities(InitFlags::FUSE_POSIX_ACL).is_err() {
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
            let missing = || FileAttr { ino: INodeNo(0), ..self.attr(parent.0) };
            let child = self.view.lookup(parent.0, name.as_bytes());
            reply.entry(&FOREVER, &child.map_or_else(missing, |child| self.attr(child)), GENERATION);
            // A search along a path asks for many names that are not there, and is no walk.
            if child.is_some() {
                self.prefetch_after(Miss::Directory(parent.0), request.pid());
            }
        });
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.handle(|| reply.attr(&FOREVER, &self.attr(ino.0)));
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        self.handle(|| reply.data(&self.view.read_link(ino.0)));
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
        let read = ReadRequest { file: ino.0, offset, len: size as usize, pid: request.pid(), reply };
        match &self.remote_reads {
            Some(queue) => queue.serve(read, |read| self.handle(|| self.serve_read(read))),
            None => self.handle(|| self.serve_read(read)),
        }
    }

    fn readdir(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        self.handle(|| {
            self.list(ino.0, offset, |next, name, attr| reply.add(attr.ino, next, attr.kind, name));
            reply.ok();
        });
    }

    fn readdirplus(&self, request: &Request, ino: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectoryPlus) {
        self.handle(|| {
            self.list(ino.0, offset, |next, name, attr| reply.add(next, name, &FOREVER, attr, GENERATION));
            reply.ok();
            if offset == 0 {
                self.prefetch_after(Miss::Directory(ino.0), request.pid());
            }
        });
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let summary = self.summary;
        reply.statfs(summary.blocks, 0, 0, summary.members + 1, 0, 4096, limits::NAME as u32, 512);
    }

    fn getxattr(&self, _: &Request, ino: INodeNo, name: &OsStr, size: u32, reply: ReplyXattr) {
        self.handle(|| match self.view.xattr(ino.0, name.as_bytes()) {
            Some(value) => Glue::reply_xattr(reply, size, &value),
            None => reply.error(if self.summary.has_xattrs { Errno::ENODATA } else { Errno::ENOSYS }),
        });
    }

    fn listxattr(&self, _: &Request, ino: INodeNo, size: u32, reply: ReplyXattr) {
        if !self.summary.has_xattrs {
            return reply.error(Errno::ENOSYS);
        }
        self.handle(|| {
            let mut names = Vec::new();
            for (name, _) in self.view.xattrs(ino.0) {
                names.extend(name);
                names.push(0);
            }
            Glue::reply_xattr(reply, size, &names);
        });
    }

    fn access(&self, _: &Request, ino: INodeNo, mask: AccessFlags, reply: ReplyEmpty) {
        // Not `ENOSYS`, after which `test -x` would pass for every file.
        self.handle(|| {
            // Whoever may enter may read all, but a file runs only if it has a bit for that.
            let meta = self.view.attributes(ino.0).meta;
            if mask.contains(AccessFlags::X_OK) && meta.kind != Kind::Dir && meta.mode & 0o111 == 0 {
                reply.error(Errno::EACCES)
            } else {
                reply.ok()
            }
        });
    }

    fn lseek(&self, _: &Request, ino: INodeNo, _: FileHandle, offset: u64, whence: Whence, reply: ReplyLseek) {
        if !self.summary.has_holes {
            return reply.error(Errno::ENOSYS);
        }
        let target = if whence == Whence::Data { SeekTarget::Data } else { SeekTarget::Hole };
        self.handle(|| match self.view.seek(ino.0, offset, target) {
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
        if command != host::sys::QUESTION {
            return reply.error(Errno::ENOTTY);
        }
        self.handle(|| match self.view.stored(ino.0, Stored::question(question)).and_then(|stored| stored.answer()) {
            Some(answer) => reply.ioctl(0, &answer),
            None => reply.error(Errno::ENOENT),
        });
    }
}
