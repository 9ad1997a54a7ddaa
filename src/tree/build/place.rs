//! Finding the place for a member's name, and deciding what happens to whatever is there.

use super::{AddError, Builder, LastDir, refuse};
use crate::model::code::Code;
use crate::model::finding::{Finding, Findings};
use crate::model::limits;
use crate::model::member::{Kind, Member};
use crate::model::path::{self, Escaped};
use crate::tree::{Id, Node, TOP};
use std::io;

/// What a stored name is like, apart from the path that it gives.
pub struct Spelling {
    /// How many components it has, counting each `.`.
    pub components: usize,
    /// As [`Node::dots`].
    dots: u16,
}

/// Takes a warning about the member that is being added.
pub type Warn<'a> = &'a mut dyn FnMut(Finding);

impl Builder {
    /// Adds a member of an archive, or notes why it stays out. Returns whether the quotas have room for more.
    pub fn add(&mut self, member: &Member, findings: &mut Findings) -> io::Result<bool> {
        let mut path = std::mem::take(&mut self.scratch);
        let has_room = self.attempt(member, findings, |builder, warn| builder.try_add(member, &mut path, warn));
        self.scratch = path;
        has_room
    }

    /// Runs `work`, and notes all that it finds as being about `member`. Returns whether the quotas have room for more.
    pub(super) fn attempt(
        &mut self,
        member: &Member,
        findings: &mut Findings,
        work: impl FnOnce(&mut Builder, Warn<'_>) -> Result<(), AddError>,
    ) -> io::Result<bool> {
        let mut note = |found: Finding| findings.push(found.with_member(&member.path).with_offset(member.offset));
        let Err(error) = work(self, &mut note) else { return Ok(true) };
        let finding = error.into_finding()?;
        let has_room = finding.code != Code::QuotaPassed;
        note(finding);
        Ok(has_room)
    }

    fn try_add(&mut self, member: &Member, path: &mut Vec<u8>, warn: Warn<'_>) -> Result<(), AddError> {
        let spelling = self.strip_name(&member.path, "name", path)?;
        if let Some(listing) = &member.listing {
            // The listing of a directory that becomes the top still says what the top holds.
            let dir = (spelling.components >= self.strip).then_some(&path[..]);
            self.dumps.note_listing(dir, listing);
        }
        if !self.outlasts_stripping(&spelling) {
            return Ok(());
        }
        if self.strip > 0 {
            self.note_stripped_top(&member.path);
        }
        if member.path.starts_with(b"/") {
            warn(Finding::new(Code::AbsoluteName, "the name's leading `/` is dropped"));
        }
        let node = if member.hard_link { self.hard_link(member)? } else { self.node_for(member)? };
        self.put(path, Node { dots: spelling.dots, ..node }, warn)
    }

    fn note_stripped_top(&mut self, stored: &[u8]) {
        let top = || path::components(stored).take(self.strip);
        if self.stripped_tops.last().is_none_or(|last| !path::components(last).eq(top())) {
            let top = top().collect::<Vec<_>>().join(&b'/');
            self.stripped_tops.push(top);
        }
    }

    /// The directories that stripping has taken off the names so far.
    pub fn stripped_tops(&self) -> &[Vec<u8>] {
        &self.stripped_tops
    }

    /// Writes `stored` to `path` as a path in the tree. `what` says in a finding which name it is.
    pub(super) fn strip_name(&self, stored: &[u8], what: &str, path: &mut Vec<u8>) -> Result<Spelling, AddError> {
        if stored.len() > limits::PATH {
            return refuse(Code::LimitPassed, format!("the {what} is longer than {} bytes", limits::PATH));
        }
        path.clear();
        let mut spelling = Spelling { components: 0, dots: 0 };
        let mut depth = 0;
        for name in stored.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
            match name {
                b".." => return refuse(Code::ParentInName, format!("the {what} has `..` in it")),
                b"." => spelling.dots |= 1u16.checked_shl(spelling.components as u32).unwrap_or(0),
                _ if spelling.components >= self.strip => {
                    depth += 1;
                    path::push(path, name);
                }
                _ => {}
            }
            // As in GNU tar, `.` counts among the components to strip.
            spelling.components += 1;
        }
        if depth > limits::DEPTH {
            return refuse(Code::LimitPassed, format!("the {what} is more than {} directories deep", limits::DEPTH));
        }
        Ok(spelling)
    }

    fn outlasts_stripping(&self, spelling: &Spelling) -> bool {
        self.strip == 0 || spelling.components > self.strip
    }

