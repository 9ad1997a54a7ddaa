//! Leaving things out: exclusions, git's ignore rules, and the record that a pack keeps of both.

mod git;
pub mod host_repository;
mod omissions;
mod patterns;

pub use git::GitIgnores;
pub use host_repository::HostRepository;
pub use omissions::Omissions;
pub use patterns::{Exclusions, glob, is_glob};
