//! Choosing members: paths and globs to take, and gitignore patterns to leave out.

use super::OpenOptions;
use crate::error::{Error, Result};
use crate::path::{self, Shown};
use crate::tree::{Id, TOP, Tree, Walk};
use globset::{GlobBuilder, GlobSetBuilder};
use hashbrown::HashSet;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

#[derive(Default)]
pub struct Selection {
    paths: Vec<Vec<u8>>,
    excludes: Option<Gitignore>,
}

fn is_glob(path: &[u8]) -> bool {
    path.iter().any(|byte| b"*?[{".contains(byte))
}

/// The ways to read `path`: from the top, and from a root if it is absolute.
fn readings<'a>(path: &'a [u8], roots: &'a [Vec<u8>]) -> impl Iterator<Item = Vec<u8>> + 'a {
    let below_roots = roots.iter().filter(|_| path.starts_with(b"/")).filter_map(|root| path::strip_prefix(path, root));
    below_roots.chain([path]).map(path::normalize)
}

impl Selection {
    pub fn new(options: &OpenOptions) -> Result<Selection> {
        let bad = |error: ignore::Error| {
            Error::Unmet(format!("cannot use the exclusions: {}", Shown(error.to_string().as_bytes())))
        };
        let mut builder = GitignoreBuilder::new(".");
        options.exclude_from.iter().try_for_each(|file| builder.add(file).map_or(Ok(()), Err)).map_err(bad)?;
        for pattern in &options.exclude {
            // Shell completion and tar habits put `./` there, which gitignore would never match.
            let anchored = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/'));
            builder.add_line(None, anchored.unwrap_or(pattern)).map_err(bad)?;
        }
        let has_excludes = !options.exclude.is_empty() || !options.exclude_from.is_empty();
        if let Some(empty) = options.paths.iter().find(|path| path.is_empty()) {
            return Err(Error::NoMatch(empty.clone()));
        }
        Ok(Selection {
            paths: options.paths.clone(),
            excludes: has_excludes.then(|| builder.build()).transpose().map_err(bad)?,
        })
    }

    pub fn excludes(&self, path: &[u8], is_dir: bool) -> bool {
        self.excludes.as_ref().is_some_and(|excludes| excludes.matched(path::host(path), is_dir).is_ignore())
    }

    /// A test for whether a path of a directory with these `roots` can be, hold or lie below what was asked for.
    pub fn reach(&self, roots: &[Vec<u8>]) -> impl Fn(&[u8]) -> bool + Sync + use<> {
        let (mut starts, mut leading) = (HashSet::new(), HashSet::new());
        for reading in self.paths.iter().flat_map(|path| readings(path, roots)) {
            let mut start = Vec::new();
            for name in path::components(&reading).take_while(|name| !is_glob(name)) {
                path::push(&mut start, name);
                leading.insert(start.clone());
            }
            starts.insert(start);
        }
        move |path| {
            starts.is_empty()
                || leading.contains(path)
                || memchr::memchr_iter(b'/', path).chain([0]).any(|end| starts.contains(&path[..end]))
        }
    }

    /// The members that the paths name, in the order of a walk, with none below another or excluded.
    pub fn choose(&self, tree: &Tree, roots: &[Vec<u8>]) -> Result<Vec<Id>> {
        if self.paths.is_empty() {
            return Ok(vec![TOP]);
        }
        let (mut chosen, mut globs, mut unmatched) = (HashSet::new(), GlobSetBuilder::new(), Vec::new());
        for wanted in &self.paths {
            // A name that is there is meant as it stands, even with a `*` or a `[` in it.
            if let Some(id) = readings(wanted, roots).find_map(|path| tree.lookup(&path)) {
                chosen.insert(id);
                continue;
            }
            let pattern = readings(wanted, roots)
                .next()
                .filter(|pattern| is_glob(pattern))
                .and_then(|pattern| String::from_utf8(pattern).ok());
            let glob = pattern.and_then(|pattern| GlobBuilder::new(&pattern).literal_separator(true).build().ok());
            globs.add(glob.ok_or_else(|| Error::NoMatch(wanted.clone()))?);
            unmatched.push(Some(wanted));
        }
        if !unmatched.is_empty() {
            let globs = globs.build().map_err(|error| Error::Unmet(Shown(error.to_string().as_bytes()).to_string()))?;
            let mut walk = Walk::new(tree, TOP);
            while let Some(id) = walk.next() {
                for number in globs.matches(path::host(walk.path())) {
                    unmatched[number] = None;
                    chosen.insert(id);
                }
            }
        }
        if let Some(wanted) = unmatched.into_iter().flatten().next() {
            return Err(Error::NoMatch(wanted.clone()));
        }
        if chosen.contains(&TOP) {
            return Ok(vec![TOP]);
        }
        let is_excluded = |id: Id| self.excludes.is_some() && self.excludes(&tree.path(id), tree.node(id).is_dir());
        let stands =
            |&id: &Id| !tree.ancestry(id).any(|above| (above != id && chosen.contains(&above)) || is_excluded(above));
        let mut ids: Vec<Id> = chosen.iter().copied().filter(stands).collect();
        ids.sort_by_cached_key(|&id| {
            tree.ancestry(id).map(|id| tree.name(id)).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>()
        });
        Ok(ids)
    }
}
