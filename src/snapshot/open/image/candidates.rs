//! Listing the images that an OCI index and a `manifest.json` offer.

use super::documents::{Config, Descriptor, Index, Manifest};
use super::holder::Holder;
use super::platform::Platform;
use crate::model::error::{Error, Result};
use crate::model::limits;
use crate::snapshot::open::digest::Digests;
use crate::snapshot::recognize::Saved;
use crate::tree::Id;

/// Names kept for one image, so that indexes of indexes cannot heap them up.
const MOST_NAMES: usize = 8;

/// The file of each layer, from the lowest up, and what it must hash to.
pub type Stack = Vec<(Id, Digests)>;

/// One image that could be chosen.
#[derive(Default)]
pub struct Candidate {
    pub names: Vec<String>,
    /// The digest of its manifest or, from `manifest.json`, the name of its configuration.
    pub id: String,
    pub platform: Platform,
    /// Whether it is a signature, an SBOM or the like.
    pub is_artifact: bool,
    /// The lists of its layers, to be tried in turn. With none, it cannot be opened.
    pub stacks: Vec<Stack>,
    /// Why a list that it has is not among those.
    pub obstacle: String,
    /// The file of its configuration.
    config: Option<Id>,
}

impl Candidate {
    fn offer(&mut self, stack: Result<Stack, String>) {
        let files = |stack: &Stack| stack.iter().map(|&(id, _)| id).collect::<Vec<_>>();
        match stack {
            Ok(stack) if self.stacks.iter().any(|known| files(known) == files(&stack)) => {}
            // Where two lists differ, the later one is from `manifest.json`, which Docker itself goes by.
            Ok(stack) => self.stacks.insert(0, stack),
            Err(cause) if self.obstacle.is_empty() => self.obstacle = cause,
            Err(_) => {}
        }
    }
}

impl Holder {
    pub fn candidates(&self) -> Result<Vec<Candidate>> {
        let mut candidates = if self.find("index.json").is_ok() { self.indexed()? } else { Vec::new() };
        let has_index = !candidates.is_empty();
        match self.add_saved(&mut candidates) {
            // Beside an index, `manifest.json` need be neither there nor sound.
            Err(Error::Refused { .. } | Error::PartlyUnreadable { .. })
                if has_index || self.find("manifest.json").is_err() =>
            {
                Ok(candidates)
            }
            added => added.map(|()| candidates),
        }
    }

    /// Pairs the layers that a manifest lists, each as a path and maybe a digest, with the configuration's `diff_ids`.
    fn stack(&self, layers: Vec<(String, Option<String>)>, config: &Config) -> Result<Stack, String> {
        let diff_ids = config.diff_ids();
        if layers.len() != diff_ids.len() {
            let listed = layers.len();
            let configured = diff_ids.len();
            return Err(format!("the manifest lists {listed} layers, and the diff_ids are digests for {configured}"));
        }
        let pairs = layers.into_iter().zip(diff_ids.iter().cloned());
        pairs.map(|((path, stored), diff_id)| Ok((self.find(&path)?, Digests { stored, diff_id }))).collect()
    }

    /// Adds the images of `manifest.json`, each to the candidate that has its configuration if there is one.
    fn add_saved(&self, candidates: &mut Vec<Candidate>) -> Result<()> {
        let entries: Vec<Saved> = self.json("manifest.json", None)?;
        self.require_few(entries.len())?;
        let indexed = candidates.len();
        for saved in entries {
            let names = saved.repo_tags.unwrap_or_default();
            let mut own = Candidate { names, id: saved.config, ..Candidate::default() };
            let file = match self.find(&own.id) {
                Ok(file) => file,
                Err(obstacle) => {
                    candidates.push(Candidate { obstacle, ..own });
                    continue;
                }
            };
            let config: Config = self.json(&own.id, None)?;
            let layers = saved.layers.unwrap_or_default().into_iter().map(|path| (path, None)).collect();
            let stack = self.stack(layers, &config);
            let mut same = candidates[..indexed].iter_mut().filter(|other| other.config == Some(file)).peekable();
            if same.peek().is_some() {
                for other in same {
                    other.offer(stack.clone());
                }
            } else {
                own.offer(stack);
                candidates.push(Candidate { platform: config.platform, ..own });
            }
        }
        Ok(())
    }

    fn require_few(&self, manifests: usize) -> Result<()> {
        if manifests > limits::IMAGE_MANIFESTS {
            return Err(self.refuse(&format!("the image lists more than {} manifests", limits::IMAGE_MANIFESTS)));
        }
        Ok(())
    }

    /// The images that `index.json` leads to.
    fn indexed(&self) -> Result<Vec<Candidate>> {
        let entries = |index: Index, names: Vec<String>| {
            index.manifests.into_iter().flatten().rev().map(move |descriptor| (descriptor, names.clone()))
        };
        let mut pending: Vec<_> = entries(self.json("index.json", None)?, Vec::new()).collect();
        let mut candidates = Vec::<Candidate>::new();
        let mut visited = 0;
        while let Some((descriptor, mut names)) = pending.pop() {
            visited += 1;
            self.require_few(visited + pending.len())?;
            names.extend(descriptor.names().filter(|name| name.len() <= limits::NAME).cloned());
            names.truncate(MOST_NAMES);
            if descriptor.is_index() && self.find(&descriptor.path()).is_ok() {
                pending.extend(entries(self.blob(&descriptor)?, names));
            } else if let Some(same) = candidates.iter_mut().find(|candidate| candidate.id == descriptor.digest) {
                same.names.extend(names);
            } else {
                candidates.push(Candidate { names, ..self.described_by(&descriptor)? });
            }
        }
        Ok(candidates)
    }

    fn described_by(&self, descriptor: &Descriptor) -> Result<Candidate> {
        let mut candidate = Candidate {
            id: descriptor.digest.clone(),
            platform: descriptor.platform.clone().unwrap_or_default(),
            is_artifact: descriptor.is_attestation(),
            ..Candidate::default()
        };
        let unknown = |media_type: &str| format!("the media type {media_type} is not that of an image or its layer");
        // Docker saves the whole index of a multi-platform image, with the blobs of one platform.
        if let Err(obstacle) = self.find(&descriptor.path()) {
            return Ok(Candidate { obstacle, ..candidate });
        }
        if !descriptor.is_manifest() {
            return Ok(Candidate { obstacle: unknown(&descriptor.media_type), is_artifact: true, ..candidate });
        }
        let manifest: Manifest = self.blob(descriptor)?;
        if let Some(media_type) = manifest.artifact_type() {
            return Ok(Candidate { obstacle: unknown(media_type), is_artifact: true, ..candidate });
        }
        match self.find(&manifest.config.path()) {
            Ok(file) => candidate.config = Some(file),
            Err(obstacle) => return Ok(Candidate { obstacle, ..candidate }),
        }
        let config: Config = self.blob(&manifest.config)?;
        let layers = manifest.layers.unwrap_or_default();
        candidate.offer(match layers.iter().find(|layer| !layer.is_layer()) {
            Some(foreign) => Err(unknown(&foreign.media_type)),
            None => self.stack(layers.into_iter().map(|layer| (layer.path(), Some(layer.digest))).collect(), &config),
        });
        Ok(Candidate { platform: descriptor.platform.clone().unwrap_or(config.platform), ..candidate })
    }
}
