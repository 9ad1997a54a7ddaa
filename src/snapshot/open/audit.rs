//! Reading an archive through for the sake of a portable index: to make one, or to hold those that it has against it.

use super::indexes::{Candidate, Finder};
use super::opened::{self, Context, Purpose};
use super::part::Part;
use super::scan::ScanResult;
use super::validate::{Pass, Stacking};
use crate::blob::pieces::Hashing;
use crate::compress::cache::BlockCache;
use crate::compress::decompressed::Decompressed;
use crate::compress::spill::Spill;
use crate::index::portable::evidence::Evidence;
use crate::index::portable::read::{LaterVersion, PortableIndex, looks_like_index};
use crate::index::portable::record::Detail;
use crate::index::portable::write;
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::Finding;
use crate::model::trouble::is_caused_by;
use crate::snapshot::options::OpenOptions;
use crate::snapshot::source::Source;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The furthest that the decoders of one archive are apart in its file.
const LONGEST_LEAP: u64 = 32 << 20;

/// `part`, set to be recorded in this `detail` and to be hashed while it is scanned.
fn prepare(part: &Part, detail: Detail) -> io::Result<(Part, Arc<Hashing>)> {
    let covered = part.without_appendix()?;
    // The scanner of a plain tar leaps over the data, and never looks at the end first.
    let longest_leap = if part.codec()?.is_some() { LONGEST_LEAP } else { u64::MAX };
    let hashing = Arc::new(Hashing::new(part.input.clone(), covered.len(), longest_leap));
    let input = part.input.through(hashing.clone());
    Ok((Part { input, to_record: Some(detail), ..part.clone() }, hashing))
}

/// A portable index that has just been made.
pub struct NewIndex {
    pub bytes: Vec<u8>,
    pub members: u64,
    /// The real path or the URL of its archive.
    pub archive: Option<PathBuf>,
}

/// Validates the archive `source` in full, by itself, and makes its index.
pub fn make_index(source: &Source, options: &OpenOptions) -> Result<NewIndex> {
    let OpenOptions { ignore_zeros, dash_is_stdin, .. } = *options;
    let options = OpenOptions { ignore_zeros, dash_is_stdin, ..options.for_stored_archive() };
    let archive = Part::open(source, &options)?;
    let name = archive.name();
    let pass = Pass::new(Stacking::Single, &Context::new(&options, Purpose::Read, BlockCache::new(None)));
    let (part, hashing) = prepare(&archive, Detail::Headers).with_path(name)?;
    let mut index = super::scan::scan(&[part], &pass)?.index;
    opened::require_accepted(&index.findings, name, &options)?;
    let hashes = hashing.finish().with_path(name)?;
    let recording = index.recordings.remove(0).expect("the part was set to be recorded");
    let bytes = write::encode(recording, &index.seek_tables[0], &hashes).with_path(name)?;
    Ok(NewIndex { bytes, members: index.tree.summary.members, archive: archive.location().map(PathBuf::from) })
}

/// What a place for an index holds.
#[derive(PartialEq)]
pub enum Holding {
    Nothing,
    Index,
    Other,
}

/// Looks at the file or the object at `path`.
pub fn examine(path: &Path, options: &OpenOptions) -> Result<Holding> {
    if options.remote_for(path).is_none() && !path.is_file() {
        return Ok(Holding::Nothing);
    }
    match Part::open_path(path, options) {
        Err(Error::Io { error, .. }) if error.kind() == ErrorKind::NotFound => Ok(Holding::Nothing),
        Err(error) => Err(error),
        Ok(file) if file.input.len() == 0 => Ok(Holding::Nothing),
        Ok(file) if looks_like_index(&file.input).with_path(file.name())? => Ok(Holding::Index),
        Ok(_) => Ok(Holding::Other),
    }
}

/// The indexes of one part, and what hashes that part.
struct Audit {
    number: usize,
    indexes: Vec<(Candidate, PortableIndex)>,
    hashing: Arc<Hashing>,
}

/// Scans `parts` in full, for a check. Each index that one of them has, and that is not right, is a finding.
pub fn scan_and_compare(parts: &[Part], pass: &Pass, options: &OpenOptions) -> Result<ScanResult> {
    let mut prepared = parts.to_vec();
    let mut audits = Vec::new();
    let mut findings = Vec::new();
    for (number, part) in parts.iter().enumerate().filter(|(_, part)| part.digests.is_none()) {
        let indexes = read_indexes(part, options, &mut findings)?;
        if indexes.is_empty() {
            continue;
        }
        let has_digests = indexes.iter().any(|(_, index)| index.has_digests());
        let detail = if has_digests { Detail::HeadersAndDigests } else { Detail::Headers };
        let (recorded, hashing) = prepare(part, detail).with_path(part.name())?;
        prepared[number] = recorded;
        audits.push(Audit { number, indexes, hashing });
    }
    let mut scanned = super::scan::scan(&prepared, pass)?;
    // No index agrees with an archive that is damaged, and the damage is what the user needs to hear of.
    if scanned.index.findings.has_errors() {
        return Ok(scanned);
    }
    for audit in &audits {
        let recording = scanned.index.recordings[audit.number].take().expect("the part was set to be recorded");
        let part = &parts[audit.number];
        let table = Arc::new(scanned.index.seek_tables[audit.number].clone());
        let stream = Decompressed::new(&part.input, table, Spill::default(), &BlockCache::new(None));
        let evidence = audit.hashing.finish().and_then(|hashes| Evidence::new(recording, hashes, stream));
        let evidence = evidence.with_path(part.name())?;
        for (candidate, index) in &audit.indexes {
            if let Err(error) = evidence.require_agreement(index, &part.input) {
                findings.push(finding_for(part, candidate, error)?);
            }
        }
    }
    findings.into_iter().for_each(|finding| scanned.index.findings.push(finding));
    Ok(scanned)
}

/// Every index of `part` that can be read. The others are added to `findings`.
fn read_indexes(
    part: &Part,
    options: &OpenOptions,
    findings: &mut Vec<Finding>,
) -> Result<Vec<(Candidate, PortableIndex)>> {
    let finder = Finder::new(part, options)?;
    let mut indexes = Vec::new();
    for candidate in [finder.named()?, finder.at_end(), finder.beside()?].into_iter().flatten() {
        match candidate.require_well_formed().and_then(|()| candidate.read(&part.input)) {
            Ok(index) => indexes.push((candidate, index)),
            Err(error) => findings.push(finding_for(part, &candidate, error)?),
        }
    }
    Ok(indexes)
}

fn finding_for(part: &Part, candidate: &Candidate, error: io::Error) -> Result<Finding> {
    let Some(cause) = candidate.explain(&error) else { return Err(Error::io(part.name(), error)) };
    Ok(Finding::new(if is_caused_by::<LaterVersion>(&error) { Code::UnusedIndex } else { Code::BadIndex }, cause))
}
