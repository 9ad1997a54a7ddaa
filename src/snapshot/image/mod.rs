//! Container images: from an OCI layout or a `docker save` archive to the layers of one image.

mod candidates;
mod choose;
mod documents;
mod holder;
mod platform;
mod recognize;

pub use recognize::is_image_directory;

use super::options::OpenOptions;
use super::part::Part;
use super::validate::Purpose;
use super::{Snapshot, archive, directory};
use crate::compress::BlockCache;
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::Finding;
use crate::model::hint::Hint;
use crate::model::image_choice::ImageChoice;
use crate::model::limits::Quotas;
use crate::model::path;
use holder::Holder;
use std::path::Path;
use std::sync::Arc;

fn not_an_image(name: &[u8]) -> Error {
    let cause = "not a container image: it is no OCI layout, and has no manifest.json from `docker save`";
    Error::refused(name, Finding::new(Code::BadImage, cause).with_hint(Hint::OpenAsPlainTree))
}

pub fn open(source: &Path, choice: &ImageChoice, options: &OpenOptions, purpose: Purpose) -> Result<Snapshot> {
    let cache = BlockCache::new(options.cache_size);
    let holder = open_holder(source, options, purpose, &cache)?;
    let candidates = holder.candidates()?;
    let chosen = choose::choose(&candidates, choice, &holder.name)?;
    let further_layers = Part::open_all(std::iter::empty(), options)?;
    let mut opened = None;
    for stack in &chosen.stacks {
        let mut parts = Vec::new();
        for (file, digests) in stack {
            parts.push(holder.open(*file)?.with_digests(digests.clone()));
        }
        parts.extend(further_layers.iter().cloned());
        let snapshot = opened.insert(archive::open(parts, true, options, purpose, Some(cache.clone()))?);
        // Any list that agrees with the `diff_ids` gives the same tree.
        if !snapshot.findings.has(Code::BadDigest) && !snapshot.findings.has(Code::BadImage) {
            break;
        }
    }
    let snapshot = opened.ok_or_else(|| holder.refuse(&chosen.obstacle))?;
    Ok(Snapshot { holder: Some(holder.snapshot), ..snapshot })
}

fn open_holder(source: &Path, options: &OpenOptions, purpose: Purpose, cache: &Arc<BlockCache>) -> Result<Holder> {
    // The holder has more in it than the tree, so small quotas would refuse it for nothing.
    let quotas = Quotas { members: options.quotas.members.max(100_000), size: options.quotas.size.max(1 << 30) };
    let plain = OpenOptions { strip_components: 0, layers: Vec::new(), quotas, ..options.clone() };
    let name = path::bytes(source).to_vec();
    if super::open::is_directory(source)? {
        if !is_image_directory(source).with_path(&name)? {
            return Err(not_an_image(&name));
        }
        let snapshot = directory::capture(source, &Default::default(), &plain)?;
        return Ok(Holder { snapshot: Arc::new(snapshot), part: None, name });
    }
    let part = Part::open(source, options)?;
    let snapshot = archive::open(vec![part.clone()], false, &plain, purpose, Some(cache.clone()))?;
    snapshot.require_accepted(source, &plain)?;
    snapshot.save_index();
    if !snapshot.holds_image().with_path(&name)? {
        return Err(not_an_image(&name));
    }
    Ok(Holder { snapshot: Arc::new(snapshot), part: Some(part), name })
}
