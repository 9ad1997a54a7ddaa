//! The steps of opening: read the source, refuse what must be refused, and narrow it to what was asked for.

use super::options::OpenOptions;
use super::part::Part;
use super::roots::Roots;
use super::select::{self, Selection};
use super::validate::Purpose;
use super::{Snapshot, archive, directory, image, strip};
use crate::model::code::Code;
use crate::model::error::{Error, InvalidOption, Result, WithPath};
use crate::model::path;
use crate::tree::links::{self, Resolver};
use crate::tree::{Builder, Id, TOP, Tree};
use parking_lot::Mutex;
use std::path::Path;

pub(super) fn is_directory(source: &Path) -> Result<bool> {
    Ok(source != Path::new("-") && source.metadata().with_path(path::bytes(source))?.is_dir())
}

/// Opens `source` with any layers on it. Names are stripped as `for_scan` says, or as `options` say if that differs and
/// no path names a member of the layers as it is stored. Layers whose tops differ meet only once they are stripped.
fn open_archive(source: &Path, options: &OpenOptions, for_scan: &OpenOptions, purpose: Purpose) -> Result<Snapshot> {
    let parts = Part::open_all(std::iter::once(source), options)?;
    let is_layered = !options.layers.is_empty();
    let mut snapshot = archive::open(parts.clone(), is_layered, for_scan, purpose, None)?;
    snapshot.awaits_stripping = for_scan.strip_components != options.strip_components;
    if !is_layered || !snapshot.awaits_stripping {
        return Ok(snapshot);
    }
    if select::find(&snapshot.tree, &options.paths, &[])?.iter().any(|found| !found.ids.is_empty()) {
        return Ok(snapshot);
    }
    snapshot.save_index();
    let stripped = archive::open(parts, is_layered, options, purpose, None)?;
    // A clash may be among members that no path picks.
    Ok(if stripped.require_accepted(source, options).is_ok() { stripped } else { snapshot })
}

impl Snapshot {
    /// Reads an archive through and validates it, or captures a directory's members. `-` is standard input.
    pub fn open(source: impl AsRef<Path>, options: &OpenOptions) -> Result<Snapshot> {
        let mut snapshot = Snapshot::open_unsaved(source.as_ref(), options)?;
        snapshot.save_index();
        snapshot.unsaved = None;
        Ok(snapshot)
    }

    /// The same, leaving it to the caller when to [`Snapshot::save_index`].
    pub(crate) fn open_unsaved(source: &Path, options: &OpenOptions) -> Result<Snapshot> {
        let snapshot = Snapshot::load(source, options, Purpose::Read)?;
        snapshot.require_accepted(source, options)?;
        let mut snapshot = snapshot.narrow(source, options)?;
        // Stripping may have made names clash.
        snapshot.require_accepted(source, options)?;
        if let Some(path) = snapshot.unmatched.first().filter(|_| !options.allow_unmatched) {
            return Err(snapshot.no_match(path));
        }
        if snapshot.findings.has(Code::IncompleteDump) && snapshot.lacks_only_what_is_excluded() {
            snapshot.save_index();
            snapshot.unsaved = None;
            snapshot.findings = snapshot.findings.without(Code::IncompleteDump);
        }
        Ok(snapshot)
    }

    /// Opens `source` whatever is wrong with it, as far as it goes.
    pub(super) fn load(source: &Path, options: &OpenOptions, purpose: Purpose) -> Result<Snapshot> {
        if options.root.as_ref().is_some_and(|root| !root.is_absolute()) {
            return Err(InvalidOption::RelativeRoot.into());
        }
        let selection = Selection::new(options)?;
        // A path may name a member as it is stored, so with paths the names are stripped after the scan.
        let strips_late = options.strip_components > 0 && !options.paths.is_empty() && options.from.is_none();
        let strip_components = if strips_late { 0 } else { options.strip_components };
        let for_scan = OpenOptions { strip_components, ..options.clone() };
        let given_root = options.root.as_deref().map(|root| path::bytes(root).to_vec());
        let mut snapshot = if let Some(choice) = &options.image {
            let roots = Roots { given: given_root.or(Some(b"/".to_vec())), ..Roots::default() };
            Snapshot { roots, awaits_stripping: strips_late, ..image::open(source, choice, &for_scan, purpose)? }
        } else if is_directory(source)? && options.layers.is_empty() {
            directory::open(source, &selection, options)?
        } else {
            let roots = Roots { given: given_root, ..Roots::default() };
            Snapshot { roots, ..open_archive(source, options, &for_scan, purpose)? }
        };
        let roots = snapshot.roots.clone();
        let selection = Selection { git: snapshot.selection.git.take(), ..selection };
        Ok(Snapshot { selection, ..snapshot }.with_roots(roots))
    }

