//! Moving the top to where it was asked to be, and finding the members that paths name.

use super::opened::Opened;
use super::strip;
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::path;
use crate::snapshot::members::Members;
use crate::snapshot::omitted;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::select::{self, Choice, Match, Selection};
use crate::tree::build::Builder;
use crate::tree::{Id, TOP, Tree, links};

/// What is left of `opened` under `options`, and which of its members `selection` takes. `name` is that of the source.
pub fn narrow(
    mut opened: Opened,
    selection: Selection,
    name: &[u8],
    options: &OpenOptions,
) -> Result<(Opened, Choice)> {
    let mut matches = None;
    if opened.awaits_stripping {
        let (stripped, picked) = strip_late(opened, name, options)?;
        opened = stripped;
        matches = options.from.is_none().then_some(picked);
    }
    // This comes before the top moves, since the rules from above it count.
    read_git_ignores(&mut opened, options)?;
    // A directory has been captured from the new top.
    if let Some(from) = options.from.as_deref().filter(|_| !opened.members.is_directory()) {
        opened = move_top(opened, from)?;
    }
    let matches = match matches {
        Some(matches) => matches,
        None => select::find(&opened.members.tree, &options.paths, &opened.members.roots.all())?,
    };
    let selection = Selection { git: opened.git_ignores.take(), ..selection };
    if opened.findings.has(Code::IncompleteDump) && lacks_only_what_is_excluded(&opened.members.tree, &selection) {
        opened.findings = opened.findings.without(Code::IncompleteDump);
    }
    let choice = Choice::new(selection, &opened.members.tree, matches)?;
    Ok((opened, choice))
}

/// Strips the names of a tree that was scanned as it is stored. Returns what each path names as well.
fn strip_late(mut opened: Opened, name: &[u8], options: &OpenOptions) -> Result<(Opened, Vec<Match>)> {
    let stored = &opened.members.tree;
    let roots = opened.members.roots.clone();
    // If the top is to move, the paths count from there.
    let paths = if options.from.is_none() { &options.paths[..] } else { &[] };
    let stripped = strip::by_paths(stored, options.strip_components, paths, &roots.all(), name)?;
    let new_tops = stored.ids().filter(|&id| stored.ancestry(id).count() == options.strip_components);
    let record = opened.record.below(new_tops.map(|id| stored.path(id)));
    opened.findings.append(stripped.findings);
    let members = opened.members.with_tree(stripped.tree, roots);
    Ok((Opened { members, record, awaits_stripping: false, ..opened }, stripped.matches))
}

fn read_git_ignores(opened: &mut Opened, options: &OpenOptions) -> Result<()> {
    if options.gitignore && !opened.members.is_directory() {
        opened.git_ignores = Some(omitted::read_git_ignores(&opened.members, &opened.record)?);
    }
    Ok(())
}

/// The member that `from` leads to, which is to be the top.
pub fn find_top(members: &Members, from: &[u8]) -> Result<Id> {
    members.resolve(from).map_err(|error| match select::near_match(members, from) {
        Some(hint) => Error::NearMatch { path: from.to_vec(), hint },
        None => error,
    })
}

/// The same source with the member that `from` leads to as its top.
pub fn move_top(mut opened: Opened, from: &[u8]) -> Result<Opened> {
    let top = find_top(&opened.members, from)?;
    if top == TOP {
        return Ok(opened);
    }
    let tree = &opened.members.tree;
    let is_one_file = !tree.node(top).is_dir();
    let top_path = tree.path(if is_one_file { tree.node(top).parent } else { top });
    let subtree = links::finish_tree(Builder::from_subtree(tree, top).with_path(from)?);
    let roots = opened.members.roots.moved_to(&top_path);
    if let Some(ignores) = &mut opened.git_ignores {
        ignores.move_top(&top_path);
    }
    let record = opened.record.below([top_path]);
    Ok(Opened { members: opened.members.with_tree(subtree, roots), record, is_one_file, ..opened })
}

/// Whether each file that the incremental dumps of `tree` lack is one that the user has excluded.
fn lacks_only_what_is_excluded(tree: &Tree, selection: &Selection) -> bool {
    // A listing does not say whether such a file is a directory, and a pattern for any file matches a directory too.
    let is_excluded = |path: Vec<u8>| path::prefixes(&path).any(|prefix| selection.excludes(prefix, true));
    tree.missing_paths().next().is_some() && tree.missing_paths().all(is_excluded)
}
