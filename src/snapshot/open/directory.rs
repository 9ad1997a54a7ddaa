//! Capturing a real directory's members, by handles, following no link below the top.

use super::listing::{Found, Listing, Visit, ask_if_ours, examine};
use super::narrow;
use super::opened::{Opened, Purpose, Trust};
use crate::host::stored::{Stored, Topic};
use crate::host::{self, Beneath};
use crate::index::file_cache::{FileCache, Unchanged};
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::{Finding, Subject};
use crate::model::member::Kind;
use crate::model::record::PackRecord;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::Warning;
use crate::model::{limits, path};
use crate::snapshot::members::{LiveDirectory, Members, Store};
use crate::snapshot::omit::HostRepository;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::roots::Roots;
use crate::snapshot::select::{self, Selection};
use crate::tree::build::{AddError, Builder};
use crate::tree::{Id, TOP, links};
use crate::work::monitor::Monitor;
use crate::work::parallel::{self, Workers};
use hashbrown::HashMap;
use parking_lot::RwLock;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, mem};

/// The tree so far, and what is left to do.
struct Capture {
    /// What to call the directory in an error.
    name: Vec<u8>,
    builder: Builder,
    /// A name of each file that has several.
    files: HashMap<(u64, u64), Id>,
    /// For each id, what the file cache has said of it.
    unchanged: Vec<Option<Unchanged>>,
    unreadable: Vec<Warning>,
    pending: Vec<Visit>,
}

impl Capture {
    /// Adds what came of `visit`, and queues the directories among that.
    fn add(&mut self, visit: Visit, listing: Listing) -> Result<()> {
        self.unreadable.extend(listing.unreadable);
        for names in listing.later.into_iter().rev() {
            self.pending.push(Visit { path: visit.path.clone(), names: Some(names), ..visit });
        }
        for Found { member, file, implied, unchanged } in listing.found {
            let path = || path::join(&visit.path, &member.path);
            if visit.depth >= limits::DEPTH || visit.path.len() + member.path.len() + 1 >= limits::PATH {
                let cause = format!(
                    "the name is longer than {} bytes or deeper than {} directories",
                    limits::PATH,
                    limits::DEPTH
                );
                return Err(Error::refused(&self.name, Finding::new(Code::LimitPassed, cause).with_member(&path())));
            }
            let same_as = file.and_then(|file| self.files.get(&file).copied());
            let added = self.builder.add_entry(visit.dir, &member, same_as, implied);
            let id = added.map_err(|error| self.refusal(error, &path()))?;
            self.files.extend(file.map(|file| (file, id)));
            if unchanged.is_some() {
                self.unchanged.resize(id as usize, None);
                // A later name has the attributes of the first, so it must be as unchanged as that was.
                self.unchanged
                    .push(unchanged.filter(|_| same_as.is_none_or(|first| self.unchanged[first as usize].is_some())));
            }
            if member.meta.kind == Kind::Dir {
                self.pending.push(Visit { dir: id, path: path(), depth: visit.depth + 1, names: None });
            }
        }
        Ok(())
    }

    /// Notes that a `visit` failed. That is an error for the top, and if the trouble is our own.
    fn add_failure(&mut self, visit: &Visit, error: io::Error) -> Result<()> {
        if visit.dir == TOP || is_own_trouble(&error) {
            return Err(Error::io(&self.name, error));
        }
        let message = format!("what it holds is left out: {error}");
        self.unreadable.push(Warning { message, ..Warning::unreadable(&visit.path, &error) });
        Ok(())
    }

    fn refusal(&self, error: AddError, member: &[u8]) -> Error {
        match error.into_finding() {
            Ok(finding) => Error::refused(&self.name, finding.with_member(member)),
            Err(error) => Error::io(&self.name, error),
        }
    }