    /// `stored` as a path in the tree, unless it is refused or stripping leaves nothing of it.
    pub(super) fn path_in_tree(&self, stored: &[u8]) -> Option<Vec<u8>> {
        let mut path = Vec::new();
        let spelling = self.strip_name(stored, "name", &mut path).ok()?;
        self.outlasts_stripping(&spelling).then_some(path)
    }

    /// Gives `node` the name `path`, in place of what has it.
    pub(super) fn put(&mut self, path: &[u8], node: Node, warn: Warn<'_>) -> Result<(), AddError> {
        let (dir, name) = path::split(path);
        let dir = self.dir_at(dir, node.dots)?;
        if self.last_dir.is_beyond_symlink && !self.is_oci_layer {
            warn(Finding::new(Code::BeneathSymlink, "the member is beneath a symlink, and is shown where that leads"));
        }
        let Some(id) = (if name.is_empty() { Some(TOP) } else { self.child(dir, name) }) else {
            return self.insert(dir, name, node).map(drop);
        };
        let old = self.nodes[id as usize];
        let is_lower = self.is_from_lower_layer(id);
        if old.is_dir() && !node.is_dir() {
            if id == TOP || (old.size > 0 && !is_lower) {
                let cause = format!("a {} would replace a directory that has members", node.kind().name());
                return refuse(Code::ReplacesDirectory, cause);
            }
            self.remove(id);
            self.insert(dir, name, node)?;
        } else {
            self.overwrite(id, node);
            if old.kind() == Kind::Symlink {
                self.last_dir = LastDir::default();
            }
        }
        if !old.is_implied() && !is_lower {
            warn(Finding::new(Code::DuplicateName, "the name is stored twice; the later member is the one shown"));
        }
        Ok(())
    }

    /// The directory that `path` leads to, made where it is missing. `dots` are those of the name that asks for it.
    pub(super) fn dir_at(&mut self, path: &[u8], dots: u16) -> Result<Id, AddError> {
        let last = &self.last_dir;
        if last.path == path {
            return Ok(last.id);
        }
        // Going down from the last directory keeps a deep tree linear.
        let is_below_last = path.starts_with(&last.path) && path.get(last.path.len()) == Some(&b'/');
        let (from, rest) =
            if is_below_last && !last.is_beyond_symlink { (last.id, &path[last.path.len()..]) } else { (TOP, path) };
        let (id, is_beyond_symlink) = match self.make_dirs(from, rest, dots)? {
            Some(id) => (id, false),
            None => {
                let real = self.follow_symlinks(path, |_| None)?;
                (self.make_dirs(TOP, &real, dots)?.expect("every symlink on the way has been followed"), true)
            }
        };
        self.last_dir.path.clear();
        self.last_dir.path.extend_from_slice(path);
        self.last_dir.id = id;
        self.last_dir.is_beyond_symlink = is_beyond_symlink;
        Ok(id)
    }

    /// The directory at `path` below `dir`, made where it is missing. `None` if a symlink is on the way.
    fn make_dirs(&mut self, mut dir: Id, path: &[u8], dots: u16) -> Result<Option<Id>, AddError> {
        for name in path::components(path) {
            if let Some(id) = self.child(dir, name) {
                match self.nodes[id as usize].kind() {
                    Kind::Dir => {
                        dir = id;
                        continue;
                    }
                    Kind::Symlink => return Ok(None),
                    _ if self.is_from_lower_layer(id) => self.remove(id),
                    kind => {
                        let cause = format!("the member is beneath the {} {}", kind.name(), Escaped(name));
                        return refuse(Code::BeneathNonDirectory, cause);
                    }
                }
            }
            let node = Node { dots, ..self.implied_dir() };
            dir = self.insert(dir, name, node)?;
        }
        Ok(Some(dir))
    }

    fn hard_link(&mut self, member: &Member) -> Result<Node, AddError> {
        let mut path = Vec::new();
        let spelling = self.strip_name(&member.link, "hard link's target", &mut path)?;
        if let Some(&source) = self.link_sources.get(&path::normalize(&member.link)) {
            return Ok(source);
        }
        let (dir, name) = path::split(&path);
        let through_symlinks = || self.child(self.lookup(&self.follow_symlinks(dir, |_| None).ok()?)?, name);
        let target = self.lookup(&path).or_else(through_symlinks).filter(|_| self.outlasts_stripping(&spelling));
        let what = match target {
            Some(target) if !self.nodes[target as usize].is_dir() => return Ok(self.link_to(target)),
            Some(_) => "a directory",
            None => "not among the members before it",
        };
        refuse(Code::BadHardLink, format!("the hard link's target {} is {what}", Escaped(&member.link)))
    }
}
