//! Building the tree of an archive, or of a stack of layers, while each stream is validated.

use super::part::Part;
use super::validate::{Pass, Recipe, Stacking, TakeMember, Validated, validate};
use crate::compress::spill::Spill;
use crate::host::accounts::Accounts;
use crate::index::load::Index;
use crate::model::code::Code;
use crate::model::error::{Error, Result, WithPath};
use crate::model::finding::{Finding, Subject};
use crate::model::limits;
use crate::model::member::Member;
use crate::model::record::{Lineage, PackRecord, Text, WhiteoutExceptions};
use crate::tree::build::Builder;
use crate::tree::build::layers::LayerKind;
use crate::tree::build::member_log::MemberLog;
use crate::tree::links;
use crate::work::parallel::{self, Outlet};
use crossbeam_channel::Receiver;
use std::{io, mem};

/// Members handed to the builder at a time.
const BATCH: usize = 512;
/// A member with more bytes than this on the heap ends its batch, so that few such wait at once.
const LARGE_MEMBER: usize = 16 * 1024;

pub struct ScanResult {
    pub index: Index,
    /// For each part, the output that was kept.
    pub spills: Vec<Spill>,
}

pub fn scan(parts: &[Part], pass: &Pass) -> Result<ScanResult> {
    let Recipe { stacking, strip_components, quotas, .. } = pass.recipe;
    let len_of = |part: &Part| part.index.as_ref().map_or(part.input.len(), |index| index.table.len);
    pass.monitor.expect("validating", parts.iter().map(len_of).fold(0, u64::saturating_add));
    let mut builder = Builder::new(quotas.members, strip_components);
    let validated = match stacking {
        Stacking::Single => vec![add_archive(&mut builder, &parts[0], pass).with_path(parts[0].name())?],
        Stacking::Layers => add_layers(&mut builder, parts, pass)?,
    };
    if stacking == Stacking::Layers {
        for (number, (part, read)) in parts.iter().zip(&validated).enumerate() {
            if !is_sound_as_layer(&read.record.lineage, number, part) {
                return Err(Error::CheckpointAsLayer(part.name().to_vec()));
            }
        }
    }
    finish(builder, validated, pass).with_path(parts.first().map_or(b"", Part::name))
}

/// Puts together what each part has shown, once all members are in the `builder`.
pub fn finish(mut builder: Builder, validated: Vec<Validated>, pass: &Pass) -> io::Result<ScanResult> {
    let Recipe { strip_components, quotas, .. } = pass.recipe;
    let mut findings = pass.purpose.findings(Subject::default());
    let mut accounts = Accounts::default();
    let mut record = PackRecord::default();
    let mut seek_tables = Vec::new();
    let mut spills = Vec::new();
    let mut recordings = Vec::new();
    for part in validated {
        findings.append(part.findings);
        accounts.extend(part.accounts);
        record.merge(part.record);
        seek_tables.push(part.table);
        spills.push(part.spill);
        recordings.push(part.recording);
    }
    for path in &record.changing {
        let cause = "it kept changing while it was packed, so it may hold no state that it ever had";
        findings.push(Finding::new(Code::KeptChanging, cause).with_member(&path.0));
    }
    if strip_components > 0 {
        record = record.below(builder.stripped_tops());
    }
    let excluded = builder.settle_dumps(&mut findings)?;
    record.omitted.extend(excluded.into_iter().map(Text));
    let tree = links::finish_tree(builder);
    if tree.summary.size > quotas.size && !findings.has(Code::QuotaPassed) {
        findings.push(Finding::too_large(quotas.size));
    }
    let index = Index { tree, seek_tables, findings, accounts, record, identity_as_base: None, recordings };
    Ok(ScanResult { index, spills })
}

/// Whether `part`, which has this `lineage` and this `number` in a stack, means there what it is meant to.
fn is_sound_as_layer(lineage: &Lineage, number: usize, part: &Part) -> bool {
    let is_plain_oci = || number > 0 && lineage.whiteouts == Some(WhiteoutExceptions::default());
    // An image says by itself what its layers are.
    lineage.base.is_none() || part.digests.is_some() || is_plain_oci()
}

fn add_archive(builder: &mut Builder, archive: &Part, pass: &Pass) -> io::Result<Validated> {
    let no_findings = pass.findings_about(archive, None)?;
    let mut of_builder = no_findings.empty_copy();
    let add = |member: &Member| builder.add(member, &mut of_builder);
    let mut validated = build_meanwhile(add, |take| validate(archive, pass, no_findings.empty_copy(), take))?;
    validated.findings.append(of_builder);
    Ok(validated)
}

