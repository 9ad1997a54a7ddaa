//! Validating an archive and reporting all that was found.

use super::Snapshot;
use super::options::OpenOptions;
use super::validate::Purpose;
use crate::compress::Codec;
use crate::model::code::{Code, Severity};
use crate::model::error::{Error, Result};
use crate::model::finding::Finding;
use crate::model::limits::Quotas;
use crate::model::path;
use crate::tree::links;
use std::collections::BTreeMap;
use std::path::Path;

/// What [`check`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Whether the archive passed.
    pub accepted: bool,
    /// Each finding: all that concern links, and the first 100,000 of each other kind.
    pub findings: Vec<(Severity, Finding)>,
    /// How many there are of each kind.
    pub counts: BTreeMap<Code, u64>,
    /// The members of the tree, with implied directories.
    pub members: u64,
    /// The length of its files.
    pub size: u64,
    /// The compression of the archive, or of each layer.
    pub compression: Vec<Option<Codec>>,
    /// Whether a checksum or a digest covered all of the files' contents. If not, only the structure was checked.
    pub has_checksums: bool,
    /// A root under which absolute links would resolve, if none is known.
    pub suggested_root: Option<Vec<u8>>,
    /// Whether it is a container image that was not opened as one.
    pub is_image: bool,
}

/// Reads `archive` through, never from the cache, and resolves every link. `strict` refuses whatever a strict restorer would.
///
/// A refused archive is a [`Report`]; an error means that the check could not be made.
///
/// ```
/// # let file = tempfile::NamedTempFile::new()?;
/// # std::fs::write(&file, "PK\x03\x04")?;
/// # let archive = file.path();
/// let report = tarview::check(archive, &tarview::OpenOptions::default(), false)?;
/// assert!(!report.accepted);
/// assert_eq!(report.findings[0].1.cause, "not a tar archive: it is a zip archive");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn check(archive: impl AsRef<Path>, options: &OpenOptions, strict: bool) -> Result<Report> {
    let archive = archive.as_ref();
    if archive.is_dir() && options.image.is_none() {
        return Err(Error::NotAnArchive { path: path::bytes(archive).to_vec(), found: "a directory" });
    }
    let mut report = Report::default();
    let mut found = match Snapshot::load(archive, options, Purpose::Check { strict }) {
        Ok(snapshot) if snapshot.require_accepted(archive, options).is_err() => {
            describe(snapshot, options, &mut report)
        }
        Ok(snapshot) => describe(snapshot.narrow(archive, options)?, options, &mut report),
        // An image is refused before there is a tree.
        Err(Error::Refused { first, .. }) => {
            report.counts.insert(first.code, 1);
            vec![*first]
        }
        Err(error) => return Err(error),
    };
    let counts = |code: Code| strict || code.severity() > Severity::Note;
    found.retain(|finding| counts(finding.code));
    report.counts.retain(|&code, _| counts(code));
    report.findings = found
        .into_iter()
        .map(|finding| (if strict { Severity::Error } else { finding.code.severity() }, finding))
        .collect();
    report.accepted = report.findings.iter().all(|&(severity, _)| severity < Severity::Error);
    Ok(report)
}

fn describe(snapshot: Snapshot, options: &OpenOptions, report: &mut Report) -> Vec<Finding> {
    let tree = &snapshot.tree;
    (report.members, report.size, report.counts) =
        (tree.summary.members, tree.summary.size, snapshot.findings.counts().clone());
    (report.suggested_root, report.is_image) = (snapshot.suggested_root(), snapshot.looks_like_image());
    report.compression = snapshot.sources().iter().map(|source| source.layout.codec).collect();
    report.has_checksums = snapshot.sources().iter().all(|source| source.layout.has_checksums);
    let mut links = Vec::new();
    // In a part of a tree, links would be judged by what is missing from it.
    if options.salvage || !snapshot.findings.has_errors() {
        let mut resolver = snapshot.resolver.lock();
        for link in tree.doubtful_links() {
            if let Some(findings) = links::judge_link(&mut resolver, tree, link) {
                *report.counts.entry(findings.code).or_default() += 1;
                let layer = snapshot.is_layered().then_some(tree.node(link).layer.into());
                links.push(Finding {
                    layer,
                    ..findings.with_member(&tree.path(link)).with_offset(tree.node(link).offset())
                });
            }
        }
    }
    snapshot.findings.iter().cloned().chain(links).collect()
}

/// Whether `file` has contents, and they do not start as a tar does, compressed or not. One that is damaged further on
/// is still an archive.
pub fn is_other_than_archive(file: &Path) -> bool {
    let quotas = Quotas { members: 0, size: 1 << 20 };
    let options = OpenOptions { quotas, cache: None, ..OpenOptions::default() };
    let has_contents = file.metadata().is_ok_and(|found| found.len() > 0);
    has_contents
        && Snapshot::load(file, &options, Purpose::Read).map_or(true, |snapshot| snapshot.findings.has(Code::NotTar))
}
