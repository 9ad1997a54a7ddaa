//! Telling what a chain of GNU incremental dumps lacks from what was excluded from it.
//!
//! A listing marks a file that has not changed and a file that was excluded in the same way, and no dump says which
//! level it is. So one dump that lists a file which it does not hold is always incomplete. In a chain, such a file is
//! taken as excluded where the first dump shows a pattern that accounts for it. `docs/layers.md` has the rules.

use super::dump_state::{Sighting, Unheld};
use super::{AddError, Builder};
use crate::model::code::Code;
use crate::model::finding::{Finding, Findings};
use crate::model::hint::Hint;
use crate::model::path::{self, Escaped};
use crate::tree::{Id, Node, TOP};
use hashbrown::HashSet;
use zerocopy::FromZeros;

/// If it takes more patterns than this to account for what the first dump lacks, that dump is not a full one.
const MOST_PATTERNS: usize = 20;

/// The layer that first listed a file, its directory and its name.
type Missing<'a> = (u8, Id, &'a [u8]);

/// An exclusion that would account for a file.
#[derive(PartialEq, Eq, Hash)]
enum Pattern<'a> {
    /// `*.o`, where no file with that extension is held.
    Extension(&'a [u8]),
    /// `cache/*`, where that directory holds nothing.
    Contents(&'a [u8]),
    Name(&'a [u8]),
}

fn extension(name: &[u8]) -> Option<&[u8]> {
    Some(path::host(name).extension()?.as_encoded_bytes())
}

impl Builder {
    /// Whether every file is over a second younger than some directory that lacks files. A full dump would also hold
    /// those that were there when that directory last changed.
    pub(super) fn holds_only_recent_files(&self, unheld: &Unheld) -> bool {
        let nanos = |node: &Node| i128::from(node.mtime) * 1_000_000_000 + i128::from(node.nanos);
        let Some(oldest_dir) = unheld.files.keys().map(|&(dir, _)| nanos(&self.nodes[dir as usize])).min() else {
            return false;
        };
        // GNU's own format has whole seconds, in which a moment can look like one second.
        let is_recent = |file: &Node| nanos(file) - oldest_dir > 1_000_000_000;
        self.nodes.iter().filter(|node| !node.is_dir()).all(is_recent)
    }

    /// The path of each file of `unheld` that is neither `missing` nor held by a later dump.
    pub(super) fn excluded(&self, unheld: &Unheld, missing: &[Missing<'_>]) -> Vec<Vec<u8>> {
        let missing: HashSet<(Id, &[u8])> = missing.iter().map(|&(_, dir, name)| (dir, name)).collect();
        let is_excluded =
            |(dir, name): &&(Id, Vec<u8>)| !missing.contains(&(*dir, &name[..])) && self.child(*dir, name).is_none();
        unheld.files.keys().filter(is_excluded).map(|(dir, name)| path::join(&self.path(*dir), name)).collect()
    }

    /// Adds a node for each file that is missing, and one finding for them all.
    pub(super) fn mark_missing(
        &mut self,
        mut missing: Vec<Missing<'_>>,
        findings: &mut Findings,
    ) -> Result<(), AddError> {
        missing.sort_unstable();
        let Some(&(layer, dir, name)) = missing.first() else { return Ok(()) };
        let example = path::join(&self.path(dir), name);
        let files = match missing.len() - 1 {
            0 => Escaped(&example).to_string(),
            others => format!("{} and {others} more", Escaped(&example)),
        };
        let (subject, hint) = match layer {
            0 => ("this GNU incremental dump lacks", Hint::OpenFullDump),
            _ => ("the dumps before this GNU incremental dump lack", Hint::GiveEveryDump),
        };
        let cause = format!("{subject} {files}, which it lists, so the tree is incomplete");
        let layer = (self.layer > 0).then_some(layer.into());
        findings.push(Finding { layer, ..Finding::new(Code::IncompleteDump, cause).with_hint(hint) });
        missing.into_iter().try_for_each(|(_, dir, name)| self.push_missing(dir, name))
    }

    pub(super) fn push_missing(&mut self, dir: Id, name: &[u8]) -> Result<(), AddError> {
        self.push(dir, name, Node { flags: Node::MISSING | Node::GONE, ..Node::new_zeroed() }).map(drop)
    }

    /// Each file that no exclusion accounts for.
    pub(super) fn missing<'a>(&self, unheld: &'a Unheld) -> Vec<Missing<'a>> {
        if unheld.files.is_empty() {
            return Vec::new();
        }
        let held = (1..self.nodes.len() as Id).filter(|&id| !self.nodes[id as usize].is_dir());
        let held_extensions: HashSet<&[u8]> = held.filter_map(|id| extension(self.name(id))).collect();
        let pattern = |dir: Id, name: &'a [u8]| match extension(name) {
            Some(extension) if !held_extensions.contains(extension) => Pattern::Extension(extension),
            _ if self.nodes[dir as usize].size == 0 => Pattern::Contents(self.name(dir)),
            _ => Pattern::Name(name),
        };
        let files = || unheld.files.iter().map(|((dir, name), &sighting)| (*dir, &name[..], sighting));
        let of_first_dump = || files().filter(|(.., sighting)| sighting.layer == 0);
        let patterns: HashSet<Pattern<'_>> = of_first_dump().map(|(dir, name, _)| pattern(dir, name)).collect();
        let is_held_later = |dir: Id, name: &[u8]| self.child(dir, name).is_some();
        // A full dump holds more files than were excluded from it one by one.
        let single_names = patterns.iter().filter(|pattern| matches!(pattern, Pattern::Name(_))).count();
        let starts_with_full_dump = self.layer > 0
            && single_names <= unheld.held_at_first
            && !unheld.starts_late
            && patterns.len() <= MOST_PATTERNS
            && !of_first_dump().any(|(dir, name, _)| is_held_later(dir, name));
        let is_missing = |&(dir, name, sighting): &(Id, &'a [u8], Sighting)| {
            if sighting.layer == 0 {
                return !starts_with_full_dump && !is_held_later(dir, name);
            }
            let is_known = patterns.contains(&pattern(dir, name)) || patterns.contains(&Pattern::Name(name));
            sighting.is_misplaced || !is_known || !starts_with_full_dump
        };
        files().filter(is_missing).map(|(dir, name, sighting)| (sighting.layer, dir, name)).collect()
    }

    fn path(&self, id: Id) -> Vec<u8> {
        let ancestry = std::iter::successors(Some(id), |&id| Some(self.nodes[id as usize].parent));
        let mut names: Vec<_> = ancestry.take_while(|&id| id != TOP).map(|id| self.name(id)).collect();
        names.reverse();
        names.join(&b'/')
    }
}
