//! What one thread needs to write members, and writing a regular file.

use crate::host::{self, Beneath, NewFile};
use crate::model::bytes;
use crate::model::error::{Result, WithPath, skip_unreadable};
use crate::model::warning::Warning;
use crate::ops::restore::attributes::{Attributes, Differences, Handle};
use crate::ops::restore::plan::Plan;
use crate::ops::restore::report::Action;
use crate::snapshot::content::{Content, Opener};
use crate::tree::Id;
use hashbrown::HashSet;
use rustix::fd::AsFd;
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;

const BUFFER: usize = 512 * 1024;

/// Whether anyone can see the tree while it is being written.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Live,
    /// It is swapped in whole, so its files need not each appear in one step.
    Staged,
}

pub struct Writer<'a> {
    pub plan: &'a Plan<'a>,
    pub top: BorrowedFd<'a>,
    pub visibility: Visibility,
    pub beneath: Beneath<'a>,
    opener: Opener<'a>,
    buffer: Vec<u8>,
    pub warnings: Vec<Warning>,
    /// The members that were left out after all.
    pub failed: HashSet<Id>,
}

impl<'a> Writer<'a> {
    pub fn new(plan: &'a Plan<'a>, top: BorrowedFd<'a>, visibility: Visibility) -> Self {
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

    pub fn leave_out(&mut self, id: Id, warning: Warning) {
        self.failed.insert(id);
        self.warnings.push(warning);
    }

    pub fn attributes(&mut self, id: Id) -> io::Result<Attributes<'a>> {
        Ok(Attributes {
            plan: self.plan,
            id,
            meta: self.plan.snapshot.entry(id).meta(),
            xattrs: self.opener.xattrs(id)?,
        })
    }

    pub fn copy_file(&mut self, id: Id) -> Result<()> {
        let plan = self.plan;
        let path = self.plan.path(id);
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
pub fn clear_way(plan: &Plan<'_>, id: Id, dir: BorrowedFd<'_>, name: &[u8]) -> io::Result<bool> {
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
        for (at, len) in bytes::chunks(range.clone(), BUFFER) {
            let part = &mut buffer[..len];
            content.read_exact_at(part, at)?;
            file.write_all_at(part, at)?;
            plan.snapshot.monitor().advance(part.len() as u64)?;
        }
    }
    if ranges.last().map_or(0, |last| last.end) < content.meta.size {
        file.set_len(content.meta.size)?;
    }
    plan.snapshot.monitor().advance(0)
}
