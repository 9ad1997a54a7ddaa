//! Leaving things out: exclusions, git's ignore rules, and the record that a pack keeps of both.

mod git;
mod omissions;
mod patterns;
mod record;

pub use git::{GitIgnores, HostRepository};
pub use omissions::Omissions;
pub use patterns::{Exclusions, glob, is_glob};
pub use record::{PackRecord, Rule, RuleKind, Text};
