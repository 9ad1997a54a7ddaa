//! A file or a block device on this machine.

use super::Blob;
use super::identity::Identity;
use crate::host::{self, FileState, Fingerprint};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::{Path, PathBuf};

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
}
