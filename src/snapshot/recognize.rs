//! Telling an image from any other tree.

use super::content::{FileReader, Opener};
use super::members::{Members, Store};
use crate::model::limits;
use crate::tree::TOP;
use serde::Deserialize;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

const MANIFEST: &str = "manifest.json";

/// An entry of `docker save`'s `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Saved {
    pub config: String,
    pub repo_tags: Option<Vec<String>>,
    pub layers: Option<Vec<String>>,
}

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

/// Whether `members` are the files of an image.
pub(super) fn holds_image(members: &Members) -> io::Result<bool> {
    let open_manifest = || {
        let Some(id) = members.follow_to_file(MANIFEST.as_bytes()) else { return Ok(None) };
        Ok(Some(FileReader::new(Opener::new(members).open(id)?)))
    };
    is_image(|name| members.tree.lookup(name.as_bytes()).is_some(), open_manifest)
}

/// The same, as far as that is cheap to tell, and never for the layers of an image.
pub(super) fn looks_like_image(members: &Members) -> bool {
    if matches!(members.store, Store::Layers { holder: Some(_), .. }) {
        return false;
    }
    // Reading `manifest.json` can mean decoding the whole archive, which only a name like a digest is worth.
    let is_blob_name = |name: &[u8]| name == b"blobs" || name.len() >= 64;
    let has_blobs = members.tree.sorted(TOP).take(1000).any(|id| is_blob_name(members.tree.name(id)));
    has_blobs && holds_image(members).unwrap_or(false)
}
