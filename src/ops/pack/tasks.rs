//! Cutting the archive into pieces before it is written. Where the cuts fall depends on the members alone.

use super::plan::Plan;
use crate::index::file_cache::Row;
use crate::model::bytes::clamp_len;
use crate::model::error::{Error, Result, WithPath};
use crate::model::hint::Hint;
use crate::model::limits;
use crate::model::member::{Extent, Member};
use crate::model::warning::{Warning, WarningCode};
use crate::snapshot::content::Stability;
use crate::snapshot::content::{Content, Opener};
use crate::tar::block::SIZE;
use crate::tree::Id;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// What goes into one piece.
pub enum Task<'a> {
    /// Whiteouts with these paths.
    Whiteouts(&'a [Vec<u8>]),
    /// Whole members, and the end marker if `last`.
    Members { ids: Vec<Id>, last: bool },
    /// A range of the stored data of a long file.
    Slice(Arc<OpenFile<'a>>, Range<u64>),
    /// A long file that could not be opened.
    Lost(Id, io::Error),
    /// What follows the end marker.
    Trailer(Vec<u8>),
}

/// A file that is being written, at the size that it had when it was opened.
pub struct OpenFile<'a> {
    pub id: Id,
    pub content: Content<'a>,
    pub member: Member,
    /// The length of its data in the archive.
    pub stored: u64,
    /// Whether it was no longer as captured when it was opened.
    is_newer: bool,
    stability: Stability,
    has_xattrs: bool,
    /// Whether a read came to its end too soon.
    has_shrunk: AtomicBool,
    /// What it loses by being packed.
    warnings: Vec<Warning>,
}

/// What is known of the bytes that were read of a file.
pub enum Reading {
    /// They are a state that it really had. The warnings say what else there is to know.
    Whole(Vec<Warning>),
    /// It changed meanwhile.
    Torn,
}

impl<'a> OpenFile<'a> {
    pub fn open(plan: &Plan<'a>, opener: &mut Opener<'a>, id: Id) -> io::Result<Self> {
        let content = opener.open_whole(id)?;
        let entry = plan.snapshot.entry(id);
        let preserve = plan.options.preserve;
        let stability = content.stability();
        let xattrs = content.xattrs()?;
        let has_xattrs = !xattrs.is_empty();
        let mut warnings = Vec::new();
        let mut member = plan.member(id, content.meta, xattrs, &mut warnings);
        let mut stored = content.meta.size;
        if entry.is_sparse() {
            let extents = whole_blocks(content.data_ranges()?, stored);
            let data = extents.last().map_or(0, |last| last.stored + last.len);
            if data < stored && preserve.sparse && extents.len() < limits::EXTENTS {
                member.extents = Some(extents);
                stored = data;
            } else if data < stored {
                let message = "its holes are written as zeros";
                warnings.push(Warning::note(&member.path, WarningCode::Holes, message).with_hint(Hint::PreserveSparse));
            }
        }
        let is_newer = (content.meta.size, content.meta.mtime) != (entry.size(), entry.meta().mtime);
        Ok(OpenFile {
            id,
            content,
            member,
            stored,
            is_newer,
            stability,
            has_xattrs,
            has_shrunk: false.into(),
            warnings,
        })
    }

    /// What the file cache may learn from its being written with its data at `offset`.
    pub fn cache_row(&self, offset: u64) -> Option<Row> {
        let Stability::Settled(state) = self.stability else { return None };
        Some(Row::new(&state, self.has_xattrs, offset))
    }

    /// The warnings for it, if it is as it was captured and has not changed since it was opened.
    pub fn into_warnings_if_unchanged(self) -> io::Result<Option<Vec<Warning>>> {
        Ok((!self.is_newer && self.content.change()?.is_none()).then_some(self.warnings))
    }

