//! Why a job could not be done.

use super::acl;
use super::finding::Finding;
use super::path::Escaped;
use rustix::io::Errno;
use std::io;

/// Why a job could not be done. Its text names the cause and, where there is one, the way on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The archive did not pass validation.
    #[error("{}: {first}{}{}", Escaped(archive), more(*others), first.code.hint().map(|way| format!("; {way}")).unwrap_or_default())]
    Refused {
        /// The archive, as it was named.
        archive: Vec<u8>,
        /// The first reason.
        first: Box<Finding>,
        /// How many more there are.
        others: u64,
    },
    /// The host failed on a file.
    #[error("{}: {error}", Escaped(path))]
    Io {
        /// The file or the member.
        path: Vec<u8>,
        /// What the host said.
        error: io::Error,
    },
    /// A path that was asked for is not in the snapshot.
    #[error("{}: no such member; `tarview ls` lists them", Escaped(.0))]
    NoMatch(Vec<u8>),
    /// The request cannot be met as it stands, and nothing was changed.
    #[error("{0}")]
    Unmet(String),
}

impl Error {
    /// A stable word for the kind of failure: the code of a refused archive's first finding, `no-match`, `not-found`,
    /// `permission-denied`, `no-space`, `io` or `unmet`.
    pub fn code(&self) -> String {
        match self {
            Error::Refused { first, .. } => first.code.name(),
            Error::NoMatch(_) => "no-match".into(),
            Error::Unmet(_) => "unmet".into(),
            Error::Io { error, .. } => match error.kind() {
                io::ErrorKind::NotFound => "not-found".into(),
                io::ErrorKind::PermissionDenied => "permission-denied".into(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "no-space".into(),
                _ => "io".into(),
            },
        }
    }
}

fn more(others: u64) -> String {
    if others == 0 { String::new() } else { format!(" (and {others} more, which `tarview check` lists)") }
}

/// The result of a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Says which file a host error is about.
pub trait WithPath<T> {
    fn with_path(self, path: &[u8]) -> Result<T>;
}

impl<T, E: Into<io::Error>> WithPath<T> for Result<T, E> {
    fn with_path(self, path: &[u8]) -> Result<T> {
        self.map_err(|error| Error::Io { path: path.to_vec(), error: error.into() })
    }
}

/// Something that a job left out, changed, or found changing, and went on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The member, or `.` for the top.
    pub path: Vec<u8>,
    /// A stable word for what happened, such as `vanished`.
    pub code: &'static str,
    /// The same in a sentence.
    pub message: String,
    /// Whether the result lacks something that the user asked for, which makes a command exit 1.
    pub is_exception: bool,
}

impl Warning {
    /// The code for a member that changed each time that it was read, and is stored all the same.
    pub(crate) const KEPT_CHANGING: &str = "kept-changing";

    pub(crate) fn note(path: &[u8], code: &'static str, message: impl Into<String>) -> Self {
        let path = if path.is_empty() { b"." } else { path };
        Warning { path: path.to_vec(), code, message: message.into(), is_exception: false }
    }

    pub(crate) fn exception(path: &[u8], code: &'static str, message: impl Into<String>) -> Self {
        Warning { is_exception: true, ..Warning::note(path, code, message) }
    }

    pub(crate) fn rebased(path: &[u8], stored: &[u8], text: &[u8]) -> Self {
        Warning::note(path, "rebased", format!("the link to {} now says {}", Escaped(stored), Escaped(text)))
    }

    /// For the xattr `name`, which is not kept. Every file on an SELinux system has a label, so that goes unsaid.
    pub(crate) fn dropped_xattr(path: &[u8], name: &[u8]) -> Option<Self> {
        let (code, what) = match name {
            b"security.selinux" => return None,
            b"security.capability" => ("capability", "its capabilities are".into()),
            _ if acl::is_acl(name) => ("acl", "its ACL is".into()),
            _ => ("xattr", format!("its xattr {} is", Escaped(name))),
        };
        Some(Warning::note(path, code, format!("{what} dropped; see --preserve xattrs")))
    }

    pub(crate) fn set_id(path: &[u8]) -> Self {
        Warning::note(path, "set-id", "its setuid and setgid bits are cleared")
    }

    pub(crate) fn narrowed(path: &[u8], from: u32, to: u32) -> Self {
        let cause = "so that nobody gains by the loss of its owner, group or ACL";
        Warning::note(path, "narrowed", format!("its mode is narrowed from {from:o} to {to:o}, {cause}"))
    }

    /// The same as [`Warning::unreadable`], unless the trouble is our own and says nothing of the member.
    pub(crate) fn lost(path: &[u8], error: io::Error) -> Result<Self> {
        if is_own_trouble(&error) { Err(error).with_path(path) } else { Ok(Warning::unreadable(path, &error)) }
    }

    /// For a member that is left out because the host would not give it.
    pub(crate) fn unreadable(path: &[u8], error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Warning::exception(path, "vanished", "left out: it vanished"),
            _ => Warning::exception(path, "unreadable", format!("left out: {error}")),
        }
    }
}

/// Whether `error` says that this process or the machine has run out of something, and nothing about the file.
pub fn is_own_trouble(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
        || error.get_ref().is_some_and(|cause| cause.is::<NoProc>())
        || error.kind() == io::ErrorKind::OutOfMemory
}

#[derive(Debug, thiserror::Error)]
#[error("this needs /proc, which is not mounted")]
pub struct NoProc;
