//! A file in an archive, as the stored bytes of another archive.

use super::content::Opener;
use super::members::Members;
use crate::blob::Blob;
use crate::blob::identity::Identity;
use crate::blob::input::Input;
use crate::model::path;
use crate::tree::Id;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub struct MemberBlob {
    members: Arc<Members>,
    id: Id,
    /// The archive that holds it.
    outer: Input,
    name: Vec<u8>,
}

impl MemberBlob {
    /// The regular file `id` of the `members` that were read from `outer`.
    pub fn new(members: Arc<Members>, id: Id, outer: Input) -> MemberBlob {
        let name = path::join(outer.blob().name(), &members.tree.path(id));
        MemberBlob { members, id, outer, name }
    }
}

impl Blob for MemberBlob {
    fn name(&self) -> &[u8] {
        &self.name
    }

    fn size(&self) -> u64 {
        self.members.tree.node(self.id).size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        Opener::new(&self.members).open(self.id)?.read_at(buffer, offset)
    }

    fn verify(&self) -> io::Result<()> {
        self.outer.verify()
    }

    fn identity(&self) -> Option<Identity> {
        Some(self.outer.blob().identity()?.of_member(&self.members.tree.path(self.id)))
    }

    fn is_settled(&self) -> bool {
        self.outer.blob().is_settled()
    }

    fn path(&self) -> Option<&Path> {
        self.outer.blob().path()
    }
}
