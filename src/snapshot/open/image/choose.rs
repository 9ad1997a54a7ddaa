//! Taking the one image that a tag and a platform ask for.

use super::candidates::Candidate;
use super::platform::Platform;
use crate::model::error::{Error, Result};
use crate::model::image_choice::ImageChoice;

impl Candidate {
    /// A tag matches a whole name, or one with its registry, its repository or `:latest` left off.
    fn has_tag(&self, tag: &str) -> bool {
        let ends_with = |name: &str, end: &str| {
            name.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', ':']))
        };
        let latest = format!("{tag}:latest");
        self.id == tag || self.names.iter().any(|name| ends_with(name, tag) || ends_with(name, &latest))
    }

    fn is_usable(&self) -> bool {
        !self.is_artifact && !self.stacks.is_empty()
    }

    fn as_choice(&self) -> ImageChoice {
        let tag = self.names.first().unwrap_or(&self.id);
        ImageChoice { tag: Some(tag.clone()), platform: Some(self.platform.to_string()) }
    }
}

/// Keeps only those of `matching` that are `preferred`, if any is.
fn prefer(matching: &mut Vec<&Candidate>, preferred: impl Fn(&Candidate) -> bool) {
    if matching.iter().any(|candidate| preferred(candidate)) {
        matching.retain(|candidate| preferred(candidate));
    }
}

/// The one of `candidates` that `choice` means. If none that it could mean can be opened, it is one that says why.
pub fn choose<'a>(candidates: &'a [Candidate], choice: &ImageChoice, name: &[u8]) -> Result<&'a Candidate> {
    let mut matching: Vec<&Candidate> = candidates.iter().collect();
    if let Some(tag) = &choice.tag {
        matching.retain(|candidate| candidate.has_tag(tag));
        prefer(&mut matching, |candidate| candidate.names.contains(tag));
    }
    prefer(&mut matching, |candidate| !candidate.is_artifact);
    let wanted = choice.platform.as_deref().map(Platform::parse);
    let suitability = |candidate: &Candidate| wanted.as_ref().map(|wanted| wanted.suitability(&candidate.platform));
    matching.retain(|candidate| !matches!(suitability(candidate), Some(None)));

    // A platform whose blobs are absent is no choice. Another image for the same platform is one, however broken:
    // it may be the one that was meant.
    let usable: Vec<&Candidate> = matching.iter().copied().filter(|candidate| candidate.is_usable()).collect();
    let is_rival = |broken: &Candidate| {
        usable.iter().any(|other| other.platform == broken.platform && other.names != broken.names)
    };
    prefer(&mut matching, |candidate| candidate.is_usable() || is_rival(candidate));
    let best = matching.iter().map(|candidate| suitability(candidate)).max();
    matching.retain(|candidate| Some(suitability(candidate)) == best);

    match matching[..] {
        [only] => Ok(only),
        [first, ..] if usable.is_empty() => Ok(first),
        _ => {
            let choices = candidates.iter().filter(|candidate| candidate.is_usable()).map(Candidate::as_choice);
            Err(Error::ImageNotChosen { path: name.to_vec(), matches: matching.len(), choices: choices.collect() })
        }
    }
}
