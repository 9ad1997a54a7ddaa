//! Stripping components where paths are asked for too. A path may name a member as it is stored or as it is stripped.

use super::opened::Purpose;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::{Findings, Subject};
use crate::snapshot::select::{self, Match};
use crate::tree::build::derive::Stripping;
use crate::tree::walk::Walk;
use crate::tree::{Id, TOP, Tree, links};
use hashbrown::HashSet;

pub struct Stripped {
    pub tree: Tree,
    /// What each path names in that tree.
    pub matches: Vec<Match>,
    /// Clashes among those members.
    pub findings: Findings,
}

/// `tops` and all that is below them.
fn with_descendants(tree: &Tree, tops: &[Id]) -> HashSet<Id> {
    let mut ids = HashSet::new();
    for &top in tops {
        if ids.insert(top) {
            ids.extend(Walk::new(tree, top));
        }
    }
    ids
}

/// Strips `count` components off the names of `stored`, the tree of the source `name`. If there are `paths`, only the
/// members that they name can clash.
pub fn by_paths(stored: &Tree, count: usize, paths: &[Vec<u8>], roots: &[Vec<u8>], name: &[u8]) -> Result<Stripped> {
    let stripping = Stripping::new(stored, count).with_path(name)?;
    let as_stored = select::find(stored, paths, &[])?;
    let as_stripped = select::find(&stripping.names, paths, roots)?;
    let mut picks = Vec::new();
    for (as_stored, as_stripped) in as_stored.iter().zip(&as_stripped) {
        picks.push(pick(stored, &stripping, as_stored, as_stripped)?);
    }

    let mut findings = Purpose::Read.findings(Subject::default());
    let picked = if picks.is_empty() { stored.ids().collect() } else { picks.iter().flatten().copied().collect() };
    let tree = links::finish_tree(stripping.build(&picked, &mut findings).with_path(name)?);
    let mut matches = Vec::new();
    for ((members, as_stored), as_stripped) in picks.iter().zip(as_stored).zip(as_stripped) {
        let ids: HashSet<Id> = members.iter().filter_map(|&id| tree.lookup(&stripping.path(id)?)).collect();
        let is_glob = as_stored.is_glob && as_stripped.is_glob;
        // A glob names each member that it matches, and any other path only the highest.
        let is_named = |&id: &Id| is_glob || !ids.contains(&tree.node(id).parent);
        let names_top = as_stripped.ids.contains(&TOP);
        let ids = if names_top { vec![TOP] } else { ids.iter().copied().filter(is_named).collect() };
        matches.push(Match { path: as_stored.path, ids, is_glob });
    }
    Ok(Stripped { tree, matches, findings })
}

/// The members that one path picks, given what it names in each reading. It is an error if the two disagree.
fn pick(stored: &Tree, stripping: &Stripping<'_>, as_stored: &Match, as_stripped: &Match) -> Result<HashSet<Id>> {
    let mut by_stored_name = with_descendants(stored, &as_stored.ids);
    by_stored_name.retain(|&id| stripping.path(id).is_some());
    let names = with_descendants(&stripping.names, &as_stripped.ids);
    let by_stripped_name: HashSet<Id> = names.into_iter().flat_map(|name| stripping.members(name)).copied().collect();
    let path = as_stored.path.clone();
    let Some(&first_stored) = as_stored.ids.iter().min() else { return Ok(by_stripped_name) };
    if by_stored_name.is_empty() && by_stripped_name.is_empty() {
        return Err(Error::StrippedAway(path));
    }
    if by_stripped_name.is_empty() || by_stored_name == by_stripped_name {
        return Ok(by_stored_name);
    }
    let only_stripped = by_stripped_name.difference(&by_stored_name).min();
    let other = only_stripped.or(by_stripped_name.iter().min()).map_or_else(Vec::new, |&id| stored.path(id));
    Err(Error::AmbiguousPath { path, as_stored: stored.path(first_stored), as_stripped: other })
}
