//! The absolute paths that the top of a snapshot had, under which its absolute links resolve.

use crate::model::path;
use crate::tree::{Tree, links};

#[derive(Clone, Default)]
pub struct Roots {
    /// From the user, or `/` for an image.
    pub given: Option<Vec<u8>>,
    /// A directory's own paths.
    pub own: Vec<Vec<u8>>,
    /// Whether `/` counts too, because none was given and the tree is a root filesystem.
    pub is_slash_inferred: bool,
}

impl Roots {
    /// The same, with what `tree` itself shows.
    pub fn inferred_for(self, tree: &Tree) -> Roots {
        Roots { is_slash_inferred: self.given.is_none() && links::is_root_filesystem(tree), ..self }
    }

    /// The roots of the directory at `path` in the tree.
    pub fn moved_to(&self, path: &[u8]) -> Roots {
        let moved = |root: &[u8]| path::bytes(&path::host(root).join(path::host(path))).to_vec();
        let given = self.given.as_deref().or(self.is_slash_inferred.then_some(b"/"));
        Roots {
            given: given.map(moved),
            own: self.own.iter().map(|root| moved(root)).collect(),
            is_slash_inferred: false,
        }
    }

    pub fn all(&self) -> Vec<Vec<u8>> {
        let inferred = self.is_slash_inferred.then(|| b"/".to_vec());
        self.given.iter().chain(&self.own).cloned().chain(inferred).collect()
    }

    /// Whether the top is `/`, so that an absolute link is right as it stands in a copy of the tree too.
    pub fn include_slash(&self) -> bool {
        self.all().iter().any(|root| path::components(root).next().is_none())
    }

    /// Whether it takes the inferred root to make sense of the link text `target`.
    pub fn is_only_inferred(&self, target: &[u8]) -> bool {
        let is_under_known = self.given.iter().chain(&self.own).any(|root| path::strip_prefix(target, root).is_some());
        self.is_slash_inferred && target.starts_with(b"/") && !is_under_known
    }
}
