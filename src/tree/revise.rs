//! Making the tree of a checkpoint from the tree of its base, at a cost that depends only on what has changed.

use super::walk::Walk;
use super::{Edit, Id, Node, Revision, Summary, TOP, Tree};
use crate::model::code::Code;
use crate::model::finding::Finding;
use crate::model::member::WHITEOUT;
use crate::model::path;
use crate::model::record::{Text, WhiteoutExceptions};
use crate::model::table::Table;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// A checkpoint as it is stored, with its whiteouts as ordinary members.
pub struct Changes<'a> {
    pub tree: &'a Arc<Tree>,
    pub exceptions: &'a WhiteoutExceptions,
    /// The number of its archive in the chain.
    pub layer: u8,
}

impl Changes<'_> {
    /// The path that the member `id` deletes, if it is a whiteout.
    fn deleted_by(&self, id: Id) -> Option<Vec<u8>> {
        let name = self.tree.name(id).strip_prefix(WHITEOUT)?;
        let is_literal = self.exceptions.literal.contains(&Text(self.tree.path(id)));
        (!is_literal).then(|| path::join(&self.tree.path(self.tree.node(id).parent), name))
    }
}

/// The tree `previous` with `changes` made to it. No symlink is followed.
pub fn revise(previous: &Arc<Tree>, changes: &Changes<'_>) -> Result<Tree, Finding> {
    let mut reviser = Reviser::new(previous);
    let by_whiteouts = changes.tree.ids().filter_map(|id| changes.deleted_by(id));
    reviser.remove_paths(by_whiteouts.chain(changes.exceptions.removed.iter().map(|path| path.0.clone())));
    reviser.add_members(changes)?;
    if reviser.names_left.values().any(|&count| count > 0) {
        let cause = "the checkpoint changes some names of a hard-linked file, and not the others";
        return Err(Finding::new(Code::BadCheckpoint, cause));
    }
    Ok(reviser.tree)
}

struct Reviser {
    tree: Tree,
    /// For each hard-linked file that has lost a name, how many it has left. A checkpoint replaces all or none.
    names_left: HashMap<Id, u32>,
}

impl Reviser {
    fn new(previous: &Arc<Tree>) -> Reviser {
        let first_revision = || Revision { base: previous.clone(), edits: Default::default(), len: previous.len() };
        let revision = previous.revision.clone().unwrap_or_else(first_revision);
        let tree = Tree { summary: previous.summary, revision: Some(revision), ..Tree::default() };
        let mut reviser = Reviser { tree, names_left: HashMap::new() };
        // A pack has no member for its top, although the archive that starts the chain may have one.
        reviser.edit(TOP, |top| {
            top.node =
                Node { flags: Node::IMPLIED, mode: 0o755, uid: 0, gid: 0, mtime: 0, nanos: 0, extra: 0, ..top.node };
        });
        reviser
    }

    fn revision(&mut self) -> &mut Revision {
        self.tree.revision.as_mut().expect("it was made with one")
    }

    fn edit(&mut self, id: Id, change: impl FnOnce(&mut Edit)) {
        let Revision { base, edits, .. } = self.revision();
        let as_in_base = || Edit { node: *base.node(id), tables: base.clone(), entries: None };
        let mut edit = edits.get(id).cloned().unwrap_or_else(as_in_base);
        change(&mut edit);
        edits.insert(id, edit);
    }

    fn set_entries(&mut self, dir: Id, entries: Vec<Id>) {
        self.edit(dir, |dir| {
            dir.node.size = entries.len() as u64;
            dir.entries = Some(Arc::new(Table::Owned(entries)));
        });
    }

    /// What the node `id` adds to the totals: its length and its blocks, unless another name of its file counts them.
    fn weight(&self, id: Id) -> (u64, u64) {
        let node = self.tree.node(id);
        if node.inode == id { (node.size(), self.tree.stored_len(id).div_ceil(512)) } else { (0, 0) }
    }

    /// Adds the node `id` to the totals, and to the link count of its directory.
    fn count_in(&mut self, id: Id) {
        let node = *self.tree.node(id);
        let (size, blocks) = self.weight(id);
        let summary = &mut self.tree.summary;
        summary.members += 1;
        summary.size = summary.size.saturating_add(size);
        summary.blocks = summary.blocks.saturating_add(blocks);
        if node.is_dir() {
            self.edit(node.parent, |parent| parent.node.nlink += 1);
        }
    }

    /// The reverse, for a node that is about to go.
    fn count_out(&mut self, id: Id) {
        let node = *self.tree.node(id);
        let (size, blocks) = self.weight(id);
        let summary = &mut self.tree.summary;
        summary.members -= 1;
        summary.size = summary.size.saturating_sub(size);
        summary.blocks = summary.blocks.saturating_sub(blocks);
        if node.is_dir() {
            self.edit(node.parent, |parent| parent.node.nlink -= 1);
        } else if node.nlink > 1 {
            *self.names_left.entry(node.inode).or_insert(node.nlink) -= 1;
        }
    }

