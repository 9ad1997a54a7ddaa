//! Reaching an open descriptor by a path in `/proc`.

use crate::model::trouble::NoProc;
use rustix::fd::AsRawFd;
use rustix::io::Errno;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

/// A path for an open descriptor, for the calls that take no descriptor.
pub fn proc_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// The error for a call on a [`proc_path`], which says so if it is `/proc` that is missing and not the file.
pub fn proc_error(error: Errno) -> io::Error {
    if error == Errno::NOENT && !Path::new("/proc/self/fd").exists() { io::Error::other(NoProc) } else { error.into() }
}
