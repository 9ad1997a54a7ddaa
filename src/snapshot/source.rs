//! What a snapshot is opened from.

use super::options::OpenOptions;
use crate::blob::Blob;
use crate::model::error::{Result, WithPath};
use crate::model::path;
use crate::model::url::without_secrets;
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What to open. Any path converts to one.
#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    /// An archive, a pipe, a block device or a directory. With [`OpenOptions::remote`], it may be a URL.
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
    pub(crate) fn name(&self) -> Cow<'_, [u8]> {
        match self {
            Source::Path(path) => without_secrets(path::bytes(path)),
            Source::Blob(blob) => blob.name().into(),
        }
    }

    /// Its path, if it is a directory.
    pub(crate) fn as_directory(&self, options: &OpenOptions) -> Result<Option<&Path>> {
        match self {
            Source::Path(path) if !options.means_stdin(path) && options.remote_for(path).is_none() => {
                Ok(path.metadata().with_path(&self.name())?.is_dir().then_some(path))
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
