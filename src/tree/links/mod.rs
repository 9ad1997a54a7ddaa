//! The one symlink resolver. It walks a member graph as the kernel would, and never looks at the host.
//!
//! Every text that it answers with, followed from the link's own directory, stays at or below the top: for the kernel,
//! for a resolver that walks on past missing names, and for one that folds `..` as text. `docs/symlinks.md` has the
//! rules.

mod findings;
mod graph;
mod inert;
mod resolve;
mod root;
mod verdict;

pub use findings::{judge_link, outside_link, unportable_link};
pub use graph::{Graph, Subset};
pub use resolve::Resolver;
pub use root::{ROOT_MARKERS, is_root_filesystem, suggest_root};
pub use verdict::{OutsideLinks, Verdict};

use super::Tree;
use super::build::Builder;
use crate::model::member::Kind;

/// Finishes a tree, and notes the links that are not inside whatever the root. Only they can be inert or rebased.
pub fn finish_tree(builder: Builder) -> Tree {
    let tree = builder.finish();
    let mut resolver = Resolver::default();
    let links = tree.ids().filter(|&id| tree.node(id).kind() == Kind::Symlink);
    let doubtful = links.filter(|&link| !resolver.is_inside(&tree, link)).collect();
    tree.with_doubtful_links(doubtful)
}
