//! Carrying out a plan: files in parallel and in archive order, then links, removals, and last what directories get.

mod directories;
mod others;

use super::Action;
use super::attributes::{Attributes, Differences, Handle};
use super::opened_up::OpenedUp;
use super::plan::Plan;
use crate::blob::fit;
use crate::host::{self, Beneath, NewFile};
use crate::model::error::{Error, Result, WithPath, skip_unreadable};
use crate::model::member::Kind;
use crate::model::warning::Warning;
use crate::snapshot::{Content, Opener};
use crate::tree::Id;
use crate::work::parallel;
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

/// How writing differed from the plan.
#[derive(Default)]
pub struct Outcome {
    pub warnings: Vec<Warning>,
    /// The members that were left out after all.
    pub failed: HashSet<Id>,
    /// How many extras are still there.
    pub not_removed: u64,
}

/// Does what `plan` says beneath `top`.
pub fn run(
    plan: &Plan<'_>,
    top: BorrowedFd<'_>,
    visibility: Visibility,
    mut opened_up: OpenedUp<'_>,
) -> Result<Outcome> {
    let mut writer = Writer::new(plan, top, visibility);
    let written = writer.write_all(&mut opened_up);
    // After a failure too, so that no directory stays more open, or more closed, than it should be.
    let finished = writer.finish_directories(&mut opened_up);
    let not_removed = written?;
    finished?;
    Ok(Outcome { warnings: writer.warnings, failed: writer.failed, not_removed })
}

struct Writer<'a> {
    plan: &'a Plan<'a>,
    top: BorrowedFd<'a>,
    visibility: Visibility,
    beneath: Beneath<'a>,
    opener: Opener<'a>,
    buffer: Vec<u8>,
    warnings: Vec<Warning>,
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
            warnings: Vec::new(),
            failed: HashSet::new(),
        }
    }

    /// Returns how many extras could not be removed.
    fn write_all(&mut self, opened_up: &mut OpenedUp<'_>) -> Result<u64> {
        let (plan, tree) = (self.plan, &self.plan.snapshot.tree);
        let is_copied = |id: Id| tree.node(id).kind() == Kind::File && !plan.first_names.contains_key(&id);
        let lengths = plan.written().filter(|&id| is_copied(id)).map(|id| tree.stored_len(id));
        plan.snapshot.monitor.expect("restoring", lengths.fold(0, u64::saturating_add));
        // A staged tree has no extras: they go with the old one.
        let extras = if self.visibility == Visibility::Live { &plan.extras[..] } else { &[] };

        self.open_up_directories(opened_up)?;
        let mut not_removed = self.remove(extras.iter().filter(|extra| extra.in_the_way_of.is_some()), opened_up)?;
        self.copy_files(is_copied)?;
        for id in plan.with_action(Action::Update) {
            self.update(id).with_path(&plan.path(id))?;
        }
        // Once a file has all the names that it can have, the next is a copy, and the rest are linked to that.
        let mut copies = HashMap::new();
        for id in plan.written().filter(|&id| !tree.node(id).is_dir() && !is_copied(id)) {
            plan.snapshot.monitor.advance(0).with_path(&plan.path(id))?;
            let Some(&first) = plan.first_names.get(&id) else {
                self.make_node(id)?;
                continue;
            };
            if self.make_hard_link(id, *copies.get(&first).unwrap_or(&first))? {
                copies.insert(first, id);
            }
        }
        if let Some(old_top) = plan.dest.top.filter(|_| self.visibility == Visibility::Staged) {
            for id in plan.with_action(Action::Keep) {
                self.link_from(old_top, &plan.path(id), id).with_path(&plan.path(id))?;
            }
        }
        not_removed += self.remove(extras.iter().filter(|extra| extra.in_the_way_of.is_none()), opened_up)?;
        Ok(not_removed)
    }

    /// Makes the directories as the archive comes to them, and hands the files to other threads.
    fn copy_files(&mut self, is_copied: impl Fn(Id) -> bool + Sync) -> Result<()> {
        let (plan, top, visibility, tree) = (self.plan, self.top, self.visibility, &self.plan.snapshot.tree);
        let mut maker = Beneath::new(top);
        let files = plan.written().filter_map(|id| {
            if tree.node(id).is_dir() {
                directories::make_dir(plan, &mut maker, id).err().map(|error| Err(error).with_path(&plan.path(id)))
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
            Ok::<_, Error>((std::mem::take(&mut writer.warnings), std::mem::take(&mut writer.failed)))
        };
        parallel::ordered(
            batches,
            (parallel::threads(), 1024),
            || Writer::new(plan, top, visibility),
            copy,
            |outcome| {
                let (warnings, failed) = outcome?;
                self.warnings.extend(warnings);
                self.failed.extend(failed);
                Ok(())
            },
        )
    }

    fn leave_out(&mut self, id: Id, warning: Warning) {
        self.failed.insert(id);
        self.warnings.push(warning);
    }

    fn attributes(&mut self, id: Id) -> io::Result<Attributes<'a>> {
        Ok(Attributes {
            plan: self.plan,
            id,
            meta: self.plan.snapshot.tree.node(id).meta(),
            xattrs: self.opener.xattrs(id)?,
        })
    }

    fn copy_file(&mut self, id: Id) -> Result<()> {
        let (plan, path) = (self.plan, self.plan.path(id));
        let (xattrs, content) = match self.opener.open(id).and_then(|content| Ok((content.xattrs()?, content))) {
            Ok(opened) => opened,
            Err(error) => return skip_unreadable(&path, error).map(|warning| self.leave_out(id, warning)),
        };
        let attributes = Attributes { plan, id, meta: content.meta, xattrs };
        let (dir, name) = self.beneath.parent(&path).with_path(&path)?;
        let mut fill = |file: &File| {
            copy(plan, &content, file, &mut self.buffer)?;
            attributes.apply(Handle::Open(file.as_fd()), &Differences::ALL, &mut self.warnings)
        };
        if self.visibility == Visibility::Staged {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::openat(dir, name, flags, Mode::RUSR | Mode::WUSR).with_path(&path)?);
            fill(&file).with_path(&path)?;
            return host::close(file).with_path(&path);
        }
        let new = NewFile::create(dir).with_path(&path)?;
        fill(&new.file).with_path(&path)?;
        new.publish(name, clear_way(plan, id, dir, name).with_path(&path)?).with_path(&path)
    }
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
