//! Why an archive could not be had from a server, or be given to one.

use std::io::{self, ErrorKind};

/// Why a server could not be used. It is the cause of an [`Error::Io`](crate::Error::Io), and holds no secret.
///
/// ```
/// fn is_missing(error: &tarview::Error) -> bool {
///     matches!(error.remote(), Some(tarview::RemoteError::NotFound))
/// }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum RemoteError {
    /// The server has nothing under that name.
    #[error("the server has no such object")]
    NotFound,
    /// The server has no bucket of that name.
    #[error("the server has no such bucket")]
    NoSuchBucket,
    /// The server does not allow the request, and gave this `answer`. It `had_credentials`, or was anonymous.
    #[error("access is denied ({answer}){}", if *had_credentials { "" } else { ", and no credentials were found" })]
    Denied { answer: String, had_credentials: bool },
    /// The request was signed for the region `used`. The server may have said which is the `right` one.
    #[error("the bucket is not in the region {used}{}", but_in(right.as_deref()))]
    WrongRegion { used: String, right: Option<String> },
    /// The server's certificate was not accepted, for this reason.
    #[error("the server's certificate is not accepted: {0}")]
    BadCertificate(String),
    /// No connection could be made, for this reason.
    #[error("the server cannot be reached: {0}")]
    Unreachable(String),
    /// The server kept failing, most lately in this way.
    #[error("the server keeps failing: {0}")]
    Failing(String),
    /// The object is no longer the one that was opened.
    #[error("the object was replaced or deleted after it was opened")]
    Changed,
    /// The server gave an answer that trying again would not change, as this text says.
    #[error("{0}")]
    Unusable(String),
    /// The URL, a header or a setting of this machine is wrong, as this text says.
    #[error("{0}")]
    BadSetting(String),
    /// An upload failed for this `cause`, and the parts of the upload with this `id` could not be removed either.
    #[error("{cause}; the parts of its upload {id} could not be removed")]
    PartsLeft { cause: String, id: String },
}

fn but_in(region: Option<&str>) -> String {
    region.map(|region| format!(", but in {region}")).unwrap_or_default()
}

impl RemoteError {
    /// The one that `error` was made from, if any.
    pub(crate) fn of(error: &io::Error) -> Option<&RemoteError> {
        error.get_ref()?.downcast_ref()
    }

    /// Whether the same request may well succeed a moment later.
    pub(crate) fn is_passing(&self) -> bool {
        matches!(self, RemoteError::Unreachable(_) | RemoteError::Failing(_))
    }
}

impl From<RemoteError> for io::Error {
    fn from(error: RemoteError) -> io::Error {
        let kind = match error {
            RemoteError::NotFound | RemoteError::NoSuchBucket => ErrorKind::NotFound,
            RemoteError::Denied { .. } => ErrorKind::PermissionDenied,
            _ => ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}
