//! Building the tree that GNU tar would extract, one member at a time.

pub mod derive;
mod dump_state;
mod dumps;
mod finish;
pub mod layers;
pub mod member_log;
mod missing;
mod place;
mod symlinks;

use super::{Extra, Id, Node, Summary, TOP, xattrs};
use crate::model::code::Code;
use crate::model::finding::Finding;
use crate::model::member::{Extent, Kind, Member, Meta, Time};
use crate::model::{acl, limits, path, table};
use crate::tar::block;
use dump_state::Dumps;
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use std::collections::TryReserveError;
use std::hash::BuildHasher;
use std::io;
use zerocopy::FromZeros;

/// The attributes of a directory that is only implied.
const IMPLIED: Meta =
    Meta { kind: Kind::Dir, mode: 0o755, uid: 0, gid: 0, mtime: Time { secs: 0, nanos: 0 }, size: 0, device: (0, 0) };

pub struct Builder {
    nodes: Vec<Node>,
    text: Vec<u8>,
    extras: Vec<Extra>,
    extents: Vec<Extent>,
    xattrs: Vec<u8>,
    /// Finds a node by its directory and name. Each has half of its hash beside it, so growing reads no names.
    index: HashTable<(Id, u32)>,
    hasher: DefaultHashBuilder,
    /// Until `finish`, a node's `inode` is a serial number that only hard links share.
    serial: u32,
    last_dir: LastDir,
    /// The layer being added. An archive on its own is layer 0.
    layer: u8,
    /// Whether that is an OCI layer, in which a member may lie beneath any symlink.
    is_oci_layer: bool,
    /// The files that AUFS keeps in that layer for hard links to name. They have no place in the tree.
    link_sources: HashMap<Vec<u8>, Node>,
    dumps: Dumps,
    /// What is known of the summary before the tree is finished.
    summary: Summary,
    most_members: u64,
    strip: usize,
    stripped_tops: Vec<Vec<u8>>,
    scratch: Vec<u8>,
}

/// The directory of the last member, which is most likely that of the next.
#[derive(Default)]
struct LastDir {
    path: Vec<u8>,
    id: Id,
    is_beyond_symlink: bool,
}

/// Why a member is not added.
pub enum AddError {
    Finding(Finding),
    OutOfMemory,
}

impl AddError {
    /// What is wrong with the member. It is an error if the trouble is our own.
    pub fn into_finding(self) -> io::Result<Finding> {
        match self {
            AddError::Finding(finding) => Ok(finding),
            AddError::OutOfMemory => {
                Err(io::Error::new(io::ErrorKind::OutOfMemory, "there is not enough memory for the table of members"))
            }
        }
    }
}

impl From<TryReserveError> for AddError {
    fn from(_: TryReserveError) -> Self {
        AddError::OutOfMemory
    }
}

fn refuse<T>(code: Code, cause: impl Into<String>) -> Result<T, AddError> {
    Err(AddError::Finding(Finding::new(code, cause)))
}

