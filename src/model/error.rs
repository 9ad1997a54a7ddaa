//! Why a job could not be done.

use super::finding::Finding;
use super::hint::Hint;
use super::image_choice::ImageChoice;
use super::limits;
use super::member::Kind;
use super::mount_error::MountError;
use super::obstacle::{Conflict, Obstacle};
use super::path::{Escaped, escaped};
use super::remote_error::RemoteError;
use super::trouble::{Cancelled, is_caused_by, is_own_trouble};
use super::url;
use super::warning::Warning;
use std::io;
use std::path::PathBuf;

/// The result of a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job could not be done.
///
/// Its text is a whole message, with the cause in it. Paths are bytes, since names in an archive need not be UTF-8.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Error {
    /// The `archive` did not pass validation. `first` is the first reason, and there are so many `others`.
    #[error("{}: {first}{}", Escaped(archive), and_more("and", *others))]
    Refused { archive: Vec<u8>, first: Box<Finding>, others: u64 },

    /// The host, or a [`Blob`](crate::Blob), failed on the file or the member at `path`.
    #[error("{}: {error}", Escaped(path))]
    Io {
        path: Vec<u8>,
        #[source]
        error: io::Error,
    },

    /// The job was stopped by [`Monitor::cancel`](crate::Monitor::cancel).
    #[error("interrupted")]
    Cancelled,

    /// An option has a value that cannot be used.
    #[error(transparent)]
    InvalidOption(#[from] InvalidOption),

    /// An archive is needed, and `path` is what `found` says: a directory or a terminal.
    #[error("{}: this is {found}, and an archive is needed", Escaped(path))]
    NotAnArchive { path: Vec<u8>, found: &'static str },

    /// This archive is to be validated by its portable index, and has none.
    #[error("{}: it has no index that can be used", Escaped(.0))]
    NoIndex(Vec<u8>),

    /// An index is to be written over this file, which is no index.
    #[error("{}: this file is no index, and is not overwritten", Escaped(.0))]
    OutputIsNoIndex(Vec<u8>),

    /// A pipe gave more than an archive within the quotas could be.
    #[error("{}: the input is longer than the size quota", Escaped(.0))]
    InputTooLong(Vec<u8>),

    /// The tag and the platform fit so many `matches` of the images in `path`, and not exactly one of the `choices`.
    #[error("{}: {}", Escaped(path), if *matches == 0 { "no image matches" } else { "there are several images" })]
    ImageNotChosen { path: Vec<u8>, matches: usize, choices: Vec<ImageChoice> },

    /// A path that was asked for is not in the snapshot.
    #[error("{}: no such member", escaped(super::path::host(.0)))]
    NoMatch(Vec<u8>),

    /// The same, where a `hint` says what may have been meant.
    #[error("{}: no such member", escaped(super::path::host(path)))]
    NearMatch { path: Vec<u8>, hint: Hint },

    /// Something is lacking, as `problem` says. It may be in the part of the directory that was `unreadable`.
    #[error("{problem}; {}: {}", Escaped(&unreadable.path), unreadable.message)]
    PartlyUnreadable { problem: String, unreadable: Box<Warning> },

    /// A path is both asked for and excluded.
    #[error("{}: it is both asked for and excluded", Escaped(.0))]
    Excluded(Vec<u8>),

    /// Stripping components leaves nothing of a path that was asked for.
    #[error("{}: stripping leaves nothing of that name", Escaped(.0))]
    StrippedAway(Vec<u8>),

    /// Components are stripped, and `path` names one member `as_stored` and another `as_stripped`.
    #[error(
        "{}: this could mean {}, as it is stored, or {}, as it is stripped",
        Escaped(path),
        Escaped(as_stored),
        Escaped(as_stripped)
    )]
    AmbiguousPath { path: Vec<u8>, as_stored: Vec<u8>, as_stripped: Vec<u8> },

    /// The contents of the member at `path` were asked for, and it is of another `kind` than a regular file.
    #[error(
        "{}: this is a {}, not a regular file",
        Escaped(path), if *kind == Kind::Dir { "directory" } else { kind.name() }
    )]
    NotAFile { path: Vec<u8>, kind: Kind },

    /// A path goes through the `link` to `target`, which `leads_outside` or else to no member.
    /// Under the `suggested_root`, absolute links would resolve.
    #[error(
        "{}: the link to {} leads {}",
        Escaped(link), Escaped(target), if *leads_outside { "outside the snapshot" } else { "to no member" }
    )]
    BrokenLink { link: Vec<u8>, target: Vec<u8>, leads_outside: bool, suggested_root: Option<Vec<u8>> },

    /// One side of a diff is a chain of incremental dumps that lacks files.
    #[error("cannot compare: {0}")]
    CannotCompare(Box<Finding>),

    /// The changes that were given are not those from the first snapshot to the second.
    #[error("the changes are from other snapshots, or from these two in the other order")]
    ForeignChanges,

    /// A pack would hold the `link`, which the options forbid for this `cause`.
    /// Under the `suggested_root`, absolute links would resolve.
    #[error("{}: {cause}", Escaped(link))]
    CannotPackLink { link: Vec<u8>, cause: String, suggested_root: Option<Vec<u8>> },

    /// A strict pack would not pass a strict check, for this finding.
    #[error("{0}, which strict restorers refuse")]
    NotStrict(Box<Finding>),

    /// A pack would pass one of its quotas, as this finding says.
    #[error("{0}")]
    PackTooLarge(Box<Finding>),

    /// A file kept changing, or vanished, as this warning says, and the pack may not or cannot go on without it.
    #[error("{}: {}", Escaped(&.0.path), .0.message)]
    SourceChanged(Box<Warning>),

    /// A member kept changing when it was first packed, and a repack is to fail for that.
    #[error("{}: it kept changing when it was first packed", Escaped(.0))]
    TornMember(Vec<u8>),

    /// The output of a pack is a terminal.
    #[error("an archive is not written to a terminal")]
    OutputIsTerminal,

    /// The output of a pack is standard output, and the process was started without one.
    #[error("standard output is closed, so the archive has nowhere to go")]
    OutputIsClosed,

    /// A checkpoint is to be written somewhere else than to a file in the directory of this base.
    #[error("{}: a checkpoint must be a file in the same directory as its base", Escaped(.0))]
    BaseNotBeside(Vec<u8>),

    /// The output of a pack is an archive that the pack is made from, as a base.
    #[error("{}: it is a base of the checkpoint, and is not overwritten", Escaped(.0))]
    OutputIsBase(Vec<u8>),

    /// This checkpoint is among layers. It finds its own bases, and cannot be stacked in that way.
    #[error("{}: this checkpoint cannot be stacked with other layers", Escaped(.0))]
    CheckpointAsLayer(Vec<u8>),

    /// This checkpoint cannot be made whole in place, for this `cause`.
    #[error("{}: it cannot be made whole in place: {cause}", Escaped(path))]
    CannotConsolidate { path: Vec<u8>, cause: String },

    /// The snapshot is a tree, and the destination is no directory.
    #[error("{}: the destination is not a directory", Escaped(.0))]
    DestinationIsFile(Vec<u8>),

    /// The snapshot is one file, and the destination is a directory.
    #[error("{}: the destination is a directory, but the snapshot is one file", Escaped(.0))]
    DestinationIsDirectory(Vec<u8>),

    /// The name `path` in the destination is taken, and so are so many `others`.
    #[error("{} {conflict}{}", Escaped(path), and_more("and so do", *others))]
    NameTaken { path: Vec<u8>, conflict: Conflict, others: u64 },

    /// The member at `path` has a name of more than the `longest` number of bytes that the destination takes.
    #[error("{}: the name is too long for the destination, which takes {longest} bytes", Escaped(path))]
    NameTooLong { path: Vec<u8>, longest: usize },

    /// A restore would make the `link`, which the options forbid for this `cause`.
    #[error("{}: {cause}", Escaped(link))]
    CannotRestoreLink { link: Vec<u8>, cause: String },

    /// The directory `dest` cannot be replaced.
    #[error("cannot replace {}: {obstacle}", escaped(dest))]
    CannotReplace {
        dest: PathBuf,
        #[source]
        obstacle: Obstacle,
    },

    /// The directory `dest` cannot be rolled back.
    #[error("cannot roll back {}: {obstacle}", escaped(dest))]
    CannotRollBack {
        dest: PathBuf,
        #[source]
        obstacle: Obstacle,
    },

    /// A mount could not be made or removed.
    #[error(transparent)]
    Mount(#[from] MountError),
}

