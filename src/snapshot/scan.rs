//! Building the tree of an archive, or of a stack of layers, while each stream is validated.

use super::options::OpenOptions;
use super::part::Part;
use super::validate::{self, Purpose, Take, Validated};
use crate::compress::{self, Pass};
use crate::host::accounts::Accounts;
use crate::index::Scan;
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::{Finding, Subject};
use crate::model::hint::Hint;
use crate::model::limits;
use crate::model::member::Member;
use crate::model::record::{PackRecord, Text};
use crate::tree::{Builder, LayerKind, links};
use crate::work::parallel;
use crossbeam_channel::Receiver;
use std::io;
use std::mem::replace;

/// Members handed to the builder at a time.
const BATCH: usize = 512;
/// A member that weighs more than this ends its batch, so that few such wait at once.
const HEAVY: usize = 16 * 1024;

/// Scans `parts`, as a stack of layers if `layered`.
pub fn scan(parts: &[Part], layered: bool, options: &OpenOptions, purpose: Purpose) -> Result<Scan> {
    options.monitor.expect("validating", parts.iter().map(|part| part.input.len()).sum());
    let mut builder = Builder::new(options.quotas.members, options.strip_components);
    let (mut layouts, mut findings, mut accounts) =
        (Vec::new(), purpose.findings(Subject::default()), Accounts::default());
    let mut record = PackRecord::default();
    let findings_for = |part: &Part, layer| {
        let is_unfinished = !options.salvage && compress::looks_unfinished(&part.input)?;
        io::Result::Ok(
            purpose.findings(Subject { layer, hint_for_errors: is_unfinished.then_some(Hint::FinishDownload) }),
        )
    };
    let read = |part: &Part, layer, take: Take<'_>| {
        let pass = Pass {
            monitor: &options.monitor,
            salvage: options.salvage,
            // An image's layers are read out of the archive that holds them, even by `check`.
            finds_entries: purpose == Purpose::Read || options.image.is_some(),
            keeps: options.read_all && !layered,
            size_quota: options.quotas.size,
        };
        validate::part(part, pass, options, purpose, findings_for(part, layer)?, take)
    };
    if layered {
        let collect = |(layer, part)| {
            let mut members = Vec::new();
            let validated = read(part, Some(layer), &mut |member| {
                members.push(member.clone());
                true
            });
            (part, members, validated)
        };
        let mut has_room = true;
        parallel::ordered_map(parts.iter().enumerate(), limits::LAYERS, collect, |(part, members, validated)| {
            let Validated { layout, findings: mut found, accounts: named, record: own } =
                validated.with_path(&part.name)?;
            // To a container runtime, a listing means nothing.
            let is_dump = part.digests.is_none() && members.iter().any(|member| member.listing.is_some());
            let kind = if is_dump { LayerKind::Dump } else { LayerKind::Oci };
            has_room =
                has_room && builder.add_layer(layouts.len() as u8, kind, &members, &mut found).with_path(&part.name)?;
            findings.append(found);
            accounts.extend(named);
            record.merge(own);
            layouts.push(layout);
            Ok::<(), Error>(())
        })?;
    } else {
        let mut placed = findings_for(&parts[0], None).with_path(&parts[0].name)?;
        let validated = build_meanwhile(|member| builder.add(member, &mut placed), |take| read(&parts[0], None, take));
        let validated = validated.with_path(&parts[0].name)?;
        findings.append(validated.findings);
        findings.append(placed);
        accounts = validated.accounts;
        record = validated.record;
        layouts.push(validated.layout);
    }
    for path in &record.changing {
        let cause = "it kept changing while it was packed, so it may hold no state that it ever had";
        findings.push(Finding::new(Code::KeptChanging, cause).with_member(&path.0));
    }
    if options.strip_components > 0 {
        record = record.below(builder.stripped_tops());
    }
    let excluded = builder.settle_dumps(&mut findings).with_path(parts.first().map_or(b"", |part| &part.name))?;
    record.omitted.extend(excluded.into_iter().map(Text));
    let tree = links::finish_tree(builder);
    if tree.summary.size > options.quotas.size && !findings.has(Code::QuotaPassed) {
        findings.push(Finding::too_large(options.quotas.size));
    }
    Ok(Scan { tree, layouts, findings, accounts, record })
}

/// Runs `scan`, while another thread hands the members that it finds to `add`, until that returns false.
fn build_meanwhile<T>(
    mut add: impl FnMut(&Member) -> io::Result<bool> + Send,
    scan: impl FnOnce(Take<'_>) -> io::Result<T>,
) -> io::Result<T> {
    // Batches go round, and their members with them, so that names are not allocated again.
    let (emptied, to_fill) = crossbeam_channel::unbounded();
    let build = move |batches: Receiver<(Vec<Member>, usize)>| {
        for (batch, count) in batches {
            for member in &batch[..count] {
                if !add(member)? {
                    return Ok(());
                }
            }
            let _ = emptied.send(batch);
        }
        io::Result::Ok(())
    };
    let scan = move |send: parallel::Outlet<'_, _>| {
        let (mut batch, mut count) = (Vec::new(), 0);
        let scanned = scan(&mut |member| {
            batch.resize_with(batch.len().max(count + 1), Member::default);
            batch[count].take_from(member);
            count += 1;
            let has_room = count < BATCH && batch[count - 1].heap_size() <= HEAVY;
            has_room || send((replace(&mut batch, to_fill.try_recv().unwrap_or_default()), replace(&mut count, 0)))
        });
        send((batch, count));
        scanned
    };
    let (scanned, built) = parallel::pipe(4, scan, build)?;
    built.and(scanned)
}
