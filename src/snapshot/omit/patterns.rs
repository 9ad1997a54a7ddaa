//! Patterns in gitignore syntax, and the globs that a PATH may be.

use crate::model::path;
use bstr::ByteSlice;
use gix_glob::Pattern;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;
use globset::{Glob, GlobBuilder};

pub fn is_glob(path: &[u8]) -> bool {
    path.iter().any(|byte| b"*?[{".contains(byte))
}

pub fn glob(pattern: &[u8]) -> Option<Glob> {
    let pattern = std::str::from_utf8(pattern).ok().filter(|_| is_glob(pattern))?;
    GlobBuilder::new(pattern).literal_separator(true).build().ok()
}

/// The patterns in the text of an ignore file.
pub(super) fn parse(text: &[u8]) -> impl Iterator<Item = Pattern> + '_ {
    gix_ignore::parse(text, false).map(|(pattern, ..)| pattern)
}

/// Whether the last of `patterns` that matches leaves `path` out, or takes it back in. `None` if none matches.
pub(super) fn verdict(patterns: &[Pattern], path: &[u8], is_dir: bool, case: Case) -> Option<bool> {
    let name_start = path.rfind_byte(b'/').map(|slash| slash + 1);
    let matches = |pattern: &&Pattern| {
        pattern.matches_repo_relative_path(path.into(), name_start, Some(is_dir), case, Mode::NO_MATCH_SLASH_LITERAL)
    };
    patterns.iter().rev().find(matches).map(|pattern| !pattern.is_negative())
}

/// Whether `path` is a `.git`, or beneath one.
pub(super) fn is_in_git(path: &[u8]) -> bool {
    path::components(path).any(|name| name == b".git")
}

/// The patterns of `--exclude-from` and `--exclude`.
pub struct Exclusions {
    text: Vec<u8>,
    all: Vec<Pattern>,
    /// Those that spell `.git`. A `logs` that is meant for the workspace must not break its repository.
    for_git: Vec<Pattern>,
}

impl Exclusions {
    /// From the contents of `files`, and then from single `patterns`, which cannot be comments.
    pub fn new(files: &[Vec<u8>], patterns: &[String]) -> Exclusions {
        let mut text = Vec::new();
        let mut add_line = |line: &[u8]| {
            // Shell completion and tar habits put `./` at the start, which would never match.
            text.extend(line.strip_prefix(b".").filter(|rest| rest.starts_with(b"/")).unwrap_or(line));
            text.push(b'\n');
        };
        for file in files {
            let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
            for line in file.split_str("\n").filter(|line| !line.is_empty()) {
                add_line(line);
            }
        }
        for pattern in patterns {
            let escape = if pattern.starts_with('#') { "\\" } else { "" };
            add_line(format!("{escape}{pattern}").as_bytes());
        }
        Exclusions::from_text(text)
    }

    pub(super) fn from_text(text: Vec<u8>) -> Exclusions {
        let spells_git = |pattern: &Pattern| {
            let mut ends = pattern.text.find_iter(".git").map(|start| start + 4);
            ends.any(|end| !pattern.text.get(end).is_some_and(u8::is_ascii_alphanumeric))
        };
        Exclusions { all: parse(&text).collect(), for_git: parse(&text).filter(spells_git).collect(), text }
    }

    /// All of them as the lines of one file.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Whether `path` itself is left out. What is above it is not looked at.
    pub fn matches(&self, path: &[u8], is_dir: bool) -> bool {
        let patterns = if is_in_git(path) { &self.for_git } else { &self.all };
        verdict(patterns, path, is_dir, Case::Sensitive) == Some(true)
    }
}
