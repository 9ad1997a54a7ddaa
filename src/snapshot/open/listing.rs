//! Reading one directory of the host: its names, and what `stat` or one of our mounts says of each.

use crate::host::Names;
use crate::host::stored::Stored;
use crate::host::{self, Beneath};
use crate::index::file_cache::{FileCache, Unchanged};
use crate::model::member::{Kind, Member};
use crate::model::path;
use crate::model::trouble::is_own_trouble;
use crate::model::warning::Warning;
use crate::snapshot::omit::HostRepository;
use crate::tree::Id;
use parking_lot::RwLock;
use rustix::fd::AsFd;
use rustix::fs::{AtFlags, FileType};
use std::io;
use std::os::fd::BorrowedFd;

/// Entries examined in one visit. A wide directory is shared among threads, and only its names are held all at once.
const SHARE: usize = 1024;

/// An entry of a directory. Its member's path is its name alone.
pub struct Found {
    pub member: Member,
    /// Which file it is, if it has other names.
    pub file: Option<(u64, u64)>,
    pub implied: bool,
    /// Whether it is a file that the cache knows in its present state.
    pub unchanged: Option<Unchanged>,
}

/// Looks at `name` in `dir`. `ours` is the mount's answer about `dir`, if that is in one of our mounts.
pub fn examine(
    dir: BorrowedFd<'_>,
    name: &[u8],
    ours: Option<&Stored>,
    cache: Option<&FileCache>,
) -> io::Result<Found> {
    let stat = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let mut member = Member { path: name.to_vec(), meta: host::meta(&stat), ..Member::default() };
    let kind = member.meta.kind;
    let mut inode = stat.st_ino;
    let mut implied = false;
    if ours.is_some_and(|ours| ours.owners_hidden || matches!(kind, Kind::Symlink | Kind::Dir)) {
        let stored = Stored::ask(dir, name).ok_or_else(|| io::Error::other("the mount did not answer"))?;
        member.meta.uid = stored.uid;
        member.meta.gid = stored.gid;
        member.link = stored.target;
        inode = stored.inode;
        implied = stored.implied;
    } else if kind == Kind::Symlink {
        member.link = rustix::fs::readlinkat(dir, name, Vec::new())?.into_bytes();
    }
    // Where the holes are is asked when the file is opened.
    member.extents = host::may_have_holes(&stat).then(Vec::new);
    let file = (kind != Kind::Dir && stat.st_nlink > 1).then_some((stat.st_dev, inode));
    let unchanged = cache.filter(|_| kind == Kind::File).and_then(|cache| cache.find(&(&stat).into()));
    Ok(Found { member, file, implied, unchanged })
}

pub fn ask_if_ours(dir: BorrowedFd<'_>) -> Option<Stored> {
    host::is_on_fuse(dir).then(|| Stored::ask(dir, b".")).flatten()
}

/// A directory that is still to be read, or some of the names in one.
pub struct Visit {
    pub dir: Id,
    pub path: Vec<u8>,
    pub depth: usize,
    pub names: Option<Names>,
}

/// What came of a visit.
#[derive(Default)]
pub struct Listing {
    pub found: Vec<Found>,
    /// Warnings on the entries that could not be had.
    pub unreadable: Vec<Warning>,
    /// The shares of a wide directory that are left for other visits.
    pub later: Vec<Names>,
}

impl Visit {
    /// Examines the entries that `wanted` takes, and that are not ignored in `repository`.
    pub fn read(
        &mut self,
        beneath: &mut Beneath<'_>,
        wanted: &impl Fn(&[u8], bool) -> bool,
        repository: Option<&RwLock<HostRepository>>,
        cache: Option<&FileCache>,
    ) -> io::Result<Listing> {
        let dir = beneath.open_dir(&self.path)?;
        let mut listing = Listing::default();
        let ours = ask_if_ours(dir.as_fd());
        let is_first_visit = self.names.is_none();
        let mut names = self.names.take().map_or_else(|| host::list(&dir), Ok)?;
        if let Some(repository) = repository.filter(|_| is_first_visit) {
            repository.write().enter(&self.path, &names)?;
        }
        let is_ignored = |path: &[u8], is_dir| repository.is_some_and(|git| git.read().ignores.ignores(path, is_dir));
        let wanted = |path: &[u8], is_dir| wanted(path, is_dir) && !is_ignored(path, is_dir);
        names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        while names.len() > SHARE {
            listing.later.push(names.split_off(names.len() - SHARE));
        }
        for (name, file_type) in names {
            let path = path::join(&self.path, &name);
            if file_type != FileType::Unknown && !wanted(&path, file_type == FileType::Directory) {
                continue;
            }
            match examine(dir.as_fd(), &name, ours.as_ref(), cache) {
                Ok(entry) if file_type == FileType::Unknown && !wanted(&path, entry.member.meta.kind == Kind::Dir) => {}
                Ok(entry) => listing.found.push(entry),
                Err(error) if is_own_trouble(&error) => return Err(error),
                Err(error) => listing.unreadable.push(Warning::unreadable(&path, &error)),
            }
        }
        Ok(listing)
    }
}
