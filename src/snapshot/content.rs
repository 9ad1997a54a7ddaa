//! Reading one file's bytes, whether they are in an archive or in a directory.

use super::members::Members;
use crate::compress::decompressed::Decompressed;
use crate::host::{self, Beneath, FileState};
use crate::index::file_cache::{FileCache, Origin};
use crate::model::bytes::clamp_len;
use crate::model::data_digest::DataDigest;
use crate::model::member::{Kind, Meta, Xattrs};
use crate::tree::{Id, Tree};
use rustix::fd::AsFd;
use rustix::fs::{Mode, OFlags, Stat};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::iter;
use std::ops::Range;

/// Opens files of one snapshot. It remembers the directory that it is in, so each thread should keep one.
pub struct Opener<'a> {
    members: &'a Members,
    /// `None` if all members are archived.
    beneath: Option<Beneath<'a>>,
}

/// An open file.
pub struct Content<'a> {
    /// Its attributes now, which in a directory may not be those that were captured.
    pub meta: Meta,
    bytes: Bytes<'a>,
    /// Its xattrs, if those of the file itself do not count.
    captured_xattrs: Option<Xattrs>,
}

enum Bytes<'a> {
    Archived { tree: &'a Tree, id: Id, stream: &'a Decompressed },
    Live { file: File, opened: FileState, may_have_holes: bool, cache: Option<&'a FileCache> },
}

/// How far the times of an open file can be trusted to show a change to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Stability {
    /// It may change and keep its times, as it does when it is written through a shared mapping.
    Unstamped,
    /// A change while it is being read will show.
    Stamped,
    /// Any change from now on will show, so the file cache may remember what it holds in this state.
    Settled(FileState),
}

impl<'a> Opener<'a> {
    pub(super) fn new(members: &'a Members) -> Self {
        Opener { members, beneath: members.live_top().map(Beneath::new) }
    }

    /// Opens the regular file `id`.
    pub fn open(&mut self, id: Id) -> io::Result<Content<'a>> {
        let tree = &*self.members.tree;
        let node = tree.node(id);
        if let Some(stream) = self.members.stream_of(id) {
            let bytes = Bytes::Archived { tree, id, stream };
            return Ok(Content { meta: node.meta(), bytes, captured_xattrs: None });
        }
        let beneath = self.beneath.as_mut().expect("a member that no stream holds is in a directory");
        let dir = beneath.dir(&tree.path(node.parent))?;
        // If it has become a FIFO or a terminal, opening it must neither wait nor take hold.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(dir, tree.name(id), flags, Mode::empty())?);
        let stat = rustix::fs::fstat(&file)?;
        let now = host::meta(&stat);
        if now.kind != Kind::File {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        // The owners stay as captured, since one of our mounts may show others than it stores.
        let meta = Meta { size: now.size, mtime: now.mtime, mode: now.mode, ..node.meta() };
        let cache = self.members.file_cache();
        Ok(Content {
            meta,
            bytes: Bytes::Live { file, opened: (&stat).into(), may_have_holes: node.is_sparse(), cache },
            captured_xattrs: node.is_upper().then(|| tree.xattrs(id)),
        })
    }

    /// Opens a file that is to be copied, and fails now if a salvaged archive lacks some of it.
    pub fn open_whole(&mut self, id: Id) -> io::Result<Content<'a>> {
        let content = self.open(id)?;
        if let Bytes::Archived { tree, stream, .. } = content.bytes {
            let start = tree.node(id).data;
            if !stream.is_sound(start..start + tree.stored_len(id)) {
                return Err(io::Error::other("it is cut short, or failed a checksum"));
            }
        }
        Ok(content)
    }

    /// The xattrs of a member of any kind.
    pub fn xattrs(&mut self, id: Id) -> io::Result<Xattrs> {
        let Some(beneath) = self.beneath.as_mut().filter(|_| self.members.is_directory()) else {
            return Ok(self.members.tree.xattrs(id));
        };
        if self.members.unchanged(id).is_some_and(|(cache, file)| !cache.has_xattrs(file)) {
            return Ok(Xattrs::new());
        }
        let path = self.members.tree.path(id);
        let (dir, name) = beneath.parent(&path)?;
        host::xattr::read(dir, name)
    }
}

