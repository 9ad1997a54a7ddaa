//! Telling failures of this process, such as a lack of memory, from failures of the file that it is working on.

use super::remote_error::RemoteError;
use rustix::io::Errno;
use std::io;

/// Whether `error` says that this process or the machine has run out of something, or has lost the server that holds
/// the archive. Such an error says nothing about one file.
pub fn is_own_trouble(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
        || is_caused_by::<NoProc>(error)
        || is_caused_by::<RemoteError>(error)
        || error.kind() == io::ErrorKind::OutOfMemory
}

/// The cause of an I/O error when a call needs a path in `/proc`.
#[derive(Debug, thiserror::Error)]
#[error("this needs /proc, which is not mounted")]
pub struct NoProc;

/// The cause of an I/O error that stops work because the caller has cancelled it.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Cancelled;

/// Whether `error` was made from a cause of type `T`.
pub fn is_caused_by<T: std::error::Error + 'static>(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<T>())
}
