//! One tar stream of a snapshot, opened but not yet read: the archive, or one of its layers.

use super::digest::Digests;
use crate::blob::Blob;
use crate::blob::file::FileBlob;
use crate::blob::input::Input;
use crate::blob::spool::spool;
use crate::blob::store::Requester;
use crate::compress::appendix;
use crate::compress::format::Codec;
use crate::index::portable::read::PortableIndex;
use crate::index::portable::record::Detail;
use crate::model::bytes::is_zero;
use crate::model::error::{Error, Result, WithPath};
use crate::model::path;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::source::Source;
use crate::tar::block;
use bstr::ByteSlice;
use rustix::fd::AsFd;
use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone)]
pub struct Part {
    pub input: Input,
    /// What it must hash to, if it is a layer of an image.
    pub digests: Option<Digests>,
    pub is_device: bool,
    /// Whether it is the archive that was named, and neither a base nor a layer of that.
    pub is_source: bool,
    /// The portable index that is scanned in its place.
    pub index: Option<Arc<PortableIndex>>,
    /// What its scan is to take down for a portable index.
    pub to_record: Option<Detail>,
}

impl Part {
    pub fn new(blob: Arc<dyn Blob>) -> Part {
        Part {
            input: Input::new(blob),
            digests: None,
            is_device: false,
            is_source: false,
            index: None,
            to_record: None,
        }
    }

    pub fn open(source: &Source, options: &OpenOptions) -> Result<Part> {
        let part = match source {
            Source::Path(path) => Part::open_path(path, options)?,
            Source::Blob(blob) => Part::new(blob.clone()),
        };
        Ok(Part { is_source: true, ..part })
    }

    /// Opens the layers that `options` name.
    pub fn open_layers(options: &OpenOptions) -> Result<Vec<Part>> {
        options.layers.iter().map(|layer| Part::open_path(layer, options)).collect()
    }

    pub fn open_path(path: &Path, options: &OpenOptions) -> Result<Part> {
        let name = path::bytes(path);
        if let Some(remote) = options.remote_for(path) {
            let requester = Requester { monitor: options.monitor.clone(), most_copied: most_copied(options) };
            return Ok(Part::new(remote.0.open(name, requester).with_path(name)?));
        }
        let stdin = || io::stdin().as_fd().try_clone_to_owned().map(File::from);
        let mut file = if options.means_stdin(path) { stdin() } else { File::open(path) }.with_path(name)?;
        let file_type = file.metadata().with_path(name)?.file_type();
        if file.is_terminal() || file_type.is_dir() {
            let found = if file_type.is_dir() { "a directory" } else { "a terminal" };
            return Err(Error::NotAnArchive { path: name.to_vec(), found });
        }
        let is_device = file_type.is_block_device();
        let can_be_read_in_place = (file_type.is_file() || is_device) && file.stream_position().with_path(name)? == 0;
        let blob = if can_be_read_in_place {
            FileBlob::new(file, name)
        } else {
            FileBlob::temporary(copy_pipe(file, name, options)?, name)
        };
        Ok(Part { is_device: is_device && can_be_read_in_place, ..Part::new(Arc::new(blob.with_path(name)?)) })
    }

    /// What to call it in an error.
    pub fn name(&self) -> &[u8] {
        self.input.blob().name()
    }

    /// Its real path or its URL, if it has either.
    pub fn location(&self) -> Option<&Path> {
        let blob = self.input.blob();
        blob.path().or(blob.url().map(Path::new))
    }

    /// What a checkpoint knows it by, and a portable index is made of: all of it but for an index at its end.
    pub fn without_appendix(&self) -> io::Result<Input> {
        self.codec()?.map_or(Ok(self.input.clone()), |codec| appendix::leave_out(&self.input, codec))
    }

    /// Its compression, by its content.
    pub fn codec(&self) -> io::Result<Option<Codec>> {
        // A tar starts with a name, and that may start with a magic: `BZh9.txt`.
        if block::is_header(&self.input.peek(0, block::SIZE)?) { Ok(None) } else { Codec::of(&self.input) }
    }

    /// The path of the second part, if this is named like the first of a split archive and that one is beside it.
    pub fn second_part(&self) -> Option<Vec<u8>> {
        // `split` counts from `aa` or `00`, and other tools from `01`.
        let is_named_as_first = ["aa", "00", "01"].iter().any(|suffix| self.name().ends_with_str(suffix));
        if !is_named_as_first || self.input.blob().path().is_none() {
            return None;
        }
        let mut next = self.name().to_vec();
        *next.last_mut()? += 1;
        path::host(&next).exists().then_some(next)
    }
}

/// The most bytes to take from a stream.
fn most_copied(options: &OpenOptions) -> u64 {
    // Headers and padding come on top of what the quota counts.
    let overhead = options.quotas.members.saturating_mul(4096).saturating_add(1 << 20);
    options.quotas.size.saturating_add(overhead)
}

fn copy_pipe(mut pipe: File, name: &[u8], options: &OpenOptions) -> Result<File> {
    // Salvage may find an archive further in.
    let may_be_archive = |start: &[u8]| {
        let first_block = &start[..start.len().min(block::SIZE)];
        options.salvage || Codec::by_magic(start).is_some() || block::is_header(start) || is_zero(first_block)
    };
    let copy = spool(&mut pipe, most_copied(options), &options.monitor, may_be_archive).with_path(name)?;
    copy.ok_or_else(|| Error::InputTooLong(name.to_vec()))
}
