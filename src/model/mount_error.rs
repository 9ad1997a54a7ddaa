//! Why a mount could not be made or removed.

use super::path::escaped;
use std::io;
use std::path::PathBuf;

/// Why a mount could not be made or removed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MountError {
    /// The kernel's FUSE device is missing, or may not be opened.
    #[error("cannot open /dev/fuse: {0}")]
    NoDevice(#[source] io::Error),
    /// This user may not mount directly, and the program that would do it is not installed.
    #[error("mounting without privilege needs fusermount3")]
    NoFusermount,
    /// That program failed, and said this.
    #[error("{0}")]
    FusermountFailed(String),
    /// Even that program lacks the right to mount, as in most containers. It said this.
    #[error("{0}")]
    NotPermitted(String),
    /// The machine does not let ordinary users open a mount to others.
    #[error("ordinary users may not let others into a mount here")]
    AllowOtherDenied,
    /// Others are to enter, and the kernel would not hold them to the snapshot's ACLs.
    #[error("the archive has ACLs, which this kernel cannot enforce")]
    AclsUnsupported,
    /// Links are not to be followed, and the system cannot see to that.
    #[error("the mount option nosymfollow takes Linux 5.10 and either root or fusermount3 3.17")]
    NosymfollowUnsupported,
    /// The directory has entries.
    #[error("{}: the directory has entries, which a mount would hide", escaped(.0))]
    NotEmpty(PathBuf),
    /// A snapshot is mounted on the directory.
    #[error("{}: an archive is mounted there already", escaped(.0))]
    AlreadyMounted(PathBuf),
    /// A snapshot was mounted on the directory, and its server has died.
    #[error("{}: a mount whose server is dead is there", escaped(.0))]
    DeadMount(PathBuf),
    /// Another program's filesystem is mounted on the directory.
    #[error("{}: this is a mount point already", escaped(.0))]
    ForeignMount(PathBuf),
    /// Every name that was tried for a new directory is taken.
    #[error("no mount point can be made here")]
    NoFreeName,
    /// Another process removed the mount at once.
    #[error("the mount was removed as it was made")]
    Vanished,
    /// No snapshot is mounted on the directory.
    #[error("{}: no tarview mount is there", escaped(.0))]
    NotMounted(PathBuf),
    /// Unmounting by this path would remove another mount.
    #[error("{}: another mount covers it", escaped(.0))]
    Covered(PathBuf),
    /// A process is using the mount.
    #[error("{}: the mount is busy", escaped(.0))]
    Busy(PathBuf),
}
