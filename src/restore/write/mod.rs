//! Carrying out a plan: files in parallel and in archive order, then links, then directory modes and times.

mod directories;

use super::Action;
use super::attributes::{self, Handle};
use super::plan::Plan;
use crate::error::{About, Error, Remark, Result};
use crate::host::{self, Beneath, NewFile};
use crate::member::{Kind, Meta};
use crate::parallel;
use crate::snapshot::{Content, Opener};
use crate::source::fit;
use crate::tree::Id;
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;

const BUFFER: usize = 512 * 1024;
/// Files handed to a thread at a time, and how many bytes end such a batch early.
const BATCH_FILES: usize = 128;
const BATCH_BYTES: u64 = 2 << 20;

/// Whether anyone can see the tree while it is being written.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Live,
    /// It is swapped in whole, so its files need not each appear in one step.
    Staged,
}

/// Writes what `plan` says beneath `top`. Returns remarks on what came back incomplete.
pub fn run(plan: &mut Plan<'_>, top: BorrowedFd<'_>, visibility: Visibility) -> Result<Vec<Remark>> {
    let (remarks, failed) = write(plan, top, visibility)?;
    failed.into_iter().for_each(|id| plan.set(id, Action::LeaveOut));
    Ok(remarks)
}

fn write(plan: &Plan<'_>, top: BorrowedFd<'_>, visibility: Visibility) -> Result<(Vec<Remark>, HashSet<Id>)> {
    let (mut writer, tree) = (Writer::new(plan, top, visibility), &plan.snapshot.tree);
    // The first name of each file is written, and the others are linked to it. Links share only if their texts do.
    let mut firsts = HashMap::new();
    let shared = plan.written().filter(|&id| tree.node(id).nlink > 1 && !tree.node(id).is_dir());
    let later_names: HashMap<Id, Id> = shared
        .map(|id| (id, *firsts.entry((tree.node(id).inode, plan.target(id))).or_insert(id)))
        .filter(|(id, first)| id != first)
        .collect();
    let is_copied = |id: Id| tree.node(id).kind() == Kind::File && !later_names.contains_key(&id);
    plan.snapshot.monitor.expect(
        "restoring",
        plan.written().filter(|&id| is_copied(id)).map(|id| tree.stored_len(id)).fold(0, u64::saturating_add),
    );

    let opened_up = writer.open_up_directories()?;
    let written = writer.copy_files(is_copied).and_then(|()| {
        plan.written()
            .filter(|&id| !tree.node(id).is_dir() && !is_copied(id))
            .try_for_each(|id| writer.make_other(id, later_names.get(&id).copied()))
    });
    // After a failure too, so that no directory stays more open, or more closed, than it should be.
    let finished = writer.finish_directories(&opened_up);
    written.and(finished).map(|()| (writer.remarks, writer.failed))
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    top: BorrowedFd<'a>,
    visibility: Visibility,
    beneath: Beneath<'a>,
    opener: Opener<'a>,
    buffer: Vec<u8>,
    remarks: Vec<Remark>,
    failed: HashSet<Id>,
}

impl<'a> Writer<'a> {
    fn new(plan: &'a Plan<'a>, top: BorrowedFd<'a>, visibility: Visibility) -> Self {
        Writer {
            plan,
            top,
            visibility,
            beneath: Beneath::new(top),
            opener: plan.snapshot.opener(),
            buffer: Vec::new(),
            remarks: Vec::new(),
            failed: HashSet::new(),
        }
    }

