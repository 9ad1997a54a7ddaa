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

pub(super) fn is_glob(path: &[u8]) -> bool {
    path.iter().any(|byte| b"*?[{".contains(byte))
}

/// The ways to read `path`: from the top, and from a root if it is absolute.
pub(super) fn readings<'a>(path: &'a [u8], roots: &'a [Vec<u8>]) -> impl Iterator<Item = Vec<u8>> + 'a {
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

    /// One that takes only `path`.
    pub fn only(path: &[u8]) -> Selection {
        Selection { paths: vec![path.to_vec()], excludes: None }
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

    /// The members of `matches` in the order of a walk, with none below another or excluded.
    pub fn choose(&self, tree: &Tree, matches: &[Match]) -> Result<Vec<Id>> {
        let is_excluded = |id: Id| self.excludes.is_some() && self.excludes(&tree.path(id), tree.node(id).is_dir());
        for found in matches.iter().filter(|found| !found.is_glob && !found.ids.is_empty()) {
            if found.ids.iter().all(|&id| tree.ancestry(id).any(is_excluded)) {
                return Err(Error::Unmet(format!("{}: it is both asked for and excluded", Shown(&found.path))));
            }
        }
        let chosen: HashSet<Id> = matches.iter().flat_map(|found| &found.ids).copied().collect();
        if matches.is_empty() || chosen.contains(&TOP) {
            return Ok(vec![TOP]);
        }
        let stands =
            |&id: &Id| !tree.ancestry(id).any(|above| (above != id && chosen.contains(&above)) || is_excluded(above));
        let mut ids: Vec<Id> = chosen.iter().copied().filter(stands).collect();
        sort_as_walked(tree, &mut ids);
        Ok(ids)
    }
}

pub fn sort_as_walked(tree: &Tree, ids: &mut [Id]) {
    ids.sort_by_cached_key(|&id| {
        let mut names: Vec<_> = tree.ancestry(id).map(|id| tree.name(id)).collect();
        names.reverse();
        names
    });
}

/// What one path that was asked for names.
pub struct Match {
    pub path: Vec<u8>,
    pub ids: Vec<Id>,
    /// Whether no member has it as its name, so that it can only be a glob.
    pub is_glob: bool,
}

/// What each of `paths` names in `tree`.
pub fn find(tree: &Tree, paths: &[Vec<u8>], roots: &[Vec<u8>]) -> Result<Vec<Match>> {
    let mut matches = Vec::new();
    let mut globs = GlobSetBuilder::new();
    // For each glob, its place among the matches.
    let mut places = Vec::new();
    for path in paths {
        // A name that is there is meant as it stands, even with a `*` or a `[` in it.
        let named = readings(path, roots).find_map(|reading| tree.lookup(&reading));
        if let Some(glob) = readings(path, roots).next().filter(|_| named.is_none()).as_deref().and_then(glob) {
            globs.add(glob);
            places.push(matches.len());
        }
        matches.push(Match { path: path.clone(), ids: named.into_iter().collect(), is_glob: named.is_none() });
    }
    if !places.is_empty() {
        let globs = globs.build().map_err(|error| Error::Unmet(Shown(error.to_string().as_bytes()).to_string()))?;
        let mut walk = Walk::new(tree, TOP);
        while let Some(id) = walk.next() {
            for number in globs.matches(path::host(walk.path())) {
                matches[places[number]].ids.push(id);
            }
        }
    }
    Ok(matches)
}

impl Snapshot {
    /// The paths that were asked for and name nothing, which takes [`OpenOptions::allow_unmatched`].
    pub fn unmatched(&self) -> &[Vec<u8>] {
        &self.unmatched
    }

    /// The error for a `path` that names nothing.
    pub(crate) fn no_match(&self, path: &[u8]) -> Error {
        let Some(missed) = self.missed.first() else { return Error::NoMatch(path.to_vec()) };
        Error::Unmet(format!("{}: no such member; {}: {}", Shown(path), Shown(&missed.path), missed.message))
    }

    /// What may have been meant by a `path` that names nothing.
    pub(crate) fn near_match(&self, path: &[u8]) -> Option<String> {
        let tree = &self.tree;
        let normal = path::normalize(path);
        let names_something =
            |other: &[u8]| find(tree, &[other.to_vec()], &[]).is_ok_and(|matches| !matches[0].ids.is_empty());
        let at_any_depth = path::join(b"**", &normal);
        // Of a directory, only what the path could match has been looked at.
        if is_glob(&normal) && !normal.contains(&b'/') && (self.is_directory() || names_something(&at_any_depth)) {
            return Some(format!(
                "a `*` stays within one directory, and '{}' matches at any depth",
                Shown(&at_any_depth)
            ));
        }
        let mut entries = tree.sorted(TOP);
        let only_top = entries.next().filter(|_| entries.next().is_none() && !self.is_directory())?;
        let below_top = path::join(tree.name(only_top), &normal);
        names_something(&below_top).then(|| {
            let top = Shown(tree.name(only_top));
            format!("everything is in the directory {top}, so give {}, or --from {top}", Shown(&below_top))
        })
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
