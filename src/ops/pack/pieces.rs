//! Making one piece of the archive: reading its files, and compressing it.

use super::attempt::TRIES;
use super::compress::{Compressed, Compressor};
use super::filling::Filling;
use super::options::OnChange;
use super::plan::Plan;
use super::tasks::{OpenFile, Reading, Task};
use crate::index::file_cache::Row;
use crate::model::error::{Result, WithPath, skip_unreadable};
use crate::model::member::{Member, Meta};
use crate::model::warning::Warning;
use crate::snapshot::content::Opener;
use crate::tar::write;
use crate::tree::Id;
use crate::work::buffers::Buffers;
use std::ops::Range;
use std::sync::Arc;

#[derive(Default)]
pub struct Piece<'a> {
    pub tar: Filling,
    pub compressed: Option<Compressed>,
    /// The members that start in it, and their length.
    pub members: u64,
    pub size: u64,
    /// Bytes read from files for it.
    pub read: u64,
    pub warnings: Vec<Warning>,
    pub lost: Vec<(Id, Warning)>,
    /// What the file cache may learn about its files, with offsets that count from the start of the piece.
    pub cache_rows: Vec<Row>,
    /// For a slice: the checksum of its data, and its file if this is the last.
    pub sum: crc32fast::Hasher,
    pub ends: Option<Arc<OpenFile<'a>>>,
    /// What did not fit, because a file had grown long since it was captured.
    pub rest: Vec<Task<'a>>,
}

pub struct Maker<'a> {
    plan: &'a Plan<'a>,
    buffers: &'a Buffers,
    opener: Opener<'a>,
    compressor: Compressor,
    header: Vec<u8>,
}

impl<'a> Maker<'a> {
    pub fn new(plan: &'a Plan<'a>, buffers: &'a Buffers) -> Self {
        Maker {
            plan,
            buffers,
            opener: plan.snapshot.opener(),
            compressor: Compressor::new(plan.options.compression, plan.level),
            header: Vec::new(),
        }
    }

    pub fn make(&mut self, task: Task<'a>) -> Result<Piece<'a>> {
        let mut piece = Piece { tar: Filling::new(self.buffers), ..Piece::default() };
        match task {
            Task::Lost(id, error) => piece.lost.push((id, skip_unreadable(&self.plan.snapshot.path_of(id), error)?)),
            Task::Trailer(bytes) => piece.tar.grow(bytes.len()).copy_from_slice(&bytes),
            Task::Slice(file, range) => {
                let data = self.add_data(&mut piece, &file, range.clone())?;
                if self.plan.snapshot.entry(file.id).origin().is_none() {
                    piece.sum.update(&piece.tar.bytes()[data]);
                }
                piece.ends = (range.end == file.stored).then_some(file);
            }
            Task::Whiteouts(paths) => self.add_whiteouts(&mut piece, paths),
            Task::Members { ids, last } => self.add_members(&mut piece, &ids, last)?,
        }
        if piece.tar.len > 0 {
            piece.compressed =
                self.compressor.compress(piece.tar.bytes(), || Filling::new(self.buffers)).with_path(b"compressing")?;
        }
        Ok(piece)
    }

    fn add_members(&mut self, piece: &mut Piece<'a>, ids: &[Id], last: bool) -> Result<()> {
        let snapshot = self.plan.snapshot;
        for (number, &id) in ids.iter().enumerate() {
            if !self.plan.has_data(id) {
                let xattrs = self.plan.xattrs(&mut self.opener, id, &mut piece.warnings)?;
                let member = self.plan.member(id, snapshot.entry(id).meta(), xattrs, &mut piece.warnings);
                self.add_header(piece, &member);
            } else if let Some(long) = self.add_file(piece, id)? {
                let others = Task::Members { ids: ids[number + 1..].to_vec(), last };
                piece.rest = long.slices(self.plan.options.compression.piece()).chain([others]).collect();
                return Ok(());
            }
        }
        if last {
            piece.tar.grow(write::END.len()).fill(0);
        }
        Ok(())
    }

    /// Adds a short file, reading it again if it changes meanwhile. Returns it unread if it no longer fits the piece.
    fn add_file(&mut self, piece: &mut Piece<'a>, id: Id) -> Result<Option<OpenFile<'a>>> {
        let before = (piece.tar.len, piece.members, piece.size, piece.read);
        let rows_before = piece.cache_rows.len();
        let mut tries = 0;
        loop {
            let file = match OpenFile::open(self.plan, &mut self.opener, id) {
                Ok(file) if piece.read + file.stored > 3 * self.plan.options.compression.piece() => {
                    return Ok(Some(file));
                }
                Ok(file) => file,
                Err(error) => {
                    piece.lost.push((id, skip_unreadable(&self.plan.snapshot.path_of(id), error)?));
                    return Ok(None);
                }
            };
            tries += 1;
            let data = self.add_data(piece, &file, 0..file.stored)?;
            let on_change = self.plan.options.on_change;
            match file.settle(|| crc32fast::hash(&piece.tar.bytes()[data]))? {
                Reading::Whole(warnings) => piece.warnings.extend(warnings),
                Reading::Torn if tries == TRIES && on_change == OnChange::Keep => {
                    piece.warnings.extend(file.kept_torn())
                }
                Reading::Torn if tries == TRIES && on_change == OnChange::Fail => return Err(file.error()),
                Reading::Torn => {
                    (piece.tar.len, piece.members, piece.size, piece.read) = before;
                    piece.cache_rows.truncate(rows_before);
                    if tries < TRIES {
                        continue;
                    }
                    piece.lost.push((id, file.skipped()));
                }
            }
            return Ok(None);
        }
    }

    /// Writes the header of `member`, and counts that.
    fn add_header(&mut self, piece: &mut Piece<'a>, member: &Member) {
        self.write_header(piece, member);
        piece.members += 1;
        piece.size = piece.size.saturating_add(if member.hard_link { 0 } else { member.meta.size });
    }

    fn write_header(&mut self, piece: &mut Piece<'a>, member: &Member) {
        let is_carrier = self.plan.carrier.as_ref() == Some(&member.path);
        let record = is_carrier.then(|| self.plan.record.encode());
        self.header.clear();
        write::header(member, record.as_deref(), &mut self.header);
        piece.tar.grow(self.header.len()).copy_from_slice(&self.header);
    }

    fn add_whiteouts(&mut self, piece: &mut Piece<'a>, paths: &[Vec<u8>]) {
        for path in paths {
            let meta = Meta { mode: 0o644, ..Meta::default() };
            self.write_header(piece, &Member { path: path.clone(), meta, ..Member::default() });
        }
    }

    /// Adds a range of a file's data, with its header before the start and its padding after the end.
    /// Returns where the data lies in the piece.
    fn add_data(&mut self, piece: &mut Piece<'a>, file: &OpenFile<'a>, range: Range<u64>) -> Result<Range<usize>> {
        if range.start == 0 {
            self.add_header(piece, &file.member);
            piece.cache_rows.extend(file.cache_row(piece.tar.len as u64));
        }
        let data = piece.tar.len..piece.tar.len + (range.end - range.start) as usize;
        file.read(piece.tar.grow(data.len()), range.start).with_path(&file.member.path)?;
        piece.read += data.len() as u64;
        if range.end == file.stored {
            piece.tar.grow(write::padding(file.stored)).fill(0);
        }
        Ok(data)
    }
}
