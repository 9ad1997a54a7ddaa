//! Cutting the archive into pieces before it is written. Where the cuts fall depends on the members alone.

use super::Setback;
use super::plan::Plan;
use crate::error::{About, Remark};
use crate::member::{Extent, Member};
use crate::snapshot::{Content, Opener};
use crate::source::fit;
use crate::tar_block::SIZE;
use crate::tree::Id;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// What goes into one piece.
pub enum Task<'a> {
    /// Whole members, and the end marker if `last`.
    Members { ids: Vec<Id>, last: bool },
    /// A range of the stored data of a long file.
    Slice(Arc<OpenFile<'a>>, Range<u64>),
    /// A long file that could not be opened.
    Lost(Id, Remark),
}

/// A file that is being written, at the size that it had when it was opened.
pub struct OpenFile<'a> {
    content: Content<'a>,
    pub member: Member,
    /// The length of its data in the archive.
    pub stored: u64,
    /// Whether it was no longer as captured when it was opened.
    is_newer: bool,
}

impl<'a> OpenFile<'a> {
    pub fn open(plan: &Plan<'a>, opener: &mut Opener<'a>, id: Id) -> io::Result<Self> {
        let (content, node, preserve) = (opener.open_whole(id)?, plan.snapshot.tree.node(id), plan.options.preserve);
        let mut member = plan.member(id, content.meta);
        let mut stored = content.meta.size;
        if preserve.xattrs {
            member.xattrs = opener.xattrs(id)?;
        }
        if preserve.sparse && node.is_sparse() {
            let extents = whole_blocks(content.data_ranges()?, stored);
            let data = extents.last().map_or(0, |last| last.stored + last.len);
            if data < stored && extents.len() < crate::limits::EXTENTS {
                (member.extents, stored) = (Some(extents), data);
            }
        }
        let is_newer = (content.meta.size, content.meta.mtime) != (node.size(), node.meta().mtime);
        Ok(OpenFile { content, member, stored, is_newer })
    }

    /// Fills `buffer` from `offset` in the stored data.
    pub fn read(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        let Some(extents) = &self.member.extents else { return self.content.read_exact_at(buffer, offset) };
        for extent in &extents[extents.partition_point(|extent| extent.stored + extent.len <= offset)..] {
            if buffer.is_empty() {
                break;
            }
            let (part, rest) = buffer.split_at_mut(fit(buffer.len(), offset, extent.stored + extent.len));
            self.content.read_exact_at(part, extent.start + offset - extent.stored)?;
            (offset, buffer) = (offset + part.len() as u64, rest);
        }
        Ok(())
    }

    /// Decides whether what was read, whose checksum is `sum`, is a state that the file really had.
    pub fn settle(&self, sum: u32) -> Result<Option<Remark>, Setback> {
        self.settle_by(|| sum)
    }

    /// The same, computing the checksum only if the file has changed.
    pub fn settle_by(&self, sum: impl FnOnce() -> u32) -> Result<Option<Remark>, Setback> {
        let (path, size) = (&self.member.path, self.member.meta.size);
        let newer = || {
            self.is_newer.then(|| {
                Remark::exception(
                    path,
                    "changed",
                    format!("changed during the pack; taken as it was when opened, at {size} bytes"),
                )
            })
        };
        let Some((opened, now)) = self.content.change().about(path)? else { return Ok(newer()) };
        let grew = now.size > opened.size;
        // A new link or mode moves the ctime alone. So does a rewrite that puts the mtime back, hence the second read.
        if !(grew || now.same_contents(&opened)) || self.checksum().ok() != Some(sum()) {
            return Err(self.unsettled());
        }
        Ok(grew
            .then(|| {
                Remark::exception(
                    path,
                    "grew",
                    format!("grew during the pack; taken at the {size} bytes that it had when opened"),
                )
            })
            .or_else(newer))
    }

    pub fn unsettled(&self) -> Setback {
        Setback::StartOver {
            lost: Vec::new(),
            cause: Remark::exception(&self.member.path, "changed", "it shrinks or is rewritten while it is read"),
        }
    }

    fn checksum(&self) -> io::Result<u32> {
        let (mut hasher, mut buffer) = (crc32fast::Hasher::new(), vec![0; fit(1 << 20, 0, self.stored)]);
        for at in (0..self.stored).step_by(1 << 20) {
            let part = &mut buffer[..fit(1 << 20, at, self.stored)];
            self.read(part, at)?;
            hasher.update(part);
        }
        Ok(hasher.finalize())
    }

    /// A task for each `piece` bytes of it; at least one, for the header.
    pub fn slices(self, piece: u64) -> impl Iterator<Item = Task<'a>> + Send {
        let (stored, file) = (self.stored, Arc::new(self));
        (0..stored.max(1)).step_by(piece as usize).map(move |at| Task::Slice(file.clone(), at..stored.min(at + piece)))
    }
}

/// Extents that cover `ranges` in whole tar blocks, but for the last: GNU tar reads no others right.
fn whole_blocks(ranges: Vec<Range<u64>>, size: u64) -> Vec<Extent> {
    let mut extents: Vec<Extent> = Vec::new();
    for range in ranges {
        let (start, end) = (range.start - range.start % SIZE as u64, range.end.next_multiple_of(SIZE as u64).min(size));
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
    let size = move |id: Id| if plan.has_data(id) { plan.snapshot.tree.node(id).size() } else { 0 };
    let (mut members, mut opener, mut ended) = (plan.members().peekable(), plan.snapshot.opener(), false);
    let next = move || -> Option<Box<dyn Iterator<Item = Task<'a>> + Send>> {
        if let Some(id) = members.next_if(|&id| size(id) > piece) {
            return Some(match OpenFile::open(plan, &mut opener, id) {
                Ok(file) => Box::new(file.slices(piece)),
                Err(error) => {
                    Box::new([Task::Lost(id, Remark::unreadable(&plan.snapshot.tree.path(id), &error))].into_iter())
                }
            });
        }
        let (mut ids, mut len) = (Vec::new(), 0);
        while let Some(id) = members.next_if(|&id| len < piece && size(id) <= piece) {
            len += SIZE as u64 + size(id).next_multiple_of(SIZE as u64);
            ids.push(id);
        }
        let was_ended = std::mem::replace(&mut ended, members.peek().is_none());
        (!was_ended).then(|| Box::new([Task::Members { ids, last: ended }].into_iter()) as _)
    };
    std::iter::from_fn(next).flatten()
}
