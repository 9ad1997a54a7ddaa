//! Container images: from an OCI layout or a `docker save` archive to the layers of one image.

use super::part::{self, Digest, Part};
use super::scan::Purpose;
use super::{ImageChoice, OpenOptions, Snapshot, archive, directory};
use crate::error::{About, Error, Result};
use crate::limits;
use crate::member::Kind;
use crate::observation::{Code, Observation};
use crate::path::{self, Shown};
use crate::source::{BlockCache, ReadAt};
use crate::tree::Tree;
use oci_spec::image::{ANNOTATION_REF_NAME, Descriptor, ImageIndex, ImageManifest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::io;
use std::path::Path;
use std::sync::Arc;

const INDEX_TYPES: [&str; 2] =
    ["application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json"];
const MANIFEST_TYPES: [&str; 2] =
    ["application/vnd.oci.image.manifest.v1+json", "application/vnd.docker.distribution.manifest.v2+json"];
/// A layer's type is one of these, and then nothing or a compression.
const LAYER_TYPES: [&str; 4] = [
    "application/vnd.oci.image.layer.v1.tar",
    "application/vnd.oci.image.layer.nondistributable.v1.tar",
    "application/vnd.docker.image.rootfs.diff.tar",
    "application/vnd.docker.image.rootfs.foreign.diff.tar",
];
const COMPRESSIONS: [&str; 5] = ["", "+gzip", "+zstd", ".gzip", ".zstd"];

pub fn is_image(tree: &Tree) -> bool {
    let has = |name: &[u8]| tree.lookup(name).is_some();
    let has_layer = || tree.sorted(crate::tree::TOP).take(1000).any(|id| tree.name(id).len() >= 64);
    (has(b"oci-layout") && has(b"index.json")) || (has(b"manifest.json") && (has(b"blobs") || has_layer()))
}

/// An entry of `docker save`'s `manifest.json`.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

/// The little that is needed of an image's configuration, so that the rest may be as any builder wrote it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    os: String,
    architecture: String,
    variant: Option<String>,
    rootfs: RootFs,
}

#[derive(Default, Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<String>>,
}

impl Config {
    fn platform(&self) -> String {
        [&self.os, &self.architecture]
            .into_iter()
            .chain(&self.variant)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("/")
    }
}

/// One image that could be chosen.
struct Candidate {
    names: Vec<String>,
    /// The digest of its manifest or, from `manifest.json`, the name of its configuration.
    id: String,
    platform: String,
    /// Each layer's path and digest, or why it cannot be read.
    layers: Result<Vec<(String, Digest)>, String>,
}

/// The archive or directory that holds the image's files.
struct Holder {
    snapshot: Arc<Snapshot>,
    /// The archive itself, unless it is a directory.
    part: Option<Part>,
    name: Vec<u8>,
}

/// A file in an archive, as the input of another.
struct Nested(Arc<Snapshot>, crate::tree::Id);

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

fn blob_path(descriptor: &Descriptor) -> String {
    format!("blobs/{}", descriptor.digest().to_string().replacen(':', "/", 1))
}

impl Holder {
    fn refuse(&self, code: Code, cause: String) -> Error {
        let first = Box::new(Observation::new(code, Shown(cause.as_bytes()).to_string()));
        Error::Refused { archive: self.name.clone(), first, others: 0 }
    }

    fn has(&self, path: &str) -> bool {
        self.snapshot.follow(path.as_bytes()).is_some()
    }

    /// The file at `path`. Links are followed inside the image only: `docker save` makes one for a repeated layer.
    fn open(&self, path: &str) -> Result<Part> {
        if path.starts_with('/') || path::folds_out(path.as_bytes(), 0) {
            return Err(self.refuse(Code::BadImage, format!("the image names {path}, which is outside it")));
        }
        let id = self.snapshot.follow(path.as_bytes()).filter(|&id| self.snapshot.tree.node(id).kind() == Kind::File);
        let id = id.ok_or_else(|| self.refuse(Code::BadImage, format!("the image lacks {path}")))?;
        let name = path::join(&self.name, path.as_bytes());
        match &self.part {
            Some(outer) => Ok(Part { input: Arc::new(Nested(self.snapshot.clone(), id)), name, ..outer.clone() }),
            None => {
                Part::of_file(self.snapshot.opener().open(id).and_then(super::Content::into_file).about(&name)?, &name)
            }
        }
    }

