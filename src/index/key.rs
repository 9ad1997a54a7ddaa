//! What an entry of the cache is for.

use crate::blob::identity::Identity;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// What the name of an index ends in.
pub const SUFFIX: &str = "index";

/// What a scan is of, and how it was made.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// The archive, or each of the layers.
    pub identities: Vec<Identity>,
    /// Everything else that the result depends on.
    pub recipe: String,
}

impl Key {
    /// The name of its entry. It is the same for all versions of the same blobs, so a new entry replaces a stale one.
    pub fn file_name(&self) -> String {
        let places: Vec<_> = self.identities.iter().map(Identity::place).collect();
        let digest = Sha256::digest(format!("{places:?} {}", self.recipe));
        format!("{}.{SUFFIX}", hex::encode(&digest[..16]))
    }
}
