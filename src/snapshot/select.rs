//! Choosing members: paths and globs to take, and gitignore patterns to leave out.

use super::{OpenOptions, Snapshot};
use crate::error::{About, Error, Result};
use crate::path::{self, Shown};
use crate::tree::{Id, TOP, Tree, Walk};
use globset::{Glob, GlobBuilder, GlobMatcher, GlobSetBuilder};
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

/// `pattern` with its braces escaped: to git they are plain characters, and to the matcher alternatives.
fn as_git_reads(pattern: &str) -> String {
    // Shell completion and tar habits put `./` at the start, which would never match.
    let pattern = pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern);
    let (mut text, mut is_escaped) = (String::new(), false);
    for c in pattern.chars() {
        text.extend((!is_escaped && matches!(c, '{' | '}')).then_some('\\').into_iter().chain([c]));
        is_escaped = !is_escaped && c == '\\';
    }
    text
}

fn glob(pattern: &[u8]) -> Option<Glob> {
    GlobBuilder::new(std::str::from_utf8(pattern).ok().filter(|_| is_glob(pattern))?)
        .literal_separator(true)
        .build()
        .ok()
}

impl Selection {
    pub fn new(options: &OpenOptions) -> Result<Selection> {
        let bad = |error: ignore::Error| {
            Error::Unmet(format!("cannot use the exclusions: {}", Shown(error.to_string().as_bytes())))
        };
        let files = options
            .exclude_from
            .iter()
            .map(|file| std::fs::read_to_string(file).about(path::bytes(file)))
            .collect::<Result<Vec<_>>>()?;
        let mut builder = GitignoreBuilder::new(".");
        for pattern in files
            .iter()
            .flat_map(|text| text.trim_start_matches('\u{feff}').lines())
            .chain(options.exclude.iter().map(String::as_str))
        {
            builder.add_line(None, &as_git_reads(pattern)).map_err(bad)?;
        }
        let has_excludes = !options.exclude.is_empty() || !options.exclude_from.is_empty();
        if options.paths.iter().any(Vec::is_empty) {
            return Err(Error::NoMatch(Vec::new()));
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
        let (mut literal, mut leading, mut globs) = (HashSet::new(), HashSet::new(), Vec::new());
        for reading in self.paths.iter().flat_map(|path| readings(path, roots)) {
            leading.extend(memchr::memchr_iter(b'/', &reading).map(|end| reading[..end].to_vec()));
            if is_glob(&reading) {
                // From a `**` or a brace on, components no longer line up, so anything may match.
                let names = path::components(&reading).take_while(|name| *name != b"**" && !name.contains(&b'{'));
                globs.push(
                    names
                        .map(|name| (name.to_vec(), glob(name).map(|glob| glob.compile_matcher())))
                        .collect::<Vec<_>>(),
                );
            }
            literal.insert(reading);
        }
        move |path| {
            let fits = |(name, (text, glob)): (&[u8], &(Vec<u8>, Option<GlobMatcher>))| {
                name == text || glob.as_ref().is_some_and(|glob| glob.is_match(path::host(name)))
            };
            let is_below =
                || memchr::memchr_iter(b'/', path).chain([0, path.len()]).any(|end| literal.contains(&path[..end]));
            literal.is_empty()
                || leading.contains(path)
                || is_below()
                || globs.iter().any(|names| path::components(path).zip(names).all(fits))
        }
    }

    /// The members that the paths name, in the order of a walk, with none below another or excluded; and
    /// the paths that name none.
    pub fn choose(&self, tree: &Tree, roots: &[Vec<u8>]) -> Result<(Vec<Id>, Vec<Vec<u8>>)> {
        if self.paths.is_empty() {
            return Ok((vec![TOP], Vec::new()));
        }
        let (mut chosen, mut globs, mut patterns) = (HashSet::new(), GlobSetBuilder::new(), Vec::new());
        let mut unmatched = Vec::new();
        let is_excluded = |id: Id| self.excludes.is_some() && self.excludes(&tree.path(id), tree.node(id).is_dir());
        for wanted in &self.paths {
            // A name that is there is meant as it stands, even with a `*` or a `[` in it.
            if let Some(id) = readings(wanted, roots).find_map(|path| tree.lookup(&path)) {
                if tree.ancestry(id).any(is_excluded) {
                    return Err(Error::Unmet(format!("{}: it is both asked for and excluded", Shown(wanted))));
                }
                chosen.insert(id);
                continue;
            }
            match readings(wanted, roots).next().as_deref().and_then(glob) {
                Some(glob) => {
                    globs.add(glob);
                    patterns.push(Some(wanted));
                }
                None => unmatched.push(wanted.clone()),
            }
        }
        if !patterns.is_empty() {
            let globs = globs.build().map_err(|error| Error::Unmet(Shown(error.to_string().as_bytes()).to_string()))?;
            let mut walk = Walk::new(tree, TOP);
            while let Some(id) = walk.next() {
                for number in globs.matches(path::host(walk.path())) {
                    patterns[number] = None;
                    chosen.insert(id);
                }
            }
        }
        unmatched.extend(patterns.into_iter().flatten().cloned());
        if chosen.contains(&TOP) {
            return Ok((vec![TOP], unmatched));
        }
        let stands =
            |&id: &Id| !tree.ancestry(id).any(|above| (above != id && chosen.contains(&above)) || is_excluded(above));
        let mut ids: Vec<Id> = chosen.iter().copied().filter(stands).collect();
        ids.sort_by_cached_key(|&id| {
            tree.ancestry(id).map(|id| tree.name(id)).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>()
        });
        Ok((ids, unmatched))
    }
}

impl Snapshot {
    /// The paths that were asked for and name nothing, which takes [`OpenOptions::allow_unmatched`].
    pub fn unmatched(&self) -> &[Vec<u8>] {
        &self.unmatched
    }

    pub(crate) fn excludes(&self, path: &[u8], is_dir: bool) -> bool {
        self.selection.excludes(path, is_dir)
    }

    /// Whether it was opened with no paths and no exclusions.
    pub(crate) fn is_whole(&self) -> bool {
        !self.is_partial() && self.selection.excludes.is_none()
    }

    /// Whether only some paths were asked for.
    pub(crate) fn is_partial(&self) -> bool {
        self.chosen != [TOP]
    }

    /// The directories that lead to what was asked for, and were not asked for themselves.
    pub(crate) fn on_the_way(&self) -> impl Iterator<Item = Id> + '_ {
        self.chosen.iter().flat_map(|&id| self.tree.ancestry(id).skip(1))
    }

    /// For each node, whether it is among those of [`Snapshot::walk`] or on the way to one.
    pub(crate) fn selected(&self) -> Vec<bool> {
        let mut selected = vec![false; self.tree.len()];
        self.walk()
            .map(|entry| entry.id)
            .chain(self.on_the_way())
            .chain([TOP])
            .for_each(|id| selected[id as usize] = true);
        selected
    }
}
