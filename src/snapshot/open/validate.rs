//! Reading one tar stream through, and joining what its codec, its scanner and its digests say of it.

use super::digest::{self, Digests, HashedStream};
use super::opened::{Context, Purpose};
use super::part::Part;
use crate::blob::stream::Stream;
use crate::compress::cache::BlockCache;
use crate::compress::decompressed::Decompressed;
use crate::compress::feed::{DecodeOptions, Fault};
use crate::compress::format::Codec;
use crate::compress::scan::Decoded;
use crate::compress::seek_table::SeekTable;
use crate::compress::spill::Spill;
use crate::compress::zeros;
use crate::host::accounts::Accounts;
use crate::index::portable::record::{self, Recording};
use crate::model::code::{Code, Severity};
use crate::model::finding::{Finding, Findings, Subject};
use crate::model::hint::Hint;
use crate::model::limits::Quotas;
use crate::model::member::Member;
use crate::model::path::Escaped;
use crate::model::record::PackRecord;
use crate::model::strict;
use crate::snapshot::options::OpenOptions;
use crate::tar::not_tar::OtherFormat;
use crate::tar::scan::state::{ScanOptions, Scanned};
use crate::tar::{self, block};
use crate::work::monitor::Monitor;
use crate::work::parallel;
use std::ops::Range;
use std::sync::Arc;
use std::{io, iter};

/// Takes a member, and returns whether to go on.
pub type TakeMember<'a> = &'a mut (dyn FnMut(&mut Member) -> bool + Send);

/// Whether the parts of a scan are one archive, or layers whose whiteouts count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stacking {
    Single,
    Layers,
}

/// All that the result of a scan depends on, besides the bytes.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub stacking: Stacking,
    pub strip_components: usize,
    pub ignore_zeros: bool,
    pub salvage: bool,
    pub quotas: Quotas,
}

/// How one scan is made.
#[derive(Clone)]
pub struct Pass {
    pub recipe: Recipe,
    pub purpose: Purpose,
    pub monitor: Monitor,
    pub searches_for_seek_points: bool,
    pub keeps_long_segments: bool,
}

impl Pass {
    pub fn new(stacking: Stacking, context: &Context<'_>) -> Pass {
        let &OpenOptions { ignore_zeros, salvage, quotas, .. } = context.options;
        Pass {
            recipe: Recipe { stacking, strip_components: context.strip_components, ignore_zeros, salvage, quotas },
            purpose: context.purpose,
            monitor: context.options.monitor.clone(),
            // An image's layers are read out of the archive that holds them, even by a check.
            searches_for_seek_points: !context.purpose.is_check() || context.options.image.is_some(),
            keeps_long_segments: context.options.read_all && stacking == Stacking::Single,
        }
    }

    /// How to scan an ordinary file.
    pub fn scan_options(&self) -> ScanOptions {
        let Recipe { ignore_zeros, salvage, quotas, .. } = self.recipe;
        ScanOptions { ignore_zeros, salvage, has_digest: false, is_device: false, quotas }
    }

    /// An empty list for the findings about `part`, which may be a `layer`.
    pub fn findings_about(&self, part: &Part, layer: Option<usize>) -> io::Result<Findings> {
        // The zeros of a stopped download decode to all kinds of damage. Salvage takes them off first.
        let may_be_unfinished = !self.recipe.salvage && part.index.is_none();
        let is_unfinished = may_be_unfinished && part.codec()?.is_some() && zeros::looks_unfinished(&part.input)?;
        Ok(self.purpose.findings(Subject { layer, hint_for_errors: is_unfinished.then_some(Hint::FinishDownload) }))
    }
}

/// What reading one stream has shown, but for its members.
pub struct Validated {
    pub table: SeekTable,
    pub spill: Spill,
    pub findings: Findings,
    pub accounts: Accounts,
    pub record: PackRecord,
    /// What was taken down for a portable index, if the part asked for that.
    pub recording: Option<Recording>,
}

