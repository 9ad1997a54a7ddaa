//! Testing whether the exclusions that a pack has recorded cover a path.

use super::git::GitIgnores;
use super::patterns::{Exclusions, glob};
use crate::model::path;
use crate::model::record::{PackRecord, RuleKind};
use globset::GlobMatcher;
use hashbrown::HashSet;

/// The paths of which a snapshot says nothing, because they were left out of it or were not asked for.
pub struct Omissions {
    /// Each rule, with where the top lies for it.
    rules: Vec<(Vec<u8>, Matcher)>,
    omitted: HashSet<Vec<u8>>,
}

enum Matcher {
    Only { paths: HashSet<Vec<u8>>, on_the_way: HashSet<Vec<u8>>, globs: Vec<GlobMatcher> },
    Exclude(Exclusions),
    Gitignore(Box<GitIgnores>),
}

impl Matcher {
    fn new(kind: &RuleKind) -> Matcher {
        match kind {
            RuleKind::Only { paths, globs } => Matcher::Only {
                paths: paths.iter().map(|path| path.0.clone()).collect(),
                on_the_way: paths.iter().flat_map(|path| path::prefixes(&path.0)).map(<[u8]>::to_vec).collect(),
                globs: globs.iter().filter_map(|text| glob(&text.0)).map(|glob| glob.compile_matcher()).collect(),
            },
            RuleKind::Exclude(text) => Matcher::Exclude(Exclusions::from_text(text.0.clone())),
            RuleKind::Gitignore(levels) => Matcher::Gitignore(GitIgnores::from_record(levels).into()),
        }
    }

    /// Whether it leaves out `path`, which is relative to the rule's own directory. `top` is that of the tree.
    fn leaves_out(&self, path: &[u8], is_dir: bool, top: &[u8]) -> bool {
        // The top was taken, whatever the rule says of it.
        let below_top = path::prefixes(path).filter(|prefix| prefix.len() > top.len());
        let mut typed = below_top.map(|prefix| (prefix, is_dir || prefix.len() < path.len()));
        match self {
            Matcher::Only { paths, globs, .. } => !path::prefixes(path)
                .any(|prefix| paths.contains(prefix) || globs.iter().any(|glob| glob.is_match(path::host(prefix)))),
            Matcher::Exclude(exclusions) => typed.any(|(prefix, is_dir)| exclusions.matches(prefix, is_dir)),
            Matcher::Gitignore(ignores) => typed.any(|(prefix, is_dir)| ignores.matches(prefix, is_dir)),
        }
    }

    /// Whether it may take something below the directory `path`.
    fn may_take_below(&self, path: &[u8], top: &[u8]) -> bool {
        let leads_on = match self {
            Matcher::Only { on_the_way, globs, .. } => !globs.is_empty() || on_the_way.contains(path),
            _ => false,
        };
        leads_on || !self.leaves_out(path, true, top)
    }
}

impl Omissions {
    pub fn new(record: &PackRecord) -> Omissions {
        Omissions {
            rules: record.rules.iter().map(|rule| (rule.top.0.clone(), Matcher::new(&rule.kind))).collect(),
            omitted: record.omitted.iter().map(|path| path.0.clone()).collect(),
        }
    }

    pub fn contains(&self, path: &[u8], is_dir: bool) -> bool {
        let leaves_out = |(top, rule): &(Vec<u8>, Matcher)| rule.leaves_out(&path::join(top, path), is_dir, top);
        self.is_omitted(path) || self.rules.iter().any(leaves_out)
    }

    /// Whether everything below the directory `path` is among them.
    pub fn contains_all_below(&self, path: &[u8]) -> bool {
        let may_take = |(top, rule): &(Vec<u8>, Matcher)| rule.may_take_below(&path::join(top, path), top);
        self.is_omitted(path) || !self.rules.iter().all(may_take)
    }

    fn is_omitted(&self, path: &[u8]) -> bool {
        !self.omitted.is_empty() && path::prefixes(path).chain([&[][..]]).any(|prefix| self.omitted.contains(prefix))
    }
}