fn spread(half: u32) -> u64 {
    u64::from(half).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Builder {
    /// A tree of at most `most_members`, whose members lose the first `strip` components of their names.
    pub fn new(most_members: u64, strip: usize) -> Self {
        let mut builder = Builder {
            nodes: Vec::new(),
            text: Vec::new(),
            extras: Vec::new(),
            extents: Vec::new(),
            xattrs: Vec::new(),
            index: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            serial: 0,
            last_dir: LastDir::default(),
            layer: 0,
            is_oci_layer: false,
            link_sources: HashMap::new(),
            dumps: Dumps::default(),
            summary: Summary::default(),
            most_members: most_members.min(u64::from(Id::MAX) / 2),
            strip,
            stripped_tops: Vec::new(),
            scratch: Vec::new(),
        };
        let top = builder.implied_dir();
        builder.nodes.push(top);
        builder
    }

    fn text_at(&self, start: u32, len: usize) -> &[u8] {
        &self.text[start as usize..start as usize + len]
    }

    fn name(&self, id: Id) -> &[u8] {
        let node = &self.nodes[id as usize];
        self.text_at(node.name, node.name_len.into())
    }

    fn half_hash(&self, dir: Id, name: &[u8]) -> u32 {
        (self.hasher.hash_one((dir, name)) >> 32) as u32
    }

    fn child(&self, dir: Id, name: &[u8]) -> Option<Id> {
        let half = self.half_hash(dir, name);
        self.index
            .find(spread(half), |&(id, other)| {
                other == half && self.nodes[id as usize].parent == dir && self.name(id) == name
            })
            .map(|&(id, _)| id)
    }

    fn lookup(&self, path: &[u8]) -> Option<Id> {
        path::components(path).try_fold(TOP, |dir, name| self.child(dir, name))
    }

    fn keep_text(&mut self, text: &[u8]) -> Result<u32, AddError> {
        self.text.try_reserve(text.len())?;
        u32::try_from(table::push_within_chunk(&mut self.text, text))
            .or_else(|_| refuse(Code::QuotaPassed, "the names take more than 4 GiB"))
    }

    fn blank(&mut self, meta: &Meta) -> Node {
        self.serial = self.serial.wrapping_add(1);
        Node {
            size: meta.size,
            mtime: meta.mtime.secs,
            nanos: meta.mtime.nanos,
            uid: meta.uid,
            gid: meta.gid,
            inode: self.serial,
            mode: meta.mode as u16,
            kind: meta.kind as u8,
            layer: self.layer,
            source: self.layer,
            ..Node::new_zeroed()
        }
    }

    fn implied_dir(&mut self) -> Node {
        Node { flags: Node::IMPLIED, ..self.blank(&IMPLIED) }
    }

    /// A node for `member`, with no place in the tree yet.
    fn node_for(&mut self, member: &Member) -> Result<Node, AddError> {
        let mut node = self.blank(&member.meta);
        node.data = member.data;
        node.header_blocks = u16::try_from((member.data - member.offset) / block::SIZE as u64).unwrap_or(u16::MAX);
        if member.meta.device.0 >> 12 != 0 || member.meta.device.1 >> 20 != 0 {
            return refuse(Code::LimitPassed, "the device number is larger than Linux's");
        }
        node.set_device(member.meta.device);
        if member.meta.kind == Kind::Symlink {
            if member.link.len() > limits::LINK {
                return refuse(Code::LimitPassed, format!("the link's target is longer than {} bytes", limits::LINK));
            }
            node.set_target(self.keep_text(&member.link)?, member.link.len());
        }
        let mut extra = Extra::default();
        if let Some(extents) = &member.extents {
            node.flags |= Node::SPARSE;
            extra.extents = self.extents.len() as u64;
            extra.extents_len = extents.len() as u32;
            self.extents.try_reserve(extents.len())?;
            self.extents.extend(extents);
        }
        if !member.xattrs.is_empty() {
            self.summary.has_acls |= member.xattrs.iter().any(|(name, _)| name == acl::ACCESS);
            let mut bytes = Vec::new();
            xattrs::encode(&member.xattrs, &mut bytes);
            // With SELinux, one member after another has the same label.
            if !self.xattrs.ends_with(&bytes) {
                self.xattrs.try_reserve(bytes.len())?;
                self.xattrs.extend_from_slice(&bytes);
            }
            extra.xattrs = (self.xattrs.len() - bytes.len()) as u64;
            extra.xattrs_len = bytes.len() as u32;
        }
        if extra.xattrs_len + extra.extents_len > 0 {
            self.extras.push(extra);
            node.extra = self.extras.len() as u32;
        }
        Ok(node)
    }

    /// Another name for `target`.
    fn link_to(&mut self, target: Id) -> Node {
        self.nodes[target as usize].flags |= Node::LINKED;
        Node { layer: self.layer, ..self.nodes[target as usize] }
    }

    /// Adds `node` to the table, with a name in `dir`, but not to the entries of `dir`.
    fn push(&mut self, dir: Id, name: &[u8], node: Node) -> Result<Id, AddError> {
        if self.nodes.len() as u64 > self.most_members {
            return Err(AddError::Finding(Finding::too_many_members(self.most_members)));
        }
        // In steps of a quarter, since doubling a large table can ask for more than the rest will ever need.
        if self.nodes.len() == self.nodes.capacity() {
            self.nodes.try_reserve_exact(self.nodes.len() / 4 + 1024)?;
        }
        let node = self.named(node, dir, name)?;
        self.nodes.push(node);
        Ok(self.nodes.len() as Id - 1)
    }

    fn named(&mut self, node: Node, dir: Id, name: &[u8]) -> Result<Node, AddError> {
        if name.len() > limits::NAME {
            return refuse(Code::LimitPassed, format!("a part of the name is longer than {} bytes", limits::NAME));
        }
        Ok(Node { parent: dir, name: self.keep_text(name)?, name_len: name.len() as u16, ..node })
    }

    /// Makes `id` an entry of its directory, where its name is free.
    fn attach(&mut self, id: Id) -> Result<(), AddError> {
        self.index.try_reserve(1, |&(_, half)| spread(half)).map_err(|_| AddError::OutOfMemory)?;
        let dir = self.nodes[id as usize].parent;
        let half = self.half_hash(dir, self.name(id));
        self.index.insert_unique(spread(half), (id, half), |&(_, half)| spread(half));
        self.nodes[dir as usize].size += 1;
        Ok(())
    }

    /// Takes `id` out of the entries of its directory.
    fn detach(&mut self, id: Id) {
        let dir = self.nodes[id as usize].parent;
        let hash = spread(self.half_hash(dir, self.name(id)));
        if let Ok(entry) = self.index.find_entry(hash, |&(other, _)| other == id) {
            entry.remove();
        }
        self.nodes[dir as usize].size -= 1;
        self.last_dir = LastDir::default();
    }

    /// Puts `node` in `dir` under a name that is free.
    fn insert(&mut self, dir: Id, name: &[u8], node: Node) -> Result<Id, AddError> {
        let id = self.push(dir, name, node)?;
        self.attach(id).map(|()| id)
    }

    /// Gives `id` other attributes. A directory keeps its entries.
    fn overwrite(&mut self, id: Id, node: Node) {
        let old = &mut self.nodes[id as usize];
        let size = if old.is_dir() && node.is_dir() { old.size } else { node.size };
        *old = Node { parent: old.parent, name: old.name, name_len: old.name_len, size, ..node };
    }

    /// Takes `id`, and with it all below it, out of the tree.
    fn remove(&mut self, id: Id) {
        self.detach(id);
        self.nodes[id as usize].flags |= Node::GONE;
    }

    /// Removes each node but the top for which `is_to_go` holds.
    fn remove_where(&mut self, is_to_go: impl Fn(&Builder, Id) -> bool) {
        for id in 1..self.nodes.len() as Id {
            if !self.nodes[id as usize].is_gone() && is_to_go(self, id) {
                self.remove(id);
            }
        }
    }

    fn is_from_lower_layer(&self, id: Id) -> bool {
        self.nodes[id as usize].layer < self.layer
    }

    /// Adds an entry of a real directory, as another name for `same_as` if that is given.
    pub fn add_entry(&mut self, dir: Id, member: &Member, same_as: Option<Id>, implied: bool) -> Result<Id, AddError> {
        let mut node = match same_as {
            Some(target) => self.link_to(target),
            None => self.node_for(member)?,
        };
        node.flags |= if implied { Node::IMPLIED } else { 0 };
        if member.path.is_empty() {
            self.overwrite(TOP, node);
            return Ok(TOP);
        }
        self.insert(dir, &member.path, node)
    }
}
