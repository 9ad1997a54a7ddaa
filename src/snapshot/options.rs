//! How to open a snapshot.

use crate::index;
use crate::model::image_choice::ImageChoice;
use crate::model::limits::Quotas;
use crate::work::monitor::Monitor;
use std::path::PathBuf;

/// How to open a snapshot. Most fields are the command-line option of the same name.
#[derive(Clone, Debug)]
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
    /// Where indexes are kept, or `None` for no cache. The default is `$XDG_CACHE_HOME/tarview`.
    pub cache: Option<PathBuf>,
    /// Bytes of memory for decoded blocks, or `None` to suit the archive.
    pub cache_size: Option<u64>,
    /// Most of the contents will be read, as by a restore. A stream that cannot be entered in the middle is then kept in
    /// a temporary file as it is validated, where there is ample room, and is not decoded twice.
    pub read_all: bool,
    /// Where opening, and later jobs on the snapshot, report progress.
    pub monitor: Monitor,
}

impl Default for OpenOptions {
    fn default() -> Self {
        OpenOptions {
            root: None,
            strip_components: 0,
            from: None,
            ignore_zeros: false,
            salvage: false,
            quotas: Quotas::default(),
            layers: Vec::new(),
            image: None,
            paths: Vec::new(),
            allow_unmatched: false,
            exclude: Vec::new(),
            exclude_from: Vec::new(),
            gitignore: false,
            cache: index::directory(),
            cache_size: None,
            read_all: false,
            monitor: Monitor::default(),
        }
    }
}
