//! The archive or directory that holds an image's files.

use super::documents::Descriptor;
use crate::blob::file::FileBlob;
use crate::blob::input::Input;
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::Finding;
use crate::model::limits;
use crate::model::path::{self, Escaped};
use crate::model::warning::Warning;
use crate::snapshot::content::Opener;
use crate::snapshot::member_blob::MemberBlob;
use crate::snapshot::members::Members;
use crate::snapshot::open::digest;
use crate::snapshot::open::opened::{Opened, Trust};
use crate::snapshot::open::part::Part;
use crate::tree::Id;
use serde::de::DeserializeOwned;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Holder {
    pub members: Arc<Members>,
    /// The archive itself, unless it is a directory.
    archive: Option<Input>,
    pub name: Vec<u8>,
    pub locations: Vec<PathBuf>,
    pub trust: Trust,
}

impl Holder {
    pub fn new(opened: Opened, archive: Option<Input>, name: &[u8]) -> Holder {
        let Opened { members, locations, trust, .. } = opened;
        Holder { members: Arc::new(members), archive, name: name.to_vec(), locations, trust }
    }

    /// The refusal of the image. `cause` may quote the image's own files.
    pub fn refuse(&self, cause: &str) -> Error {
        let cause = Escaped(cause.as_bytes()).to_string();
        // What could not be looked at may be the very thing that seems to be lacking.
        let Some(warning) = self.members.unreadable.first() else {
            return Error::refused(&self.name, Finding::new(Code::BadImage, cause));
        };
        let unreadable = Warning { path: path::join(&self.name, &warning.path), ..warning.clone() };
        Error::PartlyUnreadable { problem: cause, unreadable: Box::new(unreadable) }
    }

    /// The file at `path`, or why there is none. Links are followed inside the image only: `docker save` makes one for
    /// a repeated layer.
    pub fn find(&self, path: &str) -> Result<Id, String> {
        if path.starts_with('/') || path::folds_out(path.as_bytes(), 0) {
            return Err(format!("the image names {path}, which is outside it"));
        }
        self.members.follow_to_file(path.as_bytes()).ok_or_else(|| format!("the image lacks {path}"))
    }

    /// Opens the regular file `id`.
    pub fn open(&self, id: Id) -> Result<Part> {
        if let Some(archive) = &self.archive {
            return Ok(Part::new(Arc::new(MemberBlob::new(self.members.clone(), id, archive.clone()))));
        }
        let name = path::join(&self.name, &self.members.tree.path(id));
        let content = Opener::new(&self.members).open(id).with_path(&name)?;
        let file = content.into_file().expect("a holder with no archive is a directory");
        Ok(Part::new(Arc::new(FileBlob::new(file, &name).with_path(&name)?)))
    }

    /// The JSON file at `path`, which must hash to `expected` if that is given.
    pub fn json<T: DeserializeOwned>(&self, path: &str, expected: Option<&str>) -> Result<T> {
        let part = self.open(self.find(path).map_err(|cause| self.refuse(&cause))?)?;
        if part.input.len() > limits::IMAGE_JSON {
            return Err(self.refuse(&format!("{path} is longer than {} bytes", limits::IMAGE_JSON)));
        }
        if let Some(expected) = expected {
            let found = digest::of(&part.input, expected).with_path(part.name())?;
            if found != expected {
                return Err(self.refuse(&format!("{path} has the wrong digest, {found}")));
            }
        }
        let bytes = part.input.peek(0, limits::IMAGE_JSON as usize).with_path(part.name())?;
        serde_json::from_slice(&bytes)
            .map_err(|error| self.refuse(&format!("{path} is not what it should be: {error}")))
    }

    pub fn blob<T: DeserializeOwned>(&self, descriptor: &Descriptor) -> Result<T> {
        self.json(&descriptor.path(), Some(&descriptor.digest))
    }
}
