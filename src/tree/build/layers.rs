//! Stacking OCI layers: whiteouts, and members beneath a lower layer's symlink.

use super::Builder;
use crate::limits;
use crate::member::{Kind, Member};
use crate::observation::{Code, Observation, Observations};
use crate::path;
use crate::tree::{Id, TOP};
use hashbrown::HashSet;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

impl Builder {
    /// Puts one layer on those before it. Returns whether there is room for more.
    pub fn add_layer(&mut self, layer: u8, members: &[Member], seen: &mut Observations) -> bool {
        (self.layer, self.last_dir) = (Some(layer), (Vec::new(), TOP));
        let place = |member: &Member| {
            let mut path = Vec::new();
            self.place(&member.path, "name", &mut path).is_ok_and(|remains| remains).then_some(path)
        };
        // A name that cannot be placed is not a whiteout: adding it reports why.
        let paths: Vec<_> = members.iter().map(place).collect();
        let is_marker = |path: &[u8]| path::components(path).any(|name| name.starts_with(WHITEOUT));
        let markers = || paths.iter().flatten().filter(|path| is_marker(path));
        // A whiteout hides only what lower layers hold, wherever in its layer it stands. So they all go first.
        if markers().next().is_some() {
            let replaced: HashSet<&[u8]> = paths.iter().flatten().map(Vec::as_slice).collect();
            let mut opaque = HashSet::new();
            for marker in markers() {
                let (dir, name) = path::split(marker);
                let Ok(followed) = self.follow_lower_links(dir, |link| replaced.contains(link)) else { continue };
                let Some(dir) = self.lookup(followed.as_deref().unwrap_or(dir)) else { continue };
                if name == OPAQUE {
                    opaque.insert(dir);
                } else if let Some(id) = name.strip_prefix(WHITEOUT).and_then(|name| self.child(dir, name)) {
                    self.remove(id);
                }
            }
            self.empty(&opaque);
        }
        members
            .iter()
            .zip(&paths)
            .filter(|(_, path)| !path.as_deref().is_some_and(is_marker))
            .all(|(member, _)| self.add(member, seen))
    }

    fn empty(&mut self, dirs: &HashSet<Id>) {
        for id in dirs.iter().min().map_or(0..0, |&first| first + 1..self.nodes.len() as Id) {
            let node = &self.nodes[id as usize];
            if dirs.contains(&node.parent) && !node.is_gone() {
                self.remove(id);
            }
        }
    }

    /// Where the directory `path` really is, if a lower layer's symlink is on the way and is not `replaced` by this one.
    ///
    /// This is a runtime's rule and not the one in `links`: the top is `/`, `..` stops there, and the tree is unfinished.
    pub(super) fn follow_lower_links(
        &self,
        path: &[u8],
        replaced: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<Vec<u8>>, Observation> {
        if self.layer.is_none_or(|layer| layer == 0) {
            return Ok(None);
        }
        let mut pending: Vec<&[u8]> = path::components(path).rev().collect();
        // The path so far, and the node for each of its components that exists.
        let (mut real, mut nodes, mut hops) = (Vec::new(), Vec::<Option<Id>>::new(), 0);
        while let Some(name) = pending.pop() {
            if name == b".." {
                real.truncate(path::split(&real).0.len());
                nodes.pop();
                continue;
            }
            let id = nodes.last().copied().unwrap_or(Some(TOP)).and_then(|dir| self.child(dir, name));
            // Once a link has been followed, the rest is not the member's own name, and any link in it is followed.
            let followed = |&id: &Id| {
                self.nodes[id as usize].kind() == Kind::Symlink
                    && (hops > 0 || self.is_from_lower_layer(id))
                    && !replaced(&path::join(&real, name))
            };
            let Some(link) = id.filter(followed).map(|id| &self.nodes[id as usize]) else {
                path::push(&mut real, name);
                nodes.push(id);
                continue;
            };
            hops += 1;
            if hops > limits::HOPS {
                return Err(Observation::new(Code::BeneathNonDirectory, "the member is beneath a loop of symlinks"));
            }
            let target = self.text_at(link.aux, link.size as usize);
            if target.starts_with(b"/") {
                real.clear();
                nodes.clear();
            }
            pending.extend(path::components(target).rev());
        }
        if real.len() > limits::PATH || nodes.len() >= limits::DEPTH {
            return Err(Observation::new(
                Code::LimitPassed,
                "a symlink on the way makes the name too long or too deep",
            ));
        }
        Ok((hops > 0).then_some(real))
    }
}
