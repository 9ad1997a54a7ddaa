//! Why a restore refuses to touch its destination.

use super::finding::Finding;
use super::path::Escaped;
use super::warning::Warning;
use std::io;

/// Why a destination cannot be replaced or rolled back.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// The snapshot was opened with paths or exclusions, and replacing takes all of it.
    #[error("replacing takes the whole snapshot")]
    PartialSnapshot,
    /// The snapshot is a chain of incremental dumps that lacks files.
    #[error("{0}")]
    IncompleteDump(Box<Finding>),
    /// The snapshot was salvaged.
    #[error("the archive is damaged, so members may be missing")]
    Salvaged,
    /// The snapshot was opened by an index that lay beside its archive, and that the caller did not name.
    #[error("the archive was opened by an index that was found beside it, which might hide members")]
    FoundIndex,
    /// The snapshot has no members. Forcing the restore overrides this.
    #[error("the snapshot has no members, so all would be deleted")]
    EmptySnapshot,
    /// The destination looks like this subdirectory of the snapshot. Forcing the restore overrides this.
    #[error("it looks like the snapshot's subdirectory {}", Escaped(.0))]
    LooksLikeSubdirectory(Vec<u8>),
    /// The snapshot is read from the destination itself.
    #[error("it is the source")]
    IsSource,
    /// The snapshot is read from this path in the destination.
    #[error("it holds the source, {}", Escaped(.0))]
    HoldsSource(Vec<u8>),
    /// The destination is a mount point.
    #[error("it is a mount point")]
    IsMountPoint,
    /// Something is mounted at this path in the destination.
    #[error("it holds a mount point, {}", Escaped(.0))]
    HoldsMountPoint(Vec<u8>),
    /// The destination is a btrfs subvolume.
    #[error("it is a subvolume")]
    IsSubvolume,
    /// This path in the destination is a btrfs subvolume.
    #[error("it holds a subvolume, {}", Escaped(.0))]
    HoldsSubvolume(Vec<u8>),
    /// The filesystem cannot exchange the destination with another directory.
    #[error("it cannot be swapped for another directory here ({0})")]
    CannotSwap(#[source] io::Error),
    /// The new directory cannot be given the owner or the attributes of the old one.
    #[error("its owner or its attributes cannot be kept ({0})")]
    CannotKeepAttributes(#[source] io::Error),
    /// A member would be left out, as this warning says, although the caller did not ask for that.
    #[error("it would not equal the snapshot: {}: {}", Escaped(&.0.path), .0.message)]
    WouldDiffer(Box<Warning>),
}

/// How a name in the destination stands in the way of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    /// Something has the name, and the restore may not overwrite.
    #[error("exists already")]
    Exists,
    /// A directory with entries has the name of a member that is no directory.
    #[error("is a directory with entries, and the member is not")]
    DirectoryWithEntries,
    /// A directory is needed on the way to a path that was asked for, and something else has its name.
    #[error("is no directory, and lies outside the paths that were given")]
    NotADirectory,
}
