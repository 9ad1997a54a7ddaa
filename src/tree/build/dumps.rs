//! GNU incremental dumps: the renames and deletions that `tar -G` makes before it extracts one.
//!
//! A dump holds every directory, with a listing of what was in it. Each entry of a listing is a letter and a name:
//! `Y` for a file that the dump holds, `N` for one that it does not, and `D` for a directory. The first listing goes on
//! with the directories that were renamed: `R` and the old path, then `T` and the new one. Where renames form a cycle,
//! `X` announces a temporary name, for which an empty path then stands.

use super::dump_state::{Dumps, Paths, entries, renames};
use super::member_log::MemberLog;
use super::{AddError, Builder};
use crate::model::code::Code;
use crate::model::finding::{Finding, Findings};
use crate::model::{limits, path};
use crate::tree::{Id, Node, TOP};
use hashbrown::{HashMap, HashSet};
use std::io;

/// The temporary name of a cycle, in the top. No member can have it.
const TEMPORARY: &[u8] = b"..";

impl Builder {
    /// Puts a dump on the layers before it. Returns whether the quotas have room for more.
    pub(super) fn add_dump(&mut self, members: &MemberLog, findings: &mut Findings) -> io::Result<bool> {
        if self.layer > 0 {
            let has_room = members.visit_while(|member| match &member.listing {
                Some(listing) => self.attempt(member, findings, |builder, _| builder.apply_renames(listing)),
                None => Ok(true),
            })?;
            if !has_room {
                return Ok(false);
            }
            self.remove_unlisted(members)?;
        }
        let has_room = members.visit_while(|member| self.add(member, findings))?;
        if has_room {
            self.end_dump();
        }
        Ok(has_room)
    }

    fn apply_renames(&mut self, listing: &[u8]) -> Result<(), AddError> {
        let mut listed = HashSet::new();
        // tar can list one chain of renames twice.
        for (from, to) in renames(listing).filter(|&pair| listed.insert(pair)) {
            let path =
                |stored: &[u8]| if stored.is_empty() { Some(TEMPORARY.to_vec()) } else { self.path_in_tree(stored) };
            let (from, Some(to)) = (path(from), path(to)) else { continue };
            match from {
                Some(from) if self.has_moved_with_parent(&from, &to) => {}
                Some(from) if self.rename(&from, &to)? => _ = self.dumps.moved.0.insert(to),
                _ => _ = self.dumps.misplaced.0.insert(to),
            }
        }
        if let Some(left) = self.child(TOP, TEMPORARY) {
            self.remove(left);
        }
        Ok(())
    }

    /// After two directories have been swapped, tar lists the directories in one of them as renamed too.
    fn has_moved_with_parent(&self, from: &[u8], to: &[u8]) -> bool {
        let (old_dir, old_name) = path::split(from);
        let (new_dir, new_name) = path::split(to);
        let moved = &self.dumps.moved;
        old_name == new_name && moved.cover(old_dir) && moved.cover(new_dir) && self.lookup(to).is_some()
    }

    /// Moves a directory, and returns whether it could.
    ///
    /// tar fails if a directory with entries has the new name, although that was evidently deleted first. We delete it,
    /// unless the dump before moved one of the two: tar can list such a rename again, and then it is not true.
    fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<bool, AddError> {
        let Some(id) = self.lookup(from).filter(|&id| id != TOP && self.nodes[id as usize].is_dir()) else {
            return Ok(false);
        };
        if from == to || to.is_empty() {
            return Ok(from == to);
        }
        let has_entries = |taken: Id| self.nodes[taken as usize].is_dir() && self.nodes[taken as usize].size > 0;
        let may_be_untrue = self.dumps.moved_before.cover(from) || self.dumps.moved_before.cover(to);
        if may_be_untrue && self.lookup(to).is_some_and(has_entries) {
            return Ok(false);
        }
        let (dir, name) = path::split(to);
        let renamed = self.named(self.nodes[id as usize], TOP, name)?;
        self.detach(id);
        // The way to the new name ends at what has that name, or before it at something that is no directory.
        let way = path::components(to).scan(TOP, |at, part| {
            *at = self.child(*at, part)?;
            Some(*at)
        });
        let obstacle = self.lookup(to).or(way.last().filter(|&last| !self.nodes[last as usize].is_dir()));
        if let Some(obstacle) = obstacle {
            self.remove(obstacle);
        }
        self.nodes[id as usize] = Node { parent: self.dir_at(dir, renamed.dots)?, ..renamed };
        self.attach(id).map(|()| true)
    }

