//! One tar stream of a snapshot, opened but not yet read: the archive, or one of its layers.

use super::digest::Digests;
use super::options::OpenOptions;
use crate::blob::{Input, WatchedFile};
use crate::compress;
use crate::host::{self, Fingerprint};
use crate::index::Origin;
use crate::model::error::{Error, Result, WithPath};
use crate::model::path;
use bstr::ByteSlice;
use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone)]
pub struct Part {
    pub input: Input,
    /// The file that the input is, or is in.
    file: Arc<WatchedFile>,
    /// What to call it in an error.
    pub name: Vec<u8>,
    /// What the index cache knows it by, if it can be known again.
    pub origin: Option<Origin>,
    pub location: Option<PathBuf>,
    /// What it must hash to, if it is a layer of an image.
    pub digests: Option<Digests>,
    pub is_device: bool,
}

impl Part {
    /// Opens `sources`, and after them the layers that `options` name.
    pub fn open_all<'a>(sources: impl Iterator<Item = &'a Path>, options: &'a OpenOptions) -> Result<Vec<Part>> {
        sources.chain(options.layers.iter().map(PathBuf::as_path)).map(|source| Part::open(source, options)).collect()
    }

    pub fn open(source: &Path, options: &OpenOptions) -> Result<Part> {
        let name = path::bytes(source);
        let mut file =
            if name == b"-" { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(source) }
                .with_path(name)?;
        let file_type = file.metadata().with_path(name)?.file_type();
        if file.is_terminal() || file_type.is_dir() {
            let what = if file_type.is_dir() { "a directory" } else { "a terminal" };
            return Err(Error::NotAnArchive { path: name.to_vec(), found: what });
        }
        if (file_type.is_file() || file_type.is_block_device()) && file.stream_position().with_path(name)? == 0 {
            return Part::of_file(file, name);
        }
        // Headers and padding come on top of what the quota counts.
        let most =
            options.quotas.size.saturating_add(options.quotas.members.saturating_mul(4096)).saturating_add(1 << 20);
        let spooled = compress::spool(&mut file, most, options.salvage, &options.monitor).with_path(name)?;
        let spooled = spooled.ok_or_else(|| Error::InputTooLong(name.to_vec()))?;
        Ok(Part { origin: None, location: None, ..Part::of_file(spooled, name)? })
    }

    pub fn of_file(file: File, name: &[u8]) -> Result<Part> {
        let is_device = file.metadata().with_path(name)?.file_type().is_block_device();
        let file = Arc::new(WatchedFile::new(file).with_path(name)?);
        let location = std::fs::read_link(host::proc_path(&file.file)).ok();
        // A device's times say nothing of its contents.
        let fingerprint = Fingerprint::of(&file.file, file.identity).filter(|_| !is_device);
        let origin = location.as_ref().zip(fingerprint).map(|(location, fingerprint)| Origin {
            path: path::bytes(location).to_vec(),
            fingerprint,
            member: None,
        });
        Ok(Part { input: file.clone(), file, name: name.to_vec(), origin, location, digests: None, is_device })
    }

    /// The member of this archive at `path`, which `input` reads.
    pub fn member(&self, path: &[u8], input: Input) -> Part {
        let origin = self.origin.clone().map(|outer| Origin { member: Some(path.to_vec()), ..outer });
        Part { input, name: path::join(&self.name, path), origin, is_device: false, ..self.clone() }
    }

    /// The path of the second part, if this is named like the first of a split archive and that one is beside it.
    pub fn second_part(&self) -> Option<Vec<u8>> {
        // `split` counts from `aa` or `00`, and other tools from `01`.
        if !["aa", "00", "01"].iter().any(|suffix| self.name.ends_with_str(suffix)) {
            return None;
        }
        let mut next = self.name.clone();
        *next.last_mut()? += 1;
        path::host(&next).exists().then_some(next)
    }

    pub fn with_digests(self, digests: Digests) -> Part {
        Part { digests: Some(digests), ..self }
    }

    /// Whether what is read of it from now on may be cached under its origin.
    pub fn has_settled(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.fingerprint.has_settled(&self.file.file))
    }
}
