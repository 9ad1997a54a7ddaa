//! What git ignores, read from its own files. Git is never run, since a workspace's configuration can run programs.

use super::patterns::{is_in_git, parse, verdict};
use crate::model::path::{self, Escaped};
use crate::model::record::{IgnoreFiles, PackRecord, Rule, RuleKind, Text};
use etcetera::BaseStrategy;
use gix_glob::Pattern;
use gix_glob::pattern::Case;
use hashbrown::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;

/// Gives the contents of a regular file, or `None` if there is none. The path may have `..` in it, or be absolute.
pub type ReadFile<'a> = &'a dyn Fn(&[u8]) -> io::Result<Option<Vec<u8>>>;

struct Level {
    files: IgnoreFiles,
    patterns: Vec<Pattern>,
}

/// The ignore rules of the directories that have been entered. Its own paths start at the outermost repository.
#[derive(Default)]
pub struct GitIgnores {
    /// Where the top of the tree lies in that repository.
    top: Vec<u8>,
    levels: HashMap<Vec<u8>, Level>,
    /// The paths in each repository's index, and the directories that lead to them.
    tracked: HashSet<Vec<u8>>,
    /// Directories that are ignored, and were entered for the tracked files in them.
    ignored_dirs: HashSet<Vec<u8>>,
    /// The files of the user's own configuration, which counts for a tree on this machine.
    user_config: Option<Vec<PathBuf>>,
}

impl GitIgnores {
    /// No rules yet, for a tree that lies at `top` in the outermost repository.
    pub(super) fn with_top(top: &[u8], user_config: Option<Vec<PathBuf>>) -> GitIgnores {
        GitIgnores { top: top.to_vec(), user_config, ..GitIgnores::default() }
    }

    /// The rules as a pack recorded them.
    pub(super) fn from_record(levels: &[IgnoreFiles]) -> GitIgnores {
        let mut ignores = GitIgnores::default();
        for files in levels {
            ignores.add_level(files.clone());
        }
        ignores
    }

    /// The rules by which a pack left things out, if it did so by git's. All of its `members` count as tracked.
    pub fn of_pack(record: &PackRecord, members: impl Iterator<Item = Vec<u8>>) -> Option<GitIgnores> {
        let (top, levels) = record.rules.iter().rev().find_map(|rule| match &rule.kind {
            RuleKind::Gitignore(levels) => Some((&rule.top.0, levels)),
            _ => None,
        })?;
        let tracked = members.map(|path| path::join(top, &path)).collect();
        Some(GitIgnores { top: top.clone(), tracked, ..GitIgnores::from_record(levels) })
    }

    /// Takes the directory at `path` as the top of the tree.
    pub fn move_top(&mut self, path: &[u8]) {
        self.top = path::normalize(&path::join(&self.top, path));
    }

    pub fn to_rule(&self) -> Rule {
        let mut levels: Vec<IgnoreFiles> = self.levels.values().map(|level| level.files.clone()).collect();
        levels.sort_by(|one, other| one.dir.cmp(&other.dir));
        Rule { top: Text(self.top.clone()), kind: RuleKind::Gitignore(levels) }
    }

    fn add_level(&mut self, files: IgnoreFiles) {
        let patterns = files.files.iter().flat_map(|text| parse(&text.0)).collect();
        self.levels.insert(files.dir.0.clone(), Level { files, patterns });
    }

    /// Whether `path` is left out. Its directory must have been entered.
    pub fn ignores(&self, path: &[u8], is_dir: bool) -> bool {
        let path = path::join(&self.top, path);
        !self.tracked.contains(&path) && self.matches(&path, is_dir)
    }

    pub fn tracks(&self, path: &[u8]) -> bool {
        self.tracks_from_outermost(&path::join(&self.top, path))
    }

    pub(super) fn tracks_from_outermost(&self, path: &[u8]) -> bool {
        self.tracked.contains(path)
    }

    /// Whether the rules ignore `path`, tracked or not.
    pub(super) fn matches(&self, path: &[u8], is_dir: bool) -> bool {
        if is_in_git(path) {
            return false;
        }
        if self.ignored_dirs.contains(path::split(path).0) {
            return true;
        }
        let mut levels = Vec::new();
        for end in path::slashes(path).rev().chain([0]) {
            let Some(level) = self.levels.get(&path[..end]) else { continue };
            levels.push((level, path[end..].strip_prefix(b"/").unwrap_or(path)));
            if level.files.starts_repository {
                break;
            }
        }
        let ignores_case = levels.last().is_some_and(|(level, _)| level.files.ignores_case);
        let case = if ignores_case { Case::Fold } else { Case::Sensitive };
        levels.into_iter().find_map(|(level, below)| verdict(&level.patterns, below, is_dir, case)) == Some(true)
    }

    /// Reads the rules in the directory `dir` of the tree. `has` tells whether it has an entry, other than a link.
    pub fn enter(&mut self, dir: &[u8], has: impl Fn(&[u8]) -> bool, read: ReadFile<'_>) -> io::Result<()> {
        self.enter_from_outermost(&path::normalize(&path::join(&self.top, dir)), has, read)
    }