    /// Removes from each directory what its listing lacks, or has as another type.
    fn remove_unlisted(&mut self, members: &MemberLog) -> io::Result<()> {
        let mut listed_dirs = HashSet::new();
        let mut letters = HashMap::new();
        let mut path = Vec::new();
        members.visit_all(|member| {
            let Some(listing) = &member.listing else { return };
            let is_in_tree =
                self.strip_name(&member.path, "name", &mut path).is_ok_and(|name| name.components >= self.strip);
            let Some(dir) = self.lookup(&path).filter(|_| is_in_tree) else { return };
            listed_dirs.insert(dir);
            for (letter, name) in entries(listing).filter(|(letter, _)| b"YND".contains(letter)) {
                letters.extend(self.child(dir, name).map(|id| (id, letter)));
            }
        })?;
        self.remove_where(|builder, id| {
            let node = &builder.nodes[id as usize];
            match letters.get(&id) {
                Some(b'D') => !node.is_dir(),
                Some(b'Y') => node.is_dir(),
                Some(_) => false,
                None => listed_dirs.contains(&node.parent),
            }
        });
        Ok(())
    }

    /// Holds the listings of the dump that was just added against the tree.
    fn end_dump(&mut self) {
        let mut dumps = std::mem::take(&mut self.dumps);
        // What a failed rename left wrong stays so only for as long as later dumps take it to be unchanged.
        let wrong_before = dumps.unheld.take_misplaced();
        for (path, listing) in std::mem::take(&mut dumps.listings) {
            let Some(dir) = self.lookup(&path) else { continue };
            let is_misplaced = dumps.misplaced.cover(&path);
            for (letter, name) in entries(&listing) {
                match (letter, self.child(dir, name)) {
                    (b'N', _) if is_misplaced || wrong_before.contains(&(dir, name.to_vec())) => {
                        dumps.unheld.note_misplaced(dir, name, self.layer)
                    }
                    (b'N', None) => dumps.unheld.note(dir, name, self.layer),
                    (b'Y', None) => dumps.unheld.note_undumpable(name),
                    _ => {}
                }
            }
        }
        dumps.misplaced = Paths::default();
        dumps.moved_before = std::mem::take(&mut dumps.moved);
        if self.layer == 0 {
            dumps.unheld.held_at_first = self.nodes.iter().filter(|node| !node.is_dir()).count();
            dumps.unheld.starts_late = dumps.has_renames || self.holds_only_recent_files(&dumps.unheld);
        }
        self.dumps = dumps;
    }

    /// To be called when all members are in. Notes what the dumps among them lack, and puts renamed nodes in order.
    /// Returns the paths that are taken to have been excluded from them.
    pub fn settle_dumps(&mut self, findings: &mut Findings) -> io::Result<Vec<Vec<u8>>> {
        // An archive on its own has not been through `add_dump`. Listings in an image's layers mean nothing.
        if !self.is_oci_layer && !self.dumps.listings.is_empty() {
            self.end_dump();
        }
        let Dumps { unheld, has_renames, .. } = std::mem::take(&mut self.dumps);
        let missing = self.missing(&unheld);
        let excluded = self.excluded(&unheld, &missing);
        if let Err(error) = self.mark_missing(missing, findings) {
            findings.push(error.into_finding()?);
        }
        if has_renames {
            self.put_directories_first(findings);
        }
        Ok(excluded)
    }

    /// Numbers the nodes anew, so that each directory comes before what it holds. No name can be found after this.
    fn put_directories_first(&mut self, findings: &mut Findings) {
        let old_nodes = std::mem::take(&mut self.nodes);
        let mut new_ids: Vec<Option<Id>> = vec![None; old_nodes.len()];
        // For each new node, its depth and the length of its path.
        let mut reaches = vec![(0, 0)];
        new_ids[TOP as usize] = Some(TOP);
        self.nodes.push(old_nodes[TOP as usize]);
        self.index.clear();
        for id in 1..old_nodes.len() {
            let ancestry = std::iter::successors(Some(id), |&id| Some(old_nodes[id].parent as usize));
            let unnumbered: Vec<usize> = ancestry.take_while(|&id| new_ids[id].is_none()).collect();
            for id in unnumbered.into_iter().rev() {
                let parent = new_ids[old_nodes[id].parent as usize].expect("a directory is numbered first");
                let mut node = Node { parent, ..old_nodes[id] };
                let (depth, len) = reaches[parent as usize];
                let (depth, len) = (depth + 1, len + usize::from(depth > 0) + usize::from(node.name_len));
                node.flags |= self.nodes[parent as usize].flags & Node::GONE;
                if !node.is_gone() && (depth > limits::DEPTH || len > limits::PATH) {
                    findings.push(Finding::new(Code::LimitPassed, "a rename makes a name too long or too deep"));
                    node.flags |= Node::GONE;
                    self.nodes[parent as usize].size -= 1;
                }
                new_ids[id] = Some(self.nodes.len() as Id);
                self.nodes.push(node);
                reaches.push((depth, len));
            }
        }
    }
}
