//! Reading one tar stream through, and joining what its codec, its scanner and its digests say of it.

use super::digest::{self, Digests, HashedStream};
use super::options::OpenOptions;
use super::part::Part;
use crate::compress::{self, BlockCache, Codec, Layout, Pass, Source, Stream};
use crate::host::accounts::Accounts;
use crate::model::code::{Code, Severity};
use crate::model::finding::{Finding, Findings, Subject};
use crate::model::hint::Hint;
use crate::model::member::Member;
use crate::model::path::Escaped;
use crate::model::record::PackRecord;
use crate::model::{strict, tar_block};
use crate::tar;
use crate::tar::scan::state::{ScanOptions, Scanned};
use crate::work::parallel;
use std::io;
use std::ops::Range;
use std::sync::Arc;

/// Takes a member, and returns whether to go on.
pub type Take<'a> = &'a mut (dyn FnMut(&mut Member) -> bool + Send);

/// What an archive is opened for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Read,
    /// The archive itself is read, and all findings are kept.
    Check {
        strict: bool,
    },
}

impl Purpose {
    /// An empty list for the findings about `subject`.
    pub fn findings(self, subject: Subject) -> Findings {
        let most_of_a_code = if self == Purpose::Read { 100 } else { 100_000 };
        Findings::new(most_of_a_code, subject)
    }
}

/// What reading one stream has shown, but for its members.
pub struct Validated {
    pub layout: Layout,
    pub findings: Findings,
    pub accounts: Accounts,
    pub record: PackRecord,
}

/// Reads `part` through, and hands each member to `take`.
pub fn part(
    part: &Part,
    pass: Pass<'_>,
    options: &OpenOptions,
    purpose: Purpose,
    mut findings: Findings,
    take: Take<'_>,
) -> io::Result<Validated> {
    let scan_options = ScanOptions {
        ignore_zeros: options.ignore_zeros,
        salvage: options.salvage,
        has_digest: part.digests.is_some(),
        is_device: part.is_device,
        quotas: options.quotas,
    };
    let scan = |stream: &mut dyn Stream| {
        tar::scan::scan(stream, scan_options, &mut findings, |member, findings| {
            if purpose == (Purpose::Check { strict: true }) {
                strict::findings(member)
                    .into_iter()
                    .for_each(|finding| findings.push(finding.with_offset(member.offset)));
            }
            take(member)
        })
    };
    let (scanned, mut layout, faults, hashes) = match &part.digests {
        Some(digests) => scan_layer(part, digests, pass, scan)?,
        None => {
            compress::scan(&part.input, pass, scan).map(|(scanned, layout, faults)| (scanned, layout, faults, None))?
        }
    };
    let is_decoded = faults.iter().all(|fault| fault.code.severity() < Severity::Error);
    let mut findings = explain(part, findings, &scanned, faults, &layout);
    if options.salvage {
        mark_zeros_as_damaged(part, &mut layout, &scanned.before_zeros)?;
    }
    if let Some((expected, found)) = part.digests.as_ref().zip(hashes) {
        match judge_digests(expected, &found, is_decoded) {
            // The codec has said what is wrong, and nothing is served.
            Some(_) if !is_decoded && !options.salvage && found.stored == expected.stored => {}
            Some(finding) => {
                // Whatever else seemed wrong with it follows from this.
                findings = findings.empty_copy();
                findings.push(finding);
                layout.damaged = std::iter::once(0..layout.len).collect();
            }
            None => (layout.damaged, layout.has_checksums) = (Vec::new(), true),
        }
    } else if part.digests.is_some() && !findings.has(Code::QuotaPassed) {
        findings.push(Finding::too_large(options.quotas.size));
    }
    Ok(Validated { layout, findings, accounts: scanned.accounts, record: scanned.record })
}