/// Reads the layers on several threads, and stacks each when those below it are in.
fn add_layers(builder: &mut Builder, layers: &[Part], pass: &Pass) -> Result<Vec<Validated>> {
    let read_layer = |(number, layer): (usize, &Part)| {
        let mut log = MemberLog::default();
        let findings = pass.findings_about(layer, Some(number))?;
        let validated = validate(layer, pass, findings, &mut |member| {
            log.push(member);
            true
        })?;
        io::Result::Ok((log, validated))
    };
    let mut stacked = Vec::new();
    let mut has_room = true;
    let stack_layer = |read: io::Result<(MemberLog, Validated)>| {
        let number = stacked.len();
        let layer = &layers[number];
        let (log, mut validated) = read.with_path(layer.name())?;
        // To a container runtime, a listing means nothing.
        let kind = if layer.digests.is_none() && log.has_listings() { LayerKind::Dump } else { LayerKind::Oci };
        if has_room {
            has_room = builder.add_layer(number as u8, kind, &log, &mut validated.findings).with_path(layer.name())?;
        }
        stacked.push(validated);
        Ok::<(), Error>(())
    };
    parallel::ordered_map(layers.iter().enumerate(), limits::LAYERS, read_layer, stack_layer)?;
    Ok(stacked)
}

/// Members on their way to the builder. Those from `len` on are spent, and are kept for their buffers.
#[derive(Default)]
struct Batch {
    members: Vec<Member>,
    len: usize,
}

impl Batch {
    /// Adds `member`, and returns whether there is room for more.
    fn push(&mut self, member: &mut Member) -> bool {
        if self.len == self.members.len() {
            self.members.push(Member::default());
        }
        let slot = &mut self.members[self.len];
        slot.take_from(member);
        self.len += 1;
        self.len < BATCH && slot.heap_size() <= LARGE_MEMBER
    }
}

/// Runs `scan`, while another thread hands the members that it finds to `add`, until that returns false.
///
/// With both on one thread, mounting a million members takes 32% longer.
fn build_meanwhile<T>(
    mut add: impl FnMut(&Member) -> io::Result<bool> + Send,
    scan: impl Fn(TakeMember<'_>) -> io::Result<T>,
) -> io::Result<T> {
    // Batches go round, so that names are not allocated again.
    let (recycle, recycled) = crossbeam_channel::unbounded();
    let build = |batches: Receiver<Batch>| {
        for batch in batches {
            for member in &batch.members[..batch.len] {
                if !add(member)? {
                    return Ok(());
                }
            }
            let _ = recycle.send(Batch { len: 0, ..batch });
        }
        io::Result::Ok(())
    };
    let scan_in_batches = |send: Outlet<'_, Batch>| {
        let mut batch = Batch::default();
        let scanned = scan(&mut |member| {
            let has_room = batch.push(member);
            has_room || send(mem::replace(&mut batch, recycled.try_recv().unwrap_or_default()))
        });
        send(batch);
        scanned
    };
    let (scanned, built) = match parallel::pipe(4, scan_in_batches, build) {
        Ok(results) => results,
        // No thread could be started, so nothing has run yet.
        Err(_) => {
            let mut added = Ok(true);
            let scanned = scan(&mut |member| {
                added = add(member);
                matches!(added, Ok(true))
            });
            (scanned, added.map(drop))
        }
    };
    built.and(scanned)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers `count` members to a builder that takes `room` of them. Returns what it got, and how many were offered.
    fn build(count: u64, room: usize) -> (Vec<u64>, usize) {
        let mut built = Vec::new();
        let add = |member: &Member| {
            built.push(member.offset);
            Ok(built.len() < room)
        };
        let scan = |take: TakeMember<'_>| {
            Ok((0..count).take_while(|&offset| take(&mut Member { offset, ..Member::default() })).count())
        };
        let offered = build_meanwhile(add, scan).unwrap();
        (built, offered)
    }

    #[test]
    fn the_builder_gets_every_member_once_and_in_order_from_recycled_batches() {
        let (built, _) = build(10_001, usize::MAX);
        assert_eq!(built, (0..10_001).collect::<Vec<_>>());
    }

    #[test]
    fn a_builder_that_is_full_stops_the_scan() {
        let (built, offered) = build(u64::MAX, 10);
        assert_eq!(built.len(), 10);
        assert!(offered < 10 * BATCH);
    }
}
