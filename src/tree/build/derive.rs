//! Making a tree from the members of another, under other names.

use super::place::Warn;
use super::{AddError, Builder};
use crate::model::finding::Findings;
use crate::model::member::Member;
use crate::model::path;
use crate::tree::walk::Walk;
use crate::tree::{Id, Node, TOP, Tree};
use hashbrown::{HashMap, HashSet};
use std::cmp::Reverse;
use std::io;

impl Builder {
    /// A node like `id` of `tree`, with no place here yet.
    fn copy_of(&mut self, tree: &Tree, id: Id) -> Result<Node, AddError> {
        let old = tree.node(id);
        let member = Member {
            meta: old.meta(),
            link: tree.target(id).to_vec(),
            offset: old.offset(),
            data: old.data,
            extents: old.is_sparse().then(|| tree.extents(id, 0).collect()),
            xattrs: tree.xattrs(id),
            ..Member::default()
        };
        self.layer = old.layer;
        Ok(Node { flags: old.flags, source: old.source, ..self.node_for(&member)? })
    }

    /// Gives the member `id` of `tree` the name `path` here.
    fn graft(&mut self, tree: &Tree, id: Id, path: &[u8], warn: Warn<'_>) -> Result<(), AddError> {
        let node = Node { inode: tree.node(id).inode, ..self.copy_of(tree, id)? };
        self.put(path, node, warn)
    }

    /// Adds the member `id` of `tree` to `dir`, as another name for `same_as` if that is given. The top stays the top.
    pub fn add_lower(&mut self, dir: Id, tree: &Tree, id: Id, same_as: Option<Id>) -> Result<Id, AddError> {
        let node = match same_as {
            Some(target) => self.link_to(target),
            None => self.copy_of(tree, id)?,
        };
        if id == TOP {
            self.overwrite(TOP, node);
            return Ok(TOP);
        }
        self.insert(dir, tree.name(id), node)
    }

    /// Adds an entry of an overlay's upper directory, as [`Builder::add_entry`] does.
    pub fn add_upper(&mut self, dir: Id, member: &Member, same_as: Option<Id>) -> Result<Id, AddError> {
        let id = self.add_entry(dir, member, same_as, false)?;
        self.nodes[id as usize].flags |= Node::UPPER;
        Ok(id)
    }

    /// The same where nothing can be in the way.
    fn graft_freely(&mut self, tree: &Tree, id: Id, path: &[u8]) -> io::Result<()> {
        self.graft(tree, id, path, &mut drop).or_else(|error| error.into_finding().map(drop))
    }

    /// A builder that holds the directory `top` of `tree` as its own top. If `top` is no directory, it holds only that.
    pub fn from_subtree(tree: &Tree, top: Id) -> io::Result<Builder> {
        let mut builder = Builder::new(u64::MAX, 0);
        if !tree.node(top).is_dir() {
            return builder.graft_freely(tree, top, tree.name(top)).map(|()| builder);
        }
        let prefix = tree.path(top);
        // In the order of the archive.
        let mut ids: Vec<Id> = Walk::new(tree, top).chain([top]).collect();
        ids.sort_unstable();
        for id in ids {
            let path = tree.path(id);
            builder.graft_freely(tree, id, path::strip_prefix(&path, &prefix).unwrap_or_default())?;
        }
        for path in tree.missing_paths() {
            let Some((dir, name)) = path::strip_prefix(&path, &prefix).map(path::split) else { continue };
            if let Some(Err(error)) = builder.lookup(dir).map(|dir| builder.push_missing(dir, name)) {
                error.into_finding()?;
            }
        }
        Ok(builder)
    }
}

/// The names that the members of a tree have once leading components are taken off, before any of them clash.
pub struct Stripping<'a> {
    stored: &'a Tree,
    count: usize,
    /// Every stripped name, as a directory.
    pub names: Tree,
    /// For each of those, the members that have it.
    members: HashMap<Id, Vec<Id>>,
}

impl<'a> Stripping<'a> {
    pub fn new(stored: &'a Tree, count: usize) -> io::Result<Self> {
        let mut stripping = Stripping { stored, count, names: Tree::default(), members: HashMap::new() };
        let mut names = Builder::new(u64::MAX, 0);
        for id in stored.ids() {
            let Some(path) = stripping.path(id) else { continue };
            match names.dir_at(&path, 0) {
                Ok(name) => stripping.members.entry(name).or_default().push(id),
                Err(error) => drop(error.into_finding()?),
            }
        }
        stripping.names = names.finish();
        Ok(stripping)
    }

