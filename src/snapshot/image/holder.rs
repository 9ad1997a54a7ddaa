//! The archive or directory that holds an image's files.

use super::documents::Descriptor;
use crate::blob::ReadAt;
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::Finding;
use crate::model::limits;
use crate::model::member::Kind;
use crate::model::path::{self, Escaped};
use crate::model::warning::Warning;
use crate::snapshot::content::Content;
use crate::snapshot::part::Part;
use crate::snapshot::{Snapshot, digest};
use crate::tree::Id;
use serde::de::DeserializeOwned;
use std::io;
use std::sync::Arc;

pub struct Holder {
    pub snapshot: Arc<Snapshot>,
    /// The archive itself, unless it is a directory.
    pub part: Option<Part>,
    pub name: Vec<u8>,
}

/// A file in an archive, as the input of another.
struct Nested(Arc<Snapshot>, Id);

impl ReadAt for Nested {
    fn len(&self) -> u64 {
        self.0.tree.node(self.1).size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.opener().open(self.1)?.read_at(buffer, offset)
    }

    fn verify(&self) -> io::Result<()> {
        self.0.sources().iter().try_for_each(ReadAt::verify)
    }
}

impl Holder {
    /// The refusal of the image. `cause` may quote the image's own files.
    pub fn refuse(&self, cause: &str) -> Error {
        let cause = Escaped(cause.as_bytes()).to_string();
        // What could not be looked at may be the very thing that seems to be lacking.
        let Some(warning) = self.snapshot.missed.first() else {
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
        let id = self.snapshot.follow(path.as_bytes());
        id.filter(|&id| self.snapshot.tree.node(id).kind() == Kind::File)
            .ok_or_else(|| format!("the image lacks {path}"))
    }

    pub fn open(&self, id: Id) -> Result<Part> {
        let path = self.snapshot.tree.path(id);
        match &self.part {
            Some(outer) => Ok(outer.member(&path, Arc::new(Nested(self.snapshot.clone(), id)))),
            None => {
                let name = path::join(&self.name, &path);
                Part::of_file(self.snapshot.opener().open(id).and_then(Content::into_file).with_path(&name)?, &name)
            }
        }
    }

    /// The JSON file at `path`, which must hash to `expected` if that is given.
    pub fn json<T: DeserializeOwned>(&self, path: &str, expected: Option<&str>) -> Result<T> {
        let part = self.open(self.find(path).map_err(|cause| self.refuse(&cause))?)?;
        if part.input.len() > limits::IMAGE_JSON {
            return Err(self.refuse(&format!("{path} is longer than {} bytes", limits::IMAGE_JSON)));
        }
        if let Some(expected) = expected {
            let found = digest::of(&*part.input, expected).with_path(&part.name)?;
            if found != expected {
                return Err(self.refuse(&format!("{path} has the wrong digest, {found}")));
            }
        }
        let bytes = part.input.peek(0, limits::IMAGE_JSON as usize).with_path(&part.name)?;
        serde_json::from_slice(&bytes)
            .map_err(|error| self.refuse(&format!("{path} is not what it should be: {error}")))
    }

    pub fn blob<T: DeserializeOwned>(&self, descriptor: &Descriptor) -> Result<T> {
        self.json(&descriptor.path(), Some(&descriptor.digest))
    }
}