    /// Fills `buffer` from `offset` in the file. Where a live one has shrunk, zeros stand for the rest.
    fn read_contents(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let count = self.content.read_at(buffer, offset)?;
        if count < buffer.len() {
            buffer[count..].fill(0);
            self.has_shrunk.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Fills `buffer` from `offset` in the stored data.
    pub fn read(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        let Some(extents) = &self.member.extents else { return self.read_contents(buffer, offset) };
        for extent in &extents[extents.partition_point(|extent| extent.stored + extent.len <= offset)..] {
            if buffer.is_empty() {
                break;
            }
            let (part, rest) = buffer.split_at_mut(clamp_len(buffer.len(), offset..extent.stored + extent.len));
            self.read_contents(part, extent.start + offset - extent.stored)?;
            offset += part.len() as u64;
            buffer = rest;
        }
        Ok(())
    }

    /// Judges what was read. `sum` gives its checksum, and is called only if the file may have changed.
    pub fn settle(&self, sum: impl FnOnce() -> u32) -> Result<Reading> {
        let path = &self.member.path;
        let size = self.member.meta.size;
        let change = self.content.change().with_path(path)?;
        let grew = change.is_some_and(|(opened, now)| now.size > opened.size);
        let is_rewritten = change.is_some_and(|(opened, now)| !grew && !now.same_contents(&opened));
        // A new link or mode moves the ctime alone. So does a rewrite that puts the mtime back, hence the second read.
        let needs_second_read = change.is_some() || self.stability == Stability::Unstamped;
        if is_rewritten
            || (needs_second_read && self.checksum().with_path(path)? != sum())
            || self.has_shrunk.load(Ordering::Relaxed)
        {
            return Ok(Reading::Torn);
        }
        let mut warnings = self.warnings.clone();
        if grew {
            let message = format!("grew during the pack; taken at the {size} bytes that it had when opened");
            warnings.push(Warning::exception(path, WarningCode::Grew, message));
        } else if self.is_newer {
            let message = format!("changed during the pack; taken as it was when opened, at {size} bytes");
            warnings.push(Warning::exception(path, WarningCode::Changed, message));
        }
        Ok(Reading::Whole(warnings))
    }

    /// The warnings for a file that is stored although it was torn.
    pub fn kept_torn(&self) -> Vec<Warning> {
        let message = "it kept changing, and is stored as last read, which may be no state that it ever had";
        let torn = Warning::exception(&self.member.path, WarningCode::KeptChanging, message);
        self.warnings.iter().cloned().chain([torn]).collect()
    }

    /// The warning for one that is left out for that.
    pub fn skipped(&self) -> Warning {
        Warning::exception(&self.member.path, WarningCode::Skipped, "left out: it kept changing")
    }

    /// The error for a file that may be neither stored nor left out.
    pub fn error(&self) -> Error {
        let message = "it kept changing while it was read";
        Error::SourceChanged(Box::new(Warning::exception(&self.member.path, WarningCode::KeptChanging, message)))
    }

    fn checksum(&self) -> io::Result<u32> {
        let (mut hasher, mut buffer) = (crc32fast::Hasher::new(), vec![0; clamp_len(1 << 20, 0..self.stored)]);
        for at in (0..self.stored).step_by(1 << 20) {
            let part = &mut buffer[..clamp_len(1 << 20, at..self.stored)];
            self.read(part, at)?;
            hasher.update(part);
        }
        Ok(hasher.finalize())
    }

    /// A task for each `piece` bytes of it; at least one, for the header.
    pub fn slices(self, piece: u64) -> impl Iterator<Item = Task<'a>> + Send {
        let stored = self.stored;
        let file = Arc::new(self);
        (0..stored.max(1)).step_by(piece as usize).map(move |at| Task::Slice(file.clone(), at..stored.min(at + piece)))
    }
}

/// Extents that cover `ranges` in whole tar blocks, but for the last: GNU tar reads no others right.
fn whole_blocks(ranges: Vec<Range<u64>>, size: u64) -> Vec<Extent> {
    let mut extents: Vec<Extent> = Vec::new();
    for range in ranges {
        let start = range.start - range.start % SIZE as u64;
        let end = range.end.next_multiple_of(SIZE as u64).min(size);
        let stored = extents.last().map_or(0, |last| last.stored + last.len);
        match extents.last_mut() {
            Some(last) if start <= last.start + last.len => last.len = end - last.start,
            _ => extents.push(Extent { start, len: end - start, stored }),
        }
    }
    extents
}

/// Every task of the archive, in order. A long file is opened when its turn comes.
pub fn all<'a>(plan: &'a Plan<'a>) -> impl Iterator<Item = Task<'a>> + Send {
    let piece = plan.options.compression.piece();
    let size = move |id: Id| if plan.has_data(id) { plan.snapshot.entry(id).size() } else { 0 };
    let mut members = plan.members().peekable();
    let mut opener = plan.snapshot.opener();
    let mut ended = false;
    let next = move || -> Option<Box<dyn Iterator<Item = Task<'a>> + Send>> {
        if let Some(id) = members.next_if(|&id| size(id) > piece) {
            return Some(match OpenFile::open(plan, &mut opener, id) {
                Ok(file) => Box::new(file.slices(piece)),
                Err(error) => Box::new([Task::Lost(id, error)].into_iter()),
            });
        }
        let mut ids = Vec::new();
        let mut len = 0;
        while let Some(id) = members.next_if(|&id| len < piece && size(id) <= piece) {
            len += SIZE as u64 + size(id).next_multiple_of(SIZE as u64);
            ids.push(id);
        }
        let was_ended = std::mem::replace(&mut ended, members.peek().is_none());
        (!was_ended).then(|| Box::new([Task::Members { ids, last: ended }].into_iter()) as _)
    };
    let whiteouts = plan.whiteouts.chunks(piece as usize / SIZE).map(Task::Whiteouts);
    whiteouts.chain(std::iter::from_fn(next).flatten())
}