    /// Goes through all that is below `top`, a level at a time. `read` makes one visit.
    fn walk(
        &mut self,
        top: BorrowedFd<'_>,
        monitor: &Monitor,
        read: impl Fn(&mut Visit, &mut Beneath<'_>) -> io::Result<Listing> + Sync,
    ) -> Result<()> {
        let mut own_position = Beneath::new(top);
        let make_visit = |beneath: &mut Beneath<'_>, mut visit: Visit| (read(&mut visit, beneath), visit);
        while !self.pending.is_empty() {
            let mut visits = mem::take(&mut self.pending);
            let mut take = |(listing, visit): (io::Result<Listing>, Visit)| {
                match listing {
                    Ok(listing) => self.add(visit, listing)?,
                    Err(error) => self.add_failure(&visit, error)?,
                }
                monitor.advance(0).with_path(&self.name)
            };
            if visits.len() == 1 {
                // A chain of directories is followed from the last handle, and needs no thread.
                take(make_visit(&mut own_position, visits.remove(0)))?;
            } else {
                let workers = Workers::per_core(64).at_most(visits.len());
                parallel::ordered(visits.into_iter(), workers, || Beneath::new(top), make_visit, take)?;
            }
        }
        // Each share of a directory that vanished has said so.
        self.unreadable.dedup();
        Ok(())
    }
}

/// The absolute paths by which links may name `source`: as given, through the shell's own path to here, and resolved.
fn own_paths(source: &Path, resolved: &Path) -> Vec<Vec<u8>> {
    let from_shell = std::env::var_os("PWD").map(|here| PathBuf::from(here).join(source));
    let leads_there = |path: &PathBuf| path.is_absolute() && path.canonicalize().is_ok_and(|path| path == resolved);
    let paths = [std::path::absolute(source).ok(), from_shell]
        .into_iter()
        .flatten()
        .filter(leads_there)
        .chain([resolved.to_path_buf()]);
    paths.map(|path| path::bytes(&path).to_vec()).collect()
}

/// Captures the directory `source`, or only what `options.from` leads to in it.
pub fn open(source: &Path, selection: &Selection, options: &OpenOptions) -> Result<Opened> {
    let Some(from) = &options.from else { return capture(source, selection, options) };
    let resolved = source.canonicalize().with_path(path::bytes(source))?;
    let is_root_filesystem = links::ROOT_MARKERS.iter().any(|marker| source.join(marker).symlink_metadata().is_ok());
    let root = options.root.clone().or_else(|| is_root_filesystem.then(|| "/".into()));
    let mut roots = own_paths(source, &resolved);
    roots.extend(root.as_deref().map(|root| path::bytes(root).to_vec()));
    let has_no_links = |reading: &Vec<u8>| {
        let whole = resolved.join(path::host(reading));
        whole.canonicalize().is_ok_and(|real| real == whole)
    };
    let below = match select::readings(from, &roots).find(has_no_links) {
        Some(reading) => reading,
        // A link means what it does in the snapshot, and not what it does on this machine.
        None => {
            let whole = capture(source, &Selection::default(), options)?.members;
            whole.tree.path(narrow::find_top(&whole, from)?)
        }
    };
    let below = path::host(&below);
    let file_name = below.file_name().filter(|_| !source.join(below).is_dir());
    let top = if file_name.is_some() { below.parent().unwrap_or(below) } else { below };
    let options = OpenOptions { root: root.map(|root| root.join(top)), ..options.clone() };
    match file_name.map(|name| name.as_encoded_bytes()) {
        Some(name) => narrow::move_top(capture(&source.join(top), &Selection::only(name), &options)?, name),
        None => capture(&source.join(top), selection, &options),
    }
}

/// Captures what `selection` may take of the directory `source`.
pub fn capture(source: &Path, selection: &Selection, options: &OpenOptions) -> Result<Opened> {
    let name = path::bytes(source);
    let top = host::open_dir(source).and_then(|top| host::open_dir_at(top, b".")).with_path(name)?;
    let resolved = source.canonicalize().with_path(name)?;
    let ours = ask_if_ours(top.as_fd());
    let from_user = options.root.as_deref().map(|root| path::bytes(root).to_vec());
    let given = from_user.or_else(|| ours.as_ref()?.root.clone());
    let roots = Roots { given, own: own_paths(source, &resolved), ..Roots::default() };
    let may_be_asked_for = selection.reach(&roots.all());
    // A mount is captured whole, so that its links get the verdicts that they have in its archive.
    let wanted = |path: &[u8], is_dir| (ours.is_some() || may_be_asked_for(path)) && !selection.excludes(path, is_dir);
    let repository = options.gitignore.then(|| HostRepository::around(&resolved, options.user_git_config));
    let repository = repository.transpose().with_path(name)?.map(RwLock::new);
    let record = match &ours {
        Some(_) => {
            PackRecord::decode(&Stored::ask_about(top.as_fd(), Topic::Record).with_path(name)?).with_path(name)?
        }
        None => PackRecord { has_owners: true, ..PackRecord::default() },
    };

    options.monitor.expect("listing", 0);
    let mut capture = Capture {
        name: name.to_vec(),
        builder: Builder::new(options.quotas.members, 0),
        files: HashMap::new(),
        unchanged: Vec::new(),
        unreadable: Vec::new(),
        pending: vec![Visit { dir: TOP, path: Vec::new(), depth: 0, names: None }],
    };
    let mut own = examine(top.as_fd(), b".", ours.as_ref(), None).with_path(name)?;
    own.member.path.clear();
    capture.builder.add_entry(TOP, &own.member, None, own.implied).map_err(|error| capture.refusal(error, b"."))?;
    let cache = options.cache.as_deref().and_then(|directory| FileCache::open(directory, top.as_fd(), &resolved));
    capture.walk(top.as_fd(), &options.monitor, |visit, beneath| {
        visit.read(beneath, &wanted, repository.as_ref(), cache.as_ref())
    })?;

    let tree = links::finish_tree(capture.builder);
    if tree.summary.size > options.quotas.size {
        return Err(Error::refused(name, Finding::too_large(options.quotas.size)));
    }
    let mut locations = vec![resolved];
    if ours.is_some() {
        let archives = Stored::ask_about(top.as_fd(), Topic::Archives).with_path(name)?;
        let paths = archives.split(|&byte| byte == 0).filter(|archive| !archive.is_empty());
        locations.extend(paths.map(|archive| path::host(archive).to_path_buf()));
    }
    let store = Store::Directory(Box::new(LiveDirectory { top, cache, unchanged: capture.unchanged }));
    Ok(Opened {
        members: Members::new(Arc::new(tree), store, roots, capture.unreadable),
        findings: Purpose::Read.findings(Subject::default()),
        record,
        locations,
        git_ignores: repository.map(|repository| repository.into_inner().ignores),
        awaits_stripping: false,
        trust: Trust::Full,
        is_one_file: false,
        unsaved_index: None,
        identity_as_base: None,
    })
}
