//! Why a job could not be done.

use crate::observation::Observation;
use crate::path::Shown;
use std::io;

/// Why a job could not be done. Its text names the cause and, where there is one, the way on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The archive did not pass validation.
    #[error("{}: {first}{}{}", Shown(archive), more(*others), first.code.way_on().map(|way| format!("; {way}")).unwrap_or_default())]
    Refused {
        /// The archive, as it was named.
        archive: Vec<u8>,
        /// The first reason.
        first: Box<Observation>,
        /// How many more there are.
        others: u64,
    },
    /// The host failed on a file.
    #[error("{}: {error}", Shown(path))]
    Io {
        /// The file or the member.
        path: Vec<u8>,
        /// What the host said.
        error: io::Error,
    },
    /// A path that was asked for is not in the snapshot.
    #[error("{}: no such member; `tarview ls` lists them", Shown(.0))]
    NoMatch(Vec<u8>),
    /// The request cannot be met as it stands, and nothing was changed.
    #[error("{0}")]
    Unmet(String),
}

fn more(others: u64) -> String {
    if others == 0 { String::new() } else { format!(" (and {others} more, which `tarview check` lists)") }
}

/// The result of a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Says which file a host error is about.
pub trait About<T> {
    fn about(self, path: &[u8]) -> Result<T>;
}

impl<T, E: Into<io::Error>> About<T> for Result<T, E> {
    fn about(self, path: &[u8]) -> Result<T> {
        self.map_err(|error| Error::Io { path: path.to_vec(), error: error.into() })
    }
}

/// Something that a job left out, changed, or found changing, and went on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// The member, or `.` for the top.
    pub path: Vec<u8>,
    /// A stable word for what happened, such as `vanished`.
    pub code: &'static str,
    /// The same in a sentence.
    pub message: String,
    /// Whether the result lacks something that the user asked for, which makes a command exit 1.
    pub is_exception: bool,
}

impl Remark {
    pub(crate) fn note(path: &[u8], code: &'static str, message: impl Into<String>) -> Self {
        let path = if path.is_empty() { b"." } else { path };
        Remark { path: path.to_vec(), code, message: message.into(), is_exception: false }
    }

    pub(crate) fn exception(path: &[u8], code: &'static str, message: impl Into<String>) -> Self {
        Remark { is_exception: true, ..Remark::note(path, code, message) }
    }

    pub(crate) fn rebased(path: &[u8], stored: &[u8], text: &[u8]) -> Self {
        Remark::note(path, "rebased", format!("the link to {} now says {}", Shown(stored), Shown(text)))
    }

    /// For a member that is left out because the host would not give it.
    pub(crate) fn unreadable(path: &[u8], error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Remark::exception(path, "vanished", "left out: it vanished"),
            _ => Remark::exception(path, "unreadable", format!("left out: {error}")),
        }
    }
}