    pub(super) fn enter_from_outermost(
        &mut self,
        dir: &[u8],
        has: impl Fn(&[u8]) -> bool,
        read: ReadFile<'_>,
    ) -> io::Result<()> {
        if is_in_git(dir) {
            return Ok(());
        }
        let mut files = IgnoreFiles { dir: Text(dir.to_vec()), ..IgnoreFiles::default() };
        if has(b".git")
            && let Some(git_dir) = git_dir(dir, read)?
        {
            self.read_repository(&mut files, &git_dir, read)?;
        } else if !dir.is_empty() && self.matches(dir, true) {
            self.ignored_dirs.insert(dir.to_vec());
            return Ok(());
        }
        if has(b".gitignore") {
            files.files.extend(read(&path::join(dir, b".gitignore"))?.map(Text));
        }
        if files.starts_repository || !files.files.is_empty() {
            self.add_level(files);
        }
        Ok(())
    }

    /// Reads the index, and the rules that are not in the working tree.
    fn read_repository(&mut self, files: &mut IgnoreFiles, git_dir: &[u8], read: ReadFile<'_>) -> io::Result<()> {
        // A linked worktree shares all but its index with the main one.
        let shared_dir = read(&path::join(git_dir, b"commondir"))?;
        let shared_dir = shared_dir.map_or(git_dir.to_vec(), |text| resolve(git_dir, text.trim_ascii_end()));
        let mut config = gix_config::File::default();
        for file in self.user_config.iter().flatten() {
            append_config(&mut config, path::bytes(file), read)?;
        }
        append_config(&mut config, &path::join(&shared_dir, b"config"), read)?;
        files.starts_repository = true;
        files.ignores_case = config.boolean("core.ignoreCase").ok().flatten() == Some(true);
        if self.user_config.is_some()
            && let Some(file) = excludes_file(&config)
        {
            files.files.extend(read(&resolve(&files.dir.0, path::bytes(&file)))?.map(Text));
        }
        files.files.extend(read(&path::join(&shared_dir, b"info/exclude"))?.map(Text));

        let is_sha256 = config.string("extensions.objectFormat").is_some_and(|format| format == "sha256");
        let hash = if is_sha256 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 };
        for tracked in tracked_paths(git_dir, hash, read)? {
            let mut path = &path::join(&files.dir.0, &tracked)[..];
            while path.len() > files.dir.0.len() && self.tracked.insert(path.to_vec()) {
                path = path::split(path).0;
            }
        }
        Ok(())
    }
}

/// `path` as seen from `dir`.
fn resolve(dir: &[u8], path: &[u8]) -> Vec<u8> {
    path::bytes(&path::host(dir).join(path::host(path))).to_vec()
}

/// The directory that holds the repository of the working tree `dir`, if that is one.
fn git_dir(dir: &[u8], read: ReadFile<'_>) -> io::Result<Option<Vec<u8>>> {
    let own = path::join(dir, b".git");
    // In a submodule or a linked worktree, it is a file that names the directory.
    let named = read(&own)?.and_then(|text| Some(resolve(dir, text.strip_prefix(b"gitdir: ")?.trim_ascii_end())));
    let has_head = |git_dir: &[u8]| read(&path::join(git_dir, b"HEAD")).map(|head| head.is_some());
    match named {
        Some(git_dir) if has_head(&git_dir)? => Ok(Some(git_dir)),
        Some(_) => Err(unusable(&own, "the repository that it names is not there, so tracked files are not known")),
        None => Ok(has_head(&own)?.then_some(own)),
    }
}

pub(super) fn unusable(path: &[u8], cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("git's {} cannot be read: {}", Escaped(path), Escaped(cause.to_string().as_bytes())))
}

fn append_config(config: &mut gix_config::File, path: &[u8], read: ReadFile<'_>) -> io::Result<()> {
    let Some(text) = read(path)? else { return Ok(()) };
    let file = gix_config::File::from_bytes_no_includes(&text, gix_config::file::Metadata::api(), Default::default());
    file.and_then(|file| config.append(file).map(drop)).map_err(|error| unusable(path, error))
}

/// The user's own file of rules for every repository.
fn excludes_file(config: &gix_config::File) -> Option<PathBuf> {
    let directories = etcetera::choose_base_strategy().ok()?;
    let Some(named) = config.path("core.excludesFile") else {
        return Some(directories.config_dir().join("git/ignore"));
    };
    let context =
        gix_config::path::interpolate::Context { home_dir: Some(directories.home_dir()), ..Default::default() };
    named.interpolate(context).ok()
}

fn tracked_paths(git_dir: &[u8], hash: gix_hash::Kind, read: ReadFile<'_>) -> io::Result<Vec<Vec<u8>>> {
    let load = |name: &str| {
        let path = path::join(git_dir, name.as_bytes());
        let Some(bytes) = read(&path)? else { return Ok(gix_index::State::new(hash)) };
        let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
        let decoded = gix_index::State::from_bytes(&bytes, filetime::FileTime::zero(), hash, options);
        decoded.map(|(state, _)| state).map_err(|error| unusable(&path, error))
    };
    let paths_in = |index: &gix_index::State| -> Vec<Vec<u8>> {
        index.entries().iter().map(|entry| path::normalize(entry.path(index))).collect()
    };
    let index = load("index")?;
    let mut paths = Vec::new();
    // A split index has only the changes to a shared one.
    if let Some(link) = index.link() {
        paths = paths_in(&load(&format!("sharedindex.{}", link.shared_index_checksum))?);
        if let Some(bitmaps) = &link.bitmaps {
            bitmaps.delete.for_each_set_bit(|number| paths.get_mut(number).map(Vec::clear));
        }
    }
    paths.extend(paths_in(&index));
    Ok(paths)
}
