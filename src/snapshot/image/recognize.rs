//! Telling an image from any other tree.

use super::documents::Saved;
use crate::model::limits;
use crate::model::member::Kind;
use crate::snapshot::Snapshot;
use crate::tree::TOP;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

const MANIFEST: &str = "manifest.json";

/// The one definition: it is an OCI layout, or has the `manifest.json` of `docker save` and not some other program's.
fn is_image<R: Read>(
    has: impl Fn(&str) -> bool,
    open_manifest: impl FnOnce() -> io::Result<Option<R>>,
) -> io::Result<bool> {
    if has("index.json") && (has("oci-layout") || has("blobs")) {
        return Ok(true);
    }
    let Some(manifest) = open_manifest()? else { return Ok(false) };
    match serde_json::from_reader::<_, Vec<Saved>>(BufReader::new(manifest.take(limits::IMAGE_JSON))) {
        Ok(images) => Ok(!images.is_empty()),
        Err(error) if error.is_io() => Err(error.into()),
        Err(_) => Ok(false),
    }
}

/// Whether the directory `dir` is an image.
pub fn is_image_directory(dir: &Path) -> io::Result<bool> {
    let manifest = dir.join(MANIFEST);
    let open_manifest = || manifest.is_file().then(|| File::open(&manifest)).transpose();
    is_image(|name| dir.join(name).symlink_metadata().is_ok(), open_manifest)
}

impl Snapshot {
    /// Whether its tree is the files of an image.
    pub(in crate::snapshot) fn holds_image(&self) -> io::Result<bool> {
        let manifest = self.follow(MANIFEST.as_bytes()).filter(|&id| self.tree.node(id).kind() == Kind::File);
        let open_manifest = || manifest.map(|id| self.opener().open(id)).transpose();
        is_image(|name| self.tree.lookup(name.as_bytes()).is_some(), open_manifest)
    }

    /// Whether this is an image's own archive or layout, opened as a plain tree, as far as that is cheap to tell.
    pub(crate) fn looks_like_image(&self) -> bool {
        // Reading `manifest.json` can mean decoding the whole archive, which only a name like a digest is worth.
        let is_blob_name = |name: &[u8]| name == b"blobs" || name.len() >= 64;
        let has_blobs = || self.tree.sorted(TOP).take(1000).any(|id| is_blob_name(self.tree.name(id)));
        self.holder.is_none() && has_blobs() && self.holds_image().unwrap_or(false)
    }
}
