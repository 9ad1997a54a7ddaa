//! Tests that drive the real binary, real mounts and real tools.
//!
//! `scripts/test` runs them as root and again as an ordinary user, leaving out the `as_root` modules the second time.

mod support;

mod cache;
mod codecs;
mod diff;
mod faults;
mod guide;
mod images;
mod layers;
mod lifecycle;
mod limits;
mod links;
mod listing;
mod pack;
mod pack_live;
mod restore;
mod strict_restorer;
mod tree;
mod users;
mod validation;