/// Reads `part` through, and hands each member to `take`. Its findings are added to the empty list `findings`.
pub fn validate(part: &Part, pass: &Pass, mut findings: Findings, take: TakeMember<'_>) -> io::Result<Validated> {
    let Recipe { salvage, quotas, .. } = pass.recipe;
    let has_digest = part.digests.is_some();
    let options = ScanOptions { has_digest, is_device: part.is_device, ..pass.scan_options() };
    let on_member = |member: &mut Member, findings: &mut Findings| {
        if pass.purpose == Purpose::StrictCheck {
            for finding in strict::findings(member) {
                findings.push(finding.with_offset(member.offset));
            }
        }
        take(member)
    };
    let mut recording = None;
    let scan = |stream: &mut dyn Stream| {
        let scan_tar = |stream: &mut dyn Stream| tar::scan::scan(stream, options, &mut findings, on_member);
        let (scanned, recorded) = record::during(stream, part.to_record, scan_tar)?;
        recording = recorded;
        Ok(scanned)
    };
    let (scanned, decoded, digests) = match &part.digests {
        Some(expected) => read_and_hash(part, expected, pass, scan)?,
        None => read_through(part, pass, scan).map(|(scanned, decoded)| (scanned, decoded, None))?,
    };

    let is_decoded = decoded.faults.iter().all(|fault| fault.code.severity() < Severity::Error);
    let mut findings = join_findings(part, &decoded, &scanned, findings);
    let Decoded { mut table, spill, .. } = decoded;
    if salvage {
        mark_zeros_as_damaged(part, &mut table, &scanned.before_zeros)?;
    }
    if let Some((expected, found)) = part.digests.as_ref().zip(digests) {
        match judge_digests(expected, &found, is_decoded) {
            // The codec has said what is wrong, and nothing is served.
            Some(_) if !is_decoded && !salvage && found.stored == expected.stored => {}
            Some(finding) => {
                // Whatever else seemed wrong with it follows from this.
                findings = findings.empty_copy();
                findings.push(finding);
                table.damaged = iter::once(0..table.len).collect();
            }
            None => {
                table.damaged.clear();
                table.has_checksums = true;
            }
        }
    } else if has_digest && !findings.has(Code::QuotaPassed) {
        findings.push(Finding::too_large(quotas.size));
    }
    Ok(Validated { table, spill, findings, accounts: scanned.accounts, record: scanned.record, recording })
}

/// Gives `read` the tar stream of `part`, compressed or not, or as much of it as its portable index holds.
fn read_through<T: Send>(
    part: &Part,
    pass: &Pass,
    read: impl FnOnce(&mut dyn Stream) -> io::Result<T> + Send,
) -> io::Result<(T, Decoded)> {
    if let Some(index) = &part.index {
        let result = index.replay(&part.input, &pass.monitor, read)?;
        return Ok((result, Decoded { table: index.table.clone(), spill: Spill::default(), faults: Vec::new() }));
    }
    let _planned = part.input.plan_whole();
    let Some(codec) = part.codec()? else {
        let result = tar::plain::scan(&part.input, &pass.monitor, read);
        part.input.verify()?;
        let table = SeekTable::plain(part.input.len());
        return Ok((result?, Decoded { table, spill: Spill::default(), faults: Vec::new() }));
    };
    let options = DecodeOptions {
        monitor: &pass.monitor,
        salvage: pass.recipe.salvage,
        searches_for_seek_points: pass.searches_for_seek_points || part.to_record.is_some(),
        keeps_long_segments: pass.keeps_long_segments,
        size_quota: pass.recipe.quotas.size,
    };
    crate::compress::scan::scan(&part.input, codec, options, read)
}

