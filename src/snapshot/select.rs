//! Choosing members: paths and globs to take, and gitignore patterns to leave out.

use super::members::Members;
use super::omit::{Exclusions, GitIgnores, glob, is_glob};
use super::options::OpenOptions;
use crate::model::error::{Error, InvalidOption, Result, WithPath};
use crate::model::hint::Hint;
use crate::model::path;
use crate::model::record::{Rule, RuleKind, Text};
use crate::tree::walk::Walk;
use crate::tree::{Id, TOP, Tree};
use globset::{GlobMatcher, GlobSetBuilder};
use hashbrown::HashSet;

/// What was asked for, before any tree is known.
#[derive(Default)]
pub struct Selection {
    pub paths: Vec<Vec<u8>>,
    pub excludes: Option<Exclusions>,
    /// What git ignores, once that has been read.
    pub git: Option<GitIgnores>,
    /// Whether the user's own git configuration counts.
    pub user_git_config: bool,
}

/// The ways to read `path`: from the top, and from a root if it is absolute.
pub(super) fn readings<'a>(path: &'a [u8], roots: &'a [Vec<u8>]) -> impl Iterator<Item = Vec<u8>> + 'a {
    let below_roots = roots.iter().filter(|_| path.starts_with(b"/")).filter_map(|root| path::strip_prefix(path, root));
    below_roots.chain([path]).map(path::normalize)
}

/// The contents of a file of patterns.
fn read_patterns(file: &std::path::Path) -> Result<Vec<u8>> {
    let text = std::fs::read(file).with_path(path::bytes(file))?;
    if text.contains(&0) {
        return Err(InvalidOption::BinaryPatternFile(file.into()).into());
    }
    Ok(text)
}

impl Selection {
    pub fn new(options: &OpenOptions) -> Result<Selection> {
        let files = options.exclude_from.iter().map(|file| read_patterns(file)).collect::<Result<Vec<_>>>()?;
        let has_excludes = !options.exclude.is_empty() || !files.is_empty();
        if options.paths.iter().any(Vec::is_empty) {
            return Err(Error::NoMatch(Vec::new()));
        }
        let excludes = has_excludes.then(|| Exclusions::new(&files, &options.exclude));
        Ok(Selection { paths: options.paths.clone(), excludes, git: None, user_git_config: options.user_git_config })
    }

    /// One that takes only `path`.
    pub fn only(path: &[u8]) -> Selection {
        Selection { paths: vec![path.to_vec()], ..Selection::default() }
    }

    pub fn has_exclusions(&self) -> bool {
        self.excludes.is_some() || self.git.is_some()
    }

    pub fn excludes(&self, path: &[u8], is_dir: bool) -> bool {
        self.excludes.as_ref().is_some_and(|excludes| excludes.matches(path, is_dir))
            || self.git.as_ref().is_some_and(|git| git.ignores(path, is_dir))
    }

    /// Its exclusions, as a pack records them.
    pub fn rules(&self) -> impl Iterator<Item = Rule> {
        let text = self.excludes.as_ref().map(|excludes| Text(excludes.text().to_vec()));
        let excluded = text.map(|text| Rule { top: Text::default(), kind: RuleKind::Exclude(text) });
        excluded.into_iter().chain(self.git.as_ref().map(GitIgnores::to_rule))
    }

    /// A test for whether a path of a directory with these `roots` can be, hold or lie below what was asked for.
    pub fn reach(&self, roots: &[Vec<u8>]) -> impl Fn(&[u8]) -> bool + Sync + use<> {
        let mut literal = HashSet::new();
        let mut leading = HashSet::new();
        let mut globs = Vec::new();
        for reading in self.paths.iter().flat_map(|path| readings(path, roots)) {
            leading.extend(path::slashes(&reading).map(|end| reading[..end].to_vec()));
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
            let is_below = || path::prefixes(path).chain([&[][..]]).any(|prefix| literal.contains(prefix));
            literal.is_empty()
                || leading.contains(path)
                || is_below()
                || globs.iter().any(|names| path::components(path).zip(names).all(fits))
        }
    }

