//! One tar stream of a snapshot, opened but not yet read: the archive, or one of its layers.

use super::OpenOptions;
use crate::error::{About, Error, Result};
use crate::host;
use crate::index::Origin;
use crate::path;
use crate::source::{self, Input, ReadAt, WatchedFile};
use sha2::{Digest as _, Sha256, Sha512};
use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone)]
pub struct Part {
    pub input: Input,
    /// What to call it in an error.
    pub name: Vec<u8>,
    /// The file that holds it, if that can be known again.
    pub origin: Option<Origin>,
    pub location: Option<PathBuf>,
    pub digest: Option<Digest>,
}

/// What a layer must hash to, as `algorithm:hex`.
#[derive(Clone, Debug)]
pub enum Digest {
    Stored(String),
    Decompressed(String),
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
                .about(name)?;
        let file_type = file.metadata().about(name)?.file_type();
        if file.is_terminal() || file_type.is_dir() {
            let what = if file_type.is_dir() { "a directory" } else { "a terminal" };
            return Err(Error::Unmet(format!("{}: this is {what}, and an archive is needed", path::Shown(name))));
        }
        if (file_type.is_file() || file_type.is_block_device()) && file.stream_position().about(name)? == 0 {
            return Part::of_file(file, name);
        }
        // Headers and padding come on top of what the quota counts.
        let most =
            options.quotas.size.saturating_add(options.quotas.members.saturating_mul(4096)).saturating_add(1 << 20);
        let spooled = source::spool(&mut file, most, options.salvage, &options.monitor).about(name)?;
        Ok(Part { origin: None, location: None, ..Part::of_file(spooled, name)? })
    }

    pub fn of_file(file: File, name: &[u8]) -> Result<Part> {
        let file = WatchedFile::new(file).about(name)?;
        let (location, identity) = (std::fs::read_link(host::proc_path(&file.file)).ok(), file.identity);
        // A device's times say nothing of its contents. Nor does the identity of a file on a filesystem that makes up
        // its ctime and reuses its numbers from mount to mount, as ours does.
        let can_be_known =
            identity.size == file.len() && !(identity.ctime == identity.mtime && host::is_on_fuse(&file.file));
        let origin = location
            .as_ref()
            .filter(|_| can_be_known)
            .map(|location| Origin { path: path::bytes(location).to_vec(), identity });
        Ok(Part { input: Arc::new(file), name: name.to_vec(), origin, location, digest: None })
    }
}

/// The digest of `input` in the algorithm of `expected`, if the two differ. An unknown algorithm never matches.
pub fn mismatch(input: &dyn ReadAt, expected: &str) -> io::Result<Option<String>> {
    fn hash<D: sha2::Digest>(input: &dyn ReadAt, mut hasher: D) -> io::Result<String> {
        let mut buffer = vec![0; source::fit(256 * 1024, 0, input.len())];
        let mut offset = 0;
        while let count @ 1.. = input.read_at(&mut buffer, offset)? {
            hasher.update(&buffer[..count]);
            offset += count as u64;
        }
        input.verify().map(|()| hex::encode(hasher.finalize()))
    }
    let found = if expected.starts_with("sha512:") {
        format!("sha512:{}", hash(input, Sha512::new())?)
    } else {
        format!("sha256:{}", hash(input, Sha256::new())?)
    };
    Ok((found != expected).then_some(found))
}
