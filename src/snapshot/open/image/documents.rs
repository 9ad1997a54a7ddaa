//! The little that is needed of an image's JSON files, so that the rest may be as any builder wrote it.

use super::platform::Platform;
use serde::Deserialize;
use std::collections::BTreeMap;

const INDEX_TYPES: [&str; 2] =
    ["application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json"];
const MANIFEST_TYPES: [&str; 2] =
    ["application/vnd.oci.image.manifest.v1+json", "application/vnd.docker.distribution.manifest.v2+json"];
const CONFIG_TYPES: [&str; 2] =
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];
/// A layer's type is one of these, and then nothing or a compression.
const LAYER_TYPES: [&str; 4] = [
    "application/vnd.oci.image.layer.v1.tar",
    "application/vnd.oci.image.layer.nondistributable.v1.tar",
    "application/vnd.docker.image.rootfs.diff.tar",
    "application/vnd.docker.image.rootfs.foreign.diff.tar",
];
const COMPRESSIONS: [&str; 5] = ["", "+gzip", "+zstd", ".gzip", ".zstd"];

/// A reference to a blob.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    pub fn path(&self) -> String {
        format!("blobs/{}", self.digest.replacen(':', "/", 1))
    }

    fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations.as_ref()?.get(key)
    }

    /// The names and tags that it gives to what it refers to.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        ["io.containerd.image.name", "org.opencontainers.image.ref.name"]
            .into_iter()
            .filter_map(|key| self.annotation(key))
    }

    /// Whether it refers to one of BuildKit's attestations.
    pub fn is_attestation(&self) -> bool {
        self.annotation("vnd.docker.reference.type").is_some()
    }

    pub fn is_index(&self) -> bool {
        INDEX_TYPES.contains(&&*self.media_type)
    }

    pub fn is_manifest(&self) -> bool {
        MANIFEST_TYPES.contains(&&*self.media_type)
    }

    pub fn is_layer(&self) -> bool {
        LAYER_TYPES
            .iter()
            .filter_map(|known| self.media_type.strip_prefix(known))
            .any(|rest| COMPRESSIONS.contains(&rest))
    }
}

/// `index.json`, or an index that it refers to.
#[derive(Deserialize)]
pub struct Index {
    /// Docker writes `null` for an image with no tag.
    pub manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
pub struct Manifest {
    pub config: Descriptor,
    pub layers: Option<Vec<Descriptor>>,
}

impl Manifest {
    /// The media type that shows it to be a signature, an SBOM or the like, and no image.
    pub fn artifact_type(&self) -> Option<&str> {
        let layers = self.layers.as_deref().unwrap_or_default();
        // cosign gives a signature the configuration of an image.
        let foreign_layer = layers.first().filter(|_| !layers.iter().any(Descriptor::is_layer));
        let foreign_config = Some(&self.config).filter(|config| !CONFIG_TYPES.contains(&&*config.media_type));
        foreign_layer.or(foreign_config).map(|blob| &*blob.media_type)
    }
}

#[derive(Deserialize)]
pub struct Config {
    #[serde(flatten)]
    pub platform: Platform,
    rootfs: Option<RootFs>,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<String>>,
}

impl Config {
    /// The digest of each layer's tar, from the lowest up.
    pub fn diff_ids(&self) -> &[String] {
        self.rootfs.as_ref().and_then(|rootfs| rootfs.diff_ids.as_deref()).unwrap_or_default()
    }
}