/// Scans a layer of an image, and hashes it in the algorithms of `expected`, unless it goes on past the quota.
fn read_and_hash(
    part: &Part,
    expected: &Digests,
    pass: &Pass,
    scan: impl FnOnce(&mut dyn Stream) -> io::Result<Scanned> + Send,
) -> io::Result<(Scanned, Decoded, Option<Digests>)> {
    let is_compressed = part.codec()?.is_some();
    let hash_file = || {
        let stored = expected.stored.as_ref().map(|stored| digest::of(&part.input, stored)).transpose()?;
        let diff_id = match &stored {
            _ if is_compressed => None,
            Some(stored) if digest::are_comparable(stored, &expected.diff_id) => Some(stored.clone()),
            _ => Some(digest::of(&part.input, &expected.diff_id)?),
        };
        io::Result::Ok((stored, diff_id))
    };
    let scan_and_hash = |stream: &mut dyn Stream| {
        if !is_compressed {
            return Ok((scan(stream)?, None));
        }
        let mut hashed = HashedStream::new(stream, &expected.diff_id);
        let scanned = scan(&mut hashed)?;
        Ok((scanned, hashed.finish(pass.recipe.quotas.size)?))
    };
    let (of_file, read) = parallel::both(hash_file, || read_through(part, pass, scan_and_hash));
    let ((scanned, diff_id_of_stream), decoded) = read?;
    let (stored, diff_id_of_file) = of_file?;
    let digests = diff_id_of_file.or(diff_id_of_stream).map(|diff_id| Digests { stored, diff_id });
    Ok((scanned, decoded, digests))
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
fn mark_zeros_as_damaged(part: &Part, table: &mut SeekTable, members: &[Range<u64>]) -> io::Result<()> {
    if members.is_empty() {
        return Ok(());
    }
    let stream = Decompressed::new(&part.input, Arc::new(table.clone()), Spill::default(), &BlockCache::new(None));
    for data in members.iter().filter(|&data| stream.is_sound(data.clone())) {
        let start = zeros::start_of_zeros(data.clone(), |buffer, offset| stream.read_exact_at(buffer, offset))?;
        if start < data.end {
            table.damaged.push(start..data.end);
        }
    }
    table.damaged.sort_by_key(|range| range.start);
    Ok(())
}

/// The findings of the codec and of the scanner, with one finding for each fault.
///
/// To the scanner, a stream that the codec gave up on just ends. So what it says of that end counts only if the codec
/// has nothing to say.
fn join_findings(part: &Part, decoded: &Decoded, scanned: &Scanned, of_scanner: Findings) -> Findings {
    let mut findings = of_scanner.empty_copy();
    let hint_if_split = || part.second_part().map(Hint::JoinParts);
    for Fault { code, cause, offset } in &decoded.faults {
        let (member, hint) = match (code, &scanned.early_end) {
            (Code::Truncated, Some(early_end)) => (early_end.member.clone(), hint_if_split()),
            (Code::Truncated, None) => (None, hint_if_split()),
            _ => (None, None),
        };
        findings.push(Finding { member, offset: *offset, ..Finding::new(*code, cause).with_hint(hint) });
    }
    let has_codec_failed = findings.has_errors();
    findings.append(of_scanner);
    if let Some(early_end) = scanned.early_end.as_ref().filter(|_| !has_codec_failed) {
        findings.push(early_end.clone().with_hint(hint_if_split()));
    }
    let had_too_little_to_judge = has_codec_failed && decoded.table.len < block::SIZE as u64;
    if let Some(format) = scanned.other_format.filter(|_| !had_too_little_to_judge) {
        findings.push(not_a_tar(format, decoded.table.codec));
    }
    findings
}

fn not_a_tar(format: OtherFormat, codec: Option<Codec>) -> Finding {
    let subject = match codec {
        Some(codec) => format!("it is {} data, and what that holds is", codec.name()),
        None => "it is".into(),
    };
    let hint = format.decoder.map(|command| Hint::PipeThrough(command.into()));
    Finding::new(Code::NotTar, format!("not a tar archive: {subject} {}", format.description)).with_hint(hint)
}
