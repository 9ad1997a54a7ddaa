//! What a snapshot leaves out: applying git's rules to an archive, and summing up all rules as a record.

use super::content::Opener;
use super::members::Members;
use super::omit::GitIgnores;
use super::select::{self, Choice, Match};
use crate::model::error::{Result, WithPath};
use crate::model::limits;
use crate::model::member::Kind;
use crate::model::record::{PackRecord, Rule, RuleKind, Text};
use crate::model::warning::WarningCode;
use crate::tree::TOP;
use std::io;

/// The ignore rules and the tracked files that an archive's own `members` give, or else the `record` of its pack.
pub fn read_git_ignores(members: &Members, record: &PackRecord) -> Result<GitIgnores> {
    let tree = &members.tree;
    if let Some(recorded) = GitIgnores::of_pack(record, tree.ids().map(|id| tree.path(id))) {
        return Ok(recorded);
    }
    let read = |path: &[u8]| {
        let Some(id) = members.follow_to_file(path) else { return Ok(None) };
        if tree.node(id).size() > limits::GIT_FILE {
            return Err(io::Error::other(format!("a file of git's is longer than {} bytes", limits::GIT_FILE)));
        }
        let mut bytes = vec![0; tree.node(id).size() as usize];
        Opener::new(members).open(id)?.read_exact_at(&mut bytes, 0)?;
        Ok(Some(bytes))
    };
    let mut ignores = GitIgnores::default();
    let mut pending = vec![TOP];
    while let Some(dir) = pending.pop() {
        let path = tree.path(dir);
        if dir != TOP && ignores.ignores(&path, true) {
            continue;
        }
        let has = |name: &[u8]| tree.child(dir, name).is_some_and(|id| tree.node(id).kind() != Kind::Symlink);
        ignores.enter(&path, has, &read).with_path(if dir == TOP { b"." } else { &path })?;
        pending.extend(tree.sorted(dir).filter(|&id| tree.node(id).is_dir()));
    }
    Ok(ignores)
}

/// What `choice` leaves out of `members`, and what could not be read of them.
pub fn as_record(members: &Members, choice: &Choice) -> PackRecord {
    let mut rules = Vec::new();
    if choice.is_partial() {
        rules.push(Rule { top: Text::default(), kind: paths_as_rule(members, &choice.matches) });
    }
    rules.extend(choice.selection.rules());
    let unreadable = members.unreadable.iter().filter(|warning| warning.code == WarningCode::Unreadable);
    let omitted = unreadable.map(|warning| Text(warning.path.clone())).collect();
    PackRecord { rules, omitted, ..PackRecord::default() }
}

fn paths_as_rule(members: &Members, matches: &[Match]) -> RuleKind {
    let roots = members.roots.all();
    let mut paths = Vec::new();
    let mut globs = Vec::new();
    for found in matches {
        if found.is_glob {
            globs.extend(select::readings(&found.path, &roots).next().map(Text));
        } else {
            paths.extend(found.ids.iter().map(|&id| Text(members.tree.path(id))));
        }
    }
    paths.sort();
    globs.sort();
    RuleKind::Only { paths, globs }
}
