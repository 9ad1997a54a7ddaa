//! Capturing a real directory's members, by handles, following no link below the top.

use super::omit::HostRepository;
use super::options::OpenOptions;
use super::roots::Roots;
use super::select::{self, Selection};
use super::{Snapshot, Store};
use crate::host::stored::Stored;
use crate::host::{self, Beneath};
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::{Finding, Findings};
use crate::model::member::{Kind, Member};
use crate::model::record::PackRecord;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::Warning;
use crate::model::{limits, path};
use crate::tree::{Builder, Id, TOP, links};
use crate::work::parallel;
use hashbrown::HashMap;
use parking_lot::RwLock;
use rustix::fs::{AtFlags, FileType};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

/// Entries examined in one visit, so that a wide directory is shared among threads, and only its names are held all at once.
const SHARE: usize = 1024;

type Names = Vec<(Vec<u8>, FileType)>;

/// An entry of a directory. Its member's path is its name alone.
struct Found {
    member: Member,
    /// Which file it is, if it has other names.
    file: Option<(u64, u64)>,
    implied: bool,
}

/// Looks at `name` in `dir`. `ours` is the mount's answer about `dir`, if that is in one of our mounts.
fn examine(dir: BorrowedFd<'_>, name: &[u8], ours: Option<&Stored>) -> io::Result<Found> {
    let stat = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let mut member = Member { path: name.to_vec(), meta: host::meta(&stat), ..Member::default() };
    let (kind, mut inode, mut implied) = (member.meta.kind, stat.st_ino, false);
    if ours.is_some_and(|ours| ours.owners_hidden || matches!(kind, Kind::Symlink | Kind::Dir)) {
        let stored = Stored::ask(dir, name).ok_or_else(|| io::Error::other("the mount did not answer"))?;
        (member.meta.uid, member.meta.gid, member.link, inode, implied) =
            (stored.uid, stored.gid, stored.target, stored.inode, stored.implied);
    } else if kind == Kind::Symlink {
        member.link = rustix::fs::readlinkat(dir, name, Vec::new())?.into_bytes();
    }
    // Where the holes are is asked when the file is opened.
    member.extents = ((stat.st_blocks as u64) < member.meta.size.div_ceil(512)).then(Vec::new);
    Ok(Found { member, file: (kind != Kind::Dir && stat.st_nlink > 1).then_some((stat.st_dev, inode)), implied })
}

fn ask_if_ours(dir: BorrowedFd<'_>) -> Option<Stored> {
    host::is_on_fuse(dir).then(|| Stored::ask(dir, b".")).flatten()
}

/// A directory that is still to be read, or some of the names in one.
struct Visit {
    dir: Id,
    at: Vec<u8>,
    depth: usize,
    names: Option<Names>,
}

/// What came of a visit.
#[derive(Default)]
struct Listing {
    found: Vec<Found>,
    /// Warnings on the entries that could not be had.
    missed: Vec<Warning>,
    /// The shares of a wide directory that are left for other visits.
    later: Vec<Names>,
}

impl Visit {
    /// Examines the entries that `wanted` takes, and that are not ignored in `repository`.
    fn read(
        &mut self,
        beneath: &mut Beneath<'_>,
        wanted: &impl Fn(&[u8], bool) -> bool,
        repository: Option<&RwLock<HostRepository>>,
    ) -> io::Result<Listing> {
        let (dir, mut listing) = (beneath.open_dir(&self.at)?, Listing::default());
        let ours = ask_if_ours(dir.as_fd());
        let is_first_visit = self.names.is_none();
        let mut names = self.names.take().map_or_else(|| host::list(&dir), Ok)?;
        if let Some(repository) = repository.filter(|_| is_first_visit) {
            repository.write().enter(&self.at, &names)?;
        }
        let is_ignored = |path: &[u8], is_dir| repository.is_some_and(|git| git.read().ignores.ignores(path, is_dir));
        let wanted = |path: &[u8], is_dir| wanted(path, is_dir) && !is_ignored(path, is_dir);
        names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        while names.len() > SHARE {
            listing.later.push(names.split_off(names.len() - SHARE));
        }
        for (name, file_type) in names {
            let path = path::join(&self.at, &name);
            if file_type != FileType::Unknown && !wanted(&path, file_type == FileType::Directory) {
                continue;
            }
            match examine(dir.as_fd(), &name, ours.as_ref()) {
                Ok(entry) if file_type == FileType::Unknown && !wanted(&path, entry.member.meta.kind == Kind::Dir) => {}
                Ok(entry) => listing.found.push(entry),
                Err(error) if is_own_trouble(&error) => return Err(error),
                Err(error) => listing.missed.push(Warning::unreadable(&path, &error)),
            }
        }
        Ok(listing)
    }
}

/// The tree so far, and what is left to do.
struct Capture {
    builder: Builder,
    /// A name of each file that has several.
    files: HashMap<(u64, u64), Id>,
    missed: Vec<Warning>,
    pending: Vec<Visit>,
}

