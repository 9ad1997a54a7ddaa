//! The operations on snapshots. They print nothing, and know nothing of the command line.

pub mod check;
pub mod diff;
pub mod index;
pub mod log;
pub mod pack;
pub mod restore;
