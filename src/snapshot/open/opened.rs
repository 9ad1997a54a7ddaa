//! What every kind of source is given, and what it gives back.

use crate::compress::cache::BlockCache;
use crate::index::store::UnsavedIndex;
use crate::model::code::Code;
use crate::model::error::{Error, Result};
use crate::model::finding::{Findings, Subject};
use crate::model::path;
use crate::model::record::PackRecord;
use crate::snapshot::members::Members;
use crate::snapshot::omit::GitIgnores;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::roots::Roots;
use std::path::PathBuf;
use std::sync::Arc;

/// What an archive is opened for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    /// It is read to be the base of a checkpoint, or to be consolidated, so its identity is needed.
    Base,
    /// The archive itself is read, and never the cache. Far more of its findings are kept.
    Check,
    /// The same, with the findings about single members that only strict restorers mind.
    StrictCheck,
}

impl Purpose {
    pub fn is_check(self) -> bool {
        matches!(self, Purpose::Check | Purpose::StrictCheck)
    }

    /// An empty list for the findings about `subject`.
    pub fn findings(self, subject: Subject) -> Findings {
        let most_of_a_code = if self.is_check() { 100_000 } else { 100 };
        Findings::new(most_of_a_code, subject)
    }
}

/// What the validation of a source rests on, from the firmest to the weakest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// All of it was read.
    #[default]
    Full,
    /// A portable index that is a part of the archive, or that the caller has named.
    Index,
    /// One that was found beside the archive.
    FoundIndex,
}

/// How to read the archives of one source.
#[derive(Clone)]
pub struct Context<'a> {
    pub options: &'a OpenOptions,
    pub purpose: Purpose,
    /// The cache that all of them share.
    pub cache: Arc<BlockCache>,
    /// The components to strip during the scan. A path may name a member as it is stored, so if there are paths, names
    /// are stripped after the scan instead.
    pub strip_components: usize,
    pub roots: Roots,
}

impl<'a> Context<'a> {
    pub fn new(options: &'a OpenOptions, purpose: Purpose, cache: Arc<BlockCache>) -> Self {
        let strips_late = !options.paths.is_empty() && options.from.is_none();
        let given = options.root.as_deref().map(|root| path::bytes(root).to_vec());
        Context {
            options,
            purpose,
            cache,
            strip_components: if strips_late { 0 } else { options.strip_components },
            roots: Roots { given, ..Roots::default() },
        }
    }
}

/// A source that has been read, but has been neither judged nor narrowed to what was asked for.
pub struct Opened {
    pub(in crate::snapshot) members: Members,
    pub findings: Findings,
    /// What the source says of itself.
    pub record: PackRecord,
    /// The files and the directories that it is read from, where they have paths or URLs.
    pub locations: Vec<PathBuf>,
    pub trust: Trust,
    /// What git ignores, if that was read while a directory was captured.
    pub git_ignores: Option<GitIgnores>,
    /// Whether its names are still as stored, although components are to be stripped.
    pub awaits_stripping: bool,
    /// Whether a file was taken as the top.
    pub is_one_file: bool,
    pub unsaved_index: Option<UnsavedIndex>,
    /// What a checkpoint on this archive knows it by, if that has been worked out.
    pub identity_as_base: Option<String>,
}

impl Opened {
    /// Fails if a finding about it is one that `options` do not put up with. `name` is that of the source.
    pub fn require_accepted(&self, name: &[u8], options: &OpenOptions) -> Result<()> {
        require_accepted(&self.findings, name, options)
    }

    pub fn save_index(&mut self) {
        if let Some(index) = self.unsaved_index.take() {
            index.save();
        }
    }
}

/// Fails if one of the `findings` about the source `name` is one that `options` do not put up with.
pub fn require_accepted(findings: &Findings, name: &[u8], options: &OpenOptions) -> Result<()> {
    let refuses = |code: Code| code.refuses(options.salvage);
    let Some(first) = findings.iter().find(|finding| refuses(finding.code)) else { return Ok(()) };
    let count: u64 = findings.counts().iter().filter(|&(&code, _)| refuses(code)).map(|(_, count)| count).sum();
    Err(Error::Refused { archive: name.to_vec(), first: Box::new(first.clone()), others: count - 1 })
}
