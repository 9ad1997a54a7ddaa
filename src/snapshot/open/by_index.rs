//! Opening archives by their portable indexes, where those are wanted and can be used.

use super::indexes::{Candidate, Finder};
use super::opened::Trust;
use super::part::Part;
use super::scan::ScanResult;
use super::validate::Pass;
use crate::blob::pieces::Disagreement;
use crate::model::bytes::sha256_text;
use crate::model::code::Code;
use crate::model::error::{Error, Result};
use crate::model::finding::Finding;
use crate::snapshot::options::{OpenOptions, Validation};
use std::io;
use std::sync::Arc;

/// The parts of a source, after a scan of the indexes of those that have one.
pub struct Indexed {
    /// Each that has an index now checks its pieces as they are read.
    pub parts: Vec<Part>,
    pub scanned: ScanResult,
    pub trust: Trust,
}

/// Scans `parts` by their indexes, unless none has one to use. What was wrong with any is added to `unused`.
pub fn scan_indexes(
    parts: &[Part],
    pass: &Pass,
    options: &OpenOptions,
    unused: &mut Vec<Finding>,
) -> Result<Option<Indexed>> {
    let mut parts = parts.to_vec();
    let mut used = Vec::new();
    for part in parts.iter_mut().filter(|part| is_index_wanted(part, options)) {
        let Some(candidate) = choose(part, options)? else { continue };
        options.monitor.expect("reading the index", 0);
        match bind(part, &candidate) {
            Ok(bound) => {
                *part = bound;
                used.push((part.clone(), candidate));
            }
            Err(error) => unused.push(give_up(part, &candidate, error, options)?),
        }
    }
    let Some(trust) = used.iter().map(|(_, candidate)| candidate.trust()).max() else { return Ok(None) };
    let mut scanned = match super::scan::scan(&parts, pass) {
        Err(Error::Io { path, error }) => {
            let Some((part, candidate)) = used.iter().find(|(part, _)| part.name() == path) else {
                return Err(Error::Io { path, error });
            };
            unused.push(give_up(part, candidate, error, options)?);
            return Ok(None);
        }
        scanned => scanned?,
    };
    if let [Part { index: Some(index), .. }] = &parts[..] {
        // That the tree still has the digest which goes with this claim is taken on the index's word, as all else is.
        let claimed = scanned.index.record.lineage.consolidates.as_ref().map(|claim| claim.identity.clone());
        scanned.index.identity_as_base = claimed.or_else(|| Some(sha256_text(index.sha256)));
    }
    Ok(Some(Indexed { parts, scanned, trust }))
}

fn is_index_wanted(part: &Part, options: &OpenOptions) -> bool {
    // Salvage is for archives that are not as they were indexed, and a layer of an image has to be hashed whole.
    let must_be_read = options.salvage || part.digests.is_some();
    match options.validation {
        Validation::Auto => !must_be_read && part.input.is_remote(),
        Validation::Full => false,
        Validation::Index => !must_be_read,
    }
}

/// Whether the caller has asked for the index of `part`, so that doing without it would be a surprise.
fn is_index_required(part: &Part, options: &OpenOptions) -> bool {
    part.is_source && (options.validation == Validation::Index || options.index.is_some())
}

fn choose(part: &Part, options: &OpenOptions) -> Result<Option<Candidate>> {
    let finder = Finder::new(part, options)?;
    let mut candidate = finder.named()?.or_else(|| finder.at_end());
    if candidate.is_none() && !options.ignore_index_beside {
        candidate = finder.beside()?;
    }
    if candidate.is_none() && is_index_required(part, options) {
        return Err(Error::NoIndex(part.name().to_vec()));
    }
    Ok(candidate)
}

/// `part` as it is read by the index that `candidate` is.
fn bind(part: &Part, candidate: &Candidate) -> io::Result<Part> {
    let index = candidate.read(&part.input)?;
    let bound = Part { input: index.bind(&part.input)?, ..part.clone() };
    if bound.codec()? != index.table.codec {
        return Err(Disagreement("the index is of an archive with another compression".into()).into());
    }
    Ok(Part { index: Some(Arc::new(index)), ..bound })
}

/// The warning with which `part` is read in full, after this `error` in the use of its index.
fn give_up(part: &Part, candidate: &Candidate, error: io::Error, options: &OpenOptions) -> Result<Finding> {
    let Some(cause) = candidate.explain(&error) else { return Err(Error::io(part.name(), error)) };
    if is_index_required(part, options) {
        return Err(Error::refused(part.name(), Finding::new(Code::BadIndex, cause)));
    }
    Ok(Finding::new(Code::UnusedIndex, format!("it is validated in full, without its index: {cause}")))
}
