//! Validate, read, compare, restore and pack tar snapshots, with symlinks confined to the snapshot.
//!
//! [`Snapshot::open`] is the way in, for an archive, a container image or a directory. [`diff`], [`restore`] and
//! [`pack`] work on snapshots, and [`check`] reports on an archive. Mounting is the `tarview` command's job.

// Each folder imports only from those before it; `docs/architecture.md` has the map.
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

mod mount;

#[doc(hidden)]
pub mod cli;

pub use compress::Codec;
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
pub use model::warning::{Warning, WarningCode};
pub use ops::diff::{Aspect, Change, DiffOptions, FilePatch, Side, diff, patches};
pub use ops::pack::{Compression, OnChange, Output, PackOptions, PackReport, pack};
pub use ops::restore::{Action, Existing, Owner, RestoreOptions, RestoreReport, restore};
pub use snapshot::{Entry, OpenOptions, Report, Snapshot, check};
pub use tree::links::{OutsideLinks, Verdict};
pub use work::monitor::Monitor;
