//! The one symlink resolver. It walks a member graph as the kernel would, and never looks at the host.
//!
//! Every text that it answers with, followed from the link's own directory, stays at or below the top: for the kernel,
//! for a resolver that walks on past missing names, and for one that folds `..` as text. `docs/symlinks.md` has the
//! rules.

mod doubtful;
mod findings;
mod graph;
mod inert;
mod resolve;
mod root;
mod verdict;

pub use doubtful::{doubtful_links, finish_tree};
pub use findings::{judge_link, outside_link, unportable_link};
pub use graph::{Graph, Subset};
pub use resolve::Resolver;
pub use root::{ROOT_MARKERS, is_root_filesystem, suggest_root};
pub use verdict::{OutsideLinks, Verdict};
