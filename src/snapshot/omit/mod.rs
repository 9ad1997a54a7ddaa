//! Leaving things out: exclusions, git's ignore rules, and the record that a pack keeps of both.

mod git;
mod omissions;
mod patterns;

pub use git::{GitIgnores, HostRepository};
pub use omissions::Omissions;
pub use patterns::{Exclusions, glob, is_glob};