    fn json<T: DeserializeOwned>(&self, path: &str, digest: Option<String>) -> Result<T> {
        let part = self.open(path)?;
        if part.input.len() > limits::IMAGE_JSON {
            return Err(self.refuse(Code::BadImage, format!("{path} is longer than {} bytes", limits::IMAGE_JSON)));
        }
        if let Some(found) =
            digest.map(|digest| part::mismatch(&*part.input, &digest)).transpose().about(&part.name)?.flatten()
        {
            return Err(self.refuse(Code::BadImage, format!("{path} has the wrong digest, {found}")));
        }
        let bytes = part.input.peek(0, limits::IMAGE_JSON as usize).about(&part.name)?;
        serde_json::from_slice(&bytes)
            .map_err(|error| self.refuse(Code::BadImage, format!("{path} is not what it should be: {error}")))
    }

    fn blob<T: DeserializeOwned>(&self, descriptor: &Descriptor) -> Result<T> {
        self.json(&blob_path(descriptor), Some(descriptor.digest().to_string()))
    }

    fn saved_candidates(&self) -> Result<Vec<Candidate>> {
        let candidate = |saved: Saved| {
            let config: Config = self.json(&saved.config, None)?;
            let (platform, paths, digests) =
                (config.platform(), saved.layers.unwrap_or_default(), config.rootfs.diff_ids.unwrap_or_default());
            let layers = match (paths.len(), digests.len()) {
                (layers, sums) if layers == sums => {
                    Ok(paths.into_iter().zip(digests.into_iter().map(Digest::Decompressed)).collect())
                }
                (layers, sums) => Err(format!("the image has {layers} layers and digests for {sums}")),
            };
            Ok(Candidate { names: saved.repo_tags.unwrap_or_default(), id: saved.config, platform, layers })
        };
        self.json::<Vec<Saved>>("manifest.json", None)?
            .into_iter()
            .take(limits::IMAGE_MANIFESTS)
            .map(candidate)
            .collect()
    }

    fn oci_candidates(&self) -> Result<Vec<Candidate>> {
        let (mut candidates, mut passed_over) = (Vec::<Candidate>::new(), None);
        let entries = |index: ImageIndex, names: Vec<String>| {
            index.manifests().clone().into_iter().rev().map(move |descriptor| (descriptor, names.clone()))
        };
        let mut pending: Vec<_> = entries(self.json("index.json", None)?, Vec::new()).collect();
        for count in 0.. {
            let Some((descriptor, mut names)) = pending.pop() else { break };
            if count + pending.len() > limits::IMAGE_MANIFESTS {
                return Err(self.refuse(
                    Code::BadImage,
                    format!("the image lists more than {} manifests", limits::IMAGE_MANIFESTS),
                ));
            }
            let annotation = |key: &str| descriptor.annotations().as_ref()?.get(key).cloned();
            names.extend(
                ["io.containerd.image.name", ANNOTATION_REF_NAME]
                    .into_iter()
                    .filter_map(annotation)
                    .filter(|name| name.len() <= limits::NAME),
            );
            names.truncate(8);
            let (media_type, id) = (descriptor.media_type().to_string(), descriptor.digest().to_string());
            if !self.has(&blob_path(&descriptor)) {
                // Docker saves the whole index of a multi-platform image, with the blobs of one platform.
                passed_over = Some(format!("the image lacks {}", blob_path(&descriptor)));
            } else if INDEX_TYPES.contains(&&*media_type) {
                pending.extend(entries(self.blob(&descriptor)?, names));
            } else if !MANIFEST_TYPES.contains(&&*media_type) {
                passed_over = Some(format!("the media type {media_type} is not known"));
            } else if let Some(same) = candidates.iter_mut().find(|candidate| candidate.id == id) {
                same.names.extend(names);
            } else if annotation("vnd.docker.reference.type").is_none() {
                candidates.push(self.oci_candidate(&descriptor, names, id)?);
            }
        }
        match passed_over {
            Some(cause) if candidates.is_empty() => Err(self.refuse(Code::BadImage, cause)),
            _ => Ok(candidates),
        }
    }

