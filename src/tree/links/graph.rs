//! What links are resolved over: a tree, or a part of one.

use crate::model::member::Kind;
use crate::tree::{Id, Tree};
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

/// The members of the `whole` that `kept` marks.
pub struct Subset<'a, G> {
    pub whole: &'a G,
    pub kept: &'a [bool],
}

impl<G: Graph> Graph for Subset<'_, G> {
    fn child(&self, dir: Id, name: &[u8]) -> Option<Id> {
        self.whole.child(dir, name).filter(|&id| self.kept[id as usize])
    }

    fn parent(&self, id: Id) -> Id {
        self.whole.parent(id)
    }

    fn kind(&self, id: Id) -> Kind {
        self.whole.kind(id)
    }

    fn name(&self, id: Id) -> Cow<'_, [u8]> {
        self.whole.name(id)
    }

    fn target(&self, link: Id) -> Cow<'_, [u8]> {
        self.whole.target(link)
    }
}
