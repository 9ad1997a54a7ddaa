//! Building the tree that GNU tar would extract, one member at a time.

mod finish;
mod layers;

use super::{Extra, Id, Node, TOP, xattrs};
use crate::limits::{self, Quotas};
use crate::member::{Extent, Kind, Member, Meta};
use crate::observation::{Code, Observation, Observations};
use crate::path::{self, Shown};
use crate::table;
use hashbrown::{DefaultHashBuilder, HashTable};
use std::hash::BuildHasher;
use zerocopy::FromZeros;

/// The attributes of a directory that is only implied.
const IMPLIED: Meta = Meta {
    kind: Kind::Dir,
    mode: 0o755,
    uid: 0,
    gid: 0,
    mtime: crate::member::Time { secs: 0, nanos: 0 },
    size: 0,
    device: (0, 0),
};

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
    /// The directory of the last member, which is most likely that of the next.
    last_dir: (Vec<u8>, Id),
    /// The layer being added, where there are layers.
    layer: Option<u8>,
    most_members: u64,
    strip: usize,
    scratch: Vec<u8>,
}

type Refusal = Observation;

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
            last_dir: (Vec::new(), TOP),
            layer: None,
            most_members: most_members.min(u64::from(Id::MAX) / 2),
            strip,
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

    fn keep_text(&mut self, text: &[u8]) -> Result<u32, Refusal> {
        self.text.try_reserve(text.len()).map_err(|_| out_of_memory())?;
        u32::try_from(table::push_within_chunk(&mut self.text, text))
            .map_err(|_| Observation::new(Code::QuotaPassed, "the names take more than 4 GiB"))
    }

    fn blank(&mut self, meta: &Meta) -> Node {
        self.serial = self.serial.wrapping_add(1);
        let layer = self.layer.unwrap_or(0);
        Node {
            size: meta.size,
            mtime: meta.mtime.secs,
            nanos: meta.mtime.nanos,
            uid: meta.uid,
            gid: meta.gid,
            inode: self.serial,
            aux: meta.device.0 << 20 | meta.device.1,
            mode: meta.mode as u16,
            kind: meta.kind as u8,
            layer,
            source: layer,
            ..Node::new_zeroed()
        }
    }

    fn implied_dir(&mut self) -> Node {
        Node { flags: Node::IMPLIED, ..self.blank(&IMPLIED) }
    }

    /// A node for `member`, with no place in the tree yet.
    fn node_for(&mut self, member: &Member) -> Result<Node, Refusal> {
        let mut node = self.blank(&member.meta);
        (node.data, node.header_len) = (member.data, u32::try_from(member.data - member.offset).unwrap_or(u32::MAX));
        if member.meta.device.0 >> 12 != 0 || member.meta.device.1 >> 20 != 0 {
            return Err(Observation::new(Code::LimitPassed, "the device number is larger than Linux's"));
        }
        if member.meta.kind == Kind::Symlink {
            if member.link.len() > limits::LINK {
                return Err(Observation::new(
                    Code::LimitPassed,
                    format!("the link's target is longer than {} bytes", limits::LINK),
                ));
            }
            (node.aux, node.size) = (self.keep_text(&member.link)?, member.link.len() as u64);
        }
        let mut extra = Extra::default();
        if let Some(extents) = &member.extents {
            node.flags |= Node::SPARSE;
            (extra.extents, extra.extents_len) = (self.extents.len() as u64, extents.len() as u32);
            self.extents.try_reserve(extents.len()).map_err(|_| out_of_memory())?;
            self.extents.extend(extents);
        }
        if !member.xattrs.is_empty() {
            let mut bytes = Vec::new();
            xattrs::encode(&member.xattrs, &mut bytes);
            // With SELinux, one member after another has the same label.
            if !self.xattrs.ends_with(&bytes) {
                self.xattrs.try_reserve(bytes.len()).map_err(|_| out_of_memory())?;
                self.xattrs.extend_from_slice(&bytes);
            }
            (extra.xattrs, extra.xattrs_len) = ((self.xattrs.len() - bytes.len()) as u64, bytes.len() as u32);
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
        Node { layer: self.layer.unwrap_or(0), ..self.nodes[target as usize] }
    }

    /// Puts `node` in `dir` under a name that is free.
    fn insert(&mut self, dir: Id, name: &[u8], node: Node) -> Result<Id, Refusal> {
        if name.len() > limits::NAME {
            return Err(Observation::new(
                Code::LimitPassed,
                format!("a part of the name is longer than {} bytes", limits::NAME),
            ));
        }
        if self.nodes.len() as u64 > self.most_members {
            return Err(Quotas { members: self.most_members, ..Quotas::default() }.members_passed());
        }
        // In steps of a quarter, since doubling a large table can ask for more than the rest will ever need.
        if self.nodes.len() == self.nodes.capacity() {
            self.nodes.try_reserve_exact(self.nodes.len() / 4 + 1024).map_err(|_| out_of_memory())?;
        }
        self.index.try_reserve(1, |&(_, half)| spread(half)).map_err(|_| out_of_memory())?;
        let (id, half) = (self.nodes.len() as Id, self.half_hash(dir, name));
        let node = Node { parent: dir, name: self.keep_text(name)?, name_len: name.len() as u16, ..node };
        self.nodes.push(node);
        self.nodes[dir as usize].size += 1;
        self.index.insert_unique(spread(half), (id, half), |&(_, half)| spread(half));
        Ok(id)
    }

    /// Gives `id` other attributes. A directory keeps its entries.
    fn overwrite(&mut self, id: Id, node: Node) {
        let old = &mut self.nodes[id as usize];
        let size = if old.is_dir() && node.is_dir() { old.size } else { node.size };
        *old = Node { parent: old.parent, name: old.name, name_len: old.name_len, size, ..node };
    }

    /// Takes `id`, and with it all below it, out of the tree.
    fn remove(&mut self, id: Id) {
        let dir = self.nodes[id as usize].parent;
        if let Ok(entry) = self.index.find_entry(spread(self.half_hash(dir, self.name(id))), |&(other, _)| other == id)
        {
            entry.remove();
        }
        self.nodes[id as usize].flags |= Node::GONE;
        self.nodes[dir as usize].size -= 1;
        self.last_dir = (Vec::new(), TOP);
    }

    fn is_from_lower_layer(&self, id: Id) -> bool {
        self.layer.is_some_and(|layer| self.nodes[id as usize].layer < layer)
    }

    /// The directory at `path`, made where it is missing.
    fn dir_at(&mut self, path: &[u8]) -> Result<Id, Refusal> {
        if self.last_dir.0 == path {
            return Ok(self.last_dir.1);
        }
        let followed = self.follow_lower_links(path, |_| false)?;
        let real = followed.as_deref().unwrap_or(path);
        // Going down from the last directory keeps a deep tree linear.
        let (mut dir, rest) = path::strip_prefix(real, &self.last_dir.0)
            .filter(|_| self.layer.is_none())
            .map_or((TOP, real), |rest| (self.last_dir.1, rest));
        for name in path::components(rest) {
            dir = match self.child(dir, name) {
                Some(id) if self.nodes[id as usize].is_dir() => id,
                Some(id) if !self.is_from_lower_layer(id) => {
                    let kind = self.nodes[id as usize].kind().name();
                    return Err(Observation::new(
                        Code::BeneathNonDirectory,
                        format!("the member is beneath the {kind} {}", Shown(name)),
                    ));
                }
                replaced => {
                    replaced.inspect(|&id| self.remove(id));
                    let node = self.implied_dir();
                    self.insert(dir, name, node)?
                }
            };
        }
        self.last_dir.0.clear();
        self.last_dir.0.extend_from_slice(path);
        self.last_dir.1 = dir;
        Ok(dir)
    }

    /// `stored` as a path in the tree. `false` if stripping leaves nothing of it.
    fn place(&self, stored: &[u8], what: &str, into: &mut Vec<u8>) -> Result<bool, Refusal> {
        if stored.len() > limits::PATH {
            return Err(Observation::new(
                Code::LimitPassed,
                format!("the {what} is longer than {} bytes", limits::PATH),
            ));
        }
        into.clear();
        let (mut parts, mut depth) = (0, 0);
        for name in stored.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            if name == b".." {
                return Err(Observation::new(Code::ParentInName, format!("the {what} has `..` in it")));
            }
            // As in GNU tar, `.` counts among the components to strip.
            parts += 1;
            if parts > self.strip && name != b"." {
                depth += 1;
                path::push(into, name);
            }
        }
        if depth > limits::DEPTH {
            return Err(Observation::new(
                Code::LimitPassed,
                format!("the {what} is more than {} directories deep", limits::DEPTH),
            ));
        }
        Ok(self.strip == 0 || parts > self.strip)
    }

    /// Adds a member of an archive, or notes why it stays out. Returns whether there is room for more.
    pub fn add(&mut self, member: &Member, seen: &mut Observations) -> bool {
        let mut path = std::mem::take(&mut self.scratch);
        let mut note = |found: Observation| seen.push(found.of(&member.path).at(member.offset));
        let result = self.try_add(member, &mut path, &mut note);
        self.scratch = path;
        let has_room = !result.as_ref().is_err_and(|refusal| refusal.code == Code::QuotaPassed);
        result.unwrap_or_else(note);
        has_room
    }

    fn try_add(
        &mut self,
        member: &Member,
        path: &mut Vec<u8>,
        note: &mut impl FnMut(Observation),
    ) -> Result<(), Refusal> {
        if !self.place(&member.path, "name", path)? {
            return Ok(());
        }
        if member.path.starts_with(b"/") {
            note(Observation::new(Code::AbsoluteName, "the name's leading `/` is dropped"));
        }
        let node = if member.hard_link { self.hard_link(member)? } else { self.node_for(member)? };
        let (dir, name) = path::split(path);
        let dir = self.dir_at(dir)?;
        let Some(id) = (if name.is_empty() { Some(TOP) } else { self.child(dir, name) }) else {
            return self.insert(dir, name, node).map(drop);
        };
        let (old, lower) = (self.nodes[id as usize], self.is_from_lower_layer(id));
        if old.is_dir() && !node.is_dir() {
            if id == TOP || (old.size > 0 && !lower) {
                return Err(Observation::new(
                    Code::ReplacesDirectory,
                    format!("a {} would replace a directory that has members", node.kind().name()),
                ));
            }
            self.remove(id);
            self.insert(dir, name, node)?;
        } else {
            self.overwrite(id, node);
            if old.kind() == Kind::Symlink {
                self.last_dir = (Vec::new(), TOP);
            }
        }
        if !old.is_implied() && !lower {
            note(Observation::new(Code::DuplicateName, "the name is stored twice; the later member is the one shown"));
        }
        Ok(())
    }

    fn hard_link(&mut self, member: &Member) -> Result<Node, Refusal> {
        let mut path = Vec::new();
        let remains = self.place(&member.link, "hard link's target", &mut path)?;
        let (dir, name) = path::split(&path);
        let followed = self.follow_lower_links(dir, |_| false)?;
        let what = match self.lookup(&path::join(followed.as_deref().unwrap_or(dir), name)).filter(|_| remains) {
            Some(target) if !self.nodes[target as usize].is_dir() => return Ok(self.link_to(target)),
            Some(_) => "a directory",
            None => "not among the members before it",
        };
        Err(Observation::new(Code::BadHardLink, format!("the hard link's target {} is {what}", Shown(&member.link))))
    }

    /// Adds an entry of a real directory, as another name for `same_as` if that is given.
    pub fn add_entry(&mut self, dir: Id, member: &Member, same_as: Option<Id>, implied: bool) -> Result<Id, Refusal> {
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

fn out_of_memory() -> Refusal {
    Observation::new(Code::QuotaPassed, "there is not enough memory for the table of members")
}
