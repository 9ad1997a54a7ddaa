//! Freezing what was built: laying out directories, numbering inodes, and adding up.

use super::Builder;
use crate::model::table::Table;
use crate::tree::{Id, Node, Summary, TOP, Tree};
use hashbrown::HashMap;

impl Builder {
    pub fn finish(self) -> Tree {
        let Builder { mut nodes, text, extras, extents, xattrs, index, summary, .. } = self;
        drop(index);
        let listed = list_entries(&mut nodes);
        number_inodes(&mut nodes, &listed);
        let name = |id: Id| &text[nodes[id as usize].name as usize..][..nodes[id as usize].name_len.into()];
        let mut sorted = listed.clone();
        for dir in nodes.iter().filter(|node| node.is_dir() && !node.is_gone()) {
            sorted[dir.entries()].sort_unstable_by_key(|&id| name(id));
        }
        let mut tree = Tree {
            nodes: Table::Owned(nodes),
            text: Table::Owned(text),
            sorted: Table::Owned(sorted),
            listed: Table::Owned(listed),
            extras: Table::Owned(extras),
            extents: Table::Owned(extents),
            xattrs: Table::Owned(xattrs),
            summary,
            ..Tree::default()
        };
        summarize(&mut tree);
        tree
    }
}

/// Marks all that is below a removed node as gone too, and lays out each directory's entries in archive order.
fn list_entries(nodes: &mut [Node]) -> Vec<Id> {
    let mut rows = 0;
    for id in 0..nodes.len() {
        // A directory's id is below those of its entries.
        nodes[id].flags |= nodes[nodes[id].parent as usize].flags & Node::GONE;
        if nodes[id].is_dir() && !nodes[id].is_gone() {
            rows += nodes[id].size as usize;
            // This is the end of its rows for now. They are filled from the back.
            nodes[id].set_first_entry(rows);
            nodes[id].nlink = 2;
        }
    }
    let mut listed = vec![TOP; rows];
    for id in (1..nodes.len()).rev() {
        let node = nodes[id];
        if !node.is_gone() {
            let dir = &mut nodes[node.parent as usize];
            dir.set_first_entry(dir.first_entry() - 1);
            dir.nlink += u32::from(node.is_dir());
            listed[dir.first_entry()] = id as Id;
        }
    }
    listed
}

/// Turns serial numbers into the id of each file's first name, and counts its names.
fn number_inodes(nodes: &mut [Node], live: &[Id]) {
    let mut files: HashMap<u32, (Id, u32)> = HashMap::new();
    for &id in live.iter().filter(|&&id| nodes[id as usize].has(Node::LINKED)) {
        let (first, count) = files.entry(nodes[id as usize].inode).or_insert((id, 0));
        *first = id.min(*first);
        *count += 1;
    }
    nodes[TOP as usize].inode = TOP;
    for &id in live {
        let node = &mut nodes[id as usize];
        (node.inode, node.nlink) = if node.has(Node::LINKED) { files[&node.inode] } else { (id, node.nlink.max(1)) };
    }
}

fn summarize(tree: &mut Tree) {
    let mut summary = Summary { has_xattrs: tree.xattrs.len() > 0, ..tree.summary };
    for id in tree.ids() {
        let node = tree.node(id);
        summary.members += 1;
        summary.has_holes |= node.is_sparse();
        if node.inode == id {
            summary.size = summary.size.saturating_add(node.size());
            summary.blocks = summary.blocks.saturating_add(tree.stored_len(id).div_ceil(512));
        }
    }
    tree.summary = summary;
}