    /// The members of `matches` in the order of a walk, with none below another or excluded.
    fn choose(&self, tree: &Tree, matches: &[Match]) -> Result<Vec<Id>> {
        let is_excluded = |id: Id| self.has_exclusions() && self.excludes(&tree.path(id), tree.node(id).is_dir());
        for found in matches.iter().filter(|found| !found.is_glob && !found.ids.is_empty()) {
            if found.ids.iter().all(|&id| tree.ancestry(id).any(is_excluded)) {
                return Err(Error::Excluded(found.path.clone()));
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

fn sort_as_walked(tree: &Tree, ids: &mut [Id]) {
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
        let globs = globs.build().map_err(|error| InvalidOption::BadGlob(error.to_string()))?;
        let mut walk = Walk::new(tree, TOP);
        while let Some(id) = walk.next() {
            for number in globs.matches(path::host(walk.path())) {
                matches[places[number]].ids.push(id);
            }
        }
    }
    Ok(matches)
}

/// What may have been meant by a `path` that names none of `members`.
pub fn near_match(members: &Members, path: &[u8]) -> Option<Hint> {
    let tree = &members.tree;
    let normal = path::normalize(path);
    let names_something = |other: &[u8]| find(tree, &[other.to_vec()], &[]).is_ok_and(|found| !found[0].ids.is_empty());
    let at_any_depth = path::join(b"**", &normal);
    // Of a directory, only what the path could match has been looked at.
    if is_glob(&normal) && !normal.contains(&b'/') && (members.is_directory() || names_something(&at_any_depth)) {
        return Some(Hint::MatchAtAnyDepth(at_any_depth));
    }
    let directory = tree.name(tree.only_entry(TOP).filter(|_| !members.is_directory())?).to_vec();
    let path = path::join(&directory, &normal);
    names_something(&path).then_some(Hint::LookInOnlyDirectory { directory, path })
}

/// What a selection comes to in one tree.
pub struct Choice {
    pub selection: Selection,
    /// What each path that was asked for names.
    pub matches: Vec<Match>,
    /// The members that were asked for, with none below another.
    pub chosen: Vec<Id>,
    /// The paths that name nothing.
    pub unmatched: Vec<Vec<u8>>,
}

impl Choice {
    pub fn new(selection: Selection, tree: &Tree, matches: Vec<Match>) -> Result<Choice> {
        let chosen = selection.choose(tree, &matches)?;
        let unmatched = matches.iter().filter(|found| found.ids.is_empty()).map(|found| found.path.clone()).collect();
        Ok(Choice { selection, matches, chosen, unmatched })
    }

    /// Whether only some paths were asked for.
    pub fn is_partial(&self) -> bool {
        self.chosen != [TOP]
    }

    /// The paths that `path` matches as a glob, without directories unless it matches nothing else; or else itself.
    pub fn expand(&self, members: &Members, path: &[u8]) -> Result<Vec<Vec<u8>>> {
        let tree = &members.tree;
        let asked_for = self.matches.iter().find(|found| found.path == path && !found.ids.is_empty());
        let mut ids = match asked_for {
            Some(found) => found.ids.clone(),
            None if !is_glob(path) || members.resolve(path).is_ok() => Vec::new(),
            None => find(tree, &[path.to_vec()], &members.roots.all())?.remove(0).ids,
        };
        if ids.is_empty() {
            return Ok(vec![path.to_vec()]);
        }
        let leads_to_dir = |id: Id| members.follow(&tree.path(id)).is_some_and(|end| tree.node(end).is_dir());
        if !ids.iter().all(|&id| leads_to_dir(id)) {
            ids.retain(|&id| !leads_to_dir(id));
        }
        sort_as_walked(tree, &mut ids);
        Ok(ids.into_iter().map(|id| tree.path(id)).collect())
    }
}
