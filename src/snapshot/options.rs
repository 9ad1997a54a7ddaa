//! How to open a snapshot.

use crate::blob::store::Remote;
use crate::model::image_choice::ImageChoice;
use crate::model::limits::Quotas;
use crate::model::path;
use crate::model::url::is_url;
use crate::work::monitor::Monitor;
use std::path::{Path, PathBuf};

/// How far an archive is validated when it is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Validation {
    /// By its portable index if it is remote and has one that can be used, and otherwise in full.
    #[default]
    Auto,
    /// All of it is read first, and no portable index is believed.
    Full,
    /// The headers in its portable index are validated now, and each piece of the archive when that is read.
    Index,
}

/// How to open a snapshot. Most fields are the command-line option of the same name.
///
/// By default nothing is read or written but the source and temporary files: there is no cache, and `-` and URLs are
/// file names.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// The absolute path that the top of the tree had when it was captured.
    pub root: Option<PathBuf>,
    /// Leading components to take off each name in an archive.
    pub strip_components: usize,
    /// The member to take as the top, after stripping. If it is a file, the snapshot is that file alone.
    pub from: Option<Vec<u8>>,
    /// Read on past an end marker.
    pub ignore_zeros: bool,
    /// Serve the sound members of an archive that would be refused.
    pub salvage: bool,
    /// How much it may hold.
    pub quotas: Quotas,
    /// OCI layers, or later GNU incremental dumps, to stack on it, in order.
    pub layers: Vec<PathBuf>,
    /// Open it as a container image.
    pub image: Option<ImageChoice>,
    /// Member paths or globs. If there are any, walks and jobs take only those, with what is below them.
    pub paths: Vec<Vec<u8>>,
    /// One of `paths` that names nothing is no error, as suits one side of a diff.
    pub allow_unmatched: bool,
    /// Patterns, in gitignore syntax, for what walks and jobs leave out.
    pub exclude: Vec<String>,
    /// Files of such patterns, which count before `exclude`.
    pub exclude_from: Vec<PathBuf>,
    /// Leave out what git ignores, but for tracked files and `.git` itself.
    pub gitignore: bool,
    /// With `gitignore`, follow the user's own configuration too, which is in their home directory.
    pub user_git_config: bool,
    /// Take the path `-`, as the source or as a layer, for standard input.
    pub dash_is_stdin: bool,
    /// The way to servers. With it, a source, a layer or an index may be a URL.
    pub remote: Option<Remote>,
    /// How far to validate it now.
    pub validation: Validation,
    /// The portable index to use, in place of one in the archive or beside it.
    pub index: Option<PathBuf>,
    /// Take no portable index that merely lies beside the archive, as a restore that deletes requires.
    pub ignore_index_beside: bool,
    /// Where indexes are kept, such as the [`user_cache_directory`](crate::user_cache_directory).
    pub cache: Option<PathBuf>,
    /// Bytes of memory for decoded blocks, or `None` to suit the archive and the [`Budget`](crate::Budget).
    pub cache_size: Option<u64>,
    /// Most of the contents will be read, as by a restore. A stream that cannot be entered in the middle is then kept
    /// in a temporary file as it is validated, where there is ample room, and is not decoded twice.
    pub read_all: bool,
    /// Where opening, and later jobs on the snapshot, report progress.
    pub monitor: Monitor,
}

impl OpenOptions {
    pub(crate) fn means_stdin(&self, path: &Path) -> bool {
        self.dash_is_stdin && path == Path::new("-")
    }

    /// The way to the server, if `path` is a URL.
    pub(crate) fn remote_for(&self, path: &Path) -> Option<&Remote> {
        self.remote.as_ref().filter(|_| is_url(path::bytes(path)))
    }

    /// The options for all of an archive as it is stored, with only the means of getting at it kept.
    pub(crate) fn for_stored_archive(&self) -> OpenOptions {
        let OpenOptions { quotas, cache, cache_size, monitor, remote, validation, .. } = self.clone();
        OpenOptions { quotas, cache, cache_size, monitor, remote, validation, ..OpenOptions::default() }
    }
}