impl<'a> Content<'a> {
    /// A file of this machine that belongs to no snapshot, given what `fstat` has said of it.
    pub fn of_file(file: File, stat: &Stat, cache: Option<&'a FileCache>) -> Content<'a> {
        let may_have_holes = host::may_have_holes(stat);
        let bytes = Bytes::Live { file, opened: stat.into(), may_have_holes, cache };
        Content { meta: host::meta(stat), bytes, captured_xattrs: None }
    }

    /// Fills `buffer`, stopping short only at the end of the file.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = clamp_len(buffer.len(), offset..self.meta.size);
        let (tree, id, stream) = match &self.bytes {
            Bytes::Live { file, .. } => return host::read_at(file, &mut buffer[..len], offset),
            &Bytes::Archived { tree, id, stream } => (tree, id, stream),
        };
        let mut filled = 0;
        for extent in tree.extents(id, offset).take_while(|extent| extent.start < offset + len as u64) {
            let start = clamp_len(len, offset..extent.start);
            let end = clamp_len(len, offset..extent.start + extent.len);
            let offset_in_extent = offset + start as u64 - extent.start;
            buffer[filled..start].fill(0);
            stream.read_exact_at(&mut buffer[start..end], tree.node(id).data + extent.stored + offset_in_extent)?;
            filled = end;
        }
        buffer[filled..len].fill(0);
        Ok(len)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.read_at(buffer, offset)? < buffer.len() {
            return Err(io::Error::new(ErrorKind::UnexpectedEof, "it shrank while it was being read"));
        }
        Ok(())
    }

    /// The parts that are not holes.
    pub fn data_ranges(&self) -> io::Result<Vec<Range<u64>>> {
        match &self.bytes {
            Bytes::Live { file, may_have_holes: true, .. } => host::data_ranges(file, self.meta.size),
            Bytes::Live { .. } => Ok(iter::once(0..self.meta.size).filter(|range| !range.is_empty()).collect()),
            Bytes::Archived { tree, id, .. } => {
                Ok(tree.extents(*id, 0).map(|extent| extent.start..extent.start + extent.len).collect())
            }
        }
    }

    pub fn xattrs(&self) -> io::Result<Xattrs> {
        match &self.bytes {
            Bytes::Live { file, .. } => {
                self.captured_xattrs.clone().map_or_else(|| host::xattr::read_open(file.as_fd()), Ok)
            }
            Bytes::Archived { tree, id, .. } => Ok(tree.xattrs(*id)),
        }
    }

    /// Ask this before reading it.
    pub fn stability(&self) -> Stability {
        let Bytes::Live { file, opened, cache, .. } = &self.bytes else { return Stability::Stamped };
        // In this order: a writer that comes after the question comes in a later tick too.
        let will_be_stamped = cache.is_some_and(|cache| cache.filesystem.will_stamp(file, opened));
        // Of another user's file, the kernel does not tell. An empty file has no page to map.
        if self.meta.size > 0 && host::sys::is_open_for_writing(file).unwrap_or(true) {
            return Stability::Unstamped;
        }
        if will_be_stamped { Stability::Settled(*opened) } else { Stability::Stamped }
    }

    /// Where its bytes are stored, if it is in an archive.
    pub(super) fn origin(&self) -> Option<Origin> {
        let Bytes::Archived { tree, id, stream } = self.bytes else { return None };
        Some(Origin { archive: stream.key, offset: tree.node(id).data })
    }

    /// The digest of its bytes, if a portable index has that.
    pub(super) fn stated_digest(&self) -> io::Result<Option<DataDigest>> {
        let Bytes::Archived { tree, id, stream } = self.bytes else { return Ok(None) };
        let node = tree.node(id);
        let claims = stream.claims.as_ref().filter(|_| !node.is_sparse() && node.size() > 0);
        claims.map_or(Ok(None), |claims| claims.digest_at(node.data))
    }

    /// The cache of the directory that it is in, if it is a live file.
    pub(super) fn file_cache(&self) -> Option<&'a FileCache> {
        match self.bytes {
            Bytes::Live { cache, .. } => cache,
            Bytes::Archived { .. } => None,
        }
    }

    /// The host's own handle, if it is a file in a directory.
    pub fn into_file(self) -> Option<File> {
        match self.bytes {
            Bytes::Live { file, .. } => Some(file),
            Bytes::Archived { .. } => None,
        }
    }

    /// A live file's state when it was opened and now, if the two differ.
    pub fn change(&self) -> io::Result<Option<(FileState, FileState)>> {
        let Bytes::Live { file, opened, .. } = &self.bytes else { return Ok(None) };
        let now = FileState::of(file)?;
        Ok((now != *opened).then_some((*opened, now)))
    }

    /// How many of `len` bytes at `offset` come before any damage.
    fn sound_len(&self, offset: u64, len: usize) -> usize {
        match self.bytes {
            Bytes::Archived { tree, id, stream } if !tree.node(id).is_sparse() && offset < self.meta.size => {
                let start = tree.node(id).data + offset;
                stream.sound_len(start..start + len as u64) as usize
            }
            _ => len,
        }
    }
}

/// An open file of a [`Snapshot`](crate::Snapshot). Holes read as zeros.
pub struct FileReader<'a> {
    content: Content<'a>,
    position: u64,
}

impl<'a> FileReader<'a> {
    pub(super) fn new(content: Content<'a>) -> Self {
        FileReader { content, position: 0 }
    }
}

impl Read for FileReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The sound bytes that lead up to damage are given first, and the next read gives the error.
        let len = self.content.sound_len(self.position, buffer.len()).max(1).min(buffer.len());
        let count = self.content.read_at(&mut buffer[..len], self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FileReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.content.meta.size.checked_add_signed(step),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
