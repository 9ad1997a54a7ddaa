//! Stacking layers, and the whiteouts with which an OCI layer deletes what is below it.

use super::member_log::MemberLog;
use super::symlinks::Upcoming;
use super::{Builder, LastDir};
use crate::model::finding::Findings;
use crate::model::member::WHITEOUT;
use crate::model::member::{Kind, Member};
use crate::model::path;
use crate::tree::{Id, Node};
use bstr::ByteSlice;
use hashbrown::{HashMap, HashSet};
use std::io;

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

/// A member of the layer that is about to be added: its place in that layer, and its target if it is a symlink.
struct NotYetAdded {
    number: usize,
    target: Option<Vec<u8>>,
}

impl Builder {
    /// Puts one layer on those before it. Returns whether the quotas have room for more.
    pub fn add_layer(
        &mut self,
        layer: u8,
        kind: LayerKind,
        members: &MemberLog,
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

    fn add_oci_layer(&mut self, members: &MemberLog, findings: &mut Findings) -> io::Result<bool> {
        self.apply_whiteouts(members)?;
        members.visit_while(|member| {
            if path::components(&member.path).next() == Some(LINK_SOURCES) {
                self.keep_link_source(member, findings)
            } else if self.marker_path(member).is_some() {
                Ok(true)
            } else {
                self.add(member, findings)
            }
        })
    }

    /// The path of `member`, if it is a whiteout or lies beneath one.
    fn marker_path(&self, member: &Member) -> Option<Vec<u8>> {
        if !member.path.contains_str(WHITEOUT) {
            return None;
        }
        // A name that has no path in the tree is not a whiteout. Adding it reports why.
        self.path_in_tree(&member.path).filter(|path| path::components(path).any(|name| name.starts_with(WHITEOUT)))
    }

    /// A whiteout hides only what lower layers hold, wherever in its layer it stands. So they all go first.
    fn apply_whiteouts(&mut self, members: &MemberLog) -> io::Result<()> {
        let has_no_markers = members.visit_while(|member| Ok(self.marker_path(member).is_none()))?;
        if has_no_markers {
            return Ok(());
        }
        let mut by_path = HashMap::new();
        let mut number = 0;
        members.visit_all(|member| {
            let target = (member.meta.kind == Kind::Symlink).then(|| member.link.clone());
            by_path.extend(self.path_in_tree(&member.path).map(|path| (path, NotYetAdded { number, target })));
            number += 1;
        })?;

        let mut opaque = HashSet::new();
        let mut number = 0;
        members.visit_all(|member| {
            if let Some(marker) = self.marker_path(member) {
                opaque.extend(self.apply_whiteout(&marker, number, &by_path));
            }
            number += 1;
        })?;
        if !opaque.is_empty() {
            self.remove_where(|builder, id| opaque.contains(&builder.nodes[id as usize].parent));
        }
        Ok(())
    }

    /// Removes what the `marker` with this `number` in its `layer` names. If it makes a directory opaque, returns that.
    fn apply_whiteout(&mut self, marker: &[u8], number: usize, layer: &HashMap<Vec<u8>, NotYetAdded>) -> Option<Id> {
        let upcoming = |path: &[u8]| match layer.get(path)? {
            NotYetAdded { number: earlier, target: Some(target) } if *earlier < number => {
                Some(Upcoming::Symlink(target))
            }
            _ => Some(Upcoming::Other),
        };
        let (dir, name) = path::split(marker);
        let dir = self.lookup(&self.follow_symlinks(dir, upcoming).ok()?)?;
        if name == OPAQUE {
            return Some(dir);
        }
        let hidden = self.child(dir, name.strip_prefix(WHITEOUT)?)?;
        self.remove(hidden);
        None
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
