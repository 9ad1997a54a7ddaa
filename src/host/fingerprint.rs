//! Knowing that a file holds the very bytes that it did before, without reading it.
//!
//! That rests on the ctime, which the kernel moves on every change and no program can set. Three things can defeat it:
//! a filesystem that makes its ctimes up, a second change within one tick of the clock, and a writer that is still at
//! work, since only the first write to a mapped page is stamped.

use super::stat::FileState;
use super::sys;
use rustix::fs::{AtFlags, StatxFlags};
use rustix::time::ClockId;
use serde::{Deserialize, Serialize};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// The longest that the clock which stamps files stands still: one jiffy.
const TICK: Duration = Duration::from_millis(10);
/// How long after its last change a file is trusted whose writers cannot be seen.
const UNSEEN_WRITERS: Duration = Duration::from_secs(2);
/// The same where another machine's clock stamps it.
const OTHER_CLOCK: Duration = Duration::from_secs(3600);
/// From this length on, a file that has only just been written is worth waiting a tick for.
const WORTH_A_TICK: u64 = 1 << 20;

/// How a filesystem comes by its ctimes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Stamping {
    /// This kernel stamps every change.
    Local,
    /// A server does.
    Remote,
    /// Any of them may be made up, but a change is stamped.
    Overlay,
    /// They are made up, and nothing changes.
    ReadOnlyImage,
}

impl Stamping {
    /// `None` for a filesystem on which a change can leave the ctime as it was, such as FAT, FUSE or tmpfs.
    fn of(magic: u32) -> Option<Stamping> {
        const EXT: u32 = 0xef53;
        const XFS: u32 = 0x5846_5342;
        const BTRFS: u32 = 0x9123_683e;
        const F2FS: u32 = 0xf2f5_2010;
        const ZFS: u32 = 0x2fc1_2fc1;
        const BCACHEFS: u32 = 0xca45_1a4e;
        const NFS: u32 = 0x6969;
        const OVERLAY: u32 = 0x794c_7630;
        const SQUASHFS: u32 = 0x7371_7368;
        const EROFS: u32 = 0xe0f5_e1e2;
        const ISO_9660: u32 = 0x9660;
        match magic {
            EXT | XFS | BTRFS | F2FS | ZFS | BCACHEFS => Some(Stamping::Local),
            NFS => Some(Stamping::Remote),
            OVERLAY => Some(Stamping::Overlay),
            SQUASHFS | EROFS | ISO_9660 => Some(Stamping::ReadOnlyImage),
            _ => None,
        }
    }
}

/// Within what a file's numbers tell it from every other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Scope {
    /// The filesystem with this id, whenever it is mounted.
    Filesystem(u64),
    /// One mount, in one run of the kernel. The next image on the same device can have all the same numbers.
    Mount { boot: String, id: u64 },
}

impl Scope {
    /// `None` before Linux 6.8, which uses the ids of mounts again.
    fn mount_of(file: impl AsFd) -> Option<Scope> {
        const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);
        let stat = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, UNIQUE_MOUNT_ID).ok()?;
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        (stat.stx_mask & UNIQUE_MOUNT_ID.bits() != 0).then_some(Scope::Mount { boot, id: stat.stx_mnt_id })
    }
}

/// One state of one file. If it [has settled](Fingerprint::has_settled), an equal fingerprint means equal bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub state: FileState,
    stamping: Stamping,
    scope: Scope,
}

impl Fingerprint {
    /// For `file`, which is in the state `state`. `None` if its filesystem gives nothing to go by.
    pub fn of(file: impl AsFd, state: FileState) -> Option<Fingerprint> {
        let stamping = Stamping::of(rustix::fs::fstatfs(&file).ok()?.f_type as u32)?;
        // The tools that build an ext4 image make up whole seconds, so a fraction shows that a clock was read.
        let is_stamped = matches!(stamping, Stamping::Local | Stamping::Remote) && state.ctime.1 != 0;
        let scope = match is_stamped {
            true => Scope::Filesystem(rustix::fs::fstatvfs(&file).ok()?.f_fsid),
            false => Scope::mount_of(&file)?,
        };
        Some(Fingerprint { state, stamping, scope })
    }

    /// Whether any change to `file` from now on will give it another fingerprint. Ask this before reading it.
    pub fn has_settled(&self, file: impl AsFd) -> bool {
        let has_whole_seconds = self.state.ctime.1 == 0;
        match self.stamping {
            Stamping::ReadOnlyImage => return true,
            Stamping::Remote => return is_older_than(&self.state, OTHER_CLOCK),
            Stamping::Local | Stamping::Overlay => {}
        }
        if !has_whole_seconds && self.state.size >= WORTH_A_TICK {
            self.wait_for_tick();
        }
        // In this order: a writer that comes after the question comes in a later tick too.
        let is_old_enough = is_past_its_tick(&self.state);
        match sys::is_open_for_writing(&file) {
            Ok(is_being_written) => is_old_enough && !is_being_written,
            Err(_) if is_older_than(&self.state, UNSEEN_WRITERS) => {
                // A mapped page that has been written out is stamped again on its next write.
                sys::start_writeback(&file, 0, self.state.size);
                true
            }
            Err(_) => false,
        }
    }

    /// Waits until the clock has moved on from the file's last change, but for no longer than that can take.
    pub fn wait_for_tick(&self) {
        let started = Instant::now();
        while !is_older_than(&self.state, Duration::ZERO) && started.elapsed() < TICK {
            std::thread::sleep(TICK / 20);
        }
    }
}

/// A filesystem of this machine on which the numbers of a file tell whether it has changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StampingFilesystem {
    stamping: Stamping,
    scope: Scope,
    device: u64,
}

impl StampingFilesystem {
    /// The filesystem of the directory `dir`, if it is one of those.
    pub fn of(dir: impl AsFd) -> Option<StampingFilesystem> {
        let Fingerprint { state, stamping, scope } = Fingerprint::of(&dir, FileState::of(&dir).ok()?)?;
        // A client of NFS keeps attributes for a while, and cannot see the writers on other machines.
        (stamping != Stamping::Remote).then_some(StampingFilesystem { stamping, scope, device: state.device })
    }

    /// Whether the file in this `state` is on it.
    pub fn holds(&self, state: &FileState) -> bool {
        let may_be_made_up = state.ctime.1 == 0 && matches!(self.scope, Scope::Filesystem(_));
        state.device == self.device && !may_be_made_up
    }

    /// Whether a program that opens `file` from now on, and changes it, will give it another `state`.
    ///
    /// One that has it open already may not, so ask [`sys::is_open_for_writing`] after this.
    pub fn will_stamp(&self, file: impl AsFd, state: &FileState) -> bool {
        // An overlay does not say what is below it. That may be a tmpfs, which does not stamp mapped writes.
        self.holds(state) && is_past_its_tick(state) && (self.stamping != Stamping::Overlay || sys::is_on_disk(file))
    }
}

/// Whether a change from now on would give the file another ctime than it has in `state`.
fn is_past_its_tick(state: &FileState) -> bool {
    let has_whole_seconds = state.ctime.1 == 0;
    is_older_than(state, if has_whole_seconds { Duration::from_secs(1) } else { Duration::ZERO })
}

fn is_older_than(state: &FileState, age: Duration) -> bool {
    // The very clock that the kernel stamps files by.
    let now = rustix::time::clock_gettime(ClockId::RealtimeCoarse);
    let (secs, nanos) = state.ctime;
    (secs.saturating_add(age.as_secs() as i64), i64::from(nanos)) < (now.tv_sec, now.tv_nsec)
}
