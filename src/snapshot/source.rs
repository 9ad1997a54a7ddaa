//! What a snapshot is opened from.

use super::options::OpenOptions;
use crate::blob::Blob;
use crate::model::error::{Result, WithPath};
use crate::model::path;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What to open. Any path converts to one.
#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    /// An archive, a pipe, a block device or a directory.
    Path(PathBuf),
    /// An archive in a store of the caller's own.
    Blob(Arc<dyn Blob>),
}

impl Source {
    /// The source for a `blob` of your own, or for an archive in a `Vec<u8>`.
    pub fn blob(blob: impl Blob + 'static) -> Source {
        Source::Blob(Arc::new(blob))
    }

    /// What to call it in a message.
    pub(crate) fn name(&self) -> &[u8] {
        match self {
            Source::Path(path) => path::bytes(path),
            Source::Blob(blob) => blob.name(),
        }
    }

    /// Its path, if it is a directory.
    pub(crate) fn as_directory(&self, options: &OpenOptions) -> Result<Option<&Path>> {
        match self {
            Source::Path(path) if !options.means_stdin(path) => {
                Ok(path.metadata().with_path(self.name())?.is_dir().then_some(path))
            }
            _ => Ok(None),
        }
    }
}

impl<P: AsRef<Path>> From<P> for Source {
    fn from(path: P) -> Source {
        Source::Path(path.as_ref().into())
    }
}
