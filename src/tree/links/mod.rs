//! The one symlink resolver. It walks a member graph as the kernel would, and never looks at the host.
//!
//! Every text that it answers with, followed from the link's own directory, stays at or below the top: for the kernel,
//! for a resolver that walks on past missing names, and for one that folds `..` as text. `docs/symlinks.md` has the rules.

mod findings;
mod inert;
mod resolve;
mod root;

pub use findings::{judge_link, outside_link, unportable_link};
pub use resolve::Resolver;
pub use root::{ROOT_MARKERS, is_root_filesystem, suggest_root};

use super::build::Builder;
use super::{Id, Tree};
use crate::model::member::Kind;
use std::borrow::Cow;

/// What links are resolved over. The top is [`crate::tree::TOP`].
pub trait Graph {
    fn child(&self, dir: Id, name: &[u8]) -> Option<Id>;
    fn parent(&self, id: Id) -> Id;
    fn kind(&self, id: Id) -> Kind;
    fn name(&self, id: Id) -> Cow<'_, [u8]>;
    fn target(&self, link: Id) -> Cow<'_, [u8]>;
}

impl Graph for Tree {
    fn child(&self, dir: Id, name: &[u8]) -> Option<Id> {
        Tree::child(self, dir, name)
    }

    fn parent(&self, id: Id) -> Id {
        self.node(id).parent
    }

    fn kind(&self, id: Id) -> Kind {
        self.node(id).kind()
    }

    fn name(&self, id: Id) -> Cow<'_, [u8]> {
        Tree::name(self, id).into()
    }

    fn target(&self, link: Id) -> Cow<'_, [u8]> {
        Tree::target(self, link).into()
    }
}

/// Finishes a tree, and notes the links that are not inside whatever the root. Only they can be inert or rebased.
pub fn finish_tree(builder: Builder) -> Tree {
    let tree = builder.finish();
    let mut resolver = Resolver::default();
    let links = tree.ids().filter(|&id| tree.node(id).kind() == Kind::Symlink);
    let doubtful = links.filter(|&link| !resolver.is_inside(&tree, link)).collect();
    tree.with_doubtful_links(doubtful)
}

/// The members of a tree that `kept` marks.
pub struct Subset<'a> {
    pub tree: &'a Tree,
    pub kept: &'a [bool],
}

impl Graph for Subset<'_> {
    fn child(&self, dir: Id, name: &[u8]) -> Option<Id> {
        self.tree.child(dir, name).filter(|&id| self.kept[id as usize])
    }

    fn parent(&self, id: Id) -> Id {
        self.tree.parent(id)
    }

    fn kind(&self, id: Id) -> Kind {
        self.tree.kind(id)
    }

    fn name(&self, id: Id) -> Cow<'_, [u8]> {
        self.tree.name(id).into()
    }

    fn target(&self, link: Id) -> Cow<'_, [u8]> {
        self.tree.target(link).into()
    }
}

/// What a symlink may safely say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Its stored text stays within the snapshot.
    Inside,
    /// It stays within the snapshot, and this relative text leads to the same place wherever the snapshot is put.
    /// No member need be there.
    Rebased(Vec<u8>),
    /// It leads outside, or cannot be shown not to. This text shows the stored one and leads nowhere.
    Outside(Vec<u8>),
}

impl Verdict {
    /// The word for it in listings and JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Verdict::Inside => "inside",
            Verdict::Rebased(_) => "rebased",
            Verdict::Outside(_) => "outside",
        }
    }

    /// What a mount answers for a link with this verdict and the `stored` text.
    pub fn answer(self, stored: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Verdict::Inside => stored.into(),
            Verdict::Rebased(text) | Verdict::Outside(text) => text.into(),
        }
    }
}

/// What `pack` and `restore` do with a link that leads outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutsideLinks {
    /// Write it with its stored text.
    Keep,
    /// Leave it out.
    Skip,
    /// Stop, and write nothing.
    Fail,
}
