//! Validating an archive and reporting all that was found.

use crate::blob::store::Remote;
use crate::compress::format::Codec;
use crate::model::code::{Code, Severity};
use crate::model::error::{Error, Result};
use crate::model::finding::Finding;
use crate::model::limits::Quotas;
use crate::snapshot::Snapshot;
use crate::snapshot::open::opened::Purpose;
use crate::snapshot::options::{OpenOptions, Validation};
use crate::snapshot::source::Source;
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

/// Reads `archive` through, never from the cache, and resolves every link.
///
/// With `strict`, it refuses whatever a strict restorer would. A refused archive is a [`Report`] too. An error means
/// that the check could not be made.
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
pub fn check(archive: impl Into<Source>, options: &OpenOptions, strict: bool) -> Result<Report> {
    let archive = archive.into();
    if archive.as_directory(options)?.is_some() && options.image.is_none() {
        return Err(Error::NotAnArchive { path: archive.name().into_owned(), found: "a directory" });
    }
    let purpose = if strict { Purpose::StrictCheck } else { Purpose::Check };
    let (mut report, findings) = match Snapshot::open_as_is(&archive, options, purpose) {
        Ok(snapshot) => describe(&snapshot, options),
        // An image can be refused before there is a tree.
        Err(Error::Refused { first, .. }) => {
            (Report { counts: [(first.code, 1)].into(), ..Report::default() }, vec![*first])
        }
        Err(error) => return Err(error),
    };
    let is_reported = |code: Code| strict || code.severity() > Severity::Note;
    report.counts.retain(|&code, _| is_reported(code));
    for finding in findings.into_iter().filter(|finding| is_reported(finding.code)) {
        let severity = if strict { Severity::Error } else { finding.code.severity() };
        report.findings.push((severity, finding));
    }
    report.accepted = report.findings.iter().all(|&(severity, _)| severity < Severity::Error);
    Ok(report)
}

/// A report with no verdict yet, and the findings of every severity.
fn describe(snapshot: &Snapshot, options: &OpenOptions) -> (Report, Vec<Finding>) {
    let mut findings: Vec<Finding> = snapshot.all_findings().iter().cloned().collect();
    let mut counts = snapshot.all_findings().counts().clone();
    // In a part of a tree, links would be judged by what is missing from it.
    if options.salvage || !snapshot.all_findings().has_errors() {
        for finding in snapshot.link_findings() {
            *counts.entry(finding.code).or_default() += 1;
            findings.push(finding);
        }
    }
    let report = Report {
        counts,
        members: snapshot.summary().members,
        size: snapshot.summary().size,
        compression: snapshot.seek_tables().map(|table| table.codec).collect(),
        has_checksums: snapshot.seek_tables().all(|table| table.has_checksums),
        suggested_root: snapshot.suggested_root(),
        is_image: snapshot.looks_like_image(),
        ..Report::default()
    };
    (report, findings)
}

/// Whether the file or the object `name` has contents that do not start as a tar does, compressed or not.
///
/// One that is damaged further on is still an archive. Of an object that cannot be read, nothing is assumed.
pub fn is_other_than_archive(name: &Path, remote: Option<&Remote>) -> bool {
    let options = OpenOptions {
        quotas: Quotas::FIRST_MEMBER,
        remote: remote.cloned(),
        validation: Validation::Full,
        ..OpenOptions::default()
    };
    let is_remote = options.remote_for(name).is_some();
    if !is_remote && !name.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return false;
    }
    match Snapshot::open_as_is(&name.into(), &options, Purpose::Read) {
        Ok(snapshot) => {
            snapshot.all_findings().has(Code::NotTar) && snapshot.seek_tables().any(|table| table.stored_len > 0)
        }
        // A checkpoint can be refused for its base.
        Err(error) => !is_remote && !matches!(error, Error::Refused { .. }),
    }
}
