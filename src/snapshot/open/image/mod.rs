//! Container images: from an OCI layout or a `docker save` archive to the layers of one image.

mod candidates;
mod choose;
pub mod documents;
mod holder;
mod platform;

use super::chain::Chains;
use super::opened::{Context, Opened};
use super::part::Part;
use super::{archive, directory};
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::Finding;
use crate::model::hint::Hint;
use crate::model::image_choice::ImageChoice;
use crate::model::limits::Quotas;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::recognize;
use crate::snapshot::roots::Roots;
use crate::snapshot::select::Selection;
use crate::snapshot::source::Source;
use holder::Holder;

pub fn open(source: &Source, choice: &ImageChoice, context: &Context<'_>) -> Result<Opened> {
    let holder = open_holder(source, context)?;
    let candidates = holder.candidates()?;
    let chosen = choose::choose(&candidates, choice, &holder.name)?;
    let further_layers = Part::open_layers(context.options)?;
    let root = context.roots.given.clone().unwrap_or_else(|| b"/".to_vec());
    let context = Context { roots: Roots { given: Some(root), ..Roots::default() }, ..context.clone() };
    let mut last_tried = None;
    for stack in &chosen.stacks {
        let mut layers = Vec::new();
        for (file, digests) in stack {
            layers.push(Part { digests: Some(digests.clone()), ..holder.open(*file)? });
        }
        layers.extend(further_layers.iter().cloned());
        let opened = last_tried.insert(archive::open_layers(&layers, Some(holder.members.clone()), &context)?);
        // Any list that agrees with the `diff_ids` gives the same tree.
        if !opened.findings.has(Code::BadDigest) && !opened.findings.has(Code::BadImage) {
            break;
        }
    }
    let mut opened = last_tried.ok_or_else(|| holder.refuse(&chosen.obstacle))?;
    opened.locations.extend(holder.locations);
    opened.trust = opened.trust.max(holder.trust);
    Ok(opened)
}

fn open_holder(source: &Source, context: &Context<'_>) -> Result<Holder> {
    let name = &*source.name();
    // The holder has more in it than the tree, so small quotas would refuse it for nothing.
    let given = context.options.quotas;
    let quotas = Quotas { members: given.members.max(100_000), size: given.size.max(1 << 30) };
    let options = OpenOptions { root: None, strip_components: 0, quotas, ..context.options.clone() };
    if let Some(dir) = source.as_directory(&options)? {
        if !recognize::is_image_directory(dir).with_path(name)? {
            return Err(not_an_image(name));
        }
        let opened = directory::capture(dir, &Selection::default(), &options)?;
        return Ok(Holder::new(opened, None, name));
    }
    let archive = Part::open(source, context.options)?;
    let input = archive.input.clone();
    let context = Context::new(&options, context.purpose, context.cache.clone());
    let mut opened = Chains::default().open(archive, &context)?;
    opened.require_accepted(name, &options)?;
    opened.save_index();
    if !recognize::holds_image(&opened.members).with_path(name)? {
        return Err(not_an_image(name));
    }
    Ok(Holder::new(opened, Some(input), name))
}

fn not_an_image(name: &[u8]) -> Error {
    let cause = "not a container image: it is no OCI layout, and has no manifest.json from `docker save`";
    Error::refused(name, Finding::new(Code::BadImage, cause).with_hint(Hint::OpenAsPlainTree))
}