    /// Takes `id` and all below it out of the tree, but leaves it among the entries of its directory.
    fn remove(&mut self, id: Id) {
        let below: Vec<Id> = Walk::new(&self.tree, id).collect();
        for id in below.into_iter().chain([id]) {
            if !self.tree.node(id).is_gone() {
                self.count_out(id);
                self.edit(id, |gone| gone.node.flags |= Node::GONE);
            }
        }
    }

    fn remove_paths(&mut self, paths: impl Iterator<Item = Vec<u8>>) {
        // A name such as `.wh.` alone leads to its directory, which it does not delete.
        let names_member = |path: &Vec<u8>| !matches!(path::split(path).1, b"" | b".");
        let mut ids: Vec<Id> = paths.filter(names_member).filter_map(|path| self.tree.lookup(&path)).collect();
        // A directory's id is below those of its entries, so nothing is gone through twice.
        ids.sort_unstable();
        let mut dirs = Vec::new();
        for id in ids {
            if !self.tree.node(id).is_gone() {
                self.remove(id);
                dirs.push(self.tree.node(id).parent);
            }
        }
        dirs.sort_unstable();
        dirs.dedup();
        for dir in dirs {
            let left = self.tree.sorted(dir).filter(|&id| !self.tree.node(id).is_gone()).collect();
            self.set_entries(dir, left);
        }
    }

    fn add_members(&mut self, changes: &Changes<'_>) -> Result<(), Finding> {
        // For each member of the checkpoint, its id in the tree. Whiteouts have none.
        let mut places = vec![None; changes.tree.len()];
        places[TOP as usize] = Some(TOP);
        let mut new_entries: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
        for member in changes.tree.ids().filter(|&member| changes.deleted_by(member).is_none()) {
            let stored = changes.tree.node(member);
            let misplaced = |cause| Finding::new(Code::BadCheckpoint, cause).with_member(&changes.tree.path(member));
            let dir = places[stored.parent as usize].ok_or_else(|| misplaced("the member is beneath a whiteout"))?;
            let existing = self.tree.child(dir, changes.tree.name(member));
            let id = existing.unwrap_or(self.tree.len() as Id);
            places[member as usize] = Some(id);
            let inode = places[stored.inode as usize].ok_or_else(|| misplaced("it is a hard link to a whiteout"))?;
            let node = Node { parent: dir, inode, layer: changes.layer, source: changes.layer, ..*stored };
            match existing {
                Some(_) if node.is_dir() && self.tree.node(id).is_dir() => self.update_directory(id, node, changes),
                Some(_) => {
                    self.remove(id);
                    self.put(id, node, changes);
                }
                None => {
                    self.revision().len += 1;
                    self.put(id, node, changes);
                    new_entries.entry(dir).or_default().push(id);
                }
            }
        }
        for (dir, ids) in new_entries {
            self.add_entries(dir, ids);
        }
        let Summary { has_xattrs, has_holes, has_acls, .. } = changes.tree.summary;
        self.tree.summary.has_xattrs |= has_xattrs;
        self.tree.summary.has_holes |= has_holes;
        self.tree.summary.has_acls |= has_acls;
        Ok(())
    }

    /// Gives the directory `id` the attributes of `node`. It keeps its entries.
    fn update_directory(&mut self, id: Id, node: Node, changes: &Changes<'_>) {
        if node.is_implied() {
            return;
        }
        self.edit(id, |dir| {
            dir.node = Node { size: dir.node.size, by_kind: dir.node.by_kind, nlink: dir.node.nlink, ..node };
            dir.tables = changes.tree.clone();
        });
    }

    /// Makes `node` the one with this `id`. A directory starts empty.
    fn put(&mut self, id: Id, node: Node, changes: &Changes<'_>) {
        let node = if node.is_dir() { Node { size: 0, by_kind: 0, nlink: 2, ..node } } else { node };
        self.revision().edits.insert(id, Edit { node, tables: changes.tree.clone(), entries: None });
        self.count_in(id);
    }

    /// Adds `new` to the entries of `dir`, without comparing the names of all that it has.
    fn add_entries(&mut self, dir: Id, mut new: Vec<Id>) {
        let tree = &self.tree;
        new.sort_unstable_by_key(|&id| tree.name(id));
        let old: Vec<Id> = tree.sorted(dir).collect();
        let mut rest = &old[..];
        let mut merged = Vec::with_capacity(old.len() + new.len());
        for id in new {
            let (before, after) = rest.split_at(rest.partition_point(|&other| tree.name(other) < tree.name(id)));
            merged.extend_from_slice(before);
            merged.push(id);
            rest = after;
        }
        merged.extend_from_slice(rest);
        self.set_entries(dir, merged);
    }
}
