//! What a caller could do differently. The command line turns each hint into a sentence that names its options.

use serde::{Deserialize, Serialize};

/// A change to the request, or to the input, that would avoid a finding or a warning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Hint {
    /// Set [`OpenOptions::salvage`](crate::OpenOptions::salvage) to get the members that are sound.
    Salvage,
    /// The archive may be whole, and only lack its end marker. Salvage opens it in either case.
    SalvageUnterminated,
    /// Salvage serves what is left of a chain of checkpoints.
    SalvageCheckpoint,
    /// Set [`OpenOptions::ignore_zeros`](crate::OpenOptions::ignore_zeros) to read past the end marker.
    IgnoreZeros,
    /// Open it with [`Validation::Full`](crate::Validation::Full), or make a new index.
    ValidateInFull,
    /// Decompress the archive with the tool that made it, and open the result.
    DecompressFirst,
    /// Run the file through this command, and open the result.
    PipeThrough(String),
    /// The file is the first part of a split archive, and this is the path of the second. Join the parts.
    JoinParts(Vec<u8>),
    /// The file ends in zeros, as an unfinished download does. Finish the download.
    FinishDownload,
    /// Raise [`Quotas::members`](crate::Quotas::members).
    RaiseMemberQuota,
    /// Raise [`Quotas::size`](crate::Quotas::size).
    RaiseSizeQuota,
    /// Open the full dump, with each later one among [`OpenOptions::layers`](crate::OpenOptions::layers).
    OpenFullDump,
    /// A dump is missing from the layers. Give every one since the full dump.
    GiveEveryDump,
    /// Open the source as it is, without [`OpenOptions::image`](crate::OpenOptions::image).
    OpenAsPlainTree,
    /// This glob matches the name at any depth, which `*` does not.
    MatchAtAnyDepth(Vec<u8>),
    /// Every member is in one directory, and the path that was asked for is found in that.
    LookInOnlyDirectory {
        /// The name of that directory.
        directory: Vec<u8>,
        /// The path with the directory in front.
        path: Vec<u8>,
    },
    /// Set [`Preserve::xattrs`](crate::Preserve::xattrs).
    PreserveXattrs,
    /// Set [`Preserve::sparse`](crate::Preserve::sparse).
    PreserveSparse,
    /// Set [`Preserve::specials`](crate::Preserve::specials).
    PreserveSpecials,
    /// Set [`Preserve::links`](crate::Preserve::links), or choose [`OutsideLinks::Keep`](crate::OutsideLinks::Keep).
    KeepOutsideLinks,
    /// Restore with [`Existing::Delete`](crate::Existing::Delete), which spares what was left out of the snapshot.
    RollBack,
    /// Set [`RestoreOptions::force`](crate::RestoreOptions::force) to restore this member.
    Force,
    /// Set the same to restore this member and the one that it belongs with.
    ForceBoth,
}