    /// The stripped name of the member `id`, if anything is left of it.
    pub fn path(&self, id: Id) -> Option<Vec<u8>> {
        let dots = self.stored.dots(id);
        let stripped_dots = (0..self.count.min(16)).filter(|place| dots >> place & 1 != 0).count();
        let path = self.stored.path(id);
        let stripped_names = self.count - stripped_dots;
        let rest = path.splitn(stripped_names.saturating_add(1), |&byte| byte == b'/').nth(stripped_names)?;
        (!rest.is_empty()).then(|| rest.to_vec())
    }

    /// The directory that stripping makes the top for the member `id`.
    fn top(&self, id: Id) -> Option<Id> {
        self.stored.ancestry(id).nth(path::components(&self.path(id)?).count())
    }

    /// For each node, its layer and where it stands in that. A hard link has the offset of its target's data, and so
    /// counts as following the member that was numbered before it.
    fn places(&self) -> Vec<(u8, u64)> {
        let mut places = Vec::new();
        let mut last = (0, 0);
        for id in 0..self.stored.len() as Id {
            let node = self.stored.node(id);
            let own = (node.layer, if node.source == node.layer { node.data } else { 0 });
            let is_hard_link = node.nlink > 1 && !node.is_dir() && node.inode != id;
            let place = if is_hard_link { own.max(last) } else { own };
            places.push(place);
            if !node.is_implied() {
                last = place;
            }
        }
        places
    }

    /// The members that have the stripped name `name`.
    pub fn members(&self, name: Id) -> &[Id] {
        self.members.get(&name).map_or(&[], Vec::as_slice)
    }

    /// A builder that holds the `picked` members under their stripped names. Clashes among them go to `findings`.
    ///
    /// Other members are there for links to lead to, as far as they stay out of the way.
    pub fn build(&self, picked: &HashSet<Id>, findings: &mut Findings) -> io::Result<Builder> {
        let stored = self.stored;
        let mut builder = Builder::new(u64::MAX, 0);
        let places = self.places();
        let mut in_order: Vec<Id> = picked.iter().copied().collect();
        in_order.sort_unstable_by_key(|&id| (places[id as usize], id));
        let mut taken = HashSet::new();
        for id in in_order {
            let Some(path) = self.path(id) else { continue };
            let member = Member { path: stored.path(id), offset: stored.node(id).offset(), ..Member::default() };
            let is_needless = stored.node(id).is_implied() && builder.lookup(&path).is_some();
            if !is_needless {
                builder.attempt(&member, findings, |builder, warn| builder.graft(stored, id, &path, warn))?;
            }
            taken.extend(builder.lookup(&path));
        }
        // The first claim to a name has a directory on the way to a picked member, then what lies under the same
        // stripped directory as one, and then the later member.
        let on_the_way: HashSet<Id> = picked
            .iter()
            .map(|&id| stored.node(id).parent)
            .flat_map(|dir| stored.ancestry(dir).take_while(|above| !picked.contains(above)))
            .collect();
        let mut others: Vec<Id> = stored.ids().filter(|id| !picked.contains(id)).collect();
        let picked_tops: HashSet<Option<Id>> = picked.iter().map(|&id| self.top(id)).collect();
        others.sort_by_cached_key(|&id| {
            (!on_the_way.contains(&id), !picked_tops.contains(&self.top(id)), Reverse((places[id as usize], id)))
        });
        for id in others {
            if let Some(path) = self.path(id).filter(|path| builder.is_free(path, stored.node(id), &taken)) {
                builder.graft_freely(stored, id, &path)?;
            }
        }
        Ok(builder)
    }
}

impl Builder {
    /// Whether `node` could have the name `path` with nothing replaced, and nothing put in the `taken` directories.
    fn is_free(&self, path: &[u8], node: &Node, taken: &HashSet<Id>) -> bool {
        let mut dir = TOP;
        for name in path::components(path) {
            match self.child(dir, name) {
                Some(id) if self.nodes[id as usize].is_dir() && !taken.contains(&id) => dir = id,
                Some(_) => return false,
                None => return true,
            }
        }
        node.is_dir() && self.nodes[dir as usize].is_implied()
    }
}
