//! Stacking layers, and the whiteouts with which an OCI layer deletes what is below it.

use super::Builder;
use super::place::LastDir;
use super::symlinks::Upcoming;
use crate::model::finding::Findings;
use crate::model::member::{Kind, Member};
use crate::model::path;
use crate::tree::{Id, Node};
use hashbrown::{HashMap, HashSet};
use std::io;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";
/// Where AUFS keeps a file that has several names. The layer's hard links name it there.
const LINK_SOURCES: &[u8] = b".wh..wh.plnk";

/// How a layer says what is deleted.
#[derive(Clone, Copy, PartialEq)]
pub enum LayerKind {
    /// By whiteouts.
    Oci,
    /// By listing what is left, as a GNU incremental dump does.
    Dump,
}

fn is_marker(path: &[u8]) -> bool {
    path::components(path).any(|name| name.starts_with(WHITEOUT))
}

impl Builder {
    /// Puts one layer on those before it. Returns whether the quotas have room for more.
    pub fn add_layer(
        &mut self,
        layer: u8,
        kind: LayerKind,
        members: &[Member],
        findings: &mut Findings,
    ) -> io::Result<bool> {
        self.layer = layer;
        self.is_oci_layer = kind == LayerKind::Oci;
        self.last_dir = LastDir::default();
        self.link_sources.clear();
        match kind {
            LayerKind::Oci => self.add_oci_layer(members, findings),
            LayerKind::Dump => self.add_dump(members, findings),
        }
    }

    fn add_oci_layer(&mut self, members: &[Member], findings: &mut Findings) -> io::Result<bool> {
        // A name that has no path in the tree is not a whiteout: adding it reports why.
        let paths: Vec<_> = members.iter().map(|member| self.path_in_tree(&member.path)).collect();
        if paths.iter().flatten().any(|path| is_marker(path)) {
            self.apply_whiteouts(members, &paths);
        }
        for (member, path) in members.iter().zip(&paths) {
            let has_room = if path::components(&member.path).next() == Some(LINK_SOURCES) {
                self.keep_link_source(member, findings)?
            } else {
                path.as_deref().is_some_and(is_marker) || self.add(member, findings)?
            };
            if !has_room {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A whiteout hides only what lower layers hold, wherever in its layer it stands. So they all go first.
    fn apply_whiteouts(&mut self, members: &[Member], paths: &[Option<Vec<u8>>]) {
        let numbered = || paths.iter().enumerate().filter_map(|(number, path)| Some((path.as_deref()?, number)));
        let numbers: HashMap<&[u8], usize> = numbered().collect();
        let mut opaque = HashSet::new();
        for (marker, marker_number) in numbered().filter(|(path, _)| is_marker(path)) {
            let upcoming = |path: &[u8]| {
                let number = *numbers.get(path)?;
                let member = &members[number];
                let is_earlier_symlink = number < marker_number && member.meta.kind == Kind::Symlink;
                Some(if is_earlier_symlink { Upcoming::Symlink(&member.link) } else { Upcoming::Other })
            };
            let (dir, name) = path::split(marker);
            let Some(dir) = self.follow_symlinks(dir, upcoming).ok().and_then(|real| self.lookup(&real)) else {
                continue;
            };
            if name == OPAQUE {
                opaque.insert(dir);
            } else if let Some(id) = name.strip_prefix(WHITEOUT).and_then(|name| self.child(dir, name)) {
                self.remove(id);
            }
        }
        if !opaque.is_empty() {
            self.remove_where(|builder, id| opaque.contains(&builder.nodes[id as usize].parent));
        }
    }

    /// Removes each node but the top for which `is_doomed` holds.
    pub(super) fn remove_where(&mut self, is_doomed: impl Fn(&Builder, Id) -> bool) {
        for id in 1..self.nodes.len() as Id {
            if !self.nodes[id as usize].is_gone() && is_doomed(self, id) {
                self.remove(id);
            }
        }
    }

    fn keep_link_source(&mut self, member: &Member, findings: &mut Findings) -> io::Result<bool> {
        if member.meta.kind == Kind::Dir || member.hard_link {
            return Ok(true);
        }
        self.attempt(member, findings, |builder, _| {
            let mut node = builder.node_for(member)?;
            node.flags |= Node::LINKED;
            builder.link_sources.insert(path::normalize(&member.path), node);
            Ok(())
        })
    }
}
