//! Validate, read, compare, restore, pack and mount tar snapshots, with symlinks confined to the snapshot.
//!
//! [`Snapshot::open`] is the way in: from an archive, a container image, a directory, or a [`Blob`] of your own.
//! [`diff`], [`restore`], [`pack`] and `mount` work on snapshots, and [`check`] reports on an archive. [`checkpoint`]
//! packs only what has changed, and [`log`](fn@log) follows a path through many snapshots.
//!
//! | Feature | What it adds |
//! |---|---|
//! | `mount` | `mount` and `enable_prefetch`, with FUSE |
//! | `remote` | `Remote::new`, for `http://`, `https://` and `s3://` URLs |
//! | `cli` | The `tarview` command. It is on by default, and turns on the other two. |

// Some of the crate's own functions have no caller but the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

// Each folder imports only from those before it. `docs/architecture.md` has the map.
mod model;

mod work;

mod host;

mod blob;

mod compress;

mod tar;

mod tree;

mod index;

mod snapshot;

mod ops;

#[cfg(feature = "mount")]
mod mount;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

pub use blob::identity::Identity;
#[cfg(feature = "remote")]
pub use blob::remote::options::RemoteOptions;
pub use blob::store::Remote;
pub use blob::{Advice, Blob};
pub use compress::format::Codec;
pub use index::directory::user_cache_directory;
pub use model::code::{Code, Severity};
pub use model::error::{Error, InvalidOption, Result};
pub use model::finding::Finding;
pub use model::hint::Hint;
pub use model::image_choice::ImageChoice;
pub use model::limits::Quotas;
pub use model::member::{Kind, Meta, Time};
pub use model::mount_error::MountError;
pub use model::obstacle::{Conflict, Obstacle};
pub use model::preserve::Preserve;
pub use model::remote_error::RemoteError;
pub use model::warning::{Warning, WarningCode};
#[cfg(feature = "mount")]
pub use mount::{
    options::MountOptions, prefetch::helper::enable_prefetch, session::Mount, session::mount, session::mount_each,
};
pub use ops::check::{Report, check};
pub use ops::diff::change::{Aspect, Change, Side};
pub use ops::diff::diff;
pub use ops::diff::options::DiffOptions;
pub use ops::diff::patch::{FilePatch, patches};
pub use ops::index::{IndexReport, index};
pub use ops::log::{Event, Step, log};
pub use ops::pack::checkpoint::{Base, checkpoint};
pub use ops::pack::compress::Compression;
pub use ops::pack::consolidate::consolidate;
pub use ops::pack::options::{OnChange, PackOptions, PackReport};
pub use ops::pack::output::Output;
pub use ops::pack::pack;
pub use ops::restore::options::{Existing, Owner, RestoreOptions};
pub use ops::restore::report::{Action, RestoreReport};
pub use ops::restore::restore;
pub use snapshot::Snapshot;
pub use snapshot::content::FileReader;
pub use snapshot::entry::Entry;
pub use snapshot::open::Series;
pub use snapshot::options::{OpenOptions, Validation};
pub use snapshot::source::Source;
pub use tree::links::{OutsideLinks, Verdict};
pub use work::budget::{Budget, set_budget};
pub use work::monitor::Monitor;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryPage;
