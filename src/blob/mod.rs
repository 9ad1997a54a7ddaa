//! Stored bytes with an identity. Each place where archives are kept has a file here, which implements [`Blob`].

pub mod file;
pub mod identity;
pub mod input;
mod memory;
pub mod pieces;
pub mod reader;
#[cfg(feature = "remote")]
pub mod remote;
pub mod spool;
pub mod store;
pub mod stream;

use identity::Identity;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// The stored bytes of an archive, compressed or not, which can be read at any offset and from any thread.
///
/// Implement it to open archives from a store of your own, and pass it to [`Source::blob`](crate::Source::blob).
/// An error from one of its methods is never taken for damage in the archive. `examples/own_blob.rs` shows one.
pub trait Blob: Send + Sync {
    /// What to call it in a message.
    fn name(&self) -> &[u8];

    /// Its length in bytes. This is asked once, when it is opened.
    fn size(&self) -> u64;

    /// Reads some bytes from `offset` into `buffer`, and returns how many, which must be at least one.
    ///
    /// The buffer is never empty, and never reaches past the [`size`](Blob::size).
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Fails if the bytes may have changed since it was opened. It is called after reads, so it should be cheap.
    fn verify(&self) -> io::Result<()> {
        Ok(())
    }

    /// What the index cache knows these very bytes by. Without an identity, it is scanned each time that it is opened.
    fn identity(&self) -> Option<Identity> {
        None
    }

    /// Whether any change from now on will give it another identity. If not, a scan of it is not cached.
    fn is_settled(&self) -> bool {
        true
    }

    /// The file on this machine that holds the bytes, if there is one. A restore never deletes that file.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// Where it is, without any secret, if it lies across a network. No two blobs may have the same one.
    ///
    /// Such a blob is opened by its portable index if it has one, and gets [`Advice`].
    fn url(&self) -> Option<&str> {
        None
    }

    /// Takes note of how it is about to be read. This must not wait, and changes nothing but speed.
    fn advise(&self, advice: Advice<'_>) {
        let _ = advice;
    }

    /// The blob that is kept beside this one under the bare file name `name`. A checkpoint finds its base that way.
    ///
    /// It is `None` if there is no such blob. The name has no slash, and is neither `.` nor `..`.
    fn sibling(&self, name: &[u8]) -> io::Result<Option<Arc<dyn Blob>>> {
        let _ = name;
        Ok(None)
    }
}

/// What a [`Blob`] that is slow to read is told ahead of time. The ranges are of its bytes, and lie within it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Advice<'a> {
    /// This range is about to be read.
    Soon(Range<u64>),
    /// A job will read these ranges and little else, roughly in order. They are sorted. With none, the job has ended.
    Plan(&'a [Range<u64>]),
    /// This range has failed its checksum, so any copy of it should be dropped.
    Discard(Range<u64>),
}

impl Advice<'_> {
    /// Gives `receiver` the same advice about other ranges, which `translate` makes of these.
    pub(crate) fn pass_on(self, translate: impl Fn(Range<u64>) -> Range<u64>, receiver: impl FnOnce(Advice<'_>)) {
        match self {
            Advice::Soon(range) => receiver(Advice::Soon(translate(range))),
            Advice::Plan(ranges) => receiver(Advice::Plan(&ranges.iter().cloned().map(translate).collect::<Vec<_>>())),
            Advice::Discard(range) => receiver(Advice::Discard(translate(range))),
        }
    }
}
