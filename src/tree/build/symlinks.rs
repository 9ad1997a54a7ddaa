//! Where a member lands whose name leads through a symlink.
//!
//! These are the rules of those who extract, and not the ones in `links`. The tree is unfinished, and only the members
//! so far count. A container runtime follows every link, with the top as `/`. GNU tar follows only a link that is
//! relative and has no `..`, because it makes the others last.

use super::{AddError, Builder, refuse};
use crate::model::code::Code;
use crate::model::limits;
use crate::model::member::Kind;
use crate::model::path::{self, Escaped};
use crate::tree::{Id, TOP};

/// What the layer that is about to be added has at a path.
pub enum Upcoming<'a> {
    Symlink(&'a [u8]),
    Other,
}

impl Builder {
    /// The path, through no symlink, of the directory that `path` leads to. `upcoming` overrides what the tree has.
    pub(super) fn follow_symlinks<'a>(
        &'a self,
        path: &'a [u8],
        upcoming: impl Fn(&[u8]) -> Option<Upcoming<'a>>,
    ) -> Result<Vec<u8>, AddError> {
        // The components that are left, last first, each with the name of the link that it came from.
        let mut pending: Vec<(&[u8], Option<&[u8]>)> = path::components(path).rev().map(|name| (name, None)).collect();
        // The path so far, and the node for each of its components that exists.
        let mut real = Vec::new();
        let mut nodes: Vec<Option<Id>> = Vec::new();
        let mut hops = 0;
        while let Some((name, from_link)) = pending.pop() {
            if name == b".." {
                real.truncate(path::split(&real).0.len());
                nodes.pop();
                continue;
            }
            let dir_len = real.len();
            path::push(&mut real, name);
            let id = nodes.last().copied().unwrap_or(Some(TOP)).and_then(|dir| self.child(dir, name));
            let target = match upcoming(&real) {
                Some(Upcoming::Symlink(target)) => Some(target),
                Some(Upcoming::Other) => None,
                None => id.and_then(|id| self.symlink_target(id)),
            };
            let Some(target) = target else {
                let is_dir = id.is_some_and(|id| self.nodes[id as usize].is_dir());
                if let Some(link) = from_link.filter(|_| !is_dir && !self.is_oci_layer) {
                    return beneath(link, "leads to no directory");
                }
                nodes.push(id);
                continue;
            };
            hops += 1;
            let stays_below = !target.starts_with(b"/") && !path::components(target).any(|name| name == b"..");
            if hops > limits::HOPS {
                return refuse(Code::BeneathNonDirectory, "the member is beneath a loop of symlinks");
            } else if target.is_empty() {
                return beneath(name, "is empty");
            } else if !stays_below && !self.is_oci_layer {
                return beneath(name, "is absolute or has `..` in it");
            }
            real.truncate(dir_len);
            if target.starts_with(b"/") {
                real.clear();
                nodes.clear();
            }
            pending.extend(path::components(target).rev().map(|part| (part, Some(name))));
        }
        if real.len() > limits::PATH || nodes.len() >= limits::DEPTH {
            return refuse(Code::LimitPassed, "a symlink on the way makes the name too long or too deep");
        }
        Ok(real)
    }

    fn symlink_target(&self, id: Id) -> Option<&[u8]> {
        let node = &self.nodes[id as usize];
        (node.kind() == Kind::Symlink).then(|| self.text_at(node.target_start(), node.size as usize))
    }
}

fn beneath<T>(link: &[u8], fault: &str) -> Result<T, AddError> {
    refuse(Code::BeneathNonDirectory, format!("the member is beneath the symlink {}, which {fault}", Escaped(link)))
}
