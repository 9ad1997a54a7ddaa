//! OCI layouts written file by file, with nothing checked.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::path::PathBuf;

pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";

pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// Where the blob that `descriptor` refers to is.
pub fn blob_path(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"))
}

pub struct Layout(PathBuf);

impl Layout {
    pub fn new(dir: PathBuf) -> Layout {
        std::fs::create_dir_all(dir.join("blobs/sha256")).unwrap();
        let layout = Layout(dir);
        layout.write("oci-layout", &json!({"imageLayoutVersion": "1.0.0"}));
        layout
    }

    pub fn write(&self, name: &str, document: &Value) {
        std::fs::write(self.0.join(name), document.to_string()).unwrap();
    }

    pub fn remove(&self, descriptor: &Value) {
        std::fs::remove_file(self.0.join(blob_path(descriptor))).unwrap();
    }

    /// Stores a blob, and returns its descriptor.
    pub fn blob(&self, media_type: &str, bytes: &[u8]) -> Value {
        let descriptor = json!({"mediaType": media_type, "digest": digest(bytes), "size": bytes.len()});
        std::fs::write(self.0.join(blob_path(&descriptor)), bytes).unwrap();
        descriptor
    }

    /// The configuration of an image for `platform`, as in `amd64/v2`, whose layers hold these `tars`.
    pub fn config(&self, platform: &str, tars: &[&[u8]]) -> Value {
        let (architecture, variant) = platform.split_once('/').unwrap_or((platform, ""));
        let rootfs = json!({"type": "layers", "diff_ids": tars.iter().map(|tar| digest(tar)).collect::<Vec<_>>()});
        let config = json!({"os": "linux", "architecture": architecture, "variant": variant, "rootfs": rootfs});
        self.blob(CONFIG, config.to_string().as_bytes())
    }

    pub fn manifest(&self, config: &Value, layers: &[Value]) -> Value {
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
        self.blob(MANIFEST, manifest.to_string().as_bytes())
    }

    /// The manifest of a sound image with uncompressed layers.
    pub fn image(&self, platform: &str, tars: &[&[u8]]) -> Value {
        let layers: Vec<_> = tars.iter().map(|tar| self.blob(LAYER, tar)).collect();
        self.manifest(&self.config(platform, tars), &layers)
    }

    pub fn index(&self, manifests: Value) {
        self.write("index.json", &json!({"schemaVersion": 2, "manifests": manifests}));
    }
}