    fn oci_candidate(&self, descriptor: &Descriptor, names: Vec<String>, id: String) -> Result<Candidate> {
        let manifest: ImageManifest = self.blob(descriptor)?;
        let platform = match descriptor.platform() {
            Some(platform) => Config {
                os: platform.os().to_string(),
                architecture: platform.architecture().to_string(),
                variant: platform.variant().clone(),
                ..Config::default()
            },
            None => self.blob(manifest.config())?,
        };
        let layer = |layer: &Descriptor| {
            let media_type = layer.media_type().to_string();
            let is_known = LAYER_TYPES
                .iter()
                .filter_map(|known| media_type.strip_prefix(known))
                .any(|rest| COMPRESSIONS.contains(&rest));
            if is_known {
                Ok((blob_path(layer), Digest::Stored(layer.digest().to_string())))
            } else {
                Err(format!("a layer has the media type {media_type}, which is not known"))
            }
        };
        Ok(Candidate {
            names,
            id,
            platform: platform.platform(),
            layers: manifest.layers().iter().map(layer).collect(),
        })
    }
}

impl Candidate {
    /// A tag matches a whole name, or one with its registry, its repository or `:latest` left off.
    fn is(&self, choice: &ImageChoice) -> bool {
        let has_tag = |tag: &String| {
            let ends_with = |name: &str, tag: &str| {
                name.strip_suffix(tag).is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', ':']))
            };
            self.id == *tag
                || self.names.iter().any(|name| ends_with(name, tag) || ends_with(name, &format!("{tag}:latest")))
        };
        let has_platform = |wanted: &String| {
            self.platform.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        choice.tag.as_ref().is_none_or(has_tag) && choice.platform.as_ref().is_none_or(has_platform)
    }

    fn options(&self) -> String {
        format!(
            "--tag {} --platform {}",
            Shown(self.names.first().unwrap_or(&self.id).as_bytes()),
            Shown(self.platform.as_bytes())
        )
    }
}

fn choose(mut candidates: Vec<Candidate>, choice: &ImageChoice, name: &[u8]) -> Result<Candidate> {
    let mut matching: Vec<usize> = (0..candidates.len()).filter(|&number| candidates[number].is(choice)).collect();
    let is_named = |&number: &usize| choice.tag.as_ref().is_some_and(|tag| candidates[number].names.contains(tag));
    if matching.iter().any(is_named) {
        matching.retain(is_named);
    }
    let problem = match matching[..] {
        [number] => return Ok(candidates.swap_remove(number)),
        [] => "no image matches",
        _ => "there are several images",
    };
    let choices: Vec<_> = candidates.iter().map(Candidate::options).collect();
    Err(Error::Unmet(format!(
        "{}: {problem}; the choices are: {}",
        Shown(name),
        if choices.is_empty() { "none".into() } else { choices.join(", ") }
    )))
}

pub fn open(
    source: &Path,
    is_dir: bool,
    choice: &ImageChoice,
    options: &OpenOptions,
    purpose: Purpose,
) -> Result<Snapshot> {
    // The holder has more in it than the tree, so small quotas would refuse it for nothing.
    let quotas =
        limits::Quotas { members: options.quotas.members.max(100_000), size: options.quotas.size.max(1 << 30) };
    let plain = OpenOptions { strip_components: 0, layers: Vec::new(), quotas, ..options.clone() };
    let (name, cache) = (path::bytes(source).to_vec(), BlockCache::new(options.cache_size));
    let (snapshot, part) = if !is_dir {
        let part = Part::open(source, options)?;
        let outer =
            archive::open(vec![part.clone()], false, &plain, purpose, Some(cache.clone()))?.accept(source, &plain)?;
        outer.save_index();
        (outer, Some(part))
    } else if ["index.json", "manifest.json"].iter().any(|file| source.join(file).exists()) {
        (directory::capture(source, &Default::default(), &plain)?, None)
    } else {
        return Err(Error::Unmet(format!(
            "{}: this directory is not an OCI layout: it has no index.json",
            Shown(&name)
        )));
    };
    let holder = Holder { snapshot: Arc::new(snapshot), part, name };
    let candidates =
        match (holder.has("index.json"), holder.has("manifest.json")) {
            (true, _) => holder.oci_candidates()?,
            (_, true) => holder.saved_candidates()?,
            _ => return Err(holder.refuse(
                Code::BadImage,
                "not a container image: it has no index.json or manifest.json; leave out --image to open it as a tar"
                    .into(),
            )),
        };
    let layers =
        choose(candidates, choice, &holder.name)?.layers.map_err(|cause| holder.refuse(Code::BadImage, cause))?;
    let mut parts = layers
        .into_iter()
        .map(|(path, digest)| Ok(Part { digest: Some(digest), ..holder.open(&path)? }))
        .collect::<Result<Vec<_>>>()?;
    parts.extend(Part::open_all(std::iter::empty(), options)?);
    Ok(Snapshot { is_image: true, ..archive::open(parts, true, options, purpose, Some(cache))? })
}
