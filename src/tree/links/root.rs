//! What the tree itself says about the path that its top had.

use super::doubtful::doubtful_links;
use super::resolve::Resolver;
use crate::model::path;
use crate::tree::{TOP, Tree};
use std::collections::BTreeMap;

/// Links looked at for a suggestion, and how deep a root is looked for.
const SAMPLE: usize = 200;
const DEPTH: usize = 32;

/// A tree with one of these is a root filesystem.
pub const ROOT_MARKERS: [&str; 2] = ["etc/os-release", "usr/lib/os-release"];

pub fn is_root_filesystem(tree: &Tree) -> bool {
    ROOT_MARKERS.iter().any(|marker| tree.lookup(marker.as_bytes()).is_some())
}

/// The root under which the most absolute links would lead to a member, if there is one.
pub fn suggest_root(tree: &Tree) -> Option<Vec<u8>> {
    let mut votes: BTreeMap<&[u8], usize> = BTreeMap::new();
    let mut resolver = Resolver::default();
    for target in doubtful_links(tree)
        .into_iter()
        .map(|link| tree.target(link))
        .filter(|target| target.starts_with(b"/"))
        .take(SAMPLE)
    {
        for slash in path::slashes(target).take(DEPTH) {
            let root = &target[..slash.max(1)];
            let rest = &target[slash..];
            // Any absolute link leads to the top if it is itself the root, which shows nothing.
            if resolver.follow(tree, rest).is_some_and(|end| end != TOP) && !root.windows(2).any(|pair| pair == b"..") {
                *votes.entry(root).or_default() += 1;
            }
        }
    }
    votes.into_iter().rev().max_by_key(|&(_, count)| count).map(|(root, _)| root.to_vec())
}
