//! Going through a tree depth first, by name, with no recursion.

use super::{Id, Tree};
use crate::model::path;

/// Gives everything below a directory: each directory's names sorted bytewise, and a directory before what it holds.
pub struct Walk<'a> {
    tree: &'a Tree,
    /// What is left to give, each with the length of its directory's path.
    pending: Vec<(Id, usize)>,
    path: Vec<u8>,
    /// The member given last, until its entries have been queued or passed over.
    unopened: Option<Id>,
}

impl<'a> Walk<'a> {
    pub fn new(tree: &'a Tree, dir: Id) -> Self {
        Walk { tree, pending: Vec::new(), path: tree.path(dir), unopened: Some(dir) }
    }

    /// The path of the member given last.
    pub fn path(&self) -> &[u8] {
        &self.path
    }

    /// Leaves out what is below the member given last.
    pub fn skip_below(&mut self) {
        self.unopened = None;
    }
}

impl Iterator for Walk<'_> {
    type Item = Id;

    fn next(&mut self) -> Option<Id> {
        if let Some(dir) = self.unopened.take() {
            self.pending.extend(self.tree.sorted(dir).rev().map(|id| (id, self.path.len())));
        }
        let (id, dir_len) = self.pending.pop()?;
        self.path.truncate(dir_len);
        path::push(&mut self.path, self.tree.name(id));
        self.unopened = Some(id);
        Some(id)
    }
}
