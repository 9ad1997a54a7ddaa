//! Tests that drive the real binary, real mounts and real tools.
//!
//! `scripts/test` runs them as root and again as an ordinary user, leaving out the `as_root` modules the second time.

mod support;

mod access;
mod acls;
mod cache;
mod checkpoint_histories;
mod checkpoints;
mod codecs;
mod destinations;
mod diff;
mod dumps;
mod exclusions;
mod faults;
mod fstab;
mod growth;
mod guide;
mod history;
mod image_quirks;
mod images;
mod layers;
mod library;
mod lifecycle;
mod limits;
mod links;
mod listing;
mod own_trouble;
mod pack;
mod pack_live;
mod pack_output;
mod portable_index;
mod remote;
mod remote_access;
mod remote_faults;
mod remote_fetching;
mod remote_upload;
mod restore;
mod rollback;
mod run;
mod run_endings;
mod run_project;
mod run_saving;
mod salvage;
mod strict_restorer;
mod summaries;
mod top;
mod tree;
mod unchanged_files;
mod users;
mod validation;
mod workspace;
