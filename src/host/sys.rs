//! The few system calls that have no safe wrapper. All of the crate's `unsafe` is here.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};

fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The buffer of [`ask_mount`]. It has room for a link's target or a root, and the rest.
pub const QUESTION_SIZE: usize = 12 * 1024;

/// The number of its ioctl. FUSE copies as many bytes in and out as it says.
pub const QUESTION: u32 = rustix::ioctl::opcode::read_write::<[u8; QUESTION_SIZE]>(0xb7, 0x74) as u32;

/// Sends a [`QUESTION`] to the filesystem that holds `dir`.
pub fn ask_mount(dir: BorrowedFd<'_>, buffer: &mut [u8; QUESTION_SIZE]) -> io::Result<()> {
    // SAFETY: the request's number encodes the buffer's size, and the kernel reads and writes no more than that.
    checked(unsafe { libc::ioctl(dir.as_raw_fd(), QUESTION as _, buffer.as_mut_ptr()) })
}

/// Starts writing a range of `file` to disk without waiting, so that the final sync has little left to do.
pub fn start_writeback(file: impl AsFd, offset: u64, len: u64) {
    // SAFETY: the call takes no pointers. It is only a hint: the sync that follows reports errors.
    unsafe { libc::sync_file_range(file.as_fd().as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Whether any process has `file` open or mapped for writing. `file` itself must be open for reading only.
///
/// The kernel tells by refusing a read lease. It is an error if the file is another user's and we are not root, or if
/// its filesystem has no leases.
pub fn is_open_for_writing(file: impl AsFd) -> io::Result<bool> {
    // Not in the `libc` crate for every target. It has this number wherever Rust runs on Linux.
    const F_SETSIG: libc::c_int = 10;
    let fd = file.as_fd().as_raw_fd();
    // SAFETY: these commands take a number, and no pointer.
    let fcntl = |command, argument: libc::c_int| checked(unsafe { libc::fcntl(fd, command, argument) });
    // A writer that comes while we hold the lease has us sent a signal. Unlike `SIGIO`, this one is ignored.
    fcntl(F_SETSIG, libc::SIGURG)?;
    match fcntl(libc::F_SETLEASE, libc::F_RDLCK) {
        Ok(()) => fcntl(libc::F_SETLEASE, libc::F_UNLCK).map(|()| false),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        Err(error) => Err(error),
    }
}

/// Whether the filesystem that really holds `file` maps files to a disk. An overlay passes this question on.
pub fn is_on_disk(file: impl AsFd) -> bool {
    const FS_IOC_FIEMAP: u32 = rustix::ioctl::opcode::read_write::<[u64; 4]>(b'f', 11) as u32;
    // This is a `struct fiemap` that asks about the first byte, and has room for no extents.
    let mut request: [u64; 4] = [0, 1, 0, 0];
    // SAFETY: with room for no extents, the kernel reads and writes only the 32 bytes of the structure itself.
    checked(unsafe { libc::ioctl(file.as_fd().as_raw_fd(), FS_IOC_FIEMAP as _, request.as_mut_ptr()) }).is_ok()
}

static STDOUT_WAS_CLOSED: AtomicBool = AtomicBool::new(false);

extern "C" fn note_closed_stdout() {
    // SAFETY: this command takes no argument, and only fails on a descriptor that is not open.
    let is_closed = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) } == -1;
    STDOUT_WAS_CLOSED.store(is_closed, Ordering::Relaxed);
}

/// The loader runs this before Rust's runtime, which opens `/dev/null` in place of a closed standard output.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = note_closed_stdout;

/// Whether the process was started with no standard output.
pub fn stdout_was_closed() -> bool {
    STDOUT_WAS_CLOSED.load(Ordering::Relaxed)
}

/// Gives this process, which must have one thread, its own copy of the mount table. Without privilege, that takes a
/// user namespace too. It returns whether it did.
pub fn enter_own_mount_namespace() -> io::Result<bool> {
    // SAFETY: neither flag touches the descriptor table or memory, which is what makes `unshare` unsafe.
    let unshare = |flags| checked(unsafe { libc::unshare(flags) });
    if unshare(libc::CLONE_NEWNS).is_ok() {
        return Ok(false);
    }
    unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS).map(|()| true)
}

/// The descriptors above 2 that this process inherited and nothing in it owns.
pub struct Inherited(Vec<RawFd>);

impl Inherited {
    /// Finds them by their lack of close-on-exec, which Rust sets on all that it opens.
    pub fn find() -> io::Result<Self> {
        let open =
            std::fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        // SAFETY: `F_GETFD` only reads a flag, and fails on a number that is not open.
        Ok(Inherited(open.filter(|&fd| fd > 2 && unsafe { libc::fcntl(fd, libc::F_GETFD) } == 0).collect()))
    }

    pub fn close(self) {
        for fd in self.0 {
            // SAFETY: no Rust value owns it, so nothing uses or closes the number later.
            unsafe { libc::close(fd) };
        }
    }
}

/// Hands memory that was freed back to the system, which glibc is slow to do after a burst on several threads.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has each allocation of `len` bytes or more mapped anew, so that its pages cost nothing until they are used.
///
/// Otherwise glibc takes it from the heap once one that large has been freed, and may then have to clear all of it.
pub fn map_allocations_from(len: libc::c_int) {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls have no preconditions. The second keeps the proportion that glibc itself does.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, len);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * len);
    }
}

/// Whether this process was started with `signal` ignored.
pub fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action given the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Has the scheduler treat this thread, and those that it starts, as `SCHED_BATCH`. Waking one then preempts nobody.
pub fn schedule_as_batch() {
    // SAFETY: all zeros are a valid `sched_param`, which the call only reads. If it fails, nothing changes.
    unsafe { libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_BATCH, &std::mem::zeroed()) };
}

/// The system's allocator, for the command. When memory runs out it says so and exits with 2, where Rust would abort.
pub struct ExitWhenFull;

impl ExitWhenFull {
    fn require(memory: *mut u8) -> *mut u8 {
        if memory.is_null() {
            let _ = rustix::io::write(rustix::stdio::stderr(), b"tarview: there is not enough memory\n");
            // SAFETY: the call has no preconditions. Unlike `exit`, it runs nothing that might allocate.
            unsafe { libc::_exit(2) }
        }
        memory
    }
}

// SAFETY: each method passes its arguments to the system's allocator, and returns what that does or not at all.
unsafe impl GlobalAlloc for ExitWhenFull {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        Self::require(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        Self::require(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        Self::require(unsafe { System.realloc(memory, layout, new_size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::thread;

    #[test]
    #[cfg(target_env = "gnu")]
    fn a_large_allocation_is_mapped_anew_even_after_one_has_been_freed() {
        map_allocations_from(8 << 20);
        drop(std::hint::black_box(vec![0u8; 16 << 20]));

        let buffer = std::hint::black_box(vec![0u8; 16 << 20]);

        // A mapped chunk starts a page, with only its two words of header before the memory.
        assert_eq!(buffer.as_ptr().addr() % 4096, 2 * size_of::<usize>());
    }

    #[test]
    fn batch_scheduling_reaches_new_threads_but_not_the_rest_of_the_process() {
        // SAFETY: the call takes a number, in which 0 is the calling thread.
        let policy = || unsafe { libc::sched_getscheduler(0) };
        let before = policy();

        let server = thread::spawn(move || {
            schedule_as_batch();
            thread::spawn(policy).join().unwrap()
        });

        assert_eq!(server.join().unwrap(), libc::SCHED_BATCH);
        assert_eq!(policy(), before);
    }
}
