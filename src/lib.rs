//! Validate, read, compare, restore and pack tar snapshots, with symlinks confined to the snapshot.
//!
//! [`Snapshot::open`] is the way in, for an archive, a container image or a directory. [`diff`], [`restore`] and
//! [`pack`] work on snapshots, and [`check`] reports on an archive. Mounting is the `tarview` command's job.

// Each module imports only from those before it; `docs/architecture.md` has the map.
mod limits;

mod acl;
mod member;
mod monitor;
mod observation;
mod parallel;
mod path;
mod table;
mod tar_block;

mod host;

mod omit;

mod source;

mod tar;

mod tree;

mod links;

mod findings;

mod error;

mod index;

mod snapshot;

mod diff;
mod pack;
mod restore;

mod fs;

mod mounts;

#[doc(hidden)]
pub mod cli;

pub use diff::{Aspect, Change, DiffOptions, FilePatch, Side, diff, patches};
pub use error::{Error, Remark, Result};
pub use findings::Severity;
pub use limits::Quotas;
pub use links::{OutsideLinks, Verdict};
pub use member::{Kind, Meta, Preserve, Time};
pub use monitor::Monitor;
pub use observation::{Code, Observation};
pub use pack::{Compression, OnChange, Output, PackOptions, PackReport, pack};
pub use restore::{Action, Existing, Owner, RestoreOptions, RestoreReport, restore};
pub use snapshot::{Entry, ImageChoice, OpenOptions, Report, Snapshot, check};
pub use source::Codec;