    /// Makes the directories as the archive comes to them, and hands the files to other threads.
    fn copy_files(&mut self, is_copied: impl Fn(Id) -> bool + Sync) -> Result<()> {
        let (plan, top, visibility, tree) = (self.plan, self.top, self.visibility, &self.plan.snapshot.tree);
        let mut maker = Beneath::new(top);
        let files = plan.written().filter_map(|id| {
            if tree.node(id).is_dir() {
                directories::make_dir(plan, &mut maker, id).err().map(Err)
            } else {
                is_copied(id).then_some(Ok(id))
            }
        });
        let size = |file: &Result<Id>| file.as_ref().map_or(u64::MAX, |&id| tree.node(id).size());
        // Where the archive can only be decoded in order, no batch starts beyond a long file that is being copied: its
        // thread would leap ahead of the decoder, and have all that follows spilled.
        let (lane, is_one_way) = (Mutex::new(()), plan.snapshot.is_one_way());
        let batches = parallel::batches(files, BATCH_FILES, BATCH_BYTES, size).map(|batch| {
            let is_long = is_one_way && batch.iter().any(|file| size(file) > BATCH_BYTES);
            // Every batch waits for the lane, and only a long one keeps it.
            let turn = lane.lock();
            (batch, is_long.then_some(turn))
        });
        let copy = |writer: &mut Writer<'a>, (batch, _lane): (Vec<Result<Id>>, _)| {
            batch.into_iter().try_for_each(|id| writer.copy_file(id?))?;
            Ok::<_, Error>((std::mem::take(&mut writer.remarks), std::mem::take(&mut writer.failed)))
        };
        parallel::ordered(
            batches,
            (parallel::threads(), 1024),
            || Writer::new(plan, top, visibility),
            copy,
            |outcome| {
                let (remarks, failed) = outcome?;
                self.remarks.extend(remarks);
                self.failed.extend(failed);
                Ok(())
            },
        )
    }

    fn leave_out(&mut self, id: Id, remark: Remark) -> Result<()> {
        self.failed.insert(id);
        self.remarks.push(remark);
        Ok(())
    }

    fn copy_file(&mut self, id: Id) -> Result<()> {
        let (plan, path) = (self.plan, self.plan.path(id));
        let (content, xattrs) = match self.opener.open(id).and_then(|content| Ok((content, self.opener.xattrs(id)?))) {
            Ok(opened) => opened,
            Err(error) => return self.leave_out(id, Remark::unreadable(&path, &error)),
        };
        let (dir, name) = self.beneath.parent(&path).about(&path)?;
        let mut fill = |file: &File| {
            copy(plan, &content, file, &mut self.buffer)?;
            note_failures(
                &mut self.remarks,
                &path,
                attributes::apply(Handle::Open(file.as_fd()), &content.meta, &xattrs, plan.options.preserve),
            );
            io::Result::Ok(())
        };
        let written = if self.visibility == Visibility::Staged {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            rustix::fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR)
                .map_err(Into::into)
                .and_then(|file| fill(&file.into()))
        } else {
            NewFile::create(dir)
                .and_then(|new| fill(&new.file).and_then(|()| new.publish(name, clear_way(plan, id, dir, name)?)))
        };
        written.about(&path)
    }

    /// Makes a symlink, a special file, or another name for `first`.
    fn make_other(&mut self, id: Id, first: Option<Id>) -> Result<()> {
        let (plan, tree) = (self.plan, &self.plan.snapshot.tree);
        let (path, meta) = (plan.path(id), tree.node(id).meta());
        plan.snapshot.monitor.advance(0).about(&path)?;
        if first.is_some_and(|first| self.failed.contains(&first)) {
            return self.leave_out(
                id,
                Remark::exception(&path, "unreadable", "left out: so was the member that it is a hard link to"),
            );
        }
        let (first_path, mut other) = (first.map(|first| tree.path(first)), Beneath::new(self.top));
        let first = first_path.as_ref().map(|path| other.parent(path)).transpose().about(&path)?;
        let (dir, name) = self.beneath.parent(&path).about(&path)?;
        let made = host::via_temporary_name(dir, name, clear_way(plan, id, dir, name).about(&path)?, |name| {
            match (first, meta.kind) {
                (Some((first_dir, first_name)), _) => {
                    rustix::fs::linkat(first_dir, first_name, dir, name, AtFlags::empty())
                }
                (None, Kind::Symlink) => rustix::fs::symlinkat(plan.target(id), dir, name),
                (None, kind) => rustix::fs::mknodat(
                    dir,
                    name,
                    host::file_type(kind),
                    Mode::RUSR,
                    rustix::fs::makedev(meta.device.0, meta.device.1),
                ),
            }
        });
        match made {
            // Devices need privilege, some filesystems have no links, and no link can be empty. The rest can go on.
            Err(error)
                if Errno::from_io_error(&error) == Some(Errno::PERM)
                    || (meta.kind == Kind::Symlink && plan.target(id).is_empty()) =>
            {
                self.leave_out(
                    id,
                    Remark::exception(
                        &path,
                        "not-permitted",
                        format!("left out: the {} cannot be made here: {error}", meta.kind.name()),
                    ),
                )
            }
            Ok(()) if first.is_none() => {
                let handle =
                    rustix::fs::openat(dir, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
                        .about(&path)?;
                let stat = rustix::fs::fstat(&handle).about(&path)?;
                if host::meta(&stat).kind != meta.kind || stat.st_nlink != 1 {
                    return Err(io::Error::other("something else took its place during the restore")).about(&path);
                }
                self.give_attributes(id, Handle::Path(handle.as_fd()), &meta)
            }
            made => made.about(&path),
        }
    }

    fn give_attributes(&mut self, id: Id, handle: Handle<'_>, meta: &Meta) -> Result<()> {
        let path = self.plan.snapshot.tree.path(id);
        let xattrs = self.opener.xattrs(id).about(&path)?;
        note_failures(&mut self.remarks, &path, attributes::apply(handle, meta, &xattrs, self.plan.options.preserve));
        Ok(())
    }
}

fn note_failures(remarks: &mut Vec<Remark>, path: &[u8], failures: Vec<(&'static str, String)>) {
    remarks.extend(failures.into_iter().map(|(code, message)| Remark::exception(path, code, message)));
}

/// Returns whether `id` may replace what has its name. An empty directory there goes now, since no rename removes it.
fn clear_way(plan: &Plan<'_>, id: Id, dir: BorrowedFd<'_>, name: &[u8]) -> io::Result<bool> {
    if plan.action(id) != Some(Action::Overwrite) {
        return Ok(false);
    }
    match rustix::fs::unlinkat(dir, name, AtFlags::REMOVEDIR) {
        Ok(()) | Err(Errno::NOTDIR | Errno::NOENT) => Ok(true),
        Err(error) => Err(error.into()),
    }
}

/// Copies the data, and leaves the holes.
fn copy(plan: &Plan<'_>, content: &Content<'_>, file: &File, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.resize(BUFFER, 0);
    let ranges = content.data_ranges()?;
    for range in &ranges {
        for at in range.clone().step_by(BUFFER) {
            let part = &mut buffer[..fit(BUFFER, at, range.end)];
            content.read_exact_at(part, at)?;
            file.write_all_at(part, at)?;
            plan.snapshot.monitor.advance(part.len() as u64)?;
        }
    }
    if ranges.last().map_or(0, |last| last.end) < content.meta.size {
        file.set_len(content.meta.size)?;
    }
    plan.snapshot.monitor.advance(0)
}