impl Capture {
    /// Fails with our own trouble, and else returns whether the entries are within the limits.
    fn add(&mut self, Visit { dir, at, depth, .. }: Visit, listing: Listing) -> io::Result<Result<(), Finding>> {
        self.missed.extend(listing.missed);
        let later = listing.later.into_iter().rev();
        self.pending.extend(later.map(|names| Visit { dir, at: at.clone(), depth, names: Some(names) }));
        for Found { member, file, implied } in listing.found {
            let path = || path::join(&at, &member.path);
            if depth >= limits::DEPTH || at.len() + member.path.len() + 1 >= limits::PATH {
                let cause = format!(
                    "the name is longer than {} bytes or deeper than {} directories",
                    limits::PATH,
                    limits::DEPTH
                );
                return Ok(Err(Finding::new(Code::LimitPassed, cause).with_member(&path())));
            }
            let same_as = file.and_then(|file| self.files.get(&file).copied());
            let id = match self.builder.add_entry(dir, &member, same_as, implied) {
                Ok(id) => id,
                Err(error) => return Ok(Err(error.into_finding()?.with_member(&path()))),
            };
            self.files.extend(file.map(|file| (file, id)));
            if member.meta.kind == Kind::Dir {
                self.pending.push(Visit { dir: id, at: path(), depth: depth + 1, names: None });
            }
        }
        Ok(Ok(()))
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
pub fn open(source: &Path, selection: &Selection, options: &OpenOptions) -> Result<Snapshot> {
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
            let whole = capture(source, &Selection::default(), options)?;
            let roots = whole.roots.clone();
            let whole = whole.with_roots(roots);
            whole.tree.path(whole.new_top(from)?)
        }
    };
    let below = path::host(&below);
    let file_name = below.file_name().filter(|_| !source.join(below).is_dir());
    let top = if file_name.is_some() { below.parent().unwrap_or(below) } else { below };
    let options = OpenOptions { root: root.map(|root| root.join(top)), ..options.clone() };
    match file_name.map(|name| name.as_encoded_bytes()) {
        Some(name) => capture(&source.join(top), &Selection::only(name), &options)?.moved_to(name),
        None => capture(&source.join(top), selection, &options),
    }
}

pub fn capture(source: &Path, selection: &Selection, options: &OpenOptions) -> Result<Snapshot> {
    let name = path::bytes(source);
    let refused = |first: Finding| Error::Refused { archive: name.to_vec(), first: Box::new(first), others: 0 };
    let top = host::open_dir(source).and_then(|top| host::open_dir_at(top, b".")).with_path(name)?;
    let (resolved, ours) = (source.canonicalize().with_path(name)?, ask_if_ours(top.as_fd()));
    let from_user = options.root.as_deref().map(|root| path::bytes(root).to_vec());
    let given = from_user.or_else(|| ours.as_ref()?.root.clone());
    let roots = Roots { given, own: own_paths(source, &resolved), ..Roots::default() };
    let reach = selection.reach(&roots.all());
    // A mount is captured whole, so that its links get the verdicts that they have in its archive.
    let wanted = |path: &[u8], is_dir| (ours.is_some() || reach(path)) && !selection.excludes(path, is_dir);

    let repository = options.gitignore.then(|| HostRepository::around(&resolved).map(RwLock::new));
    let repository = repository.transpose().with_path(name)?;
    let record = match &ours {
        Some(_) => Stored::ask_record(top.as_fd()).and_then(|text| Ok(PackRecord::decode(&text)?)).with_path(name)?,
        None => PackRecord { has_owners: true, ..PackRecord::default() },
    };

    options.monitor.expect("listing", 0);
    let mut builder = Builder::new(options.quotas.members, 0);
    let mut own = examine(top.as_fd(), b".", ours.as_ref()).with_path(name)?;
    own.member.path.clear();
    if let Err(error) = builder.add_entry(TOP, &own.member, None, own.implied) {
        return Err(refused(error.into_finding().with_path(name)?));
    }
    let pending = vec![Visit { dir: TOP, at: Vec::new(), depth: 0, names: None }];
    let mut capture = Capture { builder, files: HashMap::new(), missed: Vec::new(), pending };
    let mut own_position = Beneath::new(top.as_fd());
    while !capture.pending.is_empty() {
        let mut visits = std::mem::take(&mut capture.pending);
        let threads = parallel::threads().min(visits.len());
        let read =
            |beneath: &mut Beneath<'_>, mut visit: Visit| (visit.read(beneath, &wanted, repository.as_ref()), visit);
        let mut add = |(listing, visit): (io::Result<Listing>, Visit)| {
            match listing {
                Ok(listing) => capture.add(visit, listing).with_path(name)?.map_err(refused)?,
                Err(error) if visit.dir == TOP || is_own_trouble(&error) => return Err(error).with_path(name),
                Err(error) => capture.missed.push(Warning {
                    message: format!("what it holds is left out: {error}"),
                    ..Warning::unreadable(&visit.at, &error)
                }),
            }
            options.monitor.advance(0).with_path(name)
        };
        if visits.len() == 1 {
            // A chain of directories is followed from the last handle, and needs no thread.
            add(read(&mut own_position, visits.remove(0)))?;
        } else {
            parallel::ordered(visits.into_iter(), (threads, 64), || Beneath::new(top.as_fd()), read, add)?;
        }
    }
    // Each share of a directory that vanished has said so.
    capture.missed.dedup();
    let (tree, missed) = (links::finish_tree(capture.builder), capture.missed);
    if tree.summary.size > options.quotas.size {
        return Err(refused(Finding::too_large(options.quotas.size)));
    }
    let snapshot = Snapshot::new(tree, Store::Directory(top), Findings::default(), options);
    let selection =
        Selection { git: repository.map(|repository| repository.into_inner().ignores), ..Selection::default() };
    Ok(Snapshot { missed, record, roots, selection, locations: vec![resolved], ..snapshot })
}
