//! Finding the links that are not inside whatever the root. Only they can be inert or rebased.

use super::resolve::Resolver;
use crate::model::member::Kind;
use crate::tree::build::Builder;
use crate::tree::{Id, Tree};

/// Finishes a tree, and lists its doubtful links in it.
pub fn finish_tree(builder: Builder) -> Tree {
    let tree = builder.finish();
    let doubtful = search(&tree);
    tree.with_doubtful_links(doubtful)
}

pub fn doubtful_links(tree: &Tree) -> Vec<Id> {
    tree.listed_doubtful_links().unwrap_or_else(|| search(tree))
}

fn search(tree: &Tree) -> Vec<Id> {
    let mut resolver = Resolver::default();
    let links = tree.ids().filter(|&id| tree.node(id).kind() == Kind::Symlink);
    links.filter(|&link| !resolver.is_inside(tree, link)).collect()
}