/// Scans a layer of an image, and hashes it in the algorithms of `expected`, unless it goes on past the quota.
fn scan_layer(
    part: &Part,
    expected: &Digests,
    pass: Pass<'_>,
    scan: impl FnOnce(&mut dyn Stream) -> io::Result<Scanned> + Send,
) -> io::Result<(Scanned, Layout, Vec<Finding>, Option<Digests>)> {
    let is_compressed = Codec::of(&part.input)?.is_some();
    let hash_file = || {
        let stored = expected.stored.as_ref().map(|stored| digest::of(&*part.input, stored)).transpose()?;
        let diff_id = match &stored {
            _ if is_compressed => None,
            Some(stored) if digest::are_comparable(stored, &expected.diff_id) => Some(stored.clone()),
            _ => Some(digest::of(&*part.input, &expected.diff_id)?),
        };
        io::Result::Ok((stored, diff_id))
    };
    let scan_and_hash = |stream: &mut dyn Stream| {
        if !is_compressed {
            return Ok((scan(stream)?, None));
        }
        let mut hashed = HashedStream::new(stream, &expected.diff_id);
        Ok((scan(&mut hashed)?, hashed.finish(pass.size_quota)?))
    };
    let (of_file, read) = parallel::both(hash_file, || compress::scan(&part.input, pass, scan_and_hash));
    let ((scanned, of_stream), layout, faults) = read?;
    let (stored, diff_id) = of_file?;
    Ok((scanned, layout, faults, diff_id.or(of_stream).map(|diff_id| Digests { stored, diff_id })))
}

/// What is wrong with a layer that hashes to `found`. `is_decoded` says that its compression was sound.
fn judge_digests(expected: &Digests, found: &Digests, is_decoded: bool) -> Option<Finding> {
    let differs = |found: &str, expected: &str| {
        format!("the layer's digest is {found}, and the image says {}", Escaped(expected.as_bytes()))
    };
    match (&found.stored, &expected.stored) {
        (Some(found), Some(expected)) if found != expected => {
            Some(Finding::new(Code::BadDigest, differs(found, expected)))
        }
        _ if found.diff_id == expected.diff_id => None,
        // The file is the one that the manifest means, so nothing is damaged that salvage could pass over.
        (Some(_), _) if is_decoded => {
            let digests = differs(&found.diff_id, &expected.diff_id);
            let cause = format!("the manifest lists other layers than the configuration's diff_ids do: {digests}");
            Some(Finding::new(Code::BadImage, cause))
        }
        _ => Some(Finding::new(Code::BadDigest, differs(&found.diff_id, &expected.diff_id))),
    }
}

/// Marks the zeros at the end of each of `members`, which may stand for bytes that never came.
fn mark_zeros_as_damaged(part: &Part, layout: &mut Layout, members: &[Range<u64>]) -> io::Result<()> {
    if members.is_empty() {
        return Ok(());
    }
    let source = Source::new(part.input.clone(), Arc::new(layout.clone()), &BlockCache::new(None));
    for data in members {
        let len = data.end - data.start;
        if source.sound_len(data.start, len) == len {
            let zeros = compress::start_of_zeros(&source, data.clone())?..data.end;
            layout.damaged.extend(Some(zeros).filter(|zeros| !zeros.is_empty()));
        }
    }
    layout.damaged.sort_by_key(|range| range.start);
    Ok(())
}

fn explain(part: &Part, of_scanner: Findings, scanned: &Scanned, faults: Vec<Finding>, table: &Layout) -> Findings {
    let mut findings = of_scanner.empty_copy();
    let has_codec_failed = faults.iter().any(|fault| fault.code.severity() == Severity::Error);
    let if_split = || part.second_part().map(Hint::JoinParts);
    for fault in faults {
        if fault.code == Code::Truncated {
            let cut_member = scanned.early_end.as_ref().filter(|end| end.code == Code::Truncated);
            findings
                .push(Finding { member: cut_member.and_then(|end| end.member.clone()), ..fault }.with_hint(if_split()));
        } else {
            findings.push(fault);
        }
    }
    findings.append(of_scanner);
    if let Some(early_end) = scanned.early_end.clone().filter(|_| !has_codec_failed) {
        findings.push(early_end.with_hint(if_split()));
    }
    if let Some(format) = scanned.other_format.filter(|_| !has_codec_failed || table.len >= tar_block::SIZE as u64) {
        let subject =
            table.codec.map_or("it is".into(), |codec| format!("it is {} data, and what that holds is", codec.name()));
        let hint = format.decoder.map(|command| Hint::PipeThrough(command.into()));
        findings.push(
            Finding::new(Code::NotTar, format!("not a tar archive: {subject} {}", format.description)).with_hint(hint),
        );
    }
    findings
}
