//! A file or a block device on this machine.

use super::Blob;
use super::identity::Identity;
use crate::host::{self, FileState, Fingerprint};
use crate::model::path;
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io;
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct FileBlob {
    file: File,
    name: Vec<u8>,
    size: u64,
    /// The state that it was opened in.
    state: FileState,
    /// Its real path, unless it is a temporary file.
    path: Option<PathBuf>,
    fingerprint: Option<Fingerprint>,
}

impl FileBlob {
    /// The open `file`, which the user knows as `name`.
    pub fn new(file: File, name: &[u8]) -> io::Result<FileBlob> {
        let is_device = file.metadata()?.file_type().is_block_device();
        let blob = FileBlob::temporary(file, name)?;
        // A device's times say nothing of its contents.
        let fingerprint = if is_device { None } else { Fingerprint::of(&blob.file, blob.state) };
        Ok(FileBlob { path: std::fs::read_link(host::proc_path(&blob.file)).ok(), fingerprint, ..blob })
    }

    /// The file at `path`, which this process has just written in the state `written`, once it has settled.
    pub fn just_written(path: &Path, written: FileState) -> Option<FileBlob> {
        let blob = FileBlob::new(File::open(path).ok()?, path::bytes(path)).ok()?;
        blob.fingerprint.as_ref()?.wait_for_tick();
        let is_ours = blob.state.file() == written.file() && blob.state.same_contents(&written);
        (is_ours && blob.is_settled()).then_some(blob)
    }

    /// A `file` that will never be opened again, and so needs no identity.
    pub fn temporary(file: File, name: &[u8]) -> io::Result<FileBlob> {
        // A block device has no size but what seeking tells.
        let size = rustix::fs::seek(&file, rustix::fs::SeekFrom::End(0))?;
        let state = FileState::of(&file)?;
        Ok(FileBlob { file, name: name.to_vec(), size, state, path: None, fingerprint: None })
    }
}

impl Blob for FileBlob {
    fn name(&self) -> &[u8] {
        &self.name
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(&self.file, buffer, offset)
    }

    fn verify(&self) -> io::Result<()> {
        if !FileState::of(&self.file)?.same_contents(&self.state) {
            return Err(io::Error::other("the archive changed after it was opened"));
        }
        Ok(())
    }

    fn identity(&self) -> Option<Identity> {
        Some(Identity::of_file(self.path.as_deref()?, self.fingerprint.clone()?))
    }

    fn is_settled(&self) -> bool {
        self.fingerprint.as_ref().is_some_and(|fingerprint| fingerprint.has_settled(&self.file))
    }

    fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Only a regular file counts, and no symlink is followed, so an archive cannot lead out of its own directory.
    fn sibling(&self, name: &[u8]) -> io::Result<Option<Arc<dyn Blob>>> {
        let Some(own_path) = &self.path else { return Ok(None) };
        let path = own_path.with_file_name(path::host(name));
        // Merely opening a device can have effects, so it is looked at first.
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_file() => {}
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => {
                return Err(error);
            }
            _ => return Ok(None),
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(&path, flags, Mode::empty())?);
        let shown = path::host(&self.name).with_file_name(path::host(name));
        Ok(Some(Arc::new(FileBlob::new(file, path::bytes(&shown))?)))
    }
}
