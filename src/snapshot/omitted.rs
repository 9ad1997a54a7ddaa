//! What a snapshot leaves out: applying git's rules to an archive, and summing up all rules as a record.

use super::omit::GitIgnores;
use super::{Snapshot, select};
use crate::model::error::{Result, WithPath};
use crate::model::limits;
use crate::model::member::Kind;
use crate::model::record::{PackRecord, Rule, RuleKind, Text};
use crate::model::warning::WarningCode;
use crate::tree::TOP;
use std::io::{self, Read};

impl Snapshot {
    /// The ignore rules and the tracked files that an archive's own members give.
    pub(super) fn read_git_ignores(&self) -> Result<GitIgnores> {
        let (tree, mut ignores) = (&self.tree, GitIgnores::default());
        if let Some(recorded) = GitIgnores::of_pack(&self.record, tree.ids().map(|id| tree.path(id))) {
            return Ok(recorded);
        }
        let read = |path: &[u8]| {
            let Some(id) = self.follow(path).filter(|&id| tree.node(id).kind() == Kind::File) else { return Ok(None) };
            if tree.node(id).size() > limits::GIT_FILE {
                return Err(io::Error::other(format!("a file of git's is longer than {} bytes", limits::GIT_FILE)));
            }
            let mut bytes = Vec::new();
            self.opener().open(id)?.read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        };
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

    /// What its source says of itself, with all that was left out on opening it.
    pub(crate) fn full_record(&self) -> PackRecord {
        let mut rules = Vec::new();
        if self.is_partial() {
            rules.push(Rule { top: Text::default(), kind: self.paths_as_rule() });
        }
        rules.extend(self.selection.rules());
        let unreadable = self.missed.iter().filter(|warning| warning.code == WarningCode::Unreadable);
        let omitted = unreadable.map(|warning| Text(warning.path.clone())).collect();
        let mut record = self.record.clone();
        record.merge(PackRecord { rules, omitted, ..PackRecord::default() });
        record
    }

    fn paths_as_rule(&self) -> RuleKind {
        let (roots, mut paths, mut globs) = (self.roots.all(), Vec::new(), Vec::new());
        for found in &self.matches {
            if found.is_glob {
                globs.extend(select::readings(&found.path, &roots).next().map(Text));
            } else {
                paths.extend(found.ids.iter().map(|&id| Text(self.tree.path(id))));
            }
        }
        paths.sort();
        globs.sort();
        RuleKind::Only { paths, globs }
    }
}
