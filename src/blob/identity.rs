//! Knowing a blob again without reading it.

use crate::host::{FileState, Fingerprint};
use crate::model::path;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

/// One version of one [`Blob`](crate::Blob). Blobs with equal identities must have equal bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    origin: Origin,
    /// If the blob is a member of an archive, its path there, after those of any archives around that.
    members: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Origin {
    File { path: Vec<u8>, fingerprint: Fingerprint },
    Elsewhere { location: String, version: String },
}

impl Identity {
    /// The identity of whatever is at `location`, such as a URL. It is written to the cache, so leave secrets out.
    ///
    /// If the bytes there can change, add [`with_version`](Identity::with_version).
    pub fn new(location: impl Into<String>) -> Identity {
        let origin = Origin::Elsewhere { location: location.into(), version: String::new() };
        Identity { origin, members: Vec::new() }
    }

    /// The same location in one `version`, such as an ETag. Its index takes the place of any other version's.
    pub fn with_version(mut self, version: impl Into<String>) -> Identity {
        if let Origin::Elsewhere { version: own, .. } = &mut self.origin {
            *own = version.into();
        }
        self
    }

    pub(crate) fn of_file(path: &Path, fingerprint: Fingerprint) -> Identity {
        Identity { origin: Origin::File { path: path::bytes(path).to_vec(), fingerprint }, members: Vec::new() }
    }

    /// The identity of the member at `path` in this archive.
    pub(crate) fn of_member(mut self, path: &[u8]) -> Identity {
        self.members.push(path.to_vec());
        self
    }

    /// A text that is the same for all versions of one blob.
    pub(crate) fn place(&self) -> String {
        match &self.origin {
            Origin::File { fingerprint, .. } => format!("{:?} {:?}", fingerprint.state.file(), self.members),
            Origin::Elsewhere { location, .. } => format!("{location:?} {:?}", self.members),
        }
    }

    /// A short form of it.
    pub(crate) fn key(&self) -> BlobKey {
        let version = match &self.origin {
            Origin::File { fingerprint, .. } => format!("{fingerprint:?}"),
            Origin::Elsewhere { version, .. } => format!("{version:?}"),
        };
        let digest = Sha256::digest(format!("{} {version}", self.place()));
        BlobKey::Lasting(std::array::from_fn(|index| digest[index]))
    }

    /// Whether it is known that no blob has this identity any more.
    pub(crate) fn is_outdated(&self) -> bool {
        let Origin::File { path, fingerprint } = &self.origin else { return false };
        let current_fingerprint = || {
            let file = rustix::fs::open(path::host(path), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
            Fingerprint::of(&file, FileState::of(&file).ok()?)
        };
        current_fingerprint().as_ref() != Some(fingerprint)
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Identity) -> bool {
        let is_same_version = match (&self.origin, &other.origin) {
            // A file may have several paths.
            (Origin::File { fingerprint: one, .. }, Origin::File { fingerprint: another, .. }) => one == another,
            (Origin::Elsewhere { version: one, .. }, Origin::Elsewhere { version: another, .. }) => one == another,
            _ => false,
        };
        is_same_version && self.place() == other.place()
    }
}

/// A short name for the bytes of one blob. Blobs with equal keys have equal bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BlobKey {
    /// It is a hash of an identity, so other processes know the blob by it too.
    Lasting([u8; 16]),
    /// It is a number that holds within this process only.
    Passing(u64),
}

impl BlobKey {
    /// A key that no other blob has.
    pub fn passing() -> BlobKey {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        BlobKey::Passing(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}