    pub(super) fn require_accepted(&self, source: &Path, options: &OpenOptions) -> Result<()> {
        let refuses = |code: Code| code.refuses(options.salvage);
        let Some(first) = self.findings.iter().find(|finding| refuses(finding.code)) else { return Ok(()) };
        let count: u64 =
            self.findings.counts().iter().filter(|&(&code, _)| refuses(code)).map(|(_, count)| count).sum();
        Err(Error::Refused { archive: path::bytes(source).to_vec(), first: Box::new(first.clone()), others: count - 1 })
    }

    /// Moves the top to where it was asked to be, and finds the members that the paths name.
    pub(super) fn narrow(mut self, source: &Path, options: &OpenOptions) -> Result<Snapshot> {
        if std::mem::take(&mut self.awaits_stripping) {
            self.save_index();
            let stripped = strip::by_paths(&self.tree, options, &self.roots.all(), source)?;
            self.findings.append(stripped.findings);
            let is_top = |&id: &Id| self.tree.ancestry(id).count() == options.strip_components;
            self.record = self.record.below(self.tree.ids().filter(is_top).map(|id| self.tree.path(id)));
            let roots = self.roots.clone();
            self = self.with_tree(stripped.tree, roots);
            self.matches = stripped.matches;
            self.apply_git_ignores(options)?;
        } else {
            // Before the top moves, since the rules from above it count.
            self.apply_git_ignores(options)?;
            if let Some(from) = options.from.as_deref().filter(|_| !self.is_directory()) {
                self.save_index();
                self = self.moved_to(from)?;
            }
            self.matches = select::find(&self.tree, &options.paths, &self.roots.all())?;
        }
        self.chosen = self.selection.choose(&self.tree, &self.matches)?;
        self.unmatched =
            self.matches.iter().filter(|found| found.ids.is_empty()).map(|found| found.path.clone()).collect();
        Ok(self)
    }

    /// A directory has had git's rules applied as it was captured.
    fn apply_git_ignores(&mut self, options: &OpenOptions) -> Result<()> {
        if options.gitignore && !self.is_directory() {
            self.selection.git = Some(self.read_git_ignores()?);
        }
        Ok(())
    }

    /// The member that `from` leads to.
    pub(super) fn new_top(&self, from: &[u8]) -> Result<Id> {
        self.resolve(from).map_err(|error| match self.near_match(from) {
            Some(hint) => Error::NearMatch { path: from.to_vec(), hint },
            None => error,
        })
    }

    /// The same with the member that `from` leads to as its top.
    pub(super) fn moved_to(mut self, from: &[u8]) -> Result<Snapshot> {
        let top = self.new_top(from)?;
        if top == TOP {
            return Ok(self);
        }
        let is_one_file = !self.tree.node(top).is_dir();
        let top_dir = if is_one_file { self.tree.node(top).parent } else { top };
        let top_path = self.tree.path(top_dir);
        let roots = self.roots.moved_to(&top_path);
        let tree = links::finish_tree(Builder::from_subtree(&self.tree, top).with_path(from)?);
        self.selection.git.iter_mut().for_each(|ignores| ignores.move_top(&top_path));
        let record = self.record.below([top_path]);
        Ok(Snapshot { is_one_file, record, ..self.with_tree(tree, roots) })
    }

    /// The same with a tree that was made from its own, and which the cache therefore does not keep.
    fn with_tree(self, tree: Tree, roots: Roots) -> Snapshot {
        Snapshot { tree, unsaved: None, ..self }.with_roots(roots)
    }

    pub(super) fn with_roots(self, roots: Roots) -> Snapshot {
        let roots = roots.inferred_for(&self.tree);
        Snapshot { resolver: Mutex::new(Resolver::new(roots.all())), roots, ..self }
    }

    /// Whether each file that its incremental dumps lack is one that the user has excluded.
    fn lacks_only_what_is_excluded(&self) -> bool {
        let is_excluded = |path: Vec<u8>| {
            // A listing does not say whether such a file is a directory, and a pattern for any file matches one too.
            path::prefixes(&path).any(|prefix| self.excludes(prefix, true))
        };
        self.tree.missing_paths().next().is_some() && self.tree.missing_paths().all(is_excluded)
    }
}