/// An option with a value that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidOption {
    /// The root is a relative path.
    #[error("the root must be an absolute path: the one that the top of the tree had when it was captured")]
    RelativeRoot,
    /// There are this many layers, which is more than the limit.
    #[error("there are {0} layers, and the limit is {limit}", limit = limits::LAYERS)]
    TooManyLayers(usize),
    /// This file of patterns is not UTF-8 text.
    #[error("{}: it has NUL bytes, as UTF-16 does; save the patterns as UTF-8, one a line", escaped(.0))]
    BinaryPatternFile(PathBuf),
    /// The globs cannot be compiled, for this reason.
    #[error("{}", Escaped(.0.as_bytes()))]
    BadGlob(String),
    /// A compression level is given for a plain tar.
    #[error("a level needs compression")]
    LevelWithoutCompression,
    /// The compression level is not between 1 and this one.
    #[error("the level must be from 1 to {0}")]
    LevelOutOfRange(i32),
    /// This name for a snapshot's directory in a mount is no file name, or is given twice.
    #[error("{}: each snapshot of a mount needs a file name of its own", Escaped(.0))]
    BadDirectoryName(Vec<u8>),
    /// A checkpoint is to be strict.
    #[error("a checkpoint cannot be strict, since a strict restorer would take it for the whole tree")]
    StrictCheckpoint,
}

