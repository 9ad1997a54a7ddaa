//! Where the archive goes: a file or an object that appears whole or not at all, or a stream.

use super::attempt::AttemptError;
use crate::blob::file::FileBlob;
use crate::blob::store::{Remote, Upload};
use crate::host::{self, FileState, NewFile};
use crate::model::acl::{self, Acl};
use crate::model::error::{Error, Result, WithPath};
use crate::model::member::{Meta, Xattrs};
use crate::model::path;
use crate::model::remote_error::RemoteError;
use crate::model::url::{is_url, without_secrets};
use crate::work::monitor::Monitor;
use rustix::fs::{Advice, Mode, XattrFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroU64;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

/// Writing to disk is started each time this much has gathered, so that it overlaps the reading.
const WRITEBACK: u64 = 8 << 20;

/// Where [`pack`](super::pack) writes.
pub enum Output<'a> {
    /// A private file that is synced and then takes this name in one step. A device or a FIFO is written directly.
    File(&'a Path),
    /// Standard output.
    Stdout,
    /// Any stream. If the pack fails, what it got has no end marker.
    Stream(&'a mut dyn Write),
    /// The object at this `s3://` URL, which is uploaded as it is made, and appears whole or not at all.
    Url(&'a Path, &'a Remote),
}

impl<'a> Output<'a> {
    /// The file or, if there is a `remote` and it is a URL, the object that has this `name`.
    pub fn named(name: &'a Path, remote: Option<&'a Remote>) -> Output<'a> {
        match remote {
            Some(remote) if is_url(path::bytes(name)) => Output::Url(name, remote),
            _ => Output::File(name),
        }
    }
}

pub struct Destination<'a> {
    name: Vec<u8>,
    /// Its URL, or its real path, by which it is left out of a source that holds it.
    path: Option<PathBuf>,
    way: Way<'a>,
    /// The attributes of another file, if the new one is to get its owner, its mode and its ACL.
    like: Option<(Meta, Xattrs)>,
    /// The state in which it was published.
    written: Option<FileState>,
}

enum Way<'a> {
    /// The directory that it goes in, and its name there.
    Atomic(OwnedFd, Vec<u8>),
    /// The stream and, if it is a file, another descriptor of that.
    Direct(Box<dyn Write + 'a>, Option<File>),
    /// The way to the server, and the URL.
    Upload(&'a Remote, &'a [u8]),
}

impl<'a> Destination<'a> {
    pub fn new(output: Output<'a>) -> Result<Self> {
        let direct = |file: io::Result<File>, name: &[u8]| match file.with_path(name)? {
            file if file.is_terminal() => Err(Error::OutputIsTerminal),
            file => {
                let path = std::fs::read_link(host::proc_path(&file)).ok();
                Ok(Destination::of(name, path, Way::Direct(Box::new(file.try_clone().with_path(name)?), Some(file))))
            }
        };
        let given = match output {
            Output::Stream(stream) => {
                return Ok(Destination::of(b"the output", None, Way::Direct(Box::new(stream), None)));
            }
            Output::Url(url, remote) => {
                let name = without_secrets(path::bytes(url));
                // This sends nothing, and refuses a URL that is wrong before any work is done.
                remote.0.create(path::bytes(url), &Monitor::default()).with_path(&name)?;
                return Ok(Destination::of(&name, Some(url.into()), Way::Upload(remote, path::bytes(url))));
            }
            Output::File(given) => given,
            Output::Stdout if host::sys::stdout_was_closed() => {
                return Err(Error::OutputIsClosed);
            }
            Output::Stdout => {
                return direct(io::stdout().as_fd().try_clone_to_owned().map(File::from), b"standard output");
            }
        };
        let name = path::bytes(given);
        if name.ends_with(b"/") || given.metadata().is_ok_and(|existing| !existing.is_file()) {
            return direct(File::options().write(true).open(given), name);
        }
        // A link that the user names is followed, as a shell would.
        let real = host::real_path(given).with_path(name)?;
        let way = Way::Atomic(
            host::open_dir(real.parent().unwrap_or(&real)).with_path(name)?,
            path::split(path::bytes(&real)).1.to_vec(),
        );
        Ok(Destination::of(name, Some(real), way))
    }

    fn of(name: &[u8], path: Option<PathBuf>, way: Way<'a>) -> Self {
        Destination { name: name.to_vec(), path, way, like: None, written: None }
    }

    /// The same, for a file that is to get the owner, the mode and the ACL of the file `model` in place of being
    /// private.
    pub fn like(self, model: &Path) -> Result<Self> {
        let attributes = || {
            let file = File::open(model)?;
            io::Result::Ok((host::meta(&rustix::fs::fstat(&file)?), host::xattr::read_open(file.as_fd())?))
        };
        Ok(Destination { like: Some(attributes().with_path(path::bytes(model))?), ..self })
    }

    /// Fails if it is one of the `bases` of a checkpoint.
    pub fn require_not_among(&self, bases: &[PathBuf]) -> Result<()> {
        match &self.path {
            Some(path) if bases.contains(path) => Err(Error::OutputIsBase(self.name.clone())),
            _ => Ok(()),
        }
    }

