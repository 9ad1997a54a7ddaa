//! Members as the library's users see them: walking, and reading by path.

use super::omit::is_glob;
use super::{Snapshot, select};
use crate::model::error::{Error, Result, WithPath};
use crate::model::member::{Kind, Meta};
use crate::model::path;
use crate::tree::links::Verdict;
use crate::tree::{Id, TOP, Walk};
use std::io::Read;
use std::path::Path;

/// One member of a [`Snapshot`].
pub struct Entry<'a> {
    snapshot: &'a Snapshot,
    pub(crate) id: Id,
    path: Vec<u8>,
}

impl<'a> Entry<'a> {
    /// Its path from the top, with no `./` and no slash at either end.
    pub fn path(&self) -> &[u8] {
        &self.path
    }

    /// Its type and attributes.
    pub fn meta(&self) -> Meta {
        self.snapshot.tree.node(self.id).meta()
    }

    /// Its link count.
    pub fn links(&self) -> u32 {
        self.snapshot.tree.node(self.id).nlink
    }

    /// Whether it is a directory that no member of the archive names.
    pub fn is_implied(&self) -> bool {
        self.snapshot.tree.node(self.id).is_implied()
    }

    /// A symlink's stored target, and where it leads.
    pub fn link(&self) -> Option<(&'a [u8], Verdict)> {
        (self.meta().kind == Kind::Symlink)
            .then(|| (self.snapshot.tree.target(self.id), self.snapshot.verdict(self.id)))
    }

    /// The layer that it came from, counting from 0, where there are layers.
    pub fn layer(&self) -> Option<usize> {
        self.snapshot.is_layered().then_some(self.snapshot.tree.node(self.id).layer.into())
    }

    /// Opens a regular file for reading.
    pub fn read(&self) -> Result<impl Read + use<'a>> {
        match self.meta().kind {
            Kind::File => self.snapshot.opener().open(self.id).with_path(&self.path),
            kind => Err(Error::NotAFile { path: self.path.clone(), kind }),
        }
    }
}

impl Snapshot {
    /// The members that were asked for and are not excluded: depth first, each directory's names sorted bytewise.
    pub fn walk(&self) -> impl Iterator<Item = Entry<'_>> {
        self.chosen.iter().flat_map(move |&start| {
            let mut walk = Walk::new(&self.tree, start);
            let own = (start != TOP).then(|| Entry { snapshot: self, id: start, path: walk.path().to_vec() });
            own.into_iter().chain(std::iter::from_fn(move || {
                loop {
                    let id = walk.next()?;
                    // What is excluded from a directory has not been captured.
                    if self.is_directory() || !self.excludes(walk.path(), self.tree.node(id).is_dir()) {
                        return Some(Entry { snapshot: self, id, path: walk.path().to_vec() });
                    }
                    walk.skip_below();
                }
            }))
        })
    }

    /// Opens the file at `path` for reading. Links are followed, inside the snapshot only.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<impl Read + '_> {
        let path = path::bytes(path.as_ref());
        Entry { snapshot: self, id: self.resolve(path)?, path: path.to_vec() }.read()
    }

    /// The member that `path` leads to, with every link followed. An absolute one may start with a root.
    pub(super) fn resolve(&self, path: &[u8]) -> Result<Id> {
        let roots = if path.starts_with(b"/") { self.roots.all() } else { Vec::new() };
        let below_root = roots.iter().find_map(|root| self.follow(path::strip_prefix(path, root)?));
        below_root.or_else(|| self.follow(path)).ok_or_else(|| self.why_not(path))
    }

    /// The paths to [`Snapshot::read`] for `path`: itself, or those of all but directories that it matches as a glob.
    pub(crate) fn expand(&self, path: &[u8]) -> Result<Vec<Vec<u8>>> {
        let asked_for = self.matches.iter().find(|found| found.path == path && !found.ids.is_empty());
        let mut ids = match asked_for {
            Some(found) => found.ids.clone(),
            None if !is_glob(path) || self.resolve(path).is_ok() => Vec::new(),
            None => select::find(&self.tree, &[path.to_vec()], &self.roots.all())?.remove(0).ids,
        };
        let leads_to_dir = |id: Id| self.follow(&self.tree.path(id)).is_some_and(|end| self.tree.node(end).is_dir());
        if !ids.iter().all(|&id| leads_to_dir(id)) {
            ids.retain(|&id| !leads_to_dir(id));
        }
        select::sort_as_walked(&self.tree, &mut ids);
        Ok(if ids.is_empty() { vec![path.to_vec()] } else { ids.into_iter().map(|id| self.tree.path(id)).collect() })
    }

    fn why_not(&self, path: &[u8]) -> Error {
        let mut prefix = Vec::new();
        for name in path::components(path) {
            let found = self.follow(&prefix).and_then(|dir| self.tree.child(dir, name));
            path::push(&mut prefix, name);
            if let Some(link) =
                found.filter(|&id| self.tree.node(id).kind() == Kind::Symlink && self.follow(&prefix).is_none())
            {
                return Error::BrokenLink {
                    link: prefix,
                    target: self.tree.target(link).to_vec(),
                    leads_outside: matches!(self.verdict(link), Verdict::Outside(_)),
                    suggested_root: self.suggested_root(),
                };
            }
        }
        Error::NoMatch(path.to_vec())
    }
}