fn and_more(words: &str, others: u64) -> String {
    if others == 0 { String::new() } else { format!(" ({words} {others} more)") }
}

impl Error {
    /// A stable word for the kind of failure: the code of a refused archive's first finding, `no-match`, `not-found`,
    /// `permission-denied`, `no-space`, `wrong-region`, `bad-certificate`, `network`, `changed`, `io`, or `unmet` for
    /// any other request that cannot be met.
    pub fn code(&self) -> String {
        let code = match self {
            Error::Refused { first, .. } => return first.code.name(),
            Error::NoMatch(_) | Error::NearMatch { .. } => "no-match",
            Error::Io { error, .. } => match (RemoteError::of(error), error.kind()) {
                (Some(RemoteError::WrongRegion { .. }), _) => "wrong-region",
                (Some(RemoteError::BadCertificate(_)), _) => "bad-certificate",
                (Some(RemoteError::Unreachable(_) | RemoteError::Failing(_)), _) => "network",
                (Some(RemoteError::Changed), _) => "changed",
                (_, io::ErrorKind::NotFound) => "not-found",
                (_, io::ErrorKind::PermissionDenied) => "permission-denied",
                (_, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => "no-space",
                _ => "io",
            },
            Error::Cancelled | Error::InputTooLong(_) => "io",
            _ => "unmet",
        };
        code.into()
    }

    /// What went wrong with a server, if that is the cause.
    pub fn remote(&self) -> Option<&RemoteError> {
        match self {
            Error::Io { error, .. } => RemoteError::of(error),
            _ => None,
        }
    }

    /// The error for an I/O failure on the file, the URL or the member at `path`.
    pub(crate) fn io(path: &[u8], error: io::Error) -> Error {
        if is_caused_by::<Cancelled>(&error) {
            return Error::Cancelled;
        }
        Error::Io { path: url::without_secrets(path).into_owned(), error }
    }

    /// The refusal of `archive` for one `finding`.
    pub(crate) fn refused(archive: &[u8], finding: Finding) -> Error {
        Error::Refused { archive: archive.to_vec(), first: Box::new(finding), others: 0 }
    }
}

/// Says which file an I/O error is about.
pub trait WithPath<T> {
    fn with_path(self, path: &[u8]) -> Result<T>;
}

impl<T, E: Into<io::Error>> WithPath<T> for Result<T, E> {
    fn with_path(self, path: &[u8]) -> Result<T> {
        self.map_err(|error| Error::io(path, error.into()))
    }
}

/// The warning with which a job goes on without the member at `path`, which it could not read.
///
/// It is an error if the trouble is this process's own, because that says nothing of the member.
pub fn skip_unreadable(path: &[u8], error: io::Error) -> Result<Warning> {
    if is_own_trouble(&error) { Err(Error::io(path, error)) } else { Ok(Warning::unreadable(path, &error)) }
}
