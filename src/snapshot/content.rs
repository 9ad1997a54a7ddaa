//! Reading a file's bytes, whether they are in an archive or in a directory.

use super::{Snapshot, Store};
use crate::blob::fit;
use crate::compress::Source;
use crate::host::{self, Beneath, FileState};
use crate::model::member::{Kind, Meta, Xattrs};
use crate::tree::Id;
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::AsFd;

/// Opens files of one snapshot. It remembers where it is, so each thread should keep one.
pub struct Opener<'a> {
    snapshot: &'a Snapshot,
    way: Way<'a>,
}

enum Way<'a> {
    Archive(&'a [Source]),
    Directory(Beneath<'a>),
}

/// An open file of a snapshot.
pub struct Content<'a> {
    snapshot: &'a Snapshot,
    id: Id,
    /// Its attributes now, which in a directory may not be those captured.
    pub meta: Meta,
    bytes: Bytes<'a>,
    position: u64,
}

enum Bytes<'a> {
    Archived(&'a Source),
    /// With its state when it was opened.
    Live(File, FileState),
}

impl Snapshot {
    pub(crate) fn opener(&self) -> Opener<'_> {
        let way = match &self.store {
            Store::Archive(sources) => Way::Archive(sources),
            Store::Directory(top) => Way::Directory(Beneath::new(top.as_fd())),
        };
        Opener { snapshot: self, way }
    }
}

impl<'a> Opener<'a> {
    /// Opens the regular file `id`.
    pub fn open(&mut self, id: Id) -> io::Result<Content<'a>> {
        let (snapshot, node) = (self.snapshot, self.snapshot.tree.node(id));
        let (meta, bytes) = match &mut self.way {
            Way::Archive(sources) => (node.meta(), Bytes::Archived(&sources[usize::from(node.source)])),
            Way::Directory(beneath) => {
                let dir = beneath.dir(&snapshot.tree.path(node.parent))?;
                // If it has become a FIFO or a terminal, opening it must neither wait nor take hold.
                let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
                let file = File::from(rustix::fs::openat(dir, snapshot.tree.name(id), flags, Mode::empty())?);
                let stat = rustix::fs::fstat(&file)?;
                let now = Some(host::meta(&stat))
                    .filter(|now| now.kind == Kind::File)
                    .ok_or_else(|| io::Error::other("it is no longer a regular file"))?;
                // The owners stay as captured: one of our mounts may show others than it stores.
                (
                    Meta { size: now.size, mtime: now.mtime, mode: now.mode, ..node.meta() },
                    Bytes::Live(file, FileState::from(&stat)),
                )
            }
        };
        Ok(Content { snapshot, id, meta, bytes, position: 0 })
    }

    /// Opens a file that is to be copied, and fails now if a salvaged archive lacks some of it.
    pub fn open_whole(&mut self, id: Id) -> io::Result<Content<'a>> {
        let (content, tree) = (self.open(id)?, &self.snapshot.tree);
        match content.bytes {
            Bytes::Archived(source)
                if source.sound_len(tree.node(id).data, tree.stored_len(id)) < tree.stored_len(id) =>
            {
                Err(io::Error::other("it is cut short, or failed a checksum"))
            }
            _ => Ok(content),
        }
    }

    pub fn xattrs(&mut self, id: Id) -> io::Result<Xattrs> {
        match &mut self.way {
            Way::Archive(_) => Ok(self.snapshot.tree.xattrs(id)),
            Way::Directory(beneath) => {
                let path = self.snapshot.tree.path(id);
                beneath.parent(&path).and_then(|(dir, name)| host::xattr::read(dir, name))
            }
        }
    }
}

impl Content<'_> {
    /// Fills `buffer`, stopping short only at the end of the file.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let len = fit(buffer.len(), offset, self.meta.size);
        let source = match &self.bytes {
            Bytes::Live(file, _) => return host::read_at(file, &mut buffer[..len], offset),
            Bytes::Archived(source) => source,
        };
        let (tree, mut done) = (&self.snapshot.tree, 0);
        for extent in tree.extents(self.id, offset).take_while(|extent| extent.start < offset + len as u64) {
            let (from, to) = (fit(len, offset, extent.start), fit(len, offset, extent.start + extent.len));
            buffer[done..from].fill(0);
            source.read_exact_at(
                &mut buffer[from..to],
                tree.node(self.id).data + extent.stored + (offset + from as u64 - extent.start),
            )?;
            done = to;
        }
        buffer[done..len].fill(0);
        Ok(len)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if self.read_at(buffer, offset)? < buffer.len() {
            Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it shrank while it was being read"))
        } else {
            Ok(())
        }
    }

    /// The parts that are not holes.
    pub fn data_ranges(&self) -> io::Result<Vec<Range<u64>>> {
        let tree = &self.snapshot.tree;
        match &self.bytes {
            Bytes::Live(file, _) if tree.node(self.id).is_sparse() => host::data_ranges(file, self.meta.size),
            Bytes::Live(..) => Ok(std::iter::once(0..self.meta.size).filter(|range| !range.is_empty()).collect()),
            Bytes::Archived(_) => {
                Ok(tree.extents(self.id, 0).map(|extent| extent.start..extent.start + extent.len).collect())
            }
        }
    }

    pub fn xattrs(&self) -> io::Result<Xattrs> {
        match &self.bytes {
            Bytes::Live(file, _) => host::xattr::read_open(file.as_fd()),
            Bytes::Archived(_) => Ok(self.snapshot.tree.xattrs(self.id)),
        }
    }

    /// Whether it may change and keep its times, as it does when it is written through a shared mapping.
    pub fn may_change_unstamped(&self) -> bool {
        match &self.bytes {
            // Of another user's file, the kernel does not tell.
            Bytes::Live(file, _) => self.meta.size > 0 && host::sys::is_open_for_writing(file).unwrap_or(true),
            Bytes::Archived(_) => false,
        }
    }

    /// The host's own handle, for a file in a directory.
    pub fn into_file(self) -> io::Result<File> {
        match self.bytes {
            Bytes::Live(file, _) => Ok(file),
            Bytes::Archived(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// A live file's state when it was opened and now, if the two differ.
    pub fn change(&self) -> io::Result<Option<(FileState, FileState)>> {
        match &self.bytes {
            Bytes::Live(file, opened) => {
                Ok(Some((*opened, FileState::of(file)?)).filter(|(opened, now)| opened != now))
            }
            Bytes::Archived(_) => Ok(None),
        }
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut len = buffer.len();
        // Before damage comes the error, give the sound bytes that lead up to it.
        if let (Bytes::Archived(source), node) = (&self.bytes, self.snapshot.tree.node(self.id))
            && !node.is_sparse()
        {
            len = len.min(source.sound_len(node.data + self.position, len as u64).max(1) as usize);
        }
        let count = self.read_at(&mut buffer[..len], self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