    /// Fails if writing could not even begin. Nothing is left of the attempt.
    pub fn require_writable(&self, monitor: &Monitor) -> Result<()> {
        let name = &self.name;
        match &self.way {
            Way::Direct(..) => Ok(()),
            Way::Atomic(dir, _) => NewFile::create(dir.as_fd()).map(drop).with_path(name),
            // An upload that is dropped is abandoned.
            Way::Upload(remote, url) => {
                remote.0.create(url, monitor).and_then(|mut upload| upload.start()).with_path(name)
            }
        }
    }

    /// The file that has been written, if the cache can know it again.
    pub fn written_blob(&self) -> Option<FileBlob> {
        FileBlob::just_written(self.path()?, self.written?)
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Whether what has been written can be taken back.
    pub fn is_atomic(&self) -> bool {
        !matches!(self.way, Way::Direct(..))
    }

    /// Whether it becomes a regular file of this machine.
    pub fn is_new_file(&self) -> bool {
        matches!(self.way, Way::Atomic(..))
    }

    /// Lets `fill` write the archive, and publishes it if that succeeds.
    pub fn write<T>(
        &mut self,
        monitor: &Monitor,
        fill: impl FnOnce(&mut Sink<'_>) -> Result<T, AttemptError>,
    ) -> Result<T, AttemptError> {
        let name = &self.name;
        match &mut self.way {
            Way::Direct(stream, file) => {
                let filled = fill(&mut Sink { name, monitor, stream, file: None, unsynced: 0..0 })?;
                stream.flush().with_path(name)?;
                // Closing any descriptor of a file brings up the errors of the writes to it.
                file.take().map_or(Ok(()), host::close).with_path(name)?;
                Ok(filled)
            }
            Way::Upload(remote, url) => {
                let mut upload = remote.0.create(url, monitor).with_path(name)?;
                let filled = fill(&mut Sink { name, monitor, stream: &mut upload, file: None, unsynced: 0..0 });
                let finished = filled.and_then(|filled| Ok(upload.finish().map(|()| filled).with_path(name)?));
                finished.map_err(|error| abandon(&mut *upload, name, error))
            }
            Way::Atomic(dir, file_name) => {
                let new = NewFile::create(dir.as_fd()).with_path(name)?;
                let filled =
                    fill(&mut Sink { name, monitor, stream: &mut &new.file, file: Some(&new.file), unsynced: 0..0 })?;
                if let Some((meta, xattrs)) = &self.like {
                    give_access(&new.file, meta, xattrs).with_path(name)?;
                }
                self.written = FileState::of(&new.file).ok();
                new.file
                    .sync_all()
                    .and_then(|()| monitor.advance(0))
                    .and_then(|()| new.publish(file_name, true))
                    .with_path(name)?;
                host::sync_directory(dir).with_path(name)?;
                Ok(filled)
            }
        }
    }
}

/// Removes what has been sent of the `upload` to `name`, which has met `error`. Returns the error to report.
fn abandon(upload: &mut dyn Upload, name: &[u8], error: AttemptError) -> AttemptError {
    let Err(id) = upload.abandon() else { return error };
    let cause = match error {
        AttemptError::Failed(Error::Io { path, error }) if path == name => error.to_string(),
        AttemptError::Failed(error) => error.to_string(),
        AttemptError::StartOver { cause, .. } => Error::SourceChanged(cause).to_string(),
    };
    Error::io(name, RemoteError::PartsLeft { cause, id }.into()).into()
}

/// Gives `file` the owner and the mode in `meta`, and any ACL in `xattrs`. If it cannot have the owner, it stays
/// private.
fn give_access(file: &File, meta: &Meta, xattrs: &Xattrs) -> io::Result<()> {
    if std::os::unix::fs::fchown(file, Some(meta.uid), Some(meta.gid)).is_err() {
        return Ok(());
    }
    // This also takes the place of an ACL that it has inherited.
    match rustix::fs::fsetxattr(file, acl::ACCESS, &Acl::of(meta.mode, xattrs).to_xattr(), XattrFlags::empty()) {
        Err(Errno::OPNOTSUPP) => Ok(rustix::fs::fchmod(file, Mode::from_raw_mode(meta.mode & 0o777))?),
        given => Ok(given?),
    }
}

pub struct Sink<'a> {
    name: &'a [u8],
    monitor: &'a Monitor,
    stream: &'a mut dyn Write,
    file: Option<&'a File>,
    unsynced: std::ops::Range<u64>,
}

impl Sink<'_> {
    /// Writes `bytes`, for which `read` bytes of files were read.
    pub fn write(&mut self, bytes: &[u8], read: u64) -> Result<()> {
        self.monitor.advance(read).and_then(|()| self.stream.write_all(bytes)).with_path(self.name)?;
        self.unsynced.end += bytes.len() as u64;
        let len = self.unsynced.end - self.unsynced.start;
        if let Some(file) = self.file.filter(|_| len >= WRITEBACK) {
            host::sys::start_writeback(file, self.unsynced.start, len);
            // What is on disk by now need not push other things out of memory, and its pages are the cheapest to use
            // again.
            let behind = |runs: u64| self.unsynced.start.saturating_sub(runs * WRITEBACK);
            if let Some(len) = NonZeroU64::new(behind(2) - behind(16)) {
                let _ = rustix::fs::fadvise(file, behind(16), Some(len), Advice::DontNeed);
            }
            self.unsynced.start = self.unsynced.end;
        }
        Ok(())
    }
}
