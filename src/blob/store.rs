//! The way to archives that have URLs. All that needs a network library lies behind [`Store`].

use super::Blob;
use crate::work::monitor::Monitor;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

/// Connections to servers, with what has been fetched from them. Clones share both.
///
/// With one in [`OpenOptions::remote`](crate::OpenOptions::remote), a name that starts with `http://`, `https://` or
/// `s3://` is a URL. Making one takes the `remote` feature.
#[derive(Clone)]
pub struct Remote(pub(crate) Arc<dyn Store>);

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Remote")
    }
}

/// On whose behalf an object is read.
#[derive(Clone)]
pub struct Requester {
    /// Cancelling this ends any wait for the server.
    pub monitor: Monitor,
    /// The most bytes to copy from a server that has no ranges.
    pub most_copied: u64,
}

pub trait Store: Send + Sync {
    /// The object at `url`, in the version that it has now.
    fn open(&self, url: &[u8], requester: Requester) -> io::Result<Arc<dyn Blob>>;

    /// Gets ready to write the object at `url`. Nothing is sent yet.
    fn create(&self, url: &[u8], monitor: &Monitor) -> io::Result<Box<dyn Upload>>;

    /// Removes the parts of the upload to `url` with this `id`, which another process has left.
    fn abandon(&self, url: &[u8], id: &str) -> io::Result<()>;
}

/// Is given the URL and the id of an upload that has started. What it returns is dropped when that has ended.
pub type OnUpload = fn(&str, &str) -> Box<dyn std::any::Any>;

/// An object that is being written. It appears only when it is finished.
pub trait Upload: Write {
    /// Tells the server of it now, which shows whether the server would take it.
    fn start(&mut self) -> io::Result<()>;

    /// Gives the object its name. If that fails, the upload is still to be abandoned.
    fn finish(&mut self) -> io::Result<()>;

    /// Removes what has been sent. If that cannot be done, it returns what the server knows the upload by.
    fn abandon(&mut self) -> Result<(), String>;
}
